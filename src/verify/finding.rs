//! A violation in an oop map, as the reports present it.

use crate::model::{Address, Header, Location, SourceFrame};
use std::fmt;

/// The rule that a map breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "`Kind::rule` says what each means")]
pub enum Kind {
    MissingOop,
    MissingDerived,
    NotAnOop,
    WrongWidth,
    WrongBase,
    BadLocation,
    MissingMap,
    StaleAddress,
    ScopeMismatch,
    MissingBarrier,
}

impl Kind {
    /// Every kind, in the order of the manual.
    pub const ALL: [Kind; 10] = {
        use Kind::*;
        [
            MissingOop,
            MissingDerived,
            NotAnOop,
            WrongWidth,
            WrongBase,
            BadLocation,
            MissingMap,
            StaleAddress,
            ScopeMismatch,
            MissingBarrier,
        ]
    };

    /// The stable name that scripts match on.
    pub fn code(self) -> &'static str {
        self.get_code_and_rule().0
    }

    /// What is wrong, as a sentence that fits every finding of the kind.
    pub fn rule(self) -> &'static str {
        self.get_code_and_rule().1
    }

    #[rustfmt::skip]
    fn get_code_and_rule(self) -> (&'static str, &'static str) {
        match self {
            Kind::MissingOop => ("missing-oop", "The oop map omits a reference that is used afterwards."),
            Kind::MissingDerived => ("missing-derived", "The oop map omits an interior pointer that is used afterwards."),
            Kind::NotAnOop => ("not-an-oop", "The oop map lists a location that holds no reference."),
            Kind::WrongWidth => ("wrong-width", "The oop map calls a wide reference narrow, or the reverse."),
            Kind::WrongBase => ("wrong-base", "The oop map ties an interior pointer to the wrong object, or to an unlisted one."),
            Kind::BadLocation => ("bad-location", "The oop map lists a place outside the frame, or a register that does not survive."),
            Kind::MissingMap => ("missing-map", "A safepoint has no oop map."),
            Kind::StaleAddress => ("stale-address", "An address crosses a safepoint as an integer, and its high bits matter afterwards."),
            Kind::ScopeMismatch => ("scope-mismatch", "The oop map disagrees with the values kept for deoptimization."),
            Kind::MissingBarrier => ("missing-barrier", "A reference load or store lacks a barrier that the collector needs."),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.code())
    }
}

/// An instruction that a finding refers to, with its label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The start of the instruction.
    pub pc: Address,
    /// The instruction, in Intel syntax.
    pub instruction: String,
    /// What happens there: "the reference is loaded here".
    pub label: String,
}

/// One fault in one map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The rule that is broken.
    pub kind: Kind,
    /// The safepoint whose map is wrong: a call's return address, or a poll's start. For a
    /// missing barrier, the load or store.
    pub pc: Address,
    /// The location at fault. `None` for a missing map.
    pub location: Option<Location>,
    /// One line, with no full stop: "`[32]` holds a reference, but the oop map omits it".
    pub message: String,
    /// The map as the dump gives it: `{rbp=Oop [8]=NarrowOop}`. `None` for a missing map.
    pub map: Option<String>,
    /// Where the value came from.
    pub origin: Option<Place>,
    /// The call or poll. For a call, its pc is before [`Finding::pc`].
    pub safepoint: Place,
    /// Where the value is used after the safepoint.
    pub used: Option<Place>,
    /// The source position of the safepoint, innermost first. Empty if the input has none.
    pub source: Vec<SourceFrame>,
    /// The source variable in the location, where class files name it.
    pub variable: Option<String>,
    /// The execution that reproduced the fault, if one did.
    pub witness: Option<Witness>,
    /// Sixteen hex digits that name the finding in any run of the same program: they cover the
    /// kind, the method, the compiler and the bytecode position, but no address or compile id.
    pub fingerprint: String,
}

impl Finding {
    /// A finding at the instruction `safepoint`, with no optional part.
    pub(super) fn new(kind: Kind, message: String, safepoint: Place) -> Finding {
        Finding {
            kind,
            pc: safepoint.pc,
            location: None,
            message,
            map: None,
            origin: None,
            safepoint,
            used: None,
            source: Vec::new(),
            variable: None,
            witness: None,
            fingerprint: String::new(),
        }
    }

    /// Whether the dynamic check reproduced the fault.
    pub fn observed(&self) -> bool {
        self.witness.is_some()
    }
}

/// What the dynamic check observed. It is deterministic, so `reheat verify --at` with the finding's
/// pc reproduces it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Witness {
    /// One line: "the object moved from 0x7000a0 to 0x7100a0, and the old address was returned".
    pub account: String,
    /// The scenario case that reproduced it, unless the inputs were synthetic.
    pub case: Option<String>,
}

/// Sets the fingerprints of `findings`, which are in pc order. An ordinal distinguishes equal
/// findings at one bytecode.
pub(super) fn assign_fingerprints(header: &Header, findings: &mut [Finding]) {
    let mut counts = rustc_hash::FxHashMap::<String, u32>::default();
    for finding in findings {
        let frames = finding.source.iter().map(|frame| format!(" {}@{}", frame.method, frame.bci));
        let site: String = frames.collect();
        let key = format!("{} {} {}{site}", finding.kind, header.name, header.compiler);
        let ordinal = counts.entry(key.clone()).and_modify(|count| *count += 1).or_default();
        finding.fingerprint = compute_fingerprint(&format!("{key} {ordinal}"));
    }
}

/// The hash of `key`, as sixteen hex digits.
pub fn compute_fingerprint(key: &str) -> String {
    format!("{:016x}", hash_fnv1a(key.as_bytes()))
}

/// Baselines store fingerprints, so the hash is one whose definition cannot change.
fn hash_fnv1a(bytes: &[u8]) -> u64 {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step)
}
