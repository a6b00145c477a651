//! Checks the model's invariants. A snapshot is untrusted, and its checksums do not establish them.
//!
//! Only values that later stages use as indexes or in arithmetic are checked. The verifier checks
//! whether the tables are correct.

use crate::model::*;
use std::ops::Range;

/// Addresses stay below this, so that sums of them and of sizes cannot overflow.
const ADDRESS_LIMIT: Address = 1 << 57;
/// The limit on frame sizes and stack offsets.
const STACK_LIMIT: u32 = 16 << 20;

/// Twice what a state of the largest size takes.
const MAX_PACKED_SIZE: u64 = 256 << 20;

type ValidationResult = Result<(), &'static str>;

fn require(condition: bool, message: &'static str) -> ValidationResult {
    if condition { Ok(()) } else { Err(message) }
}

pub fn check_index(runs: &[VmProcess], headers: &[Header]) -> ValidationResult {
    for header in headers {
        require(header.run < runs.len(), "a method belongs to no run")?;
        require(is_valid_range(&header.code), "a method has an impossible address")?;
    }
    runs.iter().try_for_each(check_process)
}

fn check_process(run: &VmProcess) -> ValidationResult {
    require(
        are_disjoint(run.symbols.iter().map(|symbol| symbol.range.clone())),
        "its symbols overlap",
    )?;
    require(are_disjoint(run.memory.iter().map(Segment::get_range)), "its memory overlaps")?;
    run.call_recording.as_deref().map_or(Ok(()), check_call_recording)?;
    require(run.heap_policy != HeapPolicy::RecordedCall, "its heap policy is impossible")?;
    let is_valid_compression = |fact: Fact<Compression>| match fact.value {
        Compression::On { base, shift } => base < ADDRESS_LIMIT && shift < 24,
        Compression::Off => true,
    };
    let mut compressions = [run.facts.oops, run.facts.klasses].into_iter().flatten();
    require(compressions.all(is_valid_compression), "it states an impossible pointer compression")
}

fn check_call_recording(recording: &CallRecording) -> ValidationResult {
    let CallRecording { calls, states, heap, classes, constant_fields, .. } = recording;
    require(is_valid_range(heap), "its recorded heap has an impossible address")?;
    require(
        calls.is_sorted_by_key(|call| call.state_index)
            && calls.last().is_none_or(|call| (call.state_index as usize) < states.len()),
        "a recorded call has no state",
    )?;
    require(
        constant_fields.iter().all(|field| (field.class_index as usize) < classes.len()),
        "a recorded field has no class",
    )?;
    let mut packed = calls.iter().map(|call| &call.result).chain(states);
    require(packed.all(|value| value.size <= MAX_PACKED_SIZE), "a recorded state is too large")
}

pub fn check_method(method: &Method, indexed_header: &Header) -> ValidationResult {
    let code = method.code.get_range();
    require(
        method.header == *indexed_header && code == indexed_header.code,
        "a method differs from its header",
    )?;
    require(is_valid_range(&method.constants.get_range()), "constants have an impossible address")?;
    require(method.frame_size.is_none_or(|size| size < STACK_LIMIT), "a frame is too large")?;
    if method.unusable_reason.is_none() {
        require(code.contains(&method.entries.verified), "an entry lies outside its method")?;
        let mut scalarized = method.entries.scalarized.iter();
        require(
            scalarized.all(|entry| code.contains(&entry.address)),
            "an entry lies outside its method",
        )?;
    }
    let is_sorted = method.safepoints.is_sorted_by_key(|row| row.pc)
        && method.pc_descs.is_sorted_by_key(|row| row.pc)
        && method.relocations.rows.is_sorted_by_key(|row| row.pc)
        && method.implicit_exceptions.rows.is_sorted_by_key(|row| row.pc);
    require(is_sorted, "a table is out of order")?;

    let edges = method.handlers.iter().flatten().flat_map(|handler| [handler.from, handler.to]);
    let faults = method.implicit_exceptions.rows.iter().flat_map(|row| [row.pc, row.continuation]);
    let mut pcs = method.safepoints.iter().map(|row| row.pc).chain(edges).chain(faults);
    require(pcs.all(|pc| (code.start..=code.end).contains(&pc)), "a pc lies outside its method")?;
    require(method.safepoints.iter().all(has_valid_locations), "a location does not exist")
}

fn has_valid_locations(safepoint: &Safepoint) -> bool {
    let is_valid_entry = |entry: &OopMapEntry| match entry.kind {
        EntryKind::Derived { base } => is_valid_location(entry.location) && is_valid_location(base),
        _ => is_valid_location(entry.location),
    };
    let is_valid_value = |value: &ScopeValue| !matches!(*value, ScopeValue::At(location, _) if !is_valid_location(location));
    let is_valid_frame = |frame: &InterpreterFrame| {
        frame.locals.iter().chain(&frame.stack).all(is_valid_value)
            && frame
                .monitors
                .iter()
                .all(|monitor| is_valid_location(monitor.lock) && is_valid_value(&monitor.owner))
    };
    safepoint.map.iter().all(is_valid_entry)
        && safepoint.values.as_ref().is_none_or(|values| {
            values.frames.iter().all(is_valid_frame)
                && values.objects.iter().flat_map(ObjectValue::iter_values).all(is_valid_value)
        })
}

fn is_valid_location(location: Location) -> bool {
    match location {
        Location::Stack(offset) => offset.unsigned_abs() < STACK_LIMIT,
        register => REGISTERS.has_location(register),
    }
}

fn is_valid_range(range: &Range<Address>) -> bool {
    range.start <= range.end && range.end < ADDRESS_LIMIT
}

fn are_disjoint(mut ranges: impl Iterator<Item = Range<Address>>) -> bool {
    let mut end = 0;
    ranges.all(|range| {
        is_valid_range(&range) && std::mem::replace(&mut end, range.end) <= range.start
    })
}
