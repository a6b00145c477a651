//! Converts a stack map record to an oop map.
//!
//! A statepoint's operands are three constants (calling convention, flags, number of deopt
//! operands), the deopt operands, pairs of base and derived pointer, and last the `alloca`s that
//! hold roots.

use super::stackmaps::{OperandLocation, StackMapOperand, StackMapRecord};
use super::x86_64::{SYSTEM_V_CONVENTIONS, convert_dwarf_register};
use crate::analysis::cfg::StackHeight;
use crate::model::{
    Abi, Address, EntryKind, FrameValues, InterpreterFrame, Location, OopMapEntry, REGISTERS,
    ScopeValue, SlotKind,
};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// The id that LLVM assigns to a statepoint with no `statepoint-id` attribute.
pub const DEFAULT_STATEPOINT_ID: u64 = 0xabcd_ef00;
const ALL_FLAGS: i32 = 3;
/// The flag that allows deopt operands in caller-saved registers.
const DEOPT_LIVE_IN: i32 = 2;
/// The size in bytes of the largest vector of references.
const MAX_VECTOR_SIZE: u16 = 64;

/// A function's statepoint records, keyed by return address.
pub type StatepointsByPc<'a> = BTreeMap<Address, &'a StackMapRecord>;

/// A record with the operand layout of a statepoint.
pub struct Statepoint<'a> {
    convention: i32,
    flags: i32,
    deopt_operands: &'a [StackMapOperand],
    /// Each pair is a base pointer and a derived pointer.
    pointer_pairs: &'a [[StackMapOperand; 2]],
    allocas: &'a [StackMapOperand],
}

impl<'a> Statepoint<'a> {
    pub fn from_record(record: &'a StackMapRecord) -> Option<Statepoint<'a>> {
        let (head, rest) = record.operands.split_first_chunk()?;
        let [
            OperandLocation::Constant(convention),
            OperandLocation::Constant(flags),
            OperandLocation::Constant(count),
        ] = head.map(|operand| operand.location)
        else {
            return None;
        };
        let (deopt, pointers) = rest.split_at_checked(count.try_into().ok()?)?;
        let is_direct =
            |operand: &StackMapOperand| matches!(operand.location, OperandLocation::Direct(..));
        let pairs = pointers.as_chunks().0;
        let is_pair =
            |[base, derived]: &&[StackMapOperand; 2]| !is_direct(derived) || base == derived;
        let pairs = &pairs[..pairs.iter().take_while(is_pair).count()];
        let allocas = &pointers[2 * pairs.len()..];
        let is_valid = (0..=ALL_FLAGS).contains(&flags)
            && record.live_outs.is_empty()
            && allocas.iter().all(is_direct);
        is_valid.then_some(Statepoint {
            convention,
            flags,
            deopt_operands: deopt,
            pointer_pairs: pairs,
            allocas,
        })
    }

    /// Returns the locations that a collector updates. A base pointer is one only if it also has a
    /// pair of its own. `height` is the stack height at the call.
    pub fn build_oop_map(&self, height: StackHeight) -> Result<Vec<OopMapEntry>, String> {
        if !SYSTEM_V_CONVENTIONS.contains(&self.convention) {
            let number = self.convention;
            return Err(format!("has calling convention {number}, which is not supported"));
        }
        let mut entries = Vec::new();
        for &[base, derived] in self.pointer_pairs {
            for (base, location) in get_lane_locations(base, height)?
                .into_iter()
                .zip(get_lane_locations(derived, height)?)
            {
                let kind =
                    if location == base { EntryKind::Oop } else { EntryKind::Derived { base } };
                entries.push(OopMapEntry { location, kind });
            }
        }
        for alloca in self.allocas {
            if let OperandLocation::Direct(register, offset) = alloca.location {
                let location = convert_stack_slot(register, offset, height)?;
                entries.push(OopMapEntry { location, kind: EntryKind::Oop });
            }
        }
        entries.sort_by_key(|entry| (entry.location, entry.kind != EntryKind::Oop));
        entries.dedup_by_key(|entry| entry.location);
        Ok(entries)
    }

    /// Returns the deopt operands as the locals of one frame. An operand is a reference if `map`
    /// lists it.
    pub fn build_frame_values(
        &self,
        map: &[OopMapEntry],
        height: StackHeight,
    ) -> Result<FrameValues, String> {
        let is_root = |entry: &&OopMapEntry| entry.kind == EntryKind::Oop;
        let roots: FxHashSet<_> = map.iter().filter(is_root).map(|entry| entry.location).collect();
        let convert_operand = |operand: &StackMapOperand| {
            Ok(match (operand.location, convert_location(operand.location, height)?) {
                (OperandLocation::Constant(value), _) => ScopeValue::Long(value.into()),
                (OperandLocation::ConstantIndex(_, value), _) => ScopeValue::Long(value as i64),
                (_, Some(location)) if roots.contains(&location) => {
                    ScopeValue::At(location, SlotKind::Oop)
                }
                (_, Some(location))
                    if self.flags & DEOPT_LIVE_IN == 0 || is_preserved_across_calls(location) =>
                {
                    let kind = if operand.size < 8 { SlotKind::Normal } else { SlotKind::Long };
                    ScopeValue::At(location, kind)
                }
                _ => ScopeValue::Empty,
            })
        };
        let locals =
            self.deopt_operands.iter().map(convert_operand).collect::<Result<_, String>>()?;
        let frame = InterpreterFrame { locals, ..InterpreterFrame::default() };
        Ok(FrameValues { frames: vec![frame], objects: Vec::new() })
    }
}

fn is_preserved_across_calls(location: Location) -> bool {
    match location {
        Location::Gpr(register) => {
            Abi::SystemV.get_java_convention().callee_saved.contains(&register)
        }
        Location::Xmm(_) | Location::Simd(_) => false,
        Location::Stack(_) => true,
    }
}

/// Returns the location of each pointer in `operand`, which may be a vector. The result is empty
/// for constants and frame addresses, which are never relocated.
fn get_lane_locations(
    operand: StackMapOperand,
    height: StackHeight,
) -> Result<Vec<Location>, String> {
    match (convert_location(operand.location, height)?, operand.size) {
        (None, _) => Ok(Vec::new()),
        (Some(location), 8) => Ok(vec![location]),
        (Some(Location::Stack(first)), size @ 16..=MAX_VECTOR_SIZE) if size % 8 == 0 => {
            let lane = |offset: u16| Location::Stack(first.saturating_add(offset.into()));
            Ok((0..size).step_by(8).map(lane).collect())
        }
        (Some(location), size) => Err(format!(
            "has a reference of {size} bytes in `{location}`; only 8-byte references are supported"
        )),
    }
}

fn convert_location(
    operand_location: OperandLocation,
    height: StackHeight,
) -> Result<Option<Location>, String> {
    Ok(match operand_location {
        OperandLocation::Register(number) => Some(convert_dwarf_register(number)?),
        OperandLocation::Indirect(register, offset) => {
            Some(convert_stack_slot(register, offset, height)?)
        }
        OperandLocation::Direct(..)
        | OperandLocation::Constant(_)
        | OperandLocation::ConstantIndex(..) => None,
    })
}

/// Returns the slot at `offset` from the DWARF register `base`, relative to the stack pointer.
fn convert_stack_slot(base: u16, offset: i32, height: StackHeight) -> Result<Location, String> {
    let base = convert_dwarf_register(base)?;
    let offset = match base {
        Location::Gpr(register) if register == REGISTERS.stack_pointer => Some(offset),
        Location::Gpr(register) => (height.stack_pointer.zip(height.get_register_height(register)))
            .and_then(|(stack_height, base_height)| {
                stack_height.checked_sub(base_height)?.checked_add(offset)
            }),
        _ => None,
    };
    let stack_pointer = REGISTERS.stack_pointer.name();
    offset.map(Location::Stack).ok_or_else(|| {
        format!(
            "has a slot relative to `{base}`, whose offset from `{stack_pointer}` is not constant"
        )
    })
}
