//! The abstract values of the registers and stack slots on one path.

use super::value::{AbstractValue, ObjectKind};
use crate::analysis::cfg::StackHeight;
use crate::model::{Gpr, Location, Method};
use rustc_hash::FxHasher;
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};

/// The number of tracked stack slots. Older ones are evicted, which keeps the analysis linear.
const MAX_SLOTS: usize = 24;

#[derive(Clone)]
pub struct AbstractState {
    /// By [`Gpr::index`].
    registers: SmallVec<AbstractValue, 16>,
    /// Keyed by the offset from the stack pointer at the start of the path.
    slots: SmallVec<(i32, AbstractValue), 4>,
    /// Relative to the start of the path.
    pub stack_height: StackHeight,
}

impl AbstractState {
    pub fn new(method: &Method, has_heap_base: bool) -> AbstractState {
        let roles = method.get_registers();
        let mut registers: SmallVec<_, _> =
            roles.gprs.iter().map(|_| AbstractValue::Unknown).collect();
        if method.get_rules().has_reserved_registers {
            registers[roles.thread.index()] = AbstractValue::Thread;
            if has_heap_base {
                registers[roles.heap_base.index()] = AbstractValue::HeapBase;
            }
        }
        AbstractState {
            registers,
            slots: SmallVec::new(),
            stack_height: StackHeight::at_entry(method),
        }
    }

    pub fn get_register(&self, register: Gpr) -> AbstractValue {
        self.registers[register.index()]
    }

    pub fn set_register(&mut self, register: Gpr, value: AbstractValue) {
        self.registers[register.index()] = value;
    }

    fn get_slot_key(&self, location: Location) -> Option<i32> {
        let Location::Stack(offset) = location else { return None };
        offset.checked_sub(self.stack_height.stack_pointer?)
    }

    pub fn get_value(&self, location: Location) -> AbstractValue {
        if let Location::Gpr(register) = location {
            return self.get_register(register);
        }
        let key = self.get_slot_key(location);
        self.slots.iter().find(|slot| Some(slot.0) == key).map_or_default(|slot| slot.1)
    }

    pub fn set_value(&mut self, location: Location, value: AbstractValue) {
        if let Location::Gpr(register) = location {
            return self.set_register(register, value);
        }
        let Some(key) = self.get_slot_key(location) else { return };
        self.slots.retain(|slot| slot.0 != key);
        if value != AbstractValue::Unknown {
            if self.slots.len() == MAX_SLOTS {
                self.slots.remove(0);
            }
            self.slots.push((key, value));
        }
    }

    /// When an incremented TLAB top is compared with the TLAB end, the old top becomes an object.
    pub fn recognize_allocation(&mut self, left: AbstractValue, right: AbstractValue) {
        if let AbstractValue::ThreadField { offset, is_incremented: true } = left
            && let AbstractValue::ThreadField { .. } = right
        {
            let old_top = AbstractValue::ThreadField { offset, is_incremented: false };
            let values =
                self.registers.iter_mut().chain(self.slots.iter_mut().map(|slot| &mut slot.1));
            for value in values.filter(|value| **value == old_top) {
                *value = AbstractValue::Reference(ObjectKind::Any);
            }
        }
    }

    /// A hash of which load each register holds the result of.
    pub fn hash_loads(&self) -> u64 {
        let mut hasher = FxHasher::default();
        for (index, value) in self.registers.iter().enumerate() {
            if let AbstractValue::Loaded(load) = value {
                (index, load.pc).hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}
