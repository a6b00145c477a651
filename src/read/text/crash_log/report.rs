//! Parses a crash log into a [`Crash`]. Each part is optional, since users cut and paste logs.

use super::{frames::parse_threads, memory};
use crate::model::{Abi, Address, Architecture, Crash, CrashEvent, VmProcess};
use crate::read::text::facts::{parse_facts, parse_platform};
use crate::read::text::lines::{find_line_range, find_text_after, parse_hex_after, strip_wrappers};
use crate::read::text::nmethod_header::Platform;
use memchr::memmem;

/// The first lines of the two kinds of report.
const TITLES: [&str; 2] = ["A fatal error has been detected", OUT_OF_MEMORY];
const OUT_OF_MEMORY: &str = "There is insufficient memory for the Java Runtime";
/// Any of these identifies an excerpt that has no title.
const EXCERPT_MARKERS: [&str; 5] =
    ["Problematic frame:", "Native frames:", "Java frames:", "siginfo:", "Out of Memory Error ("];
const THREAD_SECTION: &str = "T H R E A D";
/// The number of bytes of a report that are parsed.
const MAX_REPORT_SIZE: usize = 32 << 20;
/// Keys of the lines that describe the VM.
const FACT_KEYS: [&str; 4] =
    ["Java VM: ", "Command Line: ", "Compressed Oops mode: ", "Narrow klass base: "];

/// A parsed crash log.
pub struct CrashLog {
    /// Its `crash` is set. Its classes are those of the objects that the log prints.
    pub process: VmProcess,
    pub abi: Abi,
    /// The number of full reports in the input.
    pub report_count: usize,
}

/// Parses the last report in `log`. Returns `None` if there is none.
pub fn parse_crash_log(log: &[u8]) -> Option<CrashLog> {
    let (report, report_count) = find_last_report(log)?;
    let mut report = strip_wrappers(report, false).replace('\r', "");
    // Markdown editors escape these.
    for character in ["_", "[", "]", "#", "$", "~"] {
        report = report.replace(&format!("\\{character}"), character);
    }
    let (mut process, mut platform) = (VmProcess::default(), None);
    for key in FACT_KEYS {
        if let Some(rest) = find_text_after(&report, key).and_then(|rest| rest.lines().next()) {
            let line = format!("# {key}{rest}");
            parse_facts(&line, &mut process.facts);
            platform = platform.or(parse_platform(&line));
        }
    }
    // Later sections quote the environment and the application's exceptions.
    let thread_part = report.split("P R O C E S S").next().unwrap_or_default();
    let heap = memory::parse_heap_range(&report);
    let mut crash = Crash {
        event: parse_event(thread_part),
        pc: ["at pc=", "Instructions: (pc="]
            .iter()
            .find_map(|key| parse_hex_after(thread_part, key)),
        threads: parse_threads(thread_part),
        compiled_method: parse_compile_task(thread_part),
        memory_figures: memory::parse_memory_figures(&report, heap.as_ref()),
        heap,
        ..Crash::default()
    };
    let abi = match platform {
        Some(Platform::Supported(abi)) => abi,
        _ if thread_part.contains("EXCEPTION_") || thread_part.contains("ExceptionCode=") => {
            Abi::HotSpotWindows
        }
        _ => Abi::HotSpotUnix,
    };
    match platform {
        Some(Platform::Unsupported(architecture)) => crash.missing_parts.push(format!(
            "the instruction and the registers: reheat does not decode {architecture} code"
        )),
        _ if crash.pc.is_some() => {
            add_machine_state(&mut crash, thread_part, abi.get_architecture())
        }
        _ => {}
    }
    add_missing_sections(&mut crash, &report);
    process.classes = memory::parse_classes(thread_part);
    process.crash = Some(crash);
    Some(CrashLog { process, abi, report_count })
}

/// Returns the last report that is more than the console's summary, and the number of those.
fn find_last_report(log: &[u8]) -> Option<(&[u8], usize)> {
    let find_all = |key: &'static str| memmem::find_iter(log, key);
    let mut starts: Vec<_> = TITLES.into_iter().flat_map(find_all).collect();
    starts.sort_unstable();
    if starts.is_empty() {
        let first = EXCERPT_MARKERS.into_iter().filter_map(|key| find_all(key).next()).min()?;
        starts.push(first.saturating_sub(MAX_REPORT_SIZE / 2));
    }
    let ends = starts.iter().copied().skip(1).chain([log.len()]);
    let reports: Vec<_> = (starts.iter().zip(ends))
        .map(|(&start, end)| {
            &log[find_line_range(log, start).start..end.min(start + MAX_REPORT_SIZE)]
        })
        .collect();
    let is_full = |report: &&&[u8]| memmem::find(report, THREAD_SECTION.as_bytes()).is_some();
    let last = reports.iter().rfind(is_full).or(reports.last())?;
    Some((last, reports.iter().filter(is_full).count()))
}

fn add_machine_state(crash: &mut Crash, report: &str, architecture: Architecture) {
    crash.registers = memory::parse_registers(report, architecture);
    crash.pointees = memory::parse_pointees(report, architecture);
    crash.code = memory::parse_instruction_bytes(report, crash.pc.unwrap_or(0));
    if crash.registers.is_empty() {
        crash.missing_parts.push("the `Registers:` section".to_owned());
    }
    if crash.code.bytes.is_empty() {
        crash.missing_parts.push("the `Instructions:` section".to_owned());
    }
}

fn add_missing_sections(crash: &mut Crash, report: &str) {
    let saved_path =
        find_text_after(report, "with more information is saved as:").and_then(|rest| {
            rest.lines().skip(1).find_map(|line| line.split_ascii_whitespace().last())
        });
    if let Some(path) = saved_path.filter(|_| !report.contains(THREAD_SECTION)) {
        crash.missing_parts =
            vec![format!("all but the console's summary; the full crash log is `{path}`")];
        return;
    }
    if crash.event == CrashEvent::Unknown {
        crash.missing_parts.push("the header, which names the signal or the error".to_owned());
    }
    if !report.contains("Native frames:") && !report.contains("Java frames:") {
        crash.missing_parts.push("the `Native frames:` section".to_owned());
    }
    if matches!(crash.event, CrashEvent::OutOfMemory { .. }) && !report.contains("k page, ") {
        crash.missing_parts.push("the `Memory:` line at the end of the log".to_owned());
    }
}

fn parse_event(report: &str) -> CrashEvent {
    let find_line = |key| find_text_after(report, key).and_then(|rest| rest.lines().next());
    if report.contains(OUT_OF_MEMORY) || report.contains("Out of Memory Error (") {
        let request = ["Native memory allocation", "Cannot create "].into_iter().find_map(|key| {
            Some(format!("{key}{}", find_line(key)?.trim_ascii_end().trim_end_matches('.')))
        });
        return CrashEvent::OutOfMemory { request: request.unwrap_or_default() };
    }
    let header = report.split(THREAD_SECTION).next().unwrap_or_default();
    if let Some(rest) =
        find_text_after(header, "Internal Error (").filter(|it| !it.starts_with("0x"))
    {
        let mut lines = rest.lines().filter(|line| !line.trim_ascii().is_empty());
        let path = lines.next().and_then(|line| line.split(')').next()).unwrap_or_default();
        let message = lines.next().unwrap_or_default();
        let message = find_text_after(message, "#").unwrap_or(message).trim_ascii();
        let position = path.rsplit(['/', '\\']).next().unwrap_or_default();
        return CrashEvent::from_internal_error(position, message);
    }
    parse_signal(header, find_line("siginfo:").unwrap_or_default()).unwrap_or_default()
}

/// Parses `SIGSEGV (0xb) at pc=…` in `header`, and the text after `siginfo:`.
fn parse_signal(header: &str, info: &str) -> Option<CrashEvent> {
    let find_word = |text: &str, prefixes: &[&str]| {
        let mut words =
            text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
        words.find(|word| prefixes.iter().any(|prefix| word.starts_with(prefix))).map(str::to_owned)
    };
    let title = header.lines().find(|line| line.contains(" at pc=0x")).unwrap_or_default();
    let name = [title, info].into_iter().find_map(|text| find_word(text, &["SIG", "EXCEPTION_"]));
    let name = name.or_else(|| {
        let code =
            parse_hex_after(info, "ExceptionCode=").or_else(|| parse_hex_after(title, "("))?;
        Some(match code {
            0xc000_0005 => "EXCEPTION_ACCESS_VIOLATION".to_owned(),
            0xc000_00fd => "EXCEPTION_STACK_OVERFLOW".to_owned(),
            _ => format!("exception {code:#x}"),
        })
    })?;
    let code = find_word(info, &["SEGV_", "BUS_", "ILL_", "FPE_", "SI_"]);
    let fault_address = match code.as_deref() {
        Some(code) if code.starts_with("SI_") || name == "SIGILL" || name == "SIGFPE" => None,
        _ => parse_fault_address(info),
    };
    Some(CrashEvent::Signal { name, code, fault_address })
}

fn parse_fault_address(info: &str) -> Option<Address> {
    let parameters = find_text_after(info, "ExceptionInformation=");
    let keys = ["si_addr:", "si_addr=", " address ", " violation at "];
    let address = keys.iter().find_map(|key| parse_hex_after(info, key));
    // Windows reports all ones for a non-canonical address.
    address.or_else(|| parse_hex_after(parameters?, " ")).filter(|&address| address != u64::MAX)
}

/// `C2:   1234  567       4       a.B::m (12 bytes)`, on the line after the title.
fn parse_compile_task(report: &str) -> Option<String> {
    let lines = find_text_after(report, "Current CompileTask:")?.lines().take(3);
    let mut words = lines.flat_map(str::split_ascii_whitespace);
    words.find(|word| word.contains("::")).map(str::to_owned)
}
