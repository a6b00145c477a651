//! Safepoints and their oop maps, which tell the collector where a frame's references are.

use super::{
    Address, DeclaredLocal, Descriptor, FrameValues, Location, MethodRef, ObjectValue,
    PatchOperand, ScopeValue, SlotKind,
};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A pc at which the VM may move objects, with its oop map.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Safepoint {
    /// A call's return address, or the start of a poll or of C1's `athrow`.
    pub pc: Address,
    /// The locations that the collector updates.
    pub map: Vec<OopMapEntry>,
    /// The state that deoptimization would rebuild. A stock log does not have it.
    pub values: Option<FrameValues>,
    /// The method that a Java call names, where the input identifies it exactly.
    pub callee: Option<MethodRef>,
    /// At a Java call, the declared types of all arguments in the order of the calling convention,
    /// receiver and appendix included, and of the result. `None` if an argument may be scalarized.
    #[serde(default)]
    pub call_signature: Option<Descriptor>,
    /// At the call of a C1 patching stub, what the stub resolves.
    #[serde(default)]
    pub patch_operand: Option<Box<PatchOperand>>,
}

impl Safepoint {
    /// Every location that its oop map or its scope values name.
    pub fn iter_locations(&self) -> impl Iterator<Item = Location> {
        let in_map = self.map.iter().flat_map(|entry| match entry.kind {
            EntryKind::Derived { base } => [entry.location, base],
            _ => [entry.location; 2],
        });
        in_map.chain(self.iter_scope_slots().map(|slot| slot.location))
    }

    /// Every location in the scope values: locals, expression stack, monitor owners and the fields
    /// of scalar-replaced objects.
    pub fn iter_scope_slots(&self) -> impl Iterator<Item = ScopeSlot<'_>> {
        let in_frames = self.values.iter().flat_map(|values| &values.frames).flat_map(|frame| {
            let locals = frame.locals.iter().enumerate().map(|(slot, value)| {
                (value, frame.declared.iter().find(|local| usize::from(local.slot) == slot))
            });
            let owners = frame.monitors.iter().map(|monitor| &monitor.owner);
            locals.chain(frame.stack.iter().chain(owners).map(|value| (value, None)))
        });
        let objects = self.values.iter().flat_map(|values| &values.objects);
        let in_objects = objects.flat_map(ObjectValue::iter_values).map(|value| (value, None));
        in_frames.chain(in_objects).filter_map(|(value, declared)| match *value {
            ScopeValue::At(location, kind) => Some(ScopeSlot { location, kind, declared }),
            _ => None,
        })
    }

    /// The name of a source variable that is in `location`.
    pub fn find_variable_name(&self, location: Location) -> Option<String> {
        let mut slots = self.iter_scope_slots().filter(|slot| slot.location == location);
        slots.find_map(|slot| slot.declared?.name.clone())
    }
}

/// A location that deoptimization reads.
#[derive(Clone, Copy, Debug)]
pub struct ScopeSlot<'a> {
    /// The register or stack slot.
    pub location: Location,
    /// The type that deoptimization reads from it.
    pub kind: SlotKind,
    /// The local variable that it fills, if the class file describes it.
    pub declared: Option<&'a DeclaredLocal>,
}

impl ScopeSlot<'_> {
    /// Whether deoptimization reads it as a reference, compressed or not.
    pub fn is_reference(&self) -> bool {
        matches!(self.kind, SlotKind::Oop | SlotKind::NarrowOop)
    }
}

/// One location of an oop map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OopMapEntry {
    /// Where the value is.
    pub location: Location,
    /// What the map says it is.
    pub kind: EntryKind,
}

/// What an oop map says about a location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum EntryKind {
    /// A 64-bit reference.
    Oop,
    /// A compressed reference in the low four bytes.
    NarrowOop,
    /// A pointer that moves with the reference in `base`.
    Derived {
        /// Where the reference is.
        base: Location,
    },
}

impl fmt::Display for OopMapEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            EntryKind::Oop => write!(f, "{}=Oop", self.location),
            EntryKind::NarrowOop => write!(f, "{}=NarrowOop", self.location),
            EntryKind::Derived { base } => write!(f, "{}=Derived_oop_{base}", self.location),
        }
    }
}
