//! Infers which untyped values are references: loads, call results and untyped parameters.
//!
//! Values that meet in a phi, or that are encoded or decoded into each other, form an equivalence
//! class with one type. Each use of a member is evidence. Where the code gives none and the oop maps
//! disagree, they are reported as disagreeing, however many are on each side.

use super::NULL_PAGE_SIZE;
use super::ssa::{Definition, SsaValues, ValueId};
use crate::analysis::layout_constraints::ObjectHeaderLayout;
use crate::ir::{self, AddressingMode, ArithmeticKind};
use crate::model::Compiler;
use crate::verify::liveness::Liveness;
use crate::verify::lowered_method::{LoweredMethod, OopEncoding};
use crate::verify::ops::{
    AddressBase, DeclaredType, InitialType, MemoryAccess, MicroOp, OpIndex, Opcode, SiteIndex,
    Storage, UseKind, iter_op_indexes,
};

/// The bottom of every C1 frame, below its spill slots.
const C1_STUB_ARGUMENT_BYTES: i64 = 32;

/// The type that the evidence implies for an equivalence class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InferredType {
    Reference,
    Number,
    Unknown,
}

#[derive(Clone, Copy, Debug, Default)]
struct TypeEvidence {
    /// The code proves that these are references.
    is_reference: bool,
    /// The code proves that they are not.
    is_scalar: bool,
    /// Positive if their uses are more typical of references, and negative if of numbers.
    heuristic_score: i32,
    /// They may be klass pointers, which code treats much as it treats references.
    may_be_metadata: bool,
    /// A member was loaded as 32 bits.
    is_narrow: bool,
    /// A member is the base of an address.
    is_dereferenced: bool,
    /// A member was loaded or returned in code that gets no other pointers than references so.
    is_managed: bool,
    /// The first site whose map lists a member.
    listing_site: Option<SiteIndex>,
    /// Whether several entries list a member.
    is_listed_again: bool,
    /// The first site whose map omits a live member.
    omitting_site: Option<SiteIndex>,
}

impl TypeEvidence {
    fn proves_reference(&self) -> bool {
        // No address outside the heap fits in 32 bits.
        !self.may_be_metadata
            && (self.is_reference
                || (self.is_narrow || self.is_managed) && self.is_dereferenced && !self.is_scalar)
    }

    fn infer_type(&self) -> InferredType {
        match (self.listing_site, self.omitting_site) {
            _ if self.proves_reference() => InferredType::Reference,
            _ if self.is_scalar => InferredType::Number,
            (None, _) => InferredType::Unknown,
            (_, Some(_)) if self.heuristic_score < 0 => InferredType::Number,
            _ => InferredType::Reference,
        }
    }
}

pub struct EquivalenceClasses {
    /// The representative of each value's equivalence class.
    representatives: Vec<u32>,
    evidence: Vec<TypeEvidence>,
}

impl EquivalenceClasses {
    pub fn compute(
        lowered: &LoweredMethod,
        liveness: &Liveness,
        values: &SsaValues,
    ) -> EquivalenceClasses {
        let representatives = compute_representatives(lowered, values);
        let classes = EquivalenceClasses {
            evidence: vec![TypeEvidence::default(); representatives.len()],
            representatives,
        };
        let mut collector = EvidenceCollector { lowered, values, classes };
        collector.count_map_entries(liveness);
        for (index, definition) in values.definitions.iter().enumerate() {
            if let Definition::Incoming { initial_type, .. } = *definition {
                collector.record_initial_type(ValueId::from_index(index), initial_type);
            }
        }
        // The second pass builds on what the first has proved.
        for pass in [EvidenceCollector::record_op, EvidenceCollector::record_op_in_context] {
            for (index, op) in lowered.ops.iter_enumerated() {
                pass(&mut collector, index, op);
            }
        }
        collector.classes
    }

    pub fn get_inferred_type(&self, value: ValueId) -> InferredType {
        self.get_evidence(value).infer_type()
    }

    /// Whether anything but a single entry of a map says that `value` is a reference.
    pub fn is_corroborated(&self, value: ValueId) -> bool {
        self.get_evidence(value).proves_reference() || self.get_evidence(value).is_listed_again
    }

    /// A site that lists `value` and one that omits it, if the code does not show which is right.
    pub fn find_disagreement(&self, value: ValueId) -> Option<[SiteIndex; 2]> {
        let evidence = self.get_evidence(value);
        let sites = [evidence.listing_site?, evidence.omitting_site?];
        (!evidence.proves_reference() && !evidence.is_scalar).then_some(sites)
    }

    /// Whether `value` is a reference by the code, or by two or more maps.
    pub fn is_certain_reference(&self, value: ValueId) -> bool {
        self.get_inferred_type(value) == InferredType::Reference && self.is_corroborated(value)
    }

    fn get_evidence(&self, value: ValueId) -> &TypeEvidence {
        &self.evidence[self.representatives[value.index()] as usize]
    }
}

/// Whether `opcode` may turn an uncompressed reference into a narrow one, or the reverse.
pub fn may_convert_width(lowered: &LoweredMethod, opcode: Opcode) -> bool {
    match opcode {
        Opcode::Truncate => true,
        Opcode::Shift(bits) => lowered.layout.may_shift_by(bits.unsigned_abs()),
        _ => false,
    }
}

/// Union-find over the values.
fn compute_representatives(lowered: &LoweredMethod, values: &SsaValues) -> Vec<u32> {
    fn find_representative(representatives: &mut [u32], mut index: usize) -> usize {
        while representatives[index] as usize != index {
            representatives[index] = representatives[representatives[index] as usize];
            index = representatives[index] as usize;
        }
        index
    }
    let mut representatives: Vec<u32> = (0..values.definitions.len() as u32).collect();
    let is_pointer = (lowered.method.get_rules().is_object_code)
        .then(|| compute_pointer_values(lowered, values));
    for value in (ValueId::SENTINEL_COUNT..representatives.len()).map(ValueId::from_index) {
        let operands = values.get_defining_op(value).filter(|&op_index| {
            let opcode = lowered.ops[op_index].opcode;
            opcode == Opcode::Select
                || may_convert_width(lowered, opcode)
                    && values.find_payload_load(lowered, op_index).is_none()
        });
        let operands = operands.into_iter().flat_map(|op_index| values.inputs[op_index]);
        let phi_inputs = values
            .iter_phi_inputs(value)
            .filter(|_| is_pointer.as_ref().is_none_or(|is_pointer| is_pointer[value.index()]));
        for input in phi_inputs.chain(operands).filter(|value| !value.is_sentinel()) {
            let (one, other) = (
                find_representative(&mut representatives, value.index()),
                find_representative(&mut representatives, input.index()),
            );
            representatives[one.max(other)] = one.min(other) as u32;
        }
    }
    for index in 0..representatives.len() {
        representatives[index] = representatives[representatives[index] as usize];
    }
    representatives
}

/// For each value, whether it is a pointer on every path. LLVM merges identical block tails, so in
/// any other phi a reference may meet a value of any type.
fn compute_pointer_values(lowered: &LoweredMethod, values: &SsaValues) -> Vec<bool> {
    let listed = lowered.sites.iter_enumerated().flat_map(|(index, site)| {
        site.oop_map_entries.iter().map(move |entry| values.get_site_state(index)[entry.0.index()])
    });
    let is_typed = |opcode| match opcode {
        Opcode::Use(UseKind::Argument(declared) | UseKind::Result(declared)) => {
            declared == DeclaredType::Reference
        }
        Opcode::Access(_) => lowered.method.loads_only_references,
        _ => false,
    };
    let uses = lowered.ops.iter().zip(&values.inputs).filter(|(op, _)| is_typed(op.opcode));
    let mut worklist: Vec<ValueId> = listed.chain(uses.map(|(_, inputs)| inputs[0])).collect();
    let mut is_pointer = vec![false; values.definitions.len()];
    while let Some(value) = worklist.pop() {
        if !std::mem::replace(&mut is_pointer[value.index()], true) {
            let is_select = |&op_index: &OpIndex| lowered.ops[op_index].opcode == Opcode::Select;
            let choices = values
                .get_defining_op(value)
                .filter(is_select)
                .map(|op_index| values.inputs[op_index]);
            worklist.extend(values.iter_phi_inputs(value).chain(choices.into_iter().flatten()));
        }
    }
    is_pointer
}

struct EvidenceCollector<'a> {
    lowered: &'a LoweredMethod<'a>,
    values: &'a SsaValues,
    classes: EquivalenceClasses,
}

impl EvidenceCollector<'_> {
    fn get_evidence_mut(&mut self, value: ValueId) -> &mut TypeEvidence {
        let evidence =
            &mut self.classes.evidence[self.classes.representatives[value.index()] as usize];
        if value.is_sentinel() {
            *evidence = TypeEvidence::default();
        }
        evidence
    }

    fn is_reference(&self, value: ValueId) -> bool {
        !value.is_sentinel() && self.classes.get_inferred_type(value) == InferredType::Reference
    }

    fn get_defining_opcode(&self, value: ValueId) -> Option<Opcode> {
        self.values.get_defining_op(value).map(|op_index| self.lowered.ops[op_index].opcode)
    }

    /// The access that a load made, and the values in its address.
    fn get_load_access(&self, value: ValueId) -> Option<(MemoryAccess, [ValueId; 2])> {
        let load = self.values.get_defining_op(value)?;
        match self.lowered.ops.raw[load.index().checked_sub(1)?..=load.index()] {
            [
                MicroOp { opcode: Opcode::Access(access), .. },
                MicroOp { opcode: Opcode::Load(_), .. },
            ] => Some((access, self.values.inputs[load - 1])),
            _ => None,
        }
    }

    fn count_map_entries(&mut self, liveness: &Liveness) {
        // No map need list what can only be null.
        let may_be_nonzero = self.values.compute_nonzero_values();
        for (index, site) in self.lowered.sites.iter_enumerated() {
            let frame = self.values.get_site_state(index);
            for (storage, _) in &site.oop_map_entries {
                let evidence = self.get_evidence_mut(frame[storage.index()]);
                evidence.is_listed_again = evidence.listing_site.is_some();
                evidence.listing_site.get_or_insert(index);
            }
            let live = liveness.site_live_out[index].iter();
            let omitted =
                live.filter(|&it| site.safepoint.is_some() && site.find_map_entry(it).is_none());
            for value in omitted.map(|it| frame[it.index()]).filter(|it| may_be_nonzero[it.index()])
            {
                self.get_evidence_mut(value).omitting_site.get_or_insert(index);
            }
        }
    }

    fn record_initial_type(&mut self, value: ValueId, initial_type: InitialType) {
        let evidence = self.get_evidence_mut(value);
        match initial_type {
            InitialType::Reference | InitialType::NarrowReference => evidence.is_reference = true,
            InitialType::Number | InitialType::Thread | InitialType::OsrBuffer => {
                evidence.is_scalar = true
            }
            InitialType::Metadata => (evidence.is_scalar, evidence.may_be_metadata) = (true, true),
            InitialType::LargeConstant => evidence.heuristic_score -= 1,
            _ => {}
        }
    }

    /// Code may truncate an address and compute with its low bits, so a scalar use of a
    /// conversion's result proves nothing about its input.
    fn record_scalar_use(&mut self, value: ValueId) {
        match self
            .get_defining_opcode(value)
            .is_some_and(|opcode| may_convert_width(self.lowered, opcode))
        {
            true => self.get_evidence_mut(value).heuristic_score -= 1,
            false => self.get_evidence_mut(value).is_scalar = true,
        }
    }

    fn record_op(&mut self, index: OpIndex, op: &MicroOp) {
        let (inputs, output) = (self.values.inputs[index], self.values.outputs[index]);
        match op.opcode {
            Opcode::Define(initial_type) => {
                self.record_initial_type(output, initial_type);
                self.get_evidence_mut(output).is_managed |=
                    initial_type == InitialType::Unknown && self.is_managed_result(index);
            }
            Opcode::Load(size) => {
                self.record_load(output, size);
                self.get_evidence_mut(output).is_managed |=
                    size == 8 && self.is_managed_load(index);
            }
            Opcode::Truncate if self.values.find_payload_load(self.lowered, index).is_some() => {
                self.get_evidence_mut(output).is_narrow = true;
            }
            Opcode::Access(access) => self.record_access(access, inputs),
            Opcode::Use(use_kind) => {
                inputs.into_iter().for_each(|value| self.record_use(value, use_kind))
            }
            Opcode::Compute(ArithmeticKind::Numeric) => {
                inputs.into_iter().for_each(|value| self.record_scalar_use(value));
                self.get_evidence_mut(output).is_scalar = true;
            }
            opcode if may_convert_width(self.lowered, opcode) => {}
            Opcode::Compute(_) | Opcode::Mask(_) | Opcode::Shift(_) => {
                inputs
                    .into_iter()
                    .for_each(|value| self.get_evidence_mut(value).heuristic_score -= 1);
                self.get_evidence_mut(output).is_scalar = true;
            }
            Opcode::Add(_) | Opcode::Subtract => self.get_evidence_mut(output).heuristic_score -= 1,
            _ => {}
        }
    }

    /// With the large code model, the address of a global is loaded from the sum of two registers.
    fn is_managed_load(&self, op_index: OpIndex) -> bool {
        let address = self.lowered.get_instruction(op_index).get_memory_operand();
        self.lowered.method.loads_only_references
            && address.is_some_and(|it| {
                (it.index.is_none() || it.shift > 0) && it.mode != AddressingMode::ThreadLocal
            })
    }

    /// Whether `op_index` defines the result of an indirect call, which has no descriptor.
    fn is_managed_result(&self, op_index: OpIndex) -> bool {
        let (method, call) = (self.lowered.method, self.lowered.get_instruction(op_index));
        method.loads_only_references
            && method.find_function(call.pc).is_some_and(|function| function.name.is_empty())
    }

    fn record_load(&mut self, value: ValueId, size: u8) {
        let layout = self.lowered.layout;
        let is_header = self.get_load_access(value).is_some_and(|(access, inputs)| {
            access.offset == Some(8)
                && access.base != AddressBase::Thread
                && inputs[1] == ValueId::ABSENT
        });
        let has_headers = self.lowered.method.get_rules().has_object_headers;
        let is_c1 = self.lowered.get_compiler() == Compiler::C1;
        let evidence = self.get_evidence_mut(value);
        evidence.is_narrow |= size == 4;
        evidence.is_scalar |=
            size != 8 && (size != 4 || layout.oop_encoding == OopEncoding::Uncompressed);
        // Only a klass pointer is compressed there, unless the klass is in the mark word.
        let is_klass =
            is_header && has_headers && layout.headers != Some(ObjectHeaderLayout::Compact);
        evidence.may_be_metadata |= is_klass && (size == 4 || !is_c1);
        evidence.is_scalar |= is_klass && size == 4 && layout.headers.is_some();
    }

    fn record_access(&mut self, access: MemoryAccess, [base, index]: [ValueId; 2]) {
        if access.scale > 0 && index != ValueId::ABSENT {
            self.record_scalar_use(index);
        }
        let is_object_code = self.lowered.method.get_rules().is_object_code;
        let evidence = self.get_evidence_mut(base);
        evidence.is_reference |= access.base == AddressBase::Heap;
        // Without a scale, the base and the index may be swapped. So may the base and the
        // displacement, if a global's address fits in the displacement.
        let may_be_global = is_object_code && access.offset.is_some_and(|offset| offset >= 1 << 20);
        if (index == ValueId::ABSENT || access.scale > 0) && !may_be_global {
            evidence.is_dereferenced = true;
            evidence.heuristic_score += 1;
        }
    }

    fn record_use(&mut self, value: ValueId, use_kind: UseKind) {
        match use_kind {
            UseKind::Argument(declared) | UseKind::Result(declared) | UseKind::Scope(declared) => {
                match declared {
                    DeclaredType::Reference => self.get_evidence_mut(value).is_reference = true,
                    DeclaredType::Number => self.record_scalar_use(value),
                    DeclaredType::Other => {}
                }
            }
            UseKind::Number | UseKind::Store(0..4) => self.record_scalar_use(value),
            UseKind::Bits(_) => self.get_evidence_mut(value).heuristic_score -= 1,
            UseKind::Klass if !value.is_sentinel() => {
                self.get_evidence_mut(value).may_be_metadata = true;
                self.record_scalar_use(value);
                if let Some((MemoryAccess { offset: Some(8), .. }, [object, _])) =
                    self.get_load_access(value)
                {
                    self.get_evidence_mut(object).is_reference = true;
                }
            }
            _ => {}
        }
    }

    /// Records evidence that depends on other equivalence classes, or that is expensive to find.
    fn record_op_in_context(&mut self, index: OpIndex, op: &MicroOp) {
        let ([first, second], output) = (self.values.inputs[index], self.values.outputs[index]);
        // Decoding a klass pointer shifts it and adds a base.
        if matches!(op.opcode, Opcode::Add(_) | Opcode::Shift(1..)) {
            let inputs = [first, second].into_iter().filter(|value| !value.is_sentinel());
            let mut evidence = inputs.map(|value| self.classes.get_evidence(value));
            self.get_evidence_mut(output).may_be_metadata |=
                evidence.any(|input| input.may_be_metadata && input.is_scalar);
        }
        let is_undecided =
            |value: ValueId| !value.is_sentinel() && !self.classes.get_evidence(value).is_reference;
        match op.opcode {
            Opcode::Load(8) => self.record_64_bit_load(output),
            Opcode::Use(UseKind::Compare) => {
                for (known, other) in [(first, second), (second, first)] {
                    let evidence = *self.classes.get_evidence(known);
                    self.get_evidence_mut(other).is_reference |=
                        evidence.proves_reference() && !evidence.is_scalar && !known.is_sentinel();
                }
            }
            Opcode::Access(access) if is_undecided(first) => {
                self.get_evidence_mut(first).is_reference |= self.is_object_access(index, access);
            }
            // G1's barrier compares the regions of an object and of the reference stored in it.
            Opcode::Compute(ArithmeticKind::Bitwise) if is_undecided(second) => {
                let is_xor =
                    self.lowered.get_instruction(index).match_op(ir::Opcode::Xor).is_some();
                self.get_evidence_mut(second).is_reference |= is_xor
                    && self.lowered.get_compiler() == Compiler::C1
                    && self.is_reference(first);
            }
            // C1 allocates nothing to the register in which it compresses references.
            Opcode::Copy
                if op.output == Storage::from_gpr(self.lowered.method.get_registers().scratch)
                    && is_undecided(first)
                    && self.lowered.get_compiler() == Compiler::C1 =>
            {
                let next = self.lowered.ops.get(index + 1).map(|next| next.opcode);
                self.get_evidence_mut(first).is_reference |= next.is_some_and(|opcode| {
                    matches!(opcode, Opcode::Shift(..0)) && may_convert_width(self.lowered, opcode)
                });
            }
            Opcode::Shift(1..) | Opcode::Copy if is_undecided(first) => {
                self.get_evidence_mut(first).is_reference |= self.is_oop_decode(index, op);
            }
            _ => {}
        }
    }

    fn record_64_bit_load(&mut self, value: ValueId) {
        let Some((access, [base, _])) = self.get_load_access(value) else { return };
        let is_field = access.base == AddressBase::Heap || self.is_reference(base);
        let is_narrow = matches!(self.lowered.layout.oop_encoding, OopEncoding::Compressed(_));
        // The one reference that a klass holds is behind a handle.
        let in_klass = self.classes.get_evidence(base).may_be_metadata && access.offset != Some(0);
        let evidence = self.get_evidence_mut(value);
        evidence.is_scalar |= is_field && is_narrow;
        evidence.may_be_metadata |= in_klass || is_field && is_narrow;
    }

    /// Whether the access at `index` proves that its base is an object and not native memory.
    fn is_object_access(&self, index: OpIndex, access: MemoryAccess) -> bool {
        let [base, offset] = self.values.inputs[index];
        if offset != ValueId::ABSENT
            && access.scale == 0
            && self.lowered.get_compiler() != Compiler::C1
        {
            return false;
        }
        // An unscaled narrow reference is its own address, and C2 computes with that to align a loop.
        if self.lowered.layout.may_shift_by(0)
            && self.classes.get_evidence(base).is_narrow
            && (offset == ValueId::ABSENT || access.scale > 0)
            && access.offset.is_some_and(|offset| (1..NULL_PAGE_SIZE).contains(&offset))
        {
            return true;
        }
        if access.offset == Some(0) {
            let instruction = self.lowered.get_instruction(index);
            let is_null_check = instruction.match_op(ir::Opcode::Compare).is_some()
                && iter_op_indexes(
                    self.lowered.get_instruction_ops(self.lowered.ops[index].instruction_index),
                )
                .len()
                    == 1;
            return is_null_check
                || access.is_write
                    && offset == ValueId::ABSENT
                    && self
                        .values
                        .get_defining_op(base)
                        .is_some_and(|load| is_allocation_top(self.lowered, self.values, load));
        }
        match self.lowered.find_bytecode_name(index) {
            _ if access.offset.is_none() => true,
            // Scheduling can move an instruction into the range of a neighboring bytecode.
            _ if self.classes.get_evidence(base).is_scalar => false,
            Some("getfield" | "putfield" | "arraylength") => true,
            Some("checkcast" | "instanceof" | "aastore") => access.offset == Some(8),
            Some(bytecode) => matches!(bytecode.get(1..), Some("aload" | "astore")),
            None => false,
        }
    }

    /// Whether `op` uses a value that was loaded as 32 bits in a way that no `int` is used.
    fn is_oop_decode(&self, index: OpIndex, op: &MicroOp) -> bool {
        let value = self.values.inputs[index][0];
        let is_loaded = self.classes.get_evidence(value).is_narrow
            && !self.classes.get_evidence(value).is_scalar;
        let is_c1 = self.lowered.get_compiler() == Compiler::C1;
        match op.opcode {
            _ if !is_loaded => false,
            // C1 spills an `int` in 32 bits, but passes one to a stub in 64.
            Opcode::Copy => {
                let slot = self.lowered.get_instruction(index).get_memory_operand();
                is_c1
                    && op.output.is_slot()
                    && slot.is_some_and(|slot| slot.displacement >= C1_STUB_ARGUMENT_BYTES)
            }
            opcode if !may_convert_width(self.lowered, opcode) => false,
            // C2 also loads an unsigned `int` as a `long` this way, but then the shift is Java's.
            _ => {
                let from_heap_base =
                    self.lowered.get_instruction(index).get_memory_operand().is_some_and(|it| {
                        it.base == Some(self.lowered.method.get_registers().heap_base)
                    });
                let loads_reference = |bytecode: &str| {
                    matches!(bytecode, "getfield" | "getstatic" | "aaload" | "checkcast")
                };
                is_c1
                    || from_heap_base
                    || self.lowered.find_bytecode_name(index).is_some_and(loads_reference)
            }
        }
    }
}

/// Whether the micro-op at `load` reads the top of the thread's allocation buffer: a field of the
/// thread that the code soon sets to that value plus a size.
pub fn is_allocation_top(lowered: &LoweredMethod, values: &SsaValues, load: OpIndex) -> bool {
    const MAX_DISTANCE: usize = 64;
    let get_thread_offset = |op_index: OpIndex| match lowered.ops.get(op_index)?.opcode {
        Opcode::Access(MemoryAccess { base: AddressBase::Thread, offset, .. }) => offset,
        _ => None,
    };
    let Some(offset) = load.index().checked_sub(1).map(OpIndex::new).and_then(get_thread_offset)
    else {
        return false;
    };
    let stores_new_top = |access: OpIndex| {
        let is_store = lowered
            .ops
            .get(access + 1)
            .is_some_and(|op| op.opcode == Opcode::Use(UseKind::Store(8)));
        let sum = is_store.then(|| values.get_defining_op(values.inputs[access + 1][0])).flatten();
        sum.is_some_and(|sum| {
            matches!(lowered.ops[sum].opcode, Opcode::Add(Some(0..)))
                && values.inputs[sum].contains(&values.outputs[load])
        })
    };
    let accesses = iter_op_indexes(load..lowered.ops.next_idx())
        .filter(|&index| get_thread_offset(index).is_some());
    let mut same_field =
        accesses.take(MAX_DISTANCE).filter(|&index| get_thread_offset(index) == Some(offset));
    same_field.any(stores_new_top)
}
