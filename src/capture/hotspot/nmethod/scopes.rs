//! Debug information: which bytecodes a pc stands for, and the values kept for deoptimization.

use super::Nmethod;
use crate::capture::error::{CaptureError, Result, check};
use crate::capture::hotspot::{knowledge::ObjectFormat, maps::get_stack_slot};
use crate::capture::hotspot::{methods::JavaMethod, stream::CompressedStream};
use crate::model::*;
use rustc_hash::FxHashMap;
use std::{collections::hash_map::Entry, rc::Rc};

/// `PcDesc::PCDESC_return_scalarized`, which is not described.
const RETURN_SCALARIZED: u64 = 1 << 5;
/// Deeper nesting of objects would overflow the stack.
const MAX_DEPTH: usize = 1024;
const MALFORMED: CaptureError = CaptureError::Malformed("scope");

const SLOT_KINDS: [(&str, SlotKind); 8] = [
    ("Location::oop", SlotKind::Oop),
    ("Location::normal", SlotKind::Normal),
    ("Location::narrowoop", SlotKind::NarrowOop),
    ("Location::int_in_long", SlotKind::Int),
    ("Location::lng", SlotKind::Long),
    ("Location::dbl", SlotKind::Double),
    ("Location::float_in_dbl", SlotKind::Float),
    ("Location::addr", SlotKind::Address),
];

/// One method of a recorded pc.
pub struct ScopeRecord {
    pub method: Rc<JavaMethod>,
    pub bci: i32,
    /// Where its record is in the stream.
    offset: u32,
    /// Where its locals, stack and monitors are in the stream. Zero is none.
    lists: [u32; 3],
}

/// A `PcDesc` and its scopes.
pub struct PcRecord {
    pub pc: Address,
    /// Innermost first, and never empty.
    pub frames: Vec<ScopeRecord>,
    objects: u32,
    flags: u64,
}

/// A method's stream of scopes.
pub struct Scopes<'a> {
    nmethod: &'a Nmethod<'a>,
    bytes: Vec<u8>,
    /// The slot kind for each code of a location's type. `None` is a dead slot.
    slot_kinds: [Option<SlotKind>; 16],
    /// The bits of a `PcDesc`'s flags.
    reexecute_flag: u64,
    return_oop_flag: u64,
}

impl<'a> Scopes<'a> {
    pub fn read(nmethod: &'a Nmethod<'a>) -> Result<Self> {
        let vm = nmethod.jvm.vm;
        // The vector type is the only one that is not described.
        let mut slot_kinds = [Some(SlotKind::Vector); 16];
        for (name, kind) in SLOT_KINDS {
            slot_kinds[vm.get_constant(name)? as usize & 15] = Some(kind);
        }
        slot_kinds[vm.get_constant("Location::invalid")? as usize & 15] = None;
        let bytes = vm.memory.read_range(nmethod.sections.scopes.clone())?;
        Ok(Scopes {
            nmethod,
            bytes,
            slot_kinds,
            reexecute_flag: vm.get_constant("PcDesc::PCDESC_reexecute")?,
            return_oop_flag: vm.get_constant("PcDesc::PCDESC_return_oop")?,
        })
    }

    fn open_stream(&self, offset: u32) -> CompressedStream<'_> {
        CompressedStream::new(&self.bytes, offset, self.nmethod.jvm.encodings.stream)
    }

    /// Every pc that has a scope, in order.
    pub fn read_pc_records(&self) -> Result<Vec<PcRecord>> {
        let (vm, mut all, mut methods) = (self.nmethod.jvm.vm, Vec::new(), FxHashMap::default());
        let table = vm.memory.read_range(self.nmethod.sections.pcs.clone())?;
        let columns = ["pc_offset", "scope_decode_offset", "obj_decode_offset", "flags"];
        let columns =
            columns.iter().map(|column| vm.get_field_address(0, &format!("PcDesc::_{column}")));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for row in table.chunks_exact(vm.get_type_size("PcDesc")?.max(1) as usize) {
            let read_column = |index: usize| {
                let bytes = row.get(columns[index] as usize..).and_then(<[u8]>::first_chunk);
                bytes.map(|&bytes| u32::from_le_bytes(bytes)).ok_or(MALFORMED)
            };
            // The rows that mark the table's ends have no scope.
            let frames = self.decode_frames(read_column(1)?, &mut methods)?;
            if !frames.is_empty() {
                let pc = self.nmethod.blob.code.start + u64::from(read_column(0)?);
                all.push(PcRecord {
                    pc,
                    frames,
                    objects: read_column(2)?,
                    flags: read_column(3)?.into(),
                });
            }
        }
        let mut roots = self.nmethod.roots.borrow_mut();
        methods.values().for_each(|method| roots.add_klass(&method.holder));
        let is_in_order = all.is_sorted_by_key(|record| record.pc)
            && all.last().is_none_or(|last| last.pc <= self.nmethod.blob.code.end);
        check(is_in_order, "the pcs of scopes ascend within their method").map(|()| all)
    }

    /// `methods` caches the methods by their index in the metadata.
    fn decode_frames(
        &self,
        mut offset: u32,
        methods: &mut FxHashMap<u32, Rc<JavaMethod>>,
    ) -> Result<Vec<ScopeRecord>> {
        let mut frames = Vec::new();
        while offset != 0 {
            let mut stream = self.open_stream(offset);
            let mut next = || stream.read_unsigned();
            let caller = next()?;
            check(caller < offset, "a scope's caller precedes it")?;
            let method = match methods.entry(next()?) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(slot) => {
                    let address = self.nmethod.read_metadata(*slot.key())?;
                    slot.insert(self.nmethod.jvm.methods.get_method(address)?).clone()
                }
            };
            let bci = (next()? as i32).wrapping_sub(1);
            check(method.has_bci(bci), "each scope's bytecode index is in its method")?;
            frames.push(ScopeRecord { method, bci, offset, lists: [next()?, next()?, next()?] });
            offset = caller;
        }
        Ok(frames)
    }

    pub fn build_position(&self, record: &PcRecord) -> PcDesc {
        let (jvm, innermost) = (self.nmethod.jvm, &record.frames[0]);
        let scope = ScopeDesc {
            frames: record
                .frames
                .iter()
                .map(|frame| frame.method.build_source_frame(frame.bci))
                .collect(),
            bytecode: jvm.methods.get_bytecode_text(&innermost.method, innermost.bci),
            reexecute: record.flags & self.reexecute_flag != 0,
            returns_oop: record.flags & self.return_oop_flag != 0,
            returns_scalarized: jvm.encodings.value_convention.returns_fields
                && record.flags & RETURN_SCALARIZED != 0,
        };
        PcDesc { pc: record.pc, scope }
    }

    /// The values at each of `safepoints`, which are among `all`.
    pub fn read_values(
        &self,
        all: &[PcRecord],
        safepoints: &[&PcRecord],
    ) -> Result<Vec<FrameValues>> {
        if safepoints.iter().all(|record| record.objects == 0) {
            return safepoints.iter().map(|record| self.decode_values(record, None, &[])).collect();
        }
        let frames = all.iter().flat_map(|record| &record.frames);
        let starts = frames.flat_map(|frame| frame.lists.into_iter().chain([frame.offset]));
        let mut starts: Vec<_> = starts.chain(all.iter().map(|record| record.objects)).collect();
        starts.sort_unstable();
        let decode = |format| {
            let decode_one = |record: &&PcRecord| self.decode_values(record, Some(format), &starts);
            safepoints.iter().map(decode_one).collect::<Result<Vec<_>>>().map(BitwiseValues)
        };
        Ok(self.nmethod.jvm.encodings.objects.decode(decode)?.0)
    }

    /// `starts` are the sorted offsets of every record that a pc refers to.
    fn decode_values(
        &self,
        record: &PcRecord,
        format: Option<ObjectFormat>,
        starts: &[u32],
    ) -> Result<FrameValues> {
        let mut values = ValueDecoder { scopes: self, format, objects: Vec::new(), depth: 0 };
        if record.objects != 0 {
            let next_start = starts.get(starts.partition_point(|&start| start <= record.objects));
            values.read_object_pool(record.objects, next_start.copied())?;
        }
        let frame = |frame: &ScopeRecord| {
            Ok(InterpreterFrame {
                locals: values.decode_list_at(frame.lists[0], ValueDecoder::decode_value)?,
                stack: values.decode_list_at(frame.lists[1], ValueDecoder::decode_value)?,
                monitors: values.decode_list_at(frame.lists[2], ValueDecoder::decode_monitor)?,
                declared: Vec::new(),
            })
        };
        let frames = record.frames.iter().map(frame).collect::<Result<_>>()?;
        Ok(FrameValues { frames, objects: values.objects })
    }
}

/// Values that are equal if their debug output is, since a NaN constant does not equal itself.
struct BitwiseValues(Vec<FrameValues>);

impl PartialEq for BitwiseValues {
    fn eq(&self, other: &BitwiseValues) -> bool {
        format!("{:?}", self.0) == format!("{:?}", other.0)
    }
}

/// Decodes the values of one pc. An object is defined where it is first mentioned.
struct ValueDecoder<'a> {
    scopes: &'a Scopes<'a>,
    /// `None` in a method that has no object.
    format: Option<ObjectFormat>,
    objects: Vec<ObjectValue>,
    depth: usize,
}

type ItemDecoder<'a, T> = fn(&mut ValueDecoder<'a>, &mut CompressedStream) -> Result<T>;

impl<'a> ValueDecoder<'a> {
    /// Reads the list of objects at `offset`, and checks that it ends where a record starts. The
    /// compiler writes the list once for each frame, so unused copies may come before `next_start`.
    fn read_object_pool(&mut self, offset: u32, next_start: Option<u32>) -> Result<()> {
        let (scopes, mut stream) = (self.scopes, self.scopes.open_stream(offset));
        self.decode_list(&mut stream, Self::decode_value)?;
        let Some(next_start) = next_start else { return Ok(()) };
        let (object_count, rest_size) =
            (self.objects.len(), scopes.bytes.len().saturating_sub(next_start as usize));
        while stream.get_rest().len() > rest_size
            && self.decode_list(&mut stream, Self::decode_value).is_ok()
        {}
        self.objects.truncate(object_count);
        check(stream.get_rest().len() == rest_size, "a list of objects ends where a record starts")
    }

    fn decode_list_at<T>(&mut self, offset: u32, item: ItemDecoder<'a, T>) -> Result<Vec<T>> {
        if offset == 0 {
            Ok(Vec::new())
        } else {
            self.decode_list(&mut self.scopes.open_stream(offset), item)
        }
    }

    fn decode_list<T>(
        &mut self,
        stream: &mut CompressedStream,
        item: ItemDecoder<'a, T>,
    ) -> Result<Vec<T>> {
        // Each item takes a byte or more.
        let count = stream.read_unsigned()? as usize;
        let mut items = Vec::with_capacity(count.min(stream.get_rest().len()));
        for _ in 0..count {
            items.push(item(self, stream)?);
        }
        Ok(items)
    }

    fn decode_value(&mut self, stream: &mut CompressedStream) -> Result<ScopeValue> {
        Ok(match stream.read_unsigned()? {
            0 => self.decode_location(stream)?,
            1 => ScopeValue::Int(stream.read_signed()?),
            2 => ScopeValue::Oop(self.scopes.nmethod.resolve_oop(stream.read_unsigned()?)?),
            3 => ScopeValue::Long(stream.read_long()?),
            4 => ScopeValue::Double(stream.read_double()?),
            5 | 7 => self.define_object(stream, Self::decode_object)?,
            6 => ScopeValue::Object(stream.read_unsigned()?),
            // Pads a wide value in a byte array, or stands for absent properties.
            8 => ScopeValue::Empty,
            9 => self.define_object(stream, Self::decode_merge)?,
            _ => return Err(CaptureError::Check("each scope value has a known tag")),
        })
    }

    /// Four bits of type, a bit for register or stack, then the register's or slot's number.
    fn decode_location(&self, stream: &mut CompressedStream) -> Result<ScopeValue> {
        let (jvm, bits) = (self.scopes.nmethod.jvm, stream.read_unsigned()?);
        let Some(kind) = self.scopes.slot_kinds[bits as usize & 15] else {
            return Ok(ScopeValue::Empty);
        };
        let location = match bits & 16 {
            0 => get_stack_slot(bits >> 5),
            _ => jvm.encodings.oop_maps.get_location(bits >> 5),
        };
        Ok(ScopeValue::At(location?, kind))
    }

    fn define_object(
        &mut self,
        stream: &mut CompressedStream,
        body: ItemDecoder<'a, ObjectValue>,
    ) -> Result<ScopeValue> {
        self.depth += 1;
        let id =
            if self.depth < MAX_DEPTH { stream.read_unsigned()? } else { return Err(MALFORMED) };
        let object = body(self, stream)?;
        self.objects.push(ObjectValue { id, ..object });
        self.depth -= 1;
        Ok(ScopeValue::Object(id))
    }

    fn decode_object(&mut self, stream: &mut CompressedStream) -> Result<ObjectValue> {
        const NAME: &str = "a scalar-replaced object starts with its class's mirror";
        let (heap, format) = (
            self.scopes.nmethod.jvm.heap,
            self.format.ok_or(CaptureError::Check("each object is in its pc's list"))?,
        );
        let root_flag = if format.has_root_flag { stream.read_byte()? } else { 1 };
        check(root_flag <= 1, NAME)?;
        let mirror = match self.decode_value(stream)? {
            ScopeValue::Oop(address) => {
                heap.get_object(address).ok().filter(|it| heap.is_mirror(it))
            }
            _ => None,
        };
        let class = heap.get_mirrored_type(&mirror.ok_or(CaptureError::Check(NAME))?)?;
        let properties = format.has_properties.then(|| self.decode_value(stream)).transpose()?;
        Ok(ObjectValue {
            id: 0,
            class: Some(class),
            properties: properties.filter(|value| *value != ScopeValue::Empty),
            fields: self.decode_list(stream, Self::decode_value)?,
            is_merge_candidate: root_flag == 0,
        })
    }

    /// A choice made at run time. It becomes an object of no class, whose fields are the selector,
    /// the reference that is used if no candidate is selected, and the candidates.
    fn decode_merge(&mut self, stream: &mut CompressedStream) -> Result<ObjectValue> {
        let mut fields = vec![self.decode_value(stream)?, self.decode_value(stream)?];
        fields.extend(self.decode_list(stream, Self::decode_value)?);
        Ok(ObjectValue { fields, ..ObjectValue::default() })
    }

    fn decode_monitor(&mut self, stream: &mut CompressedStream) -> Result<Monitor> {
        let ScopeValue::At(lock, _) = self.decode_location(stream)? else { return Err(MALFORMED) };
        Ok(Monitor {
            lock,
            owner: self.decode_value(stream)?,
            eliminated: stream.read_byte()? != 0,
        })
    }
}
