//! Walks the compiled frames, and reads their oop maps.

use super::slot::{Encoding, Slot};
use super::tracing::{CollectionError, Trace};
use crate::engine::PAGE;
use crate::model::{Address, Compression, EntryKind, Gpr, Location, OopMapEntry, REGISTERS};
use crate::vm::{FrameLocation, InstructionSite, Machine, OopMapError, StopReason};

/// The vector registers to which a compiler may spill a reference.
const VECTOR_REGISTER_COUNT: u8 = 32;

#[derive(Default)]
pub struct FrameRoots {
    pub slots: Vec<Slot>,
    /// Each with its value and its base.
    pub derived_pointers: Vec<(Slot, Address, Address)>,
    /// The locations that point into from-space and are in no map, each with its value.
    pub unlisted: Vec<(FrameLocation, Slot, Address)>,
}

#[derive(Clone, Copy)]
struct CompiledFrame {
    depth: usize,
    safepoint: InstructionSite,
    stack_pointer: Address,
    /// The address of the caller's frame pointer, which the return address follows.
    save_area: Address,
    /// Where a callee saved this frame's frame pointer. The top frame has all its registers instead.
    frame_pointer_address: Option<Address>,
}

impl CompiledFrame {
    /// `None` for a register that no callee preserves.
    fn find_slot(&self, location: Location, encoding: Encoding) -> Option<Slot> {
        match (location, self.frame_pointer_address) {
            (Location::Stack(_), _) | (_, None) => {
                Some(Slot::from_location(location, self.stack_pointer, encoding))
            }
            (_, Some(address)) => (location == Location::Gpr(REGISTERS.frame_pointer))
                .then_some(Slot::Memory(address, encoding)),
        }
    }
}

impl Machine<'_> {
    /// The roots in all compiled frames.
    pub(super) fn list_frame_roots(
        &mut self,
        trace: &Trace,
    ) -> Result<FrameRoots, CollectionError> {
        if self.layout.headers.is_none() {
            return Err(CollectionError::Impossible("its objects have no headers".to_owned()));
        }
        let mut roots = FrameRoots::default();
        for frame in self.list_frames()? {
            let decoded = self.get_method(frame.safepoint.method_index).clone();
            let Some(safepoint) = decoded.method.find_safepoint(frame.safepoint.pc) else {
                let (name, pc) = (&decoded.method.header.name, frame.safepoint.pc);
                return Err(CollectionError::Impossible(format!(
                    "{name} has no oop map at {pc:#x}"
                )));
            };
            for entry in &safepoint.map {
                self.add_map_entry(&frame, entry, &safepoint.map, &mut roots, trace)?;
            }
            self.add_unlisted_locations(&frame, &safepoint.map, &mut roots, trace)?;
        }
        Ok(roots)
    }

    /// The compiled frames, innermost first. Those of the interpreter take no stack.
    fn list_frames(&self) -> Result<Vec<CompiledFrame>, CollectionError> {
        let (mut stack_pointer, mut pc) = (self.get_slot_address(0), self.engine.get_pc());
        let (mut frames, mut anchors) =
            (Vec::<CompiledFrame>::new(), self.thread.anchors.iter().rev());
        loop {
            while pc == self.code.get_exit_address() {
                let Some(anchor) = anchors.next() else { return Ok(frames) };
                (stack_pointer, pc) = (anchor.stack_pointer, anchor.pc);
            }
            let Some(safepoint) = self.code.find_return_site(pc) else {
                return Err(CollectionError::Impossible(format!(
                    "a frame returns to {pc:#x}, which is in no compiled method"
                )));
            };
            let save_area =
                self.find_save_area(self.get_method(safepoint.method_index), stack_pointer, 1)?;
            if !(stack_pointer..self.thread.stack.end).contains(&save_area) {
                return Err(StopReason::Fault("a frame reaches past the stack".to_owned()).into());
            }
            let frame_pointer_address = frames.last().map(|callee| callee.save_area);
            frames.push(CompiledFrame {
                depth: frames.len(),
                safepoint,
                stack_pointer,
                save_area,
                frame_pointer_address,
            });
            (stack_pointer, pc) = (save_area + 16, self.engine.load(save_area + 8, 8)?);
        }
    }

    fn build_frame_location(&self, frame: &CompiledFrame, location: Location) -> FrameLocation {
        FrameLocation {
            collection_index: self.collector.collection_count,
            frame_depth: frame.depth,
            safepoint: frame.safepoint,
            location,
        }
    }

    fn add_map_entry(
        &mut self,
        frame: &CompiledFrame,
        entry: &OopMapEntry,
        map: &[OopMapEntry],
        roots: &mut FrameRoots,
        trace: &Trace,
    ) -> Result<(), CollectionError> {
        let location = self.build_frame_location(frame, entry.location);
        let find_slot = |listed, encoding| {
            frame
                .find_slot(listed, encoding)
                .ok_or(OopMapError::BadLocation(FrameLocation { location: listed, ..location }))
        };
        let encoding =
            if entry.kind == EntryKind::NarrowOop { Encoding::Narrow } else { Encoding::Wide };
        let slot = find_slot(entry.location, encoding)?;
        let pointer = slot.read(self)?;
        match entry.kind {
            EntryKind::Derived { base } => {
                // As in HotSpot, a base that the map does not list as an oop does not move.
                if map.contains(&OopMapEntry { location: base, kind: EntryKind::Oop }) {
                    roots.derived_pointers.push((
                        slot,
                        pointer,
                        find_slot(base, Encoding::Wide)?.read(self)?,
                    ));
                }
            }
            _ if !self.may_be_object(pointer, trace) => {
                return Err(OopMapError::NotAnOop(location, pointer).into());
            }
            _ => roots.slots.push(slot),
        }
        Ok(())
    }

    /// Whether `pointer` is null, or is not known to point elsewhere than to an object's start.
    fn may_be_object(&mut self, pointer: Address, trace: &Trace) -> bool {
        if pointer == 0 || pointer == self.layout.get_heap_base() {
            return true;
        }
        let has_all_klasses =
            self.process.classes.values().next().is_some_and(|it| it.loaded.is_some());
        let is_plausible = pointer.is_multiple_of(8) && (PAGE..1 << 47).contains(&pointer);
        is_plausible
            && (!has_all_klasses
                || !trace.from_space.contains(&pointer)
                || self.read_class(pointer).is_ok())
    }

    fn add_unlisted_locations(
        &self,
        frame: &CompiledFrame,
        map: &[OopMapEntry],
        roots: &mut FrameRoots,
        trace: &Trace,
    ) -> Result<(), StopReason> {
        let stack_slots =
            (0..(frame.save_area - frame.stack_pointer) as i32).step_by(4).map(Location::Stack);
        let registers = Gpr::ALL
            .map(Location::Gpr)
            .into_iter()
            .chain((0..VECTOR_REGISTER_COUNT).map(Location::Xmm));
        let encodings = match self.layout.oops {
            Compression::Off => &[Encoding::Wide][..],
            Compression::On { .. } => &[Encoding::Wide, Encoding::Narrow],
        };
        for location in
            registers.chain(stack_slots).filter(|&it| map.iter().all(|entry| entry.location != it))
        {
            for slot in encodings.iter().filter_map(|&encoding| frame.find_slot(location, encoding))
            {
                let pointer = slot.read(self)?;
                if trace.from_space.contains(&pointer) {
                    roots.unlisted.push((
                        self.build_frame_location(frame, location),
                        slot,
                        pointer,
                    ));
                    break;
                }
            }
        }
        Ok(())
    }
}
