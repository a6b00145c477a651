//! Real calls of compiled methods, each with the JVM's state at its entry and its result.
//!
//! A collection moves objects, so a state has its own addresses. The addresses in the rest of a
//! snapshot are called *final* here.

use super::{Address, Initialization, JavaType, MethodRef, Segment};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, ops::Range};

/// The recorded calls of one VM process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallRecording {
    /// Sorted by `state_index`.
    pub calls: Vec<RecordedCall>,
    /// Each is a [`StateDelta`] against the one before it.
    pub states: Vec<PackedValue>,
    /// The addresses that the JVM reserved for its heap.
    pub heap: Range<Address>,
    /// Every klass that was ever loaded. States refer to them by index.
    pub classes: Vec<RecordedClass>,
    /// The fields through which a final address is translated to that of a state.
    pub constant_fields: Vec<ConstantField>,
    /// For each compile id, the slots of its oop table that scope values use, with their final objects.
    pub table_constants: BTreeMap<u32, Vec<ConstantSlot>>,
}

/// The address of an immediate or of an oop table's entry, and the object that it refers to.
pub type ConstantSlot = (Address, Address);

/// A compressed value, which is decoded only when it is needed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PackedValue {
    /// The size of the encoded value.
    pub size: u64,
    /// One zstd frame.
    #[serde(with = "serde_bytes")]
    pub frame: Vec<u8>,
}

/// One call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecordedCall {
    /// The compile id of the method.
    pub method_id: u32,
    /// The index in [`CallRecording::states`] of the state at its entry.
    pub state_index: u32,
    /// The bits of each argument, receiver first.
    pub arguments: Vec<u64>,
    /// The `java.lang.Thread` that made it. `None` for a virtual thread.
    pub thread: Option<Address>,
    /// A [`RecordedResult`].
    pub result: PackedValue,
}

/// A klass that the JVM loaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedClass {
    /// Its key in [`Classes`](super::Classes).
    pub name: String,
    /// The address of the handle to its mirror. `None` if the class was unloaded.
    pub mirror_handle: Option<Address>,
}

/// A reference field that is written once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConstantField {
    /// The object that it refers to in the rest of the snapshot.
    pub final_address: Address,
    /// An index into [`CallRecording::classes`].
    pub class_index: u32,
    /// Whether it is in the class's array of resolved references, instead of its mirror.
    pub is_in_pool: bool,
    /// The offset in that object.
    pub offset: u32,
}

/// A loaded class at the entry of a call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassEntryState {
    /// Its `java.lang.Class`.
    pub mirror: Address,
    /// The array of the objects that its constant pool has resolved, or zero.
    pub resolved_references: Address,
    /// The state of its static initializer.
    pub initialization: Initialization,
}

/// The entries of a map that changed. `None` removes one.
pub type MapDelta<Key, Value> = Vec<(Key, Option<Value>)>;

/// Makes the changes of `delta` to `map`.
pub fn apply_map_delta<Key: Ord, Value>(
    map: &mut BTreeMap<Key, Value>,
    delta: MapDelta<Key, Value>,
) {
    for (key, value) in delta {
        match value {
            Some(value) => map.insert(key, value),
            None => map.remove(&key),
        };
    }
}

/// The changes from the entry of one call to that of the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StateDelta {
    /// The heap pages that changed.
    pub pages: Vec<PageDelta>,
    /// The loaded classes, by their index in [`CallRecording::classes`].
    pub classes: MapDelta<u32, ClassEntryState>,
    /// The entrant methods and their constants, by compile id.
    pub methods: MapDelta<u32, Vec<ConstantSlot>>,
    /// The target of each `java.lang.invoke.ResolvedMethodName`.
    pub resolved_methods: MapDelta<Address, MethodRef>,
}

/// The size of a heap page in a recording.
pub const RECORDED_PAGE_SIZE: usize = 4096;

/// One bit for each eight bytes of a page.
pub type WordMask = [u64; RECORDED_PAGE_SIZE / 8 / 64];

/// The changes to one heap page.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PageDelta {
    /// The page's first address.
    pub address: Address,
    /// The words that belong to the state. Without any, the page is removed.
    pub known: WordMask,
    /// The words that `bytes` gives.
    pub changed: WordMask,
    /// Eight bytes for each bit of `changed`.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// The ranges of consecutive bits that are set in `mask`.
pub fn iter_word_ranges(mask: &WordMask) -> impl Iterator<Item = Range<usize>> {
    let find_bit = move |start: usize, inversion: u64| {
        (start / 64..mask.len()).find_map(|index| {
            let skipped = if index == start / 64 { start % 64 } else { 0 };
            Some(
                64 * index
                    + ((mask[index] ^ inversion) & u64::MAX << skipped).lowest_one()? as usize,
            )
        })
    };
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = find_bit(end, 0)?;
        end = find_bit(start, u64::MAX).unwrap_or(64 * mask.len());
        Some(start..end)
    })
}

/// How a call ended in the JVM.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CallEnd {
    /// It returned these bits.
    Returned(u64),
    /// It threw an exception of this class.
    Threw(JavaType),
}

/// What a call left behind in the JVM.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedResult {
    /// Its value or exception.
    pub end: CallEnd,
    /// The objects nearest to the result, the arguments and `static_fields`.
    pub objects: Vec<ResultObject>,
    /// The mirror of the method's class.
    pub static_fields: Segment,
    /// Whether a collection may have run during the call, so that the addresses are not the entry's.
    pub have_objects_moved: bool,
    /// Why an exact replay may have another result.
    pub uncertainty: Option<Uncertainty>,
}

/// An object after a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResultObject {
    /// Its class.
    pub class: JavaType,
    /// Its first bytes, header included. An object whose fields the VM changes has none.
    pub contents: Segment,
}

/// A reason why a replay that differs from the JVM shows no fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Uncertainty {
    /// Another Java thread ran during the call.
    Race,
    /// The call could reach more of the heap than the size limit.
    SizeLimit,
    /// The JVM loaded or initialized a class during the call.
    ClassLoading,
    /// The JVM later unloaded a class that the call could use.
    ClassUnloading,
    /// An argument is a NaN with a payload, which a case cannot express.
    NanPayload,
}

#[cfg(test)]
mod tests {
    use super::iter_word_ranges;

    #[test]
    fn word_ranges_cross_the_elements_of_a_mask() {
        let mask = [0b1101 | 1 << 63, u64::MAX, 1, 0, 0, 0, 0, 3 << 62];
        assert_eq!(Vec::from_iter(iter_word_ranges(&mask)), [0..1, 2..4, 63..129, 510..512]);
    }
}
