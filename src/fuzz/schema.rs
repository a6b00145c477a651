//! What the inputs of one method consist of, and the values that its code suggests for them.

use super::snapshot_objects::SnapshotObjects;
use super::types::{Shape, SlotType, TypeId, TypeTable, is_library_class};
use crate::analysis::DecodedMethod;
use crate::ir::{Opcode, Register};
use crate::model::{
    Address, ClassCode, Constant, ConstantDetail, Field, Initialization, JavaType, LocalType,
    Method, MethodCode, REGISTERS, get_constant_operand,
};
use crate::vm::{MissingInput, hierarchy};
use rustc_hash::FxHashSet;

/// The longest constant array whose elements are generated.
const MAX_PINNED_LENGTH: u64 = 1 << 18;
/// If the snapshot has the elements of a longer one, they stay as they are.
const MAX_MUTATED_LENGTH: u64 = 1 << 12;

#[derive(Clone, Debug, PartialEq)]
pub enum RootRole {
    /// It is never null.
    Receiver,
    /// A parameter, or a local variable of an OSR method.
    Argument,
    /// A local variable slot that has no value, or the first of a `long` or `double`.
    DeadLocal,
    /// A static field that is not final.
    Static { class: String, field: String, address: Address },
    /// The object of a `static final` field. Only its contents are generated.
    Pinned { class: String, field: String, address: Address },
}

#[derive(Clone, Debug)]
pub struct Root {
    pub role: RootRole,
    pub slot_type: SlotType,
}

#[derive(Clone, Default)]
pub struct InputSchema {
    /// The arguments, then the static fields. More of those are added when a run needs them.
    pub roots: Vec<Root>,
    pub argument_count: usize,
    pub is_osr: bool,
    /// Whether the receiver must be a new object.
    pub is_constructor: bool,
    /// The integers in the machine code and in the bytecode.
    pub integers: Vec<i64>,
    pub floats: Vec<f64>,
    /// The classes that the code names.
    pub named_types: Vec<TypeId>,
    /// The objects that the code names, other than arrays.
    pub constants: Vec<(Address, TypeId)>,
    /// The classes that the compiler assumed not to exist.
    pub excluded_types: FxHashSet<TypeId>,
}

impl InputSchema {
    /// The arguments of `method` alone. The error says why it cannot be called.
    pub fn from_method(method: &Method, types: &TypeTable) -> Result<InputSchema, String> {
        let parameters =
            method.get_parameters().ok_or("the input lacks the method's descriptor")?;
        let is_osr = method.header.osr_bci.is_some();
        let build_argument = |java_type| Root {
            role: RootRole::Argument,
            slot_type: types.get_slot_type(java_type),
        };
        let mut roots = match is_osr {
            true => list_local_roots(method, &parameters, types)?,
            false => parameters.iter().map(build_argument).collect(),
        };
        if method.is_static == Some(false)
            && let Some(Root { role, slot_type: SlotType::Reference(Some(_)) }) = roots.first_mut()
        {
            *role = RootRole::Receiver;
        } else if method.is_static == Some(false) && !is_osr {
            return Err(format!("the input lacks the class {}", method.header.holder()));
        }
        Ok(InputSchema {
            argument_count: roots.len(),
            roots,
            is_osr,
            is_constructor: method.header.bare_name() == "<init>",
            ..InputSchema::default()
        })
    }

    /// Adds the numbers and classes that the machine code of `decoded` names.
    pub fn add_code_constants(&mut self, decoded: &DecodedMethod, types: &TypeTable) {
        let method = &decoded.method;
        for instruction in &decoded.code.instructions {
            let is_number = !instruction.writes_register(Register::Gpr(REGISTERS.stack_pointer))
                && method.get_relocations(instruction.get_range()).is_empty();
            let sum = instruction.match_op(Opcode::Address).filter(|op| op.size == 4);
            let addend = sum.and_then(|op| op.get_memory_operand()).map(|it| it.displacement);
            let immediate = instruction.get_encoded_immediate().map(|it| it.value as i64);
            self.integers.extend(immediate.or(addend).filter(|_| is_number));
        }
        self.integers.sort_unstable();
        self.integers.dedup();
        let klasses = decoded.iter_klasses().map(|klass| klass.java_type.clone());
        let frames = method.pc_descs.iter().flat_map(|it| &it.scope.frames);
        let inlined: FxHashSet<_> = frames.filter_map(|it| it.method.rsplit_once("::")).collect();
        let holders = inlined.into_iter().map(|(holder, _)| JavaType::object(holder));
        self.named_types = klasses.chain(holders).filter_map(|it| types.find_type(&it)).collect();
        self.named_types.sort_unstable();
        self.named_types.dedup();
    }

    /// Adds the numbers in the bytecode of `method`, which the compiler may have folded wrongly.
    pub fn add_bytecode_constants(&mut self, class: &ClassCode, method: &MethodCode) {
        const BIPUSH: u8 = 16;
        const SIPUSH: u8 = 17;
        for (_, instruction) in method.iter_instructions() {
            let constant = get_constant_operand(instruction).map(|index| class.get_constant(index));
            match (instruction, constant) {
                (&[BIPUSH, value], _) => self.integers.push((value as i8).into()),
                (&[SIPUSH, high, low], _) => {
                    self.integers.push(i16::from_be_bytes([high, low]).into())
                }
                (_, Some(&Constant::Integer(bits))) => self.integers.push((bits as i32).into()),
                (_, Some(&Constant::Long(bits))) => self.integers.push(bits as i64),
                (_, Some(&Constant::Float(bits))) => self.floats.push(f32::from_bits(bits).into()),
                (_, Some(&Constant::Double(bits))) => self.floats.push(f64::from_bits(bits)),
                _ => {}
            }
        }
    }

    /// Adds the objects and the static fields that the machine code of `decoded` uses.
    pub fn add_constant_objects(
        &mut self,
        decoded: &DecodedMethod,
        types: &TypeTable,
        snapshot: &SnapshotObjects,
    ) {
        let accesses = decoded.vm_info.fixed_accesses.values();
        let used_offsets: FxHashSet<_> = accesses.map(|access| access.offset as u64).collect();
        for constant in decoded.iter_constants(snapshot.layout.oops) {
            if let (Some(ConstantDetail::Mirror(_)), Some(mirror)) =
                (&constant.detail, snapshot.mirrors.get(&constant.address))
            {
                for field in mirror.fields.iter().filter(|it| used_offsets.contains(&it.offset)) {
                    self.add_static(&mirror.class, &field.key, types, snapshot);
                }
            }
            let Some(id) = snapshot.find_type(constant.address) else { continue };
            if !self.add_pinned_object(constant.address, types, snapshot)
                && !matches!(types[id].shape, Shape::Array(_))
                && !self.constants.contains(&(constant.address, id))
            {
                self.constants.push((constant.address, id));
            }
        }
    }

    /// Generates what a run lacked from now on, if that is possible. Returns whether it is new.
    pub fn add_missing_input(
        &mut self,
        missing: &MissingInput,
        types: &TypeTable,
        snapshot: &SnapshotObjects,
    ) -> bool {
        let root_count = self.roots.len();
        match *missing {
            MissingInput::NamedStatic { ref class, ref name } => {
                self.add_static(class, name, types, snapshot)
            }
            MissingInput::Data { address, .. } | MissingInput::ConstantField { address, .. }
                if let Some((object, _)) = snapshot.find_preceding(address) =>
            {
                self.add_pinned_object(object, types, snapshot);
            }
            _ => {}
        }
        self.roots.len() > root_count
    }

    /// Generates the static field `field` of `class` from now on, if a real run could change it.
    fn add_static(
        &mut self,
        class: &str,
        field: &str,
        types: &TypeTable,
        snapshot: &SnapshotObjects,
    ) {
        let process = snapshot.process;
        let build_root = || {
            let declared = process.classes.get(class).filter(|_| !is_library_class(class))?;
            let state = process.java_runtime.classes.get(class)?;
            let is_mutable = |it: &&Field| it.is_static && !it.has_flags(Field::FINAL);
            let declaration =
                declared.fields.iter().filter(is_mutable).find(|it| it.name == field)?;
            let address =
                declared.loaded.as_ref()?.mirror.checked_add(declaration.offset?.into())?;
            let role = RootRole::Static { class: class.into(), field: field.into(), address };
            let slot_type = types.get_slot_type(&declaration.field_type);
            (state.initialization == Initialization::Complete).then_some(Root { role, slot_type })
        };
        build_root().into_iter().for_each(|root| self.add_root(root));
    }

    /// Generates the contents of `object` from now on, if it is in a `static final` field and no
    /// compiler trusts them. Returns whether they are generated.
    fn add_pinned_object(
        &mut self,
        object: Address,
        types: &TypeTable,
        snapshot: &SnapshotObjects,
    ) -> bool {
        let process = snapshot.process;
        let owner = snapshot.owners.get(&object).filter(|it| !is_library_class(&it.class));
        let Some((owner, id)) = owner.zip(snapshot.find_type(object)) else { return false };
        let (info, name) = (&types[id], types[id].java_type.to_string());
        let is_mutable = match info.shape {
            Shape::Array(_) => snapshot.read_length(object).is_some_and(|length| {
                length <= MAX_MUTATED_LENGTH
                    || length <= MAX_PINNED_LENGTH
                        && snapshot.read_contents(types, object, length).is_none()
            }),
            // The compilers trust the final fields of records, hidden classes and some of the JDK's.
            Shape::Instance => {
                info.is_instantiable
                    && !name.contains(".0x")
                    && process.facts.constants.get("TrustFinalNonStaticFields") != Some(&1)
                    && hierarchy::iter_ancestors(&process.classes, &name)
                        .all(|(name, _)| name == hierarchy::OBJECT || !is_library_class(name))
            }
            Shape::String => false,
        };
        if is_mutable {
            let (class, field) = (owner.class.clone(), owner.field.clone());
            let role = RootRole::Pinned { class, field, address: object };
            self.add_root(Root { role, slot_type: SlotType::Reference(Some(id)) });
        }
        is_mutable
    }

    fn add_root(&mut self, root: Root) {
        if self.roots.iter().all(|other| other.role != root.role) {
            self.roots.push(root);
        }
    }

    /// The indexes of the first `root_count` roots that are references.
    pub fn iter_reference_roots(&self, root_count: usize) -> impl Iterator<Item = usize> {
        (0..root_count).filter(|&it| matches!(self.roots[it].slot_type, SlotType::Reference(_)))
    }

    /// `args[0]`, or `a.B.field`.
    pub fn get_root_name(&self, index: usize) -> String {
        match &self.roots[index].role {
            RootRole::Static { class, field, .. } | RootRole::Pinned { class, field, .. } => {
                format!("{class}.{field}")
            }
            _ => format!("args[{index}]"),
        }
    }
}

/// One root for each local variable slot at the entry of the OSR method `method`.
fn list_local_roots(
    method: &Method,
    parameters: &[JavaType],
    types: &TypeTable,
) -> Result<Vec<Root>, String> {
    let frame = method.osr_frame.as_ref().ok_or("the input lacks the types of the OSR locals")?;
    if frame.monitor_count > 0 {
        return Err("an OSR entry that holds a lock is not supported".to_owned());
    }
    let is_wide = |java_type: &JavaType| java_type.primitive_size() == Some(8);
    let mut declared_types =
        parameters.iter().flat_map(|it| std::iter::repeat_n(it, 1 + usize::from(is_wide(it))));
    let mut is_first_half = false;
    let roots = frame.locals.iter().map(|local| {
        let declared = declared_types.next();
        is_first_half = !is_first_half && matches!(local, LocalType::Primitive(it) if is_wide(it));
        let slot_type = match local {
            LocalType::Dead => None,
            _ if is_first_half => None,
            // The frame has `int` for a `boolean` too.
            LocalType::Primitive(JavaType::Int)
                if let Some(narrow) = declared.filter(|it| it.primitive_size() < Some(4))
                    && !narrow.is_reference() =>
            {
                Some(types.get_slot_type(narrow))
            }
            LocalType::Primitive(java_type) => Some(types.get_slot_type(java_type)),
            LocalType::Reference(choices) => {
                Some(SlotType::Reference(choices.iter().find_map(|it| types.find_type(it))))
            }
        };
        Root {
            role: if slot_type.is_some() { RootRole::Argument } else { RootRole::DeadLocal },
            slot_type: slot_type.unwrap_or(SlotType::Reference(None)),
        }
    });
    Ok(roots.collect())
}
