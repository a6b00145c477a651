//! Runs JIT-compiled x86-64 code again without its VM, and checks its oop maps.
//!
//! Open a [`Dump`], pick a [`Method`], then replay or verify it:
//!
//! ```
//! use reheat::{Dump, Kind, json};
//!
//! let dump = Dump::open("corpus/stock/ledger-17.txt")?;
//! let replay = dump.method("Ledger::spread")?.replay([json!([3, 9, 40])])?;
//! assert_eq!(replay.value(), Some(&json!(37)));
//!
//! let dump = Dump::open("corpus/real-bugs/raw-oop-17.0.3-faulty.txt")?;
//! let finding = &dump.method("RawOop::make")?.verify().findings[0];
//! assert_eq!(finding.kind, Kind::MissingOop);
//! assert_eq!(finding.location, "[32]".parse().ok());
//! # Ok::<(), reheat::Error>(())
//! ```
//!
//! | Command | Library |
//! |---|---|
//! | `list`, `show` | [`Dump::methods`], [`Dump::list_hottest_methods`], [`Method::disassemble`], [`Dump::render_html`] |
//! | `verify` | [`verify_files`], [`Dump::verify_with`], [`Method::verify_with`] |
//! | `fuzz` | [`fuzz_files`] |
//! | `replay` | [`Method::replay_with`], [`Method::replay_scenario_with`], [`Dump::replay_recorded`], [`Dump::compare`] |
//! | `bench` | [`Method::bench`], [`bench_methods`], [`Dump::bench_recorded`], [`BenchReport`] |
//! | `capture` | [`capture()`] |
//! | `crash` | [`explain_crash`] |
//!
//! An options struct starts from its `Default`, and later releases may add fields to it. Of the
//! library's functions, only [`verify_files`] reads MoarVM logs.

#![cfg_attr(not(feature = "internals"), warn(missing_docs, unnameable_types))]

mod analysis;
mod arch;
mod bench;
mod capture;
mod ci;
mod cli;
mod crash;
mod debugger;
mod engine;
mod fuzz;
mod interpreter;
mod ir;
mod job;
mod library;
mod moar;
mod model;
mod output_file;
mod read;
mod replay;
mod report;
mod runtime;
mod verify;
mod vm;

pub use arch::Syntax;
pub use bench::{Counts, ExcludedWork, LoopCounts, Timing};
pub use capture::{CaptureError, CaptureOptions, HeapLimits};
pub use ci::{Shard, Status};
#[doc(hidden)]
pub use cli::main as command;
pub use crash::{
    CrashExplanation, CrashFinding, CrashFrame, CrashThread, Diagnosis, DiagnosisKind,
    FindingRelation, FrameKind, FrameReference, ValueOrigin,
};
pub use engine::{EngineError, EngineKind};
pub use fuzz::Obstacle;
pub use job::capture::CaptureTarget;
pub use job::crash::CrashOptions;
pub use job::fuzz::FuzzFilesOptions;
pub use job::replay::ReplayOptions;
pub use job::verify::{VerifyFilesOptions, VerifyOptions};
pub use job::{Error, ListingOptions};
pub use library::{
    BenchOptions, BenchReport, Benchmark, CaptureReport, CompareOptions, ComparisonReport, Dump,
    FuzzReport, Method, VerifyReport, bench_methods, bench_recorded_pair, capture, fuzz_files,
    verify_files,
};
pub use library::{CrashReport, explain_crash};
pub use model::ThreadKind;
pub use model::{
    Address, BadDescriptor, Compiler, Descriptor, EntryKind, Gpr, Header, JavaType, Location,
    SourceFrame, UnknownLocation,
};
pub use output_file::OutputError;
pub use read::{ReadError, ReadOptions, SelectError, Selection};
pub use replay::recorded::{CallVerdict, RecordedReplay};
pub use replay::{
    CodePosition, Comparison, Deoptimization, Difference, Frame, Outcome, Replay, StopKind,
    UnusedEntry, WrongMap,
};
pub use report::bench::{Bottleneck, LoopEstimate, TimeRatio};
pub use report::check::{CheckedMethod, Diagnostic};
pub use report::fuzz::{FuzzCoverage, FuzzSummary};
pub use report::profile::TimeShare;
pub use report::verify::{MethodResult, SafepointResults};
pub use serde_json::{Value, json};
pub use verify::{
    BlindSpot, Finding, FrameSlot, Kind, MethodReport, Place, SafepointReport, SafepointVerdict,
    Summary, Unproved, UnprovedReason, Verdict, Witness,
};

/// The private modules, for this package's own tests, benchmarks and fuzzers. They may change freely.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    macro_rules! expose {
        ($($name:ident),*) => { $(pub mod $name { pub use crate::$name::*; })* };
    }
    expose!(
        bench,
        capture,
        ci,
        analysis,
        arch,
        ir,
        engine,
        fuzz,
        interpreter,
        moar,
        model,
        output_file,
        read,
        replay,
        runtime,
        verify,
        vm
    );
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
