//! Enumerates the candidates for one line that other output may have split, and chooses one.

use super::parser::{CandidateParser, ParsedLine};
use crate::arch::assembler::{INVALID_TEXT, is_instruction};
use crate::model::Address;
use crate::read::text::{body::LOST_SCOPE, line_kind::has_fragment, unanimous::get_unanimous};
use crate::read::text::{comments, hex, lines::split_address};

const MAX_LINE_LENGTH: usize = 1024;
/// An instruction that is valid without its end lacks at most this much of its text.
const MAX_OPERAND_LENGTH: usize = 24;

pub enum Resolution {
    Unchanged,
    /// `tails` are the indexes of the followers that are now part of `line`.
    Joined {
        line: String,
        tails: Vec<usize>,
    },
    /// The head, with `LOST_SCOPE` replacing its scope comment.
    LostScope(String),
    /// The head is valid, and so is a candidate that parses differently.
    Ambiguous,
}

#[derive(Clone)]
struct Candidate {
    line: String,
    tails: Vec<usize>,
    /// Whether all text that it omits starts a log record.
    is_cut_at_record: bool,
}

/// A line with the prefix of a HotSpot line, and the other output up to the next such line.
pub struct SplitLine<'a> {
    pub parser: &'a CandidateParser<'a>,
    pub head: &'a str,
    pub followers: &'a [&'a str],
    pub next_address: Address,
    /// Whether a line of comments comes after the followers.
    pub precedes_comment: bool,
}

impl SplitLine<'_> {
    pub fn resolve(&self, are_blank_lines_significant: bool) -> Resolution {
        let parsed_head = self.parse(self.head);
        let is_head_valid = parsed_head.is_some();
        let has_output = self.followers.iter().any(|line| !line.trim_ascii().is_empty());
        // A program that prints a number leaves a valid operand, and then a blank line.
        let may_end_in_output = are_blank_lines_significant
            && self.followers.first().is_some_and(|line| line.trim_ascii().is_empty())
            && !self.head.contains(';')
            && self.head.trim_ascii_end().ends_with(|c: char| c.is_ascii_digit());
        if is_head_valid && !has_output && !may_end_in_output || self.head.contains(INVALID_TEXT) {
            return Resolution::Unchanged;
        }
        if self.head.len() > MAX_LINE_LENGTH {
            return Resolution::Unchanged;
        }
        let mut candidates = match split_address(self.head) {
            Some((_, text)) if self.parser.is_hex && !is_head_valid && !text.contains(';') => {
                self.join_hex_pieces()
            }
            _ => self.join_whole_lines(is_head_valid && !may_end_in_output),
        };
        if !is_head_valid {
            candidates.extend(self.remove_punctuation());
        }
        let valid = candidates.into_iter().filter(|it| self.accounts_for_fragments(it));
        let valid: Vec<_> = valid.filter_map(|it| Some((self.parse(&it.line)?, it))).collect();
        if valid.is_empty() && is_head_valid && !self.parser.is_exhausted() {
            return Resolution::Unchanged;
        }
        let at_records = valid.iter().filter(|(_, it)| it.is_cut_at_record);
        let unambiguous = get_unanimous(valid.iter().map(|it| &it.0))
            .or(get_unanimous(at_records.map(|it| &it.0)));
        // A valid head is itself a candidate for the code, so no other candidate may change the
        // code.
        let head_code = parsed_head.as_ref().map(|parsed| &parsed.code);
        let codes = valid.iter().map(|(parsed, _)| &parsed.code).chain(head_code);
        let equivalent = valid.iter().filter(|(parsed, _)| Some(parsed) == unambiguous);
        match equivalent.max_by_key(|(_, candidate)| candidate.is_cut_at_record) {
            Some((parsed, candidate))
                if head_code.is_none_or(|code| *code == parsed.code)
                    && !self.parser.is_exhausted()
                    && !self.can_extend(candidate, parsed) =>
            {
                let Candidate { line, tails, .. } = candidate.clone();
                Resolution::Joined { line, tails }
            }
            _ => match self.drop_scope() {
                Some(line) if valid.is_empty() || get_unanimous(codes).is_some() => {
                    Resolution::LostScope(line)
                }
                _ if is_head_valid => Resolution::Ambiguous,
                _ => Resolution::Unchanged,
            },
        }
    }

    /// Parses `line`, and rejects it unless it has the head's address.
    fn parse(&self, line: &str) -> Option<ParsedLine> {
        let address = split_address(self.head).map(|(address, _)| address);
        let parsed = self.parser.parse(line, self.next_address)?;
        (address.is_none() || address == parsed.address).then_some(parsed)
    }

    /// Whether `candidate` consumes every follower that may be a fragment of a HotSpot line.
    fn accounts_for_fragments(&self, candidate: &Candidate) -> bool {
        let mut followers = self.followers.iter().enumerate();
        followers.all(|(index, line)| candidate.tails.contains(&index) || !has_fragment(line))
    }

    /// Returns each prefix of the head joined with each follower, or with no tail.
    fn join_whole_lines(&self, is_head_complete: bool) -> Vec<Candidate> {
        let (row, comment) = self.head.split_at(self.head.find(';').unwrap_or(self.head.len()));
        // An instruction of the wrong length precedes missing lines, and cutting it would hide that.
        let head_code = self.parse(self.head).map(|parsed| parsed.code);
        let precedes_gap = !self.parser.is_hex
            && split_address(row).is_some_and(|(_, text)| is_instruction(text))
            && comments::parse_all(comment.trim_ascii_end()).is_some()
            && head_code.is_none();
        let is_tail = |(_, line): &(usize, &&str)| {
            // The gap may be a line whose address is split, and that address could pass for an operand.
            let is_next_head = precedes_gap && line.trim_ascii_start().starts_with("0x");
            !line.trim_ascii().is_empty() && line.len() <= MAX_LINE_LENGTH && !is_next_head
        };
        let tails = self.followers.iter().enumerate().filter(is_tail);
        let tails: Vec<_> = tails.map(|(index, line)| (Some(index), *line)).collect();
        let mut candidates = Vec::new();
        for cut in iter_cuts(self.head).skip(1) {
            let (prefix, omitted) = self.head.split_at(cut);
            // A comment is omitted only to show that the code of a valid line may be incomplete.
            let omits_comment = omitted.contains(';');
            if omits_comment && !is_head_complete {
                continue;
            }
            let is_whole_head = omitted.trim_ascii().is_empty();
            // A brace in other output closes a map early, and its other entries are then in `omitted`.
            let may_end_here = !is_head_complete && !precedes_gap && !has_fragment(omitted);
            let no_tail = (is_whole_head || may_end_here).then_some((None, ""));
            for (index, tail) in tails.iter().copied().chain(no_tail) {
                let line = [prefix, tail].concat();
                if self.parser.count_candidate()
                    && self
                        .parse(&line)
                        .is_some_and(|it| !omits_comment || Some(&it.code) != head_code.as_ref())
                    && (is_whole_head && index.is_none()
                        || self.parser.has_intact_names(&line, cut))
                {
                    let is_cut_at_record = starts_log_record(omitted);
                    candidates.push(Candidate {
                        line,
                        tails: Vec::from_iter(index),
                        is_cut_at_record,
                    });
                }
            }
        }
        candidates
    }

    /// Whether a candidate without a tail parses differently with the suffix of some line as its
    /// tail. Output without a final newline causes that.
    fn can_extend(&self, candidate: &Candidate, parsed: &ParsedLine) -> bool {
        if !candidate.tails.is_empty() || self.parser.is_hex || candidate.line.contains(';') {
            return false;
        }
        let has_line_end =
            self.precedes_comment || self.followers.iter().any(|it| it.trim_ascii().is_empty());
        if candidate.is_cut_at_record && has_line_end {
            return false;
        }
        let is_whole_head = candidate.line.trim_ascii_end() == self.head.trim_ascii_end();
        let last_follower = self.followers.iter().rfind(|line| !line.trim_ascii().is_empty());
        let has_other_code = |prefix: &str, source: &str| {
            let tails = iter_cuts(source).map(|cut| &source[cut..]);
            // After a complete line, other lines that end in a number are too common to count as
            // tails.
            let mut tails = tails.filter(|tail| {
                (1..=MAX_OPERAND_LENGTH).contains(&tail.len())
                    && !(is_whole_head && tail.starts_with(|c: char| c.is_ascii_digit()))
            });
            tails.any(|tail| {
                !self.parser.count_candidate()
                    || self.parse(&[prefix, tail].concat()).is_some_and(|it| it.code != parsed.code)
            })
        };
        // Unless a record shows where the output starts, it may start anywhere.
        let is_cut_known = candidate.is_cut_at_record || is_whole_head;
        let mut cuts =
            iter_cuts(self.head).filter(|&cut| !is_cut_known || cut == candidate.line.len());
        cuts.any(|cut| has_other_code(&self.head[..cut], &self.head[cut..]))
            || last_follower
                .is_some_and(|line| has_other_code(candidate.line.trim_ascii_end(), line))
    }

    /// The head without a run of punctuation, such as progress dots, that has no digit next to it.
    fn remove_punctuation(&self) -> Vec<Candidate> {
        let (head, bytes) = (self.head, self.head.as_bytes());
        let is_digit_at = |index: usize| bytes.get(index).is_some_and(u8::is_ascii_digit);
        let mut candidates = Vec::new();
        for start in (1..bytes.len()).filter(|&start| bytes[start - 1] != bytes[start]) {
            let mark = bytes[start];
            let end = start + bytes[start..].iter().take_while(|&&byte| byte == mark).count();
            if b".*#+!".contains(&mark) && !is_digit_at(start - 1) && !is_digit_at(end) {
                let line = [&head[..start], &head[end..]].concat();
                if self.parser.count_candidate() && self.parser.has_intact_names(&line, start) {
                    candidates.push(Candidate { line, tails: Vec::new(), is_cut_at_record: false });
                }
            }
        }
        candidates
    }

    /// Returns each way to complete a hexadecimal row of known length from several fragments.
    fn join_hex_pieces(&self) -> Vec<Candidate> {
        let Some((address, first)) = split_address(self.head) else { return Vec::new() };
        let length = self.next_address.saturating_sub(address).min(hex::MAX_ROW_SIZE as u64);
        let line = self.head[..self.head.len() - first.len()].to_owned();
        let start = Candidate { line, tails: Vec::new(), is_cut_at_record: true };
        let pattern: Vec<u8> =
            b"xxxx xxxx | ".iter().copied().cycle().take(length as usize * 3).collect();
        let pattern =
            &pattern[..pattern.iter().rposition(|&byte| byte == b'x').map_or(0, |it| it + 1)];
        let mut candidates = Vec::new();
        self.fill_pattern(pattern, first, None, &start, &mut candidates);
        candidates
    }

    /// Continues `partial` with a prefix of `piece`, which is the head or the follower at `index`.
    fn fill_pattern(
        &self,
        pattern: &[u8],
        piece: &str,
        index: Option<usize>,
        partial: &Candidate,
        candidates: &mut Vec<Candidate>,
    ) {
        let count_matches = |text: &[u8], pattern: &[u8]| {
            let matches_byte = |(byte, expected): &(&u8, &u8)| match expected {
                b'x' => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
                _ => byte == expected,
            };
            text.iter().zip(pattern).take_while(matches_byte).count()
        };
        // HotSpot's last piece ends its line.
        let find_tail = |line: &'_ str, rest: &[u8]| {
            (rest.is_empty() || line.ends_with(' ') || !self.parser.has_padded_rows)
                .then_some(())?;
            let line = line.trim_end_matches([' ', '|']);
            let tail = line.get(line.len().checked_sub(rest.len())?..)?;
            (count_matches(tail.as_bytes(), rest) == rest.len())
                .then(|| (tail.to_owned(), tail.len() == line.len()))
        };
        for prefix_length in usize::from(index.is_some())..=count_matches(piece.as_bytes(), pattern)
        {
            if !self.parser.count_candidate() {
                return;
            }
            let (rest, omitted) = (&pattern[prefix_length..], &piece[prefix_length..]);
            let mut extended = partial.clone();
            extended.line.push_str(&piece[..prefix_length]);
            extended.tails.extend(index);
            extended.is_cut_at_record &= starts_log_record(omitted);
            if let Some((tail, _)) = find_tail(omitted, rest) {
                let is_cut_at_record = extended.is_cut_at_record && rest.is_empty();
                let line = extended.line.clone() + &tail;
                candidates.push(Candidate { line, is_cut_at_record, ..extended.clone() });
            }
            let later = self.followers.iter().enumerate().skip(index.map_or(0, |index| index + 1));
            for (index, follower) in later.filter(|_| !rest.is_empty()) {
                if let Some((tail, is_whole_line)) = find_tail(follower, rest) {
                    let mut candidate = extended.clone();
                    candidate.line.push_str(&tail);
                    candidate.tails.push(index);
                    candidate.is_cut_at_record &= is_whole_line;
                    candidates.push(candidate);
                }
                self.fill_pattern(rest, follower, Some(index), &extended, candidates);
            }
        }
    }

    /// Returns the head with `LOST_SCOPE` replacing its scope comment, if the rest of it is valid.
    fn drop_scope(&self) -> Option<String> {
        let start = self.head.rfind(';')?;
        let (row, comment) = self.head.split_at(start);
        // Other output can make the start of any comment look like a scope's.
        let is_scope = (comment.starts_with(";*") || comment.starts_with("; -"))
            && !["Oop", "  {", "implicit"].iter().any(|other| comment.contains(other));
        (is_scope && !row.contains(';') && (row.is_empty() || self.parse(row).is_some()))
            .then(|| [row, LOST_SCOPE].concat())
    }
}

/// Whether `text` starts as loggers start a record: `12:00:01`, `2027-01-31`, `[0.5s]`, `[INFO]`.
fn starts_log_record(text: &str) -> bool {
    const TIMESTAMPS: [&str; 3] = ["00:00:00", "0000-00-00", "0000/00/00"];
    const LEVELS: [&str; 7] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL", "SEVERE"];
    let text = text.trim_ascii_start();
    let (bracketed, text) = text.strip_prefix('[').map_or((None, text), |rest| (Some(rest), rest));
    let matches_byte = |(byte, expected): (u8, u8)| match expected {
        b'0' => byte.is_ascii_digit(),
        _ => byte == expected,
    };
    let matches = |pattern: &&str| {
        text.len() >= pattern.len() && text.bytes().zip(pattern.bytes()).all(matches_byte)
    };
    let uptime = bracketed.and_then(|text| text.split_once("s]"));
    TIMESTAMPS.iter().any(matches)
        || LEVELS.iter().any(|level| text.starts_with(level))
        || uptime.is_some_and(|(seconds, _)| seconds.parse::<f64>().is_ok())
}

/// The byte offsets at which `text` can be cut, including both ends.
fn iter_cuts(text: &str) -> impl Iterator<Item = usize> {
    (0..=text.len()).filter(|&cut| text.is_char_boundary(cut))
}
