//! Extracts VM facts from a line of unified logging, of a crash report, or of the command line.

use super::lines::{find_text_after, split_pointer};
use super::nmethod_header::Platform;
use crate::model::{Abi, Collector, Compression, Fact, VmFacts};
use crate::read::PREVIEW_FLAG;

/// The patterns for each collector in options, `-Xlog:gc` and crash reports. ZGC's name alone does
/// not say whether it is generational.
const COLLECTORS: [(&[&str], Collector); 7] = [
    (&["-XX:+UseG1GC", "] Using G1", ", g1 gc"], Collector::G1),
    (&["-XX:+UseSerialGC", "] Using Serial", ", serial gc"], Collector::CardTable),
    (&["-XX:+UseParallelGC", "] Using Parallel", ", parallel gc"], Collector::CardTable),
    (EPSILON_PATTERNS, Collector::CardTable),
    (&["-XX:+UseShenandoahGC", "] Using Shenandoah", ", shenandoah gc"], Collector::Shenandoah),
    (&["-XX:+UseZGC -XX:+ZGenerational"], Collector::GenerationalZ),
    (&["-XX:+UseZGC -XX:-ZGenerational"], Collector::Z),
];

const EPSILON_PATTERNS: &[&str] = &["-XX:+UseEpsilonGC", "] Using Epsilon", ", epsilon gc"];

const UNCOMPRESSED_OOPS_PATTERNS: [&str; 4] =
    ["Compressed Oops: Disabled", "-XX:+UseZGC", "Using The Z ", ", z gc"];

const PLATFORMS: [(&str, Platform); 10] = [
    ("windows-amd64", Platform::Supported(Abi::HotSpotWindows)),
    ("linux-amd64", Platform::Supported(Abi::HotSpotUnix)),
    ("bsd-amd64", Platform::Supported(Abi::HotSpotUnix)),
    ("-aarch64", Platform::Supported(Abi::HotSpotAArch64)),
    ("-riscv64", Platform::Unsupported("RISC-V")),
    ("-ppc64", Platform::Unsupported("PowerPC")),
    ("-s390", Platform::Unsupported("s390")),
    ("linux-x86 ", Platform::UNSUPPORTED_32_BIT),
    ("windows-x86 ", Platform::UNSUPPORTED_32_BIT),
    ("linux-arm ", Platform::UNSUPPORTED_32_BIT),
];

/// Adds the facts that `line` states to `facts`.
pub fn parse_facts(line: &str, facts: &mut VmFacts) {
    let is_present = |text: &&str| line.contains(text);
    facts.release = parse_release(line).or(facts.release);
    if let Some((_, collector)) = COLLECTORS.iter().find(|row| row.0.iter().any(is_present)) {
        facts.collector = Fact::stated(*collector);
    }
    if EPSILON_PATTERNS.iter().any(is_present) {
        facts.constants.insert("UseEpsilonGC".into(), 1);
    }
    // Only a complete summary shows that a feature is off.
    let is_summary = line.contains("# Java VM: ") && parse_platform(line).is_some();
    if UNCOMPRESSED_OOPS_PATTERNS.iter().any(is_present)
        || parse_flag(line, "UseCompressedOops") == Some(false)
        || is_summary && !line.contains("compressed oops")
    {
        facts.oops = Fact::stated(Compression::Off);
    }
    if let Some(oops) = find_text_after(line, "Compressed Oops mode: ").and_then(parse_oop_mode) {
        facts.oops = Fact::stated(oops);
    }
    if let Some(klasses) =
        find_text_after(line, "Narrow klass base: ").and_then(parse_klass_encoding)
    {
        facts.klasses = Fact::stated(klasses);
    }
    if parse_flag(line, "UseCompressedClassPointers") == Some(false) {
        facts.klasses = Fact::stated(Compression::Off);
    }
    // A summary names at most one of the two.
    let summarized = [(", compact obj headers", true), (", compressed class ptrs", false)];
    let summarized = summarized.iter().find(|row| is_summary && line.contains(row.0));
    if let Some(is_compact) =
        parse_flag(line, "UseCompactObjectHeaders").or(summarized.map(|row| row.1))
    {
        facts.compact_headers = Fact::stated(is_compact);
    }
    if let Some(is_enabled) = parse_flag(line, "CompactStrings") {
        facts.constants.insert("CompactStrings".into(), is_enabled.into());
    }
    if line.contains("--enable-preview") {
        facts.constants.insert(PREVIEW_FLAG.into(), 1);
    }
}

/// `32-bit`, `Zero based, Oop shift amount: 3` or `Non-zero based: 0x…, Oop shift amount: 3`.
fn parse_oop_mode(mode: &str) -> Option<Compression> {
    if mode.starts_with("32-bit") {
        return Some(Compression::On { base: 0, shift: 0 });
    }
    let (base, rest) = match mode.strip_prefix("Zero based") {
        Some(rest) => (0, rest),
        None => split_pointer(
            find_text_after(mode.strip_prefix("Non-zero ")?, ":")?.trim_ascii_start(),
        )?,
    };
    Some(Compression::On { base, shift: parse_shift(rest.strip_prefix(", Oop shift amount: ")?)? })
}

/// `0x…, Narrow klass shift: 3`.
fn parse_klass_encoding(text: &str) -> Option<Compression> {
    let (base, rest) = split_pointer(text)?;
    Some(Compression::On {
        base,
        shift: parse_shift(rest.strip_prefix(", Narrow klass shift: ")?)?,
    })
}

fn parse_shift(text: &str) -> Option<u8> {
    const MAX_SHIFT: u8 = 10;
    text.split(',').next()?.trim_ascii_end().parse().ok().filter(|&shift| shift <= MAX_SHIFT)
}

/// Parses the last `-XX:+Name` or `-XX:-Name` in `line`, or a log's `Name 1`.
fn parse_flag(line: &str, name: &str) -> Option<bool> {
    let (before, rest) = line.rsplit_once(name)?;
    match (before.as_bytes(), rest.as_bytes()) {
        ([.., b':', b'+'], _) | (_, [b' ', b'1', ..]) => Some(true),
        ([.., b':', b'-'], _) | (_, [b' ', b'0', ..]) => Some(false),
        _ => None,
    }
}

/// Parses the JDK's feature release. JDK 8 prints its version as 1.8, and its VM's as 25.NNN-bNN.
pub fn parse_release(line: &str) -> Option<u32> {
    let keys = ["# VM version: JDK ", " JRE (", "] Version: ", "Server VM (build ", "Server VM ("];
    let version = keys.iter().find_map(|key| find_text_after(line, key))?;
    let number = version.split([' ', ',', ')']).next()?;
    let is_old_vm =
        number.starts_with("25.") && number.contains("-b") && !number.starts_with("25.0.");
    if is_old_vm {
        return Some(8);
    }
    number
        .strip_prefix("1.")
        .unwrap_or(number)
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

/// Parses the platform from a VM's version string.
pub fn parse_platform(line: &str) -> Option<Platform> {
    let platform_name = match find_text_after(line, "# Java VM: ") {
        Some(summary) => summary.replace(')', " "),
        None => format!("{} ", find_text_after(line, ") for ")?.split_ascii_whitespace().next()?),
    };
    PLATFORMS.iter().find(|row| platform_name.contains(row.0)).map(|row| row.1)
}
