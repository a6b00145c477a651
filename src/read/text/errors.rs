//! The messages for unusable logs. Each states the cause, and then the fix.

use super::{crash_log, lines::count_lines};
use crate::read::ReadError;
use memchr::memmem;

pub const NO_COMMENTS: &str = "the code has no comments, and so no oop maps; \
    print it again without `show-comment` in -XX:PrintAssemblyOptions, and keep every line";

pub const PROFILER_EXCERPT: &str = "this is a profiler's excerpt, not the whole method; \
    print all of it with -XX:CompileCommand=print,Class::method";

pub const MISSING_HEADER: &str = "the method's header lines are missing, \
    so it may be incomplete; include them, from `Compiled method`";

pub const MALFORMED_HEADER: &str = "the line that starts with `Compiled method` is damaged";

pub const BARE_CRASH_CODE: &str = "this JDK prints no oop maps in a crash log; \
    read the core file instead";

pub const INTERLEAVED: &str = "other output is mixed into this line; keep it out of the log with \
    -XX:+UnlockDiagnosticVMOptions -XX:+LogVMOutput -XX:LogFile=FILE";

pub const UNDECODED: &str = "the disassembler could not decode the instruction here, and its text \
    does not give the bytes; print without hsdis, or use `reheat capture -o OUT -- java …`";

pub const AARCH64_DISASSEMBLY: &str = "reheat reads AArch64 code only in hexadecimal; \
    print it again with a JDK that cannot load hsdis";

pub const NO_PLUGIN: &str = "the JVM printed no code for this method. JDK 8 and 11 need the hsdis \
    plugin for that; `reheat capture -o OUT -- java …` needs none";

pub const DESYNCHRONIZED: &str = "the disassembler lost the instruction boundaries after an unpatched site, and its text \
    no longer gives the bytes; print without hsdis, or use `reheat capture -o OUT -- java …`";

pub const PLUGIN_FAILED: &str = "the disassembler failed here, so the rest of the code is missing; \
    use `reheat capture -o OUT -- java …`";

const HOW_TO_PRINT: &str = "print some with `java -XX:CompileCommand=print,Class::method …`, \
    or use `reheat capture -o OUT -- java …`";

/// Patterns in a file without compiled code, and the cause that each indicates.
const KNOWN_CAUSES: [(&str, &str); 4] = [
    ("Could not load hsdis", NO_PLUGIN),
    ("-compiled nmethod ==", "the log is cut off before its first method"),
    (
        "<hotspot_log",
        "the log has no code; add -XX:+PrintAssembly or -XX:CompileCommand=print,Class::method",
    ),
    (
        "CompileCommand: print",
        "no method that the `print` command names was compiled; run it for longer, or check the pattern",
    ),
];

pub fn describe_unsupported_architecture(architecture: &str) -> String {
    format!("this is {architecture} code, and reheat reads only x86-64 and AArch64")
}

/// Explains why `log` contains no method.
pub fn explain_missing_methods(log: &[u8]) -> ReadError {
    if log.trim_ascii().is_empty() {
        let message = format!("the input is empty and has no compiled method; {HOW_TO_PRINT}");
        return ReadError::at_line(1, message).mark_unrecognized();
    }
    let titles = [crash_log::FATAL_ERROR, crash_log::OUT_OF_MEMORY];
    if let Some(start) = titles.iter().find_map(|title| memmem::find(log, title.as_bytes())) {
        let cause = crash_log::explain_missing_code(&log[start..]);
        return ReadError::at_line(
            count_lines(&log[..start]) + 1,
            format!("no compiled method: {cause}"),
        );
    }
    for (pattern, cause) in KNOWN_CAUSES {
        if let Some(offset) = memmem::find(log, pattern.as_bytes()) {
            return ReadError::at_line(
                count_lines(&log[..offset]) + 1,
                format!("no compiled method: {cause}"),
            );
        }
    }
    let last = count_lines(log.trim_ascii_end()) + 1;
    ReadError::at_line(last, format!("the input ends here with no compiled method; {HOW_TO_PRINT}"))
        .mark_unrecognized()
}

/// Explains why `block`, the text of the method `name`, has a header but no code.
pub fn explain_missing_code(block: &[u8], name: &str) -> String {
    if block.contains(&b'\r') && !block.trim_ascii_end().contains(&b'\n') {
        return "lines end with a carriage return alone; convert them with `tr '\\r' '\\n'`".into();
    }
    let lacks_plugin =
        ["OopMap", "hsdis"].iter().any(|pattern| memmem::find(block, pattern.as_bytes()).is_some());
    if lacks_plugin { NO_PLUGIN.to_owned() } else { format!("{name} is cut off before its code") }
}
