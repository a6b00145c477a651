//! Lays an input out as heap bytes, with a redzone around each object, and loads those.

use super::schema::{InputSchema, RootRole};
use super::target::ProcessTables;
use super::test_input::{Slot, TestInput, decode_object, decode_text};
use super::types::{Primitive, Shape, SlotType, TypeId, TypeInfo};
use crate::engine::PAGE;
use crate::model::{Address, JavaType};
use crate::vm::{Machine, MissingInput, StopReason};
use rustc_hash::FxHashMap;
use std::ops::Range;

const REDZONE_SIZE: u64 = 64;
const ALIGNMENT: u64 = 16;
/// The first objects lie below a page boundary, at which a partitioned heap starts a new region.
const FIRST_REGION_SIZE: u64 = 3 * REDZONE_SIZE;
/// Fills redzones and unallocated memory, so that a missing initialization shows.
const POISON: u8 = 0xa5;
const INITIAL_POISON_SIZE: u64 = 16 * PAGE;
const MAX_IMAGE_SIZE: u64 = 4 << 20;
const BYTE: SlotType = SlotType::Primitive(Primitive::Byte);
static REFERENCE: JavaType = JavaType::Object(String::new());

/// The bytes of one object in the heap.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub start: Address,
    /// The end of the instance, or of the last element.
    pub end: Address,
    pub object: usize,
    /// Whether this is the `byte[]` of the string `object`.
    pub is_string_value: bool,
}

pub struct Image<'a> {
    tables: &'a ProcessTables<'a>,
    /// The heap from `range.start` on, and then the pinned objects.
    bytes: Vec<u8>,
    pub range: Range<Address>,
    /// The address of each object. A collection updates it.
    pub addresses: Vec<Address>,
    /// The position of each object in `bytes`.
    spans: Vec<Range<usize>>,
    /// Sorted by address. Pinned objects have none.
    extents: Vec<Extent>,
    headers: FxHashMap<TypeId, [u8; 16]>,
    /// The end of the memory that has been written since it was poisoned.
    dirty_end: Address,
    /// The contents of unallocated memory.
    filler: u8,
    has_compact_strings: bool,
    byte_array: Option<TypeId>,
}

/// The little-endian number of `size` bytes at `offset`.
#[inline]
pub fn read_bits(bytes: &[u8], offset: usize, size: usize) -> u64 {
    match bytes[offset..offset + size] {
        [byte] => byte.into(),
        [low, high] => u16::from_le_bytes([low, high]).into(),
        ref word if let Some(&word) = word.as_array() => u32::from_le_bytes(word).into(),
        ref word => word.as_array().copied().map_or(0, u64::from_le_bytes),
    }
}

#[inline]
fn write_bits(bytes: &mut [u8], offset: usize, size: usize, bits: u64) {
    let word = bits.to_le_bytes();
    match size {
        1 => bytes[offset] = word[0],
        2 => bytes[offset..offset + 2].copy_from_slice(&word[..2]),
        4 => bytes[offset..offset + 4].copy_from_slice(&word[..4]),
        _ => bytes[offset..offset + 8].copy_from_slice(&word),
    }
}

impl<'a> Image<'a> {
    pub fn new(tables: &'a ProcessTables<'a>, machine: &Machine) -> Self {
        let start = machine.get_heap_top().next_multiple_of(PAGE) + PAGE - FIRST_REGION_SIZE;
        let flags = &machine.process.facts.constants;
        Image {
            tables,
            bytes: Vec::new(),
            range: start..start,
            addresses: Vec::new(),
            spans: Vec::new(),
            extents: Vec::new(),
            headers: FxHashMap::default(),
            dirty_end: start + INITIAL_POISON_SIZE,
            filler: if flags.get("ZeroTLAB") == Some(&1) { 0 } else { POISON },
            has_compact_strings: flags.get("CompactStrings") != Some(&0),
            byte_array: tables.types.find_type(&JavaType::Byte.array()),
        }
    }

    fn is_latin1(&self, code_points: &[u64]) -> bool {
        self.has_compact_strings && code_points.iter().all(|&code_point| code_point <= 0xff)
    }

    fn get_object_size(&self, info: &TypeInfo, length: usize) -> u64 {
        match info.shape {
            Shape::Array(element) => self.get_array_size(element, length),
            _ => info.instance_size,
        }
    }

    fn get_array_size(&self, element: SlotType, length: usize) -> u64 {
        let snapshot = &self.tables.snapshot;
        snapshot.get_array_base(element) + length as u64 * snapshot.get_slot_size(element)
    }

    /// Replaces the image by that of `input`.
    pub fn build(&mut self, machine: &mut Machine, input: &TestInput) -> Result<(), StopReason> {
        self.assign_addresses(input);
        if self.range.end - self.range.start > MAX_IMAGE_SIZE {
            return Err(StopReason::Refused(format!("the input has over {MAX_IMAGE_SIZE} bytes")));
        }
        let heap_size = (self.range.end - self.range.start) as usize;
        self.bytes.clear();
        self.bytes.resize(self.spans.iter().fold(heap_size, |size, it| size.max(it.end)), POISON);
        for object in 0..input.objects.len() {
            self.write_object(machine, input, object)?;
        }
        Ok(())
    }

    fn assign_addresses(&mut self, input: &TestInput) {
        let (types, heap_start) = (&self.tables.types, self.range.start);
        self.addresses.clear();
        self.spans.clear();
        self.extents.clear();
        let mut start = heap_start;
        for (object, node) in input.objects.iter().enumerate() {
            let (info, words) = (&types[node.type_id], input.get_words(object));
            let size = self.get_object_size(info, node.length);
            let offset = (start - heap_start) as usize;
            self.addresses.push(node.pinned_address.unwrap_or(start));
            self.spans.push(offset..offset + size as usize);
            if node.pinned_address.is_some() {
                continue;
            }
            let value_size = (info.shape == Shape::String).then(|| match self.is_latin1(words) {
                true => self.get_array_size(BYTE, words.len()),
                false => self.get_array_size(
                    BYTE,
                    2 * decode_text(words).map(char::len_utf16).sum::<usize>(),
                ),
            });
            for (size, is_string_value) in
                [(size, false)].into_iter().chain(value_size.map(|it| (it, true)))
            {
                self.extents.push(Extent { start, end: start + size, object, is_string_value });
                start += size.next_multiple_of(ALIGNMENT) + REDZONE_SIZE;
            }
        }
        self.range.end = start;
        let mut offset = (start - heap_start) as usize;
        for (span, node) in self.spans.iter_mut().zip(&input.objects) {
            if node.pinned_address.is_some() {
                *span = offset..offset + span.len();
                offset = span.end;
            }
        }
    }

    /// Zeroes `span` of the image, and writes the header of an instance of `id` there.
    fn write_header(
        &mut self,
        machine: &mut Machine,
        id: TypeId,
        span: Range<usize>,
    ) -> Result<(), StopReason> {
        let size = machine.layout.get_header_size() as usize;
        let header = match self.headers.get(&id) {
            Some(&header) => header,
            None => {
                let mut header = [0; _];
                machine.write_header(self.range.start, &self.tables.types[id].java_type)?;
                machine.engine.read(self.range.start, &mut header)?;
                *self.headers.entry(id).or_insert(header)
            }
        };
        let bytes = &mut self.bytes[span];
        bytes.fill(0);
        bytes[..size].copy_from_slice(&header[..size]);
        Ok(())
    }

    fn write_object(
        &mut self,
        machine: &mut Machine,
        input: &TestInput,
        object: usize,
    ) -> Result<(), StopReason> {
        let ProcessTables { types, snapshot, .. } = self.tables;
        let (id, words) = (input.objects[object].type_id, input.get_words(object));
        let (span, header_size) = (self.spans[object].clone(), snapshot.layout.get_header_size());
        self.write_header(machine, id, span.clone())?;
        let (addresses, bytes) = (&self.addresses, &mut self.bytes[span]);
        let encode = |word: u64, slot_type| match slot_type {
            SlotType::Primitive(_) => word,
            SlotType::Reference(_) => snapshot
                .layout
                .encode_reference(decode_object(word).map_or(word, |it| addresses[it])),
        };
        match types[id].shape {
            Shape::Instance => {
                for (field, &word) in types[id].fields.iter().zip(words) {
                    let size = snapshot.get_slot_size(field.slot_type) as usize;
                    write_bits(bytes, field.offset as usize, size, encode(word, field.slot_type));
                }
            }
            Shape::Array(element) => {
                write_bits(bytes, header_size as usize, 4, words.len() as u64);
                let size = snapshot.get_slot_size(element) as usize;
                let elements = &mut bytes[snapshot.get_array_base(element) as usize..];
                for (index, &word) in words.iter().enumerate() {
                    write_bits(elements, index * size, size, encode(word, element));
                }
            }
            Shape::String => return self.write_string(machine, &types[id], object, words),
        }
        Ok(())
    }

    fn write_string(
        &mut self,
        machine: &mut Machine,
        info: &TypeInfo,
        object: usize,
        code_points: &[u64],
    ) -> Result<(), StopReason> {
        let (snapshot, is_latin1) = (&self.tables.snapshot, self.is_latin1(code_points));
        let value = self.extents[self.extents.partition_point(|it| it.object <= object) - 1];
        for field in &info.fields {
            let bits = match field.key.as_str() {
                "value" => snapshot.layout.encode_reference(value.start),
                "coder" => (!is_latin1).into(),
                _ => continue,
            };
            let size = snapshot.get_slot_size(field.slot_type) as usize;
            write_bits(
                &mut self.bytes[self.spans[object].clone()],
                field.offset as usize,
                size,
                bits,
            );
        }
        let span =
            (value.start - self.range.start) as usize..(value.end - self.range.start) as usize;
        let byte_array = self.byte_array.ok_or(MissingInput::StringLayout)?;
        self.write_header(machine, byte_array, span.clone())?;
        let (header, elements) =
            self.bytes[span].split_at_mut(snapshot.get_array_base(BYTE) as usize);
        write_bits(header, snapshot.layout.get_header_size() as usize, 4, elements.len() as u64);
        if is_latin1 {
            elements.iter_mut().zip(code_points).for_each(|(byte, &word)| *byte = word as u8);
        } else {
            let text: String = decode_text(code_points).collect();
            let units = text.encode_utf16().enumerate();
            units.for_each(|(index, unit)| write_bits(elements, 2 * index, 2, unit.into()));
        }
        Ok(())
    }

    /// The bits that a register holds for the root at `index`.
    pub fn get_root_bits(&self, schema: &InputSchema, input: &TestInput, index: usize) -> u64 {
        let word = input.roots[index];
        match schema.roots[index].slot_type {
            SlotType::Primitive(primitive) if primitive.get_size() < 8 => (word as u32).into(),
            SlotType::Primitive(_) => word,
            SlotType::Reference(_) => decode_object(word).map_or(word, |it| self.addresses[it]),
        }
    }

    /// Notes that the machine's objects are about to be discarded.
    pub fn record_heap_top(&mut self, top: Address) {
        self.dirty_end = self.dirty_end.max(top);
    }

    /// Writes the objects and the static fields to a machine that has been rolled back.
    pub fn load(
        &mut self,
        machine: &mut Machine,
        schema: &InputSchema,
        input: &TestInput,
    ) -> Result<(), StopReason> {
        let Range { start, end } = self.range;
        if end > start {
            machine.engine.write(start, &self.bytes[..(end - start) as usize])?;
        }
        if self.dirty_end > end {
            machine.engine.fill(
                end,
                self.dirty_end.min(machine.heap.open.end) - end,
                self.filler,
            )?;
        }
        self.dirty_end = end;
        machine.set_heap_top(end)?;
        // Every load writes them, so there is nothing to undo.
        let pause = machine.pause_journal();
        let result = (schema.argument_count..input.roots.len())
            .try_for_each(|index| self.load_static(machine, schema, input, index));
        machine.resume_journal(pause);
        result
    }

    fn load_static(
        &self,
        machine: &mut Machine,
        schema: &InputSchema,
        input: &TestInput,
        index: usize,
    ) -> Result<(), StopReason> {
        let (root, bits) = (&schema.roots[index], self.get_root_bits(schema, input, index));
        match (&root.role, root.slot_type, decode_object(input.roots[index])) {
            (&RootRole::Static { address, .. }, SlotType::Primitive(primitive), _) => {
                machine.store(address, primitive.get_size() as u64, bits)
            }
            (&RootRole::Static { address, .. }, ..) => {
                machine.store_field(address, &REFERENCE, bits)
            }
            (&RootRole::Pinned { address, .. }, _, Some(object)) => {
                let header_size = machine.layout.get_header_size();
                machine.define_bytes(address + header_size, self.get_contents(object))
            }
            _ => Ok(()),
        }
    }

    /// The initial bytes of `object` after its header.
    pub fn get_contents(&self, object: usize) -> &[u8] {
        let header_size = self.tables.snapshot.layout.get_header_size() as usize;
        &self.bytes[self.spans[object].clone()][header_size..]
    }

    /// The last object in the heap that starts at or below `address`.
    #[inline]
    pub fn find_preceding(&self, address: Address) -> Option<&Extent> {
        self.extents[..self.extents.partition_point(|it| it.start <= address)].last()
    }

    /// The object that contains `address`, before any collection.
    pub fn find_object(&self, input: &TestInput, address: Address) -> Option<usize> {
        if self.range.contains(&address) {
            let extent = self.find_preceding(address).filter(|it| address < it.end);
            return extent.map(|extent| extent.object);
        }
        (0..input.objects.len()).find(|&object| {
            input.objects[object]
                .pinned_address
                .is_some_and(|start| address.wrapping_sub(start) < self.spans[object].len() as u64)
        })
    }

    /// The field, element or code point at `address`, before any collection.
    pub fn find_slot(&self, input: &TestInput, address: Address) -> Option<Slot> {
        let ProcessTables { types, snapshot, .. } = self.tables;
        let object = self.find_object(input, address)?;
        let (info, offset) =
            (&types[input.objects[object].type_id], address - self.addresses[object]);
        let index = match info.shape {
            Shape::Instance => info.fields.iter().position(|field| field.offset == offset)? as u64,
            Shape::Array(element) => {
                offset.checked_sub(snapshot.get_array_base(element))?
                    / snapshot.get_slot_size(element)
            }
            Shape::String => {
                let value = self.find_preceding(address).filter(|it| it.is_string_value)?;
                let offset = (address - value.start).checked_sub(snapshot.get_array_base(BYTE))?;
                offset >> u32::from(!self.is_latin1(input.get_words(object)))
            }
        };
        Some(Slot::Member { object, index: index as usize }).filter(|&slot| input.has_slot(slot))
    }
}
