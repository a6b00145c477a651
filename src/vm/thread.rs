//! The thread structure and the stack.

use super::{StopReason, heap::Heap};
use crate::analysis::DecodedMethod;
use crate::analysis::vm_inference::ThreadField;
use crate::engine::{Access, Engine, PAGE};
use crate::model::Address;
use std::{collections::BTreeMap, ops::Range, sync::Arc};

const THREAD_ADDRESS: Address = 0x3100_0000_0000;
const THREAD_SIZE: u64 = 4 * PAGE;
/// Eight times a JVM's default, so that what overflows here overflows there.
const STACK_SIZE: u64 = 8 << 20;
/// Unmapped, and longer than any stack bang.
const STACK_GUARD: u64 = 8 << 20;
/// An even address above every stack: the stack pointer never passes it, and its poll bit is clear.
const NO_STACK_LIMIT: u64 = !1;

/// Larger than the locals of any method.
const OSR_MARGIN: u64 = 8 << 16;

/// The top compiled frame at the time when the VM called more code.
#[derive(Clone, Copy, Debug)]
pub(super) struct FrameAnchor {
    pub stack_pointer: Address,
    pub pc: Address,
}

/// A thread whose fields are zero, but for those that the code shows a purpose for.
#[derive(Clone, Debug)]
pub struct Thread {
    pub address: Address,
    pub stack: Range<Address>,
    /// A readable page for polls.
    pub poll_page: Address,
    /// Guarded memory for what the VM would keep in its C heap.
    pub(super) scratch: Range<Address>,
    /// One for each nested call, outermost first.
    pub(super) anchors: Vec<FrameAnchor>,
    /// The OSR buffer and its number of slots.
    osr_buffer: Option<(Address, u64)>,
    fields: BTreeMap<u32, ThreadField>,
}

impl Thread {
    pub fn new(
        engine: &mut dyn Engine,
        methods: &[Arc<DecodedMethod>],
        heap: &Heap,
    ) -> Result<Thread, StopReason> {
        let fields = methods
            .iter()
            .flat_map(|decoded| &decoded.vm_info.thread_fields)
            .map(|(&offset, &field)| (offset, field));
        let stack_start = THREAD_ADDRESS + STACK_GUARD + STACK_SIZE;
        let scratch_start = stack_start + 2 * STACK_SIZE;
        let thread = Thread {
            address: THREAD_ADDRESS,
            poll_page: THREAD_ADDRESS + THREAD_SIZE,
            stack: stack_start..stack_start + STACK_SIZE,
            scratch: scratch_start..scratch_start + (1 << 30),
            osr_buffer: None,
            anchors: Vec::new(),
            fields: fields.filter(|(offset, _)| u64::from(*offset) + 8 <= THREAD_SIZE).collect(),
        };
        engine.map(thread.address, THREAD_SIZE + PAGE, Access::ReadWrite)?;
        engine.map(thread.stack.start, STACK_SIZE, Access::ReadWrite)?;
        for (&offset, &field) in &thread.fields {
            let (size, value) = match field {
                ThreadField::TlabTop => (8, heap.top),
                ThreadField::TlabEnd => (8, heap.open.end),
                ThreadField::StackLimit => (8, NO_STACK_LIMIT),
                ThreadField::PollPage => (8, thread.poll_page),
                ThreadField::Exception => (8, 0),
                ThreadField::LockStackTop { empty } => (4, empty.into()),
            };
            engine.store(thread.address + u64::from(offset), size, value)?;
        }
        Ok(thread)
    }

    /// The address of the field with this purpose, if the code has one.
    pub fn find_field_address(&self, role: ThreadField) -> Option<Address> {
        let (&offset, _) = self.fields.iter().find(|(_, field)| **field == role)?;
        Some(self.address + u64::from(offset))
    }

    /// The address of the lock stack's top field, and that field's value when nothing is locked.
    pub(super) fn find_lock_stack_top(&self) -> Option<(Address, u64)> {
        self.fields.iter().find_map(|(&offset, field)| match *field {
            ThreadField::LockStackTop { empty } => {
                Some((self.address + u64::from(offset), empty.into()))
            }
            _ => None,
        })
    }

    /// The used part of the lock stack, which holds the objects that compiled code has locked.
    pub(super) fn get_lock_stack(&self, engine: &dyn Engine) -> Result<Range<Address>, StopReason> {
        let Some((field, empty)) = self.find_lock_stack_top() else { return Ok(0..0) };
        Ok(self.address + empty..self.address + engine.load(field, 4)?.min(THREAD_SIZE))
    }

    /// The structure, the stack and the scratch memory.
    pub(super) fn get_extent(&self) -> Range<Address> {
        self.address..self.scratch.end
    }

    pub fn get_structure_range(&self) -> Range<Address> {
        self.address..self.address + THREAD_SIZE
    }

    /// Memory outside the heap, as the VM's C heap would give it. Its bytes are unknown until written.
    pub(super) fn reserve_scratch(&mut self, size: u64) -> Result<Address, StopReason> {
        let start = self.scratch.start;
        self.scratch.start = start.saturating_add(size.next_multiple_of(16));
        if self.scratch.is_empty() {
            return Err(StopReason::Refused(
                "the run needs too much memory outside the heap".to_owned(),
            ));
        }
        Ok(start)
    }

    pub(super) fn reserve_osr_buffer(&mut self, slot_count: u64) -> Result<Address, StopReason> {
        // A margin on both sides makes a read past the given slots stop, not read adjacent data.
        let buffer = self.reserve_scratch(2 * OSR_MARGIN + 8 * slot_count)? + OSR_MARGIN;
        self.osr_buffer = Some((buffer, slot_count));
        Ok(buffer)
    }

    /// The index of the local at `address`, if that is in the OSR buffer or just past it.
    pub(super) fn find_osr_slot(&self, address: Address) -> Option<i64> {
        let (buffer, slot_count) = self.osr_buffer?;
        let offset = address.checked_sub(buffer).filter(|it| *it < 8 * slot_count + OSR_MARGIN)?;
        Some(slot_count as i64 - 1 - (offset / 8) as i64)
    }

    /// Whether a fault at `address` means that the stack is full.
    pub fn is_stack_guard(&self, address: Address) -> bool {
        (self.stack.start - STACK_GUARD..self.stack.start).contains(&address)
    }
}
