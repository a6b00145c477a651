//! Safepoints whose oop maps are neither proved nor found faulty.

use crate::model::{Address, Location};
use serde::Serialize;
use std::fmt;

/// A safepoint with no finding whose oop map could not be proved right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unproved {
    /// The map's pc.
    pub pc: Address,
    /// The first location that could not be proved, if the reason concerns one.
    pub location: Option<Location>,
    /// The instruction at which the type of its value was lost, if one was.
    pub origin: Option<Address>,
    /// What the proof lacks.
    pub reason: UnprovedReason,
}

impl Unproved {
    pub(super) fn new(pc: Address, location: Option<Location>, reason: UnprovedReason) -> Unproved {
        Unproved { pc, location, origin: None, reason }
    }
}

/// Why an oop map is not proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "`Display` says what each means")]
#[non_exhaustive]
pub enum UnprovedReason {
    FieldLayout,
    ClassNotEstablished,
    VariableOffset,
    ValueObject,
    VmStructure,
    OsrLocal,
    UnresolvedConstant,
    Constant,
    Signature,
    CallSignature,
    OopEncoding,
    ScopeValues,
    ExceptionEdges,
    AddressArithmetic,
    EscapingAddress,
    AlignmentBits,
    DerivedBase,
    StaleValue,
    Unreachable,
    Unchecked,
}

impl UnprovedReason {
    /// The stable name that scripts match on.
    pub fn code(self) -> &'static str {
        self.get_code_and_text().0
    }

    #[rustfmt::skip]
    fn get_code_and_text(self) -> (&'static str, &'static str) {
        use UnprovedReason::*;
        match self {
            FieldLayout => ("field-layout", "a value is loaded from a field whose type the input does not give"),
            ClassNotEstablished => ("class-not-established", "a value is loaded from an object that no declaration or check shows to have that field"),
            VariableOffset => ("variable-offset", "a value is loaded from an object at a variable offset, as `Unsafe` does"),
            ValueObject => ("value-object", "a value may be part of a flat or scalarized value object"),
            VmStructure => ("vm-structure", "a value is loaded from a VM structure whose layout is not known"),
            OsrLocal => ("osr-local", "a value is a local of an OSR entry whose type the input does not give"),
            UnresolvedConstant => ("unresolved-constant", "a value is loaded at an unpatched site whose field the input does not give"),
            Constant => ("constant", "a constant may be a reference whose relocation the input omits"),
            Signature => ("signature", "the input does not give the method's parameter types"),
            CallSignature => ("call-signature", "the input does not give the signature of a call"),
            OopEncoding => ("oop-encoding", "the input does not show how references are compressed"),
            ScopeValues => ("scope-values", "deoptimization may read an unlisted reference, and the input has no scope values"),
            ExceptionEdges => ("exception-edges", "a value may cross an exception edge that the input lacks"),
            AddressArithmetic => ("address-arithmetic", "a value is computed from an address in a way that the proof does not model"),
            EscapingAddress => ("escaping-address", "the method stores or passes an address as a primitive"),
            AlignmentBits => ("alignment-bits", "a value depends on an object's alignment, as the limits of a vector loop do"),
            DerivedBase => ("derived-base", "an interior pointer could not be traced to its base"),
            StaleValue => ("stale-value", "an unlisted address is read later, though no use of it was found"),
            Unreachable => ("unreachable", "no known path leads to the safepoint"),
            Unchecked => ("unchecked", "the method is unchecked"),
        }
    }
}

impl fmt::Display for UnprovedReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.get_code_and_text().1)
    }
}
