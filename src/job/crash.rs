//! Explains the crash that a crash log, a core file or a snapshot records.

use super::event::{Event, Listener};
use super::input::{InputOptions, iter_option_paths, read_input};
use super::{ListingOptions, Result};
use crate::capture::HeapLimits;
use crate::ci::Status;
use crate::crash::{self, CrashExplanation, CrashInput, DiagnosisKind};
use crate::model::{Abi, FrameCode, Header, Method, VmProcess};
use crate::output_file::{FileFormat, OutputFile};
use crate::read::classes::ClassPath;
use crate::read::{CrashLog, Dump, Input, ReadError, ReadOptions, parse_crash_log, snapshot};
use crate::report::crash::{CrashCode, render_json, render_text};
use crate::report::listing::Annotator;
use crate::report::{html, text::Text};
use crate::verify::{self, MethodReport};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The number of methods that a report can quote.
const MAX_METHOD_COUNT: usize = 500;

/// How a crash is read and reported.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CrashOptions {
    /// Class files, which give the lines of interpreted frames in a crash log.
    pub read: ReadOptions,
    /// The directory that has the libraries of a core file from another machine.
    pub sysroot: Option<PathBuf>,
    /// How disassembly is printed.
    pub listing: ListingOptions,
    /// Whether the text has every thread, frame and finding, however long it becomes.
    pub shows_all: bool,
    /// The file to which an HTML page is written.
    pub html: Option<PathBuf>,
}

pub struct CrashResults {
    pub status: Status,
    pub explanation: CrashExplanation,
    pub text: Text,
    pub json: serde_json::Value,
}

/// The JVM that crashed.
struct CrashedJvm {
    /// Its compiled methods, and its index among their processes.
    dump: Option<(Dump, usize)>,
    /// `None` for a snapshot, whose own process has the crash.
    log: Option<CrashLog>,
}

pub fn explain_crash_file(
    path: &Path,
    options: &CrashOptions,
    listener: Listener,
) -> Result<CrashResults> {
    let inputs: Vec<_> = iter_option_paths(&options.read).chain([path]).collect();
    let page_file =
        OutputFile::prepare_optional(options.html.as_deref(), FileFormat::Html, &inputs)?;
    let annotator = options.listing.create_annotator()?;
    let input_options = InputOptions::new(&options.read, options.sysroot.as_deref());
    let input = read_input(path, input_options, HeapLimits::NONE)?;
    let name = input.name().to_owned();
    let jvm = CrashedJvm::open(input, &options.read, listener).map_err(|it| it.in_input(&name))?;
    let class_path = ClassPath::open(&options.read.classes)?;
    let input = jvm.get_input(&class_path).ok_or_else(|| build_no_crash_error().in_input(&name))?;

    let explanation = crash::explain_crash(&input);
    let status = match explanation.findings.is_empty() {
        true => Status::from_incomplete(explanation.diagnosis.kind == DiagnosisKind::Unknown),
        false => Status::Findings,
    };
    let methods = read_quoted_methods(&input, &explanation)?;
    let code = annotate_code(&annotator, input.process, &explanation, &methods);
    let text = render_text(&explanation, &code, options.shows_all);
    if let Some(file) = page_file {
        let reports = verify_with_frames(&input, &methods);
        file.write_bytes(
            html::build_crash_page(&name, status, &explanation, code, &reports).render(),
        )?;
    }
    Ok(CrashResults { status, text, json: render_json(&name, &explanation), explanation })
}

fn build_no_crash_error() -> ReadError {
    ReadError::new(
        "it records no crash; expected an hs_err file, or the core file or snapshot of a JVM that crashed",
    )
}

impl CrashedJvm {
    fn open(
        input: Input,
        options: &ReadOptions,
        listener: Listener,
    ) -> std::result::Result<Self, ReadError> {
        let note_count = |count: usize| {
            if count > 1 {
                listener(Event::Note(format!("the input has {count} crashes; this is the last")));
            }
        };
        if input.is_archive() {
            return Err(ReadError::new("it is an archive; extract the crash log or the core file"));
        }
        if snapshot::matches_format(input.bytes()) {
            let dump = Dump::from_input(input, options)?;
            note_count(dump.runs().iter().filter(|process| process.crash.is_some()).count());
            let index = dump.runs().iter().rposition(|process| process.crash.is_some());
            return Ok(CrashedJvm { dump: index.map(|index| (dump, index)), log: None });
        }
        let log = parse_crash_log(input.bytes());
        input.check_unchanged()?;
        let mut log = log.ok_or_else(build_no_crash_error)?;
        note_count(log.report_count);
        // Many logs have no code, and the explanation says so.
        let dump = Dump::from_input(input, options).ok().and_then(|dump| {
            let index = dump.headers().iter().rfind(|it| has_frame(&log.process, it))?.run;
            Some((dump, index))
        });
        if let Some((dump, index)) = &dump {
            log.process.literals = dump.runs()[*index].literals.clone();
        }
        Ok(CrashedJvm { dump, log: Some(log) })
    }

    fn get_input<'a>(&'a self, class_path: &'a ClassPath) -> Option<CrashInput<'a>> {
        let dump = self.dump.as_ref().map(|(dump, index)| (dump, *index));
        let (process, abi) = match &self.log {
            Some(log) => (&log.process, log.abi),
            None => (dump.map(|(dump, index)| &dump.runs()[index])?, Abi::HotSpotUnix),
        };
        Some(CrashInput { crash: process.crash.as_ref()?, process, abi, dump, class_path })
    }
}

/// Whether the method of `header` is on a stack of the crashed `process`.
fn has_frame(process: &VmProcess, header: &Header) -> bool {
    let threads = process.crash.iter().flat_map(|crash| &crash.threads);
    threads.flat_map(|thread| &thread.frames).any(|frame| {
        matches!(frame.code, FrameCode::Compiled { id, start, .. }
            if id == Some(header.id) && start == Some(header.code.start))
    })
}

/// The methods of the frames and the findings, each with its index in the input.
fn read_quoted_methods(
    input: &CrashInput,
    explanation: &CrashExplanation,
) -> Result<Vec<(usize, Method)>> {
    let Some((dump, _)) = input.dump else { return Ok(Vec::new()) };
    let crashed = explanation.get_frames().iter().filter_map(|frame| frame.method_index);
    let frames = explanation.threads.iter().flat_map(|thread| &thread.frames);
    let others = frames.filter_map(|frame| frame.method_index);
    let faulty = explanation.findings.iter().map(|finding| finding.method_index);
    let mut seen = BTreeSet::new();
    let indexes = crashed.chain(faulty).chain(others).filter(|&index| seen.insert(index));
    indexes.take(MAX_METHOD_COUNT).map(|index| Ok((index, dump.method(index)?))).collect()
}

fn annotate_code<'a>(
    annotator: &'a Annotator,
    process: &'a VmProcess,
    explanation: &'a CrashExplanation,
    methods: &'a [(usize, Method)],
) -> CrashCode<'a> {
    CrashCode {
        methods: methods
            .iter()
            .map(|(index, it)| (*index, annotator.annotate(it, process)))
            .collect(),
        excerpt: explanation.excerpt.as_ref().map(|method| annotator.annotate(method, process)),
    }
}

/// A page also shows the contents of each safepoint's frame.
fn verify_with_frames(
    input: &CrashInput,
    methods: &[(usize, Method)],
) -> Vec<(usize, MethodReport)> {
    let Some((dump, _)) = input.dump else { return Vec::new() };
    let options =
        verify::Options { runs_dynamic_check: false, reports_frames: true, ..Default::default() };
    let indexes: Vec<_> = methods.iter().map(|(index, _)| *index).collect();
    let reports = verify::verify_methods(dump, &indexes, &options, &|_| {});
    indexes.into_iter().zip(reports).collect()
}
