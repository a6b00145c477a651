//! Parses the rules from which tests are generated. `docs/campaign.md` describes the notation.

use std::collections::HashMap;

const SOURCES: [&str; 6] = [
    include_str!("grammar/classes.grammar"),
    include_str!("grammar/expressions.grammar"),
    include_str!("grammar/library.grammar"),
    include_str!("grammar/loops.grammar"),
    include_str!("grammar/memory.grammar"),
    include_str!("grammar/vectors.grammar"),
];

/// The indentation of an alternative. A line with more continues the previous one.
const ALTERNATIVE_INDENT: &str = "    ";

pub type Template = Vec<Element>;

pub enum Element {
    Text(String),
    /// `$Name`.
    Variable(String),
    /// `#name(arguments)`. The name of a choice is empty.
    Call(String, Vec<Template>),
}

pub struct Rule {
    pub parameters: Vec<Pattern>,
    /// An alternative of weight N occurs N times.
    pub alternatives: Vec<Template>,
}

/// `T`, `int|long` or `T=int|long`.
pub struct Pattern {
    pub variable: Option<String>,
    /// The accepted arguments. If it is empty, all are accepted.
    pub values: Vec<String>,
}

/// The rules of each name, in the order in which they are tried.
pub type Grammar = HashMap<String, Vec<Rule>>;

pub fn parse_grammar() -> Grammar {
    let mut definitions: Vec<(&str, Vec<String>)> = Vec::new();
    let lines = SOURCES.iter().flat_map(|source| source.lines());
    for line in lines.filter(|line| !line.is_empty() && !line.trim_start().starts_with("//")) {
        let Some(text) = line.strip_prefix(ALTERNATIVE_INDENT) else {
            definitions.push((line.strip_suffix(':').expect("a head ends in `:`"), Vec::new()));
            continue;
        };
        let (_, alternatives) = definitions.last_mut().expect("an alternative follows a head");
        match alternatives.last_mut().filter(|_| text.starts_with(' ')) {
            Some(alternative) => alternative.extend(["\n", text.trim_start()]),
            None => alternatives.push(text.to_owned()),
        }
    }
    let mut grammar = Grammar::new();
    for (head, alternatives) in definitions {
        let (name, patterns) = head.trim_end_matches(')').split_once('(').unwrap_or((head, ""));
        grammar.entry(name.to_owned()).or_default().push(Rule {
            parameters: patterns.split_terminator(", ").map(parse_pattern).collect(),
            alternatives: alternatives.iter().flat_map(|text| parse_alternative(text)).collect(),
        });
    }
    grammar
}

fn parse_pattern(text: &str) -> Pattern {
    let (variable, values) = match text.split_once('=') {
        Some((variable, values)) => (Some(variable), values),
        None if text.starts_with(char::is_uppercase) => (Some(text), ""),
        None => (None, text),
    };
    Pattern {
        variable: variable.map(str::to_owned),
        values: values.split_terminator('|').map(str::to_owned).collect(),
    }
}

/// Yields the template once for each unit of its weight.
fn parse_alternative(text: &str) -> impl Iterator<Item = Template> {
    let weighted =
        text.split_once("* ").and_then(|(weight, rest)| Some((weight.parse().ok()?, rest)));
    let (weight, text) = weighted.unwrap_or((1, text));
    (0..weight).map(move |_| parse_template(&mut { text }, false))
}

/// Consumes `text` up to its end or, if `is_argument`, up to an unnested `,` or `)`.
fn parse_template(text: &mut &str, is_argument: bool) -> Template {
    let (mut template, mut depth) = (Template::new(), 0);
    while let Some(character) = text.chars().next() {
        if is_argument && depth == 0 && ",)".contains(character) {
            break;
        }
        *text = &text[character.len_utf8()..];
        match (character, template.last_mut()) {
            ('$', _) => template.push(Element::Variable(parse_name(text))),
            ('#', _) => template.push(Element::Call(parse_name(text), parse_arguments(text))),
            (_, Some(Element::Text(literal))) => literal.push(character),
            _ => template.push(Element::Text(character.into())),
        }
        depth += i32::from(character == '(') - i32::from(character == ')');
    }
    template
}

fn parse_name(text: &mut &str) -> String {
    let rest = text.trim_start_matches(|it: char| it.is_ascii_alphabetic() || it == '_');
    let name = text[..text.len() - rest.len()].to_owned();
    *text = rest;
    name
}

fn parse_arguments(text: &mut &str) -> Vec<Template> {
    let mut arguments = Vec::new();
    let mut next = text.strip_prefix('(');
    while let Some(rest) = next {
        *text = rest.trim_start_matches(' ');
        arguments.push(parse_template(text, true));
        next = text.strip_prefix(',');
        if next.is_none() {
            *text = text.strip_prefix(')').expect("an argument list ends in `)`");
        }
    }
    arguments
}
