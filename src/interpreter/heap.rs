//! The interpreter's only access to the machine: memory, objects, classes and strings.

use super::error::{Outcome, build_missing_error, build_unsupported_error};
use super::value::ValueKind;
use crate::model::{Address, Class, ConstantDetail, JavaType, SourceFrame};
use crate::vm::{
    JournalPause, Machine, MissingInput, StopReason, UNKNOWN_INSTANCE_SIZE, ValueSupport, hierarchy,
};

/// The bytes of a mirror that the machine creates, static fields included.
pub const MIRROR_SIZE: u64 = UNKNOWN_INSTANCE_SIZE;
/// The size of a mark word.
const MARK_SIZE: u64 = 8;

/// What allocation needs to know of a class.
#[derive(Clone, Copy)]
pub struct ObjectTemplate {
    mark: u64,
    /// The rest of the header.
    klass: u64,
    instance_size: u64,
}

pub struct Heap<'r, 'm> {
    machine: &'r mut Machine<'m>,
    header_size: u64,
    reference_size: u64,
    /// The offset of an array's first element, by the base 2 logarithm of its size.
    array_bases: [u64; 4],
    boolean_array_klass: Option<Address>,
}

impl<'r, 'm> Heap<'r, 'm> {
    pub fn new(machine: &'r mut Machine<'m>) -> Self {
        let layout = machine.layout;
        let elements = [JavaType::Byte, JavaType::Short, JavaType::Int, JavaType::Long];
        Heap {
            machine,
            header_size: layout.get_header_size(),
            reference_size: layout.oops.get_width(),
            array_bases: elements.map(|element| layout.get_array_base(&element)),
            boolean_array_klass: None,
        }
    }

    /// Stops unless objects are laid out as the interpreter expects.
    pub fn check_support(&self) -> Result<(), StopReason> {
        match (self.machine.layout.headers, self.machine.model.value_support) {
            (None, _) => Err(build_unsupported_error("objects without headers")),
            (_, ValueSupport::Absent) => Ok(()),
            _ => Err(build_unsupported_error("a JVM that may have value classes")),
        }
    }

    /// The bytes in a field or element of `kind`.
    #[inline(always)]
    pub fn get_size(&self, kind: ValueKind) -> u64 {
        match kind {
            ValueKind::Void | ValueKind::Boolean | ValueKind::Byte => 1,
            ValueKind::Char | ValueKind::Short => 2,
            ValueKind::Word => 4,
            ValueKind::Wide => 8,
            ValueKind::Reference => self.reference_size,
        }
    }

    #[inline(always)]
    pub fn load(&mut self, address: Address, kind: ValueKind) -> Outcome<u64> {
        let stored = self.machine.load(address, self.get_size(kind))?;
        Ok(match kind {
            ValueKind::Reference => {
                let object = self.machine.layout.decode_reference(stored);
                if object == 0 {
                    self.machine.heap.last_null_load = address;
                }
                object
            }
            _ => kind.normalize(stored),
        })
    }

    #[inline(always)]
    pub fn store(&mut self, address: Address, kind: ValueKind, bits: u64) -> Outcome<()> {
        /// The machine asks of a field's type only whether it is a reference.
        static REFERENCE: JavaType = JavaType::Object(String::new());
        let result = match kind {
            ValueKind::Reference => self.machine.store_field(address, &REFERENCE, bits),
            _ => self.machine.store(address, self.get_size(kind), kind.normalize(bits)),
        };
        Ok(result?)
    }

    pub fn is_known(&mut self, address: Address, kind: ValueKind) -> bool {
        self.machine.is_known(address, self.get_size(kind))
    }

    /// Stops because of `missing` unless the value at `address` is known.
    pub fn require_known(
        &mut self,
        address: Address,
        kind: ValueKind,
        missing: MissingInput,
    ) -> Outcome<()> {
        if !self.is_known(address, kind) {
            self.machine.assume(missing, "zero")?;
            self.store(address, kind, 0)?;
        }
        Ok(())
    }

    /// Lets a replay list the static field of `holder` at `address` among those that changed.
    pub fn record_static_write(&mut self, holder: &JavaType, address: Address, kind: ValueKind) {
        let owner = self.machine.constants.find_covering(address).and_then(|it| it.detail.as_ref());
        if matches!(owner, Some(ConstantDetail::Mirror(class)) if class == holder) {
            self.machine.record_constant_write(address, self.get_size(kind));
        }
    }

    /// Does what `memmove` does.
    pub fn copy_bytes(&mut self, from: Address, to: Address, length: u64) -> Outcome<()> {
        if length > 0 {
            self.machine.copy_bytes(from, to, length)?;
        }
        Ok(())
    }

    pub fn fill_bytes(&mut self, start: Address, length: u64, byte: u8) -> Outcome<()> {
        if length > 0 {
            self.machine.fill_elements(start, byte.into(), length, 1)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn read_klass(&mut self, object: Address) -> Outcome<Address> {
        Ok(self.machine.read_klass(object)?)
    }

    pub fn read_type(&mut self, object: Address) -> Outcome<JavaType> {
        Ok(self.machine.read_class(object)?)
    }

    pub fn is_boolean_array(&mut self, array: Address) -> Outcome<bool> {
        let klasses = &mut self.machine.model.klasses;
        let get_klass = || klasses.get_klass_address(&JavaType::Boolean.array());
        let klass = *self.boolean_array_klass.get_or_insert_with(get_klass);
        Ok(self.read_klass(array)? == klass)
    }

    #[inline(always)]
    pub fn read_length(&mut self, array: Address) -> Outcome<u32> {
        Ok(self.machine.load(array.wrapping_add(self.header_size), 4)? as u32)
    }

    /// The offset of the element `index` in an array of `kind`.
    #[inline(always)]
    pub fn get_element_offset(&self, kind: ValueKind, index: u32) -> u64 {
        let size = self.get_size(kind);
        self.array_bases[size.trailing_zeros() as usize % 4] + u64::from(index) * size
    }

    #[inline(always)]
    pub fn load_element(&mut self, array: Address, kind: ValueKind, index: u32) -> Outcome<u64> {
        self.load(array.wrapping_add(self.get_element_offset(kind, index)), kind)
    }

    #[inline(always)]
    pub fn store_element(
        &mut self,
        array: Address,
        kind: ValueKind,
        index: u32,
        bits: u64,
    ) -> Outcome<()> {
        self.store(array.wrapping_add(self.get_element_offset(kind, index)), kind, bits)
    }

    /// Takes the header from an object that the machine allocates.
    pub fn create_template(&mut self, java_type: &JavaType) -> Outcome<ObjectTemplate> {
        let object = match java_type.element() {
            Some(element) => self.machine.new_array(element, 0)?,
            None => self.machine.new_instance(java_type)?,
        };
        Ok(ObjectTemplate {
            mark: self.machine.load(object, MARK_SIZE)?,
            klass: match self.header_size - MARK_SIZE {
                0 => 0,
                size => self.machine.load(object + MARK_SIZE, size)?,
            },
            instance_size: self.get_instance_size(java_type).unwrap_or(UNKNOWN_INSTANCE_SIZE),
        })
    }

    fn allocate(&mut self, template: ObjectTemplate, size: u64) -> Outcome<Address> {
        let object = self.machine.allocate(size)?;
        self.machine.store(object, MARK_SIZE, template.mark)?;
        if self.header_size > MARK_SIZE {
            self.machine.store(object + MARK_SIZE, self.header_size - MARK_SIZE, template.klass)?;
        }
        Ok(object)
    }

    pub fn new_instance(&mut self, template: ObjectTemplate) -> Outcome<Address> {
        self.allocate(template, template.instance_size)
    }

    pub fn new_array(
        &mut self,
        template: ObjectTemplate,
        kind: ValueKind,
        length: u32,
    ) -> Outcome<Address> {
        let array = self.allocate(template, self.get_element_offset(kind, length))?;
        self.machine.store(array + self.header_size, 4, length.into())?;
        Ok(array)
    }

    /// An instance that never moves, and whose fields are unknown.
    pub fn new_opaque_instance(&mut self, java_type: &JavaType) -> Outcome<Address> {
        Ok(self.machine.new_guarded_instance(java_type)?)
    }

    /// A shallow copy of `object`, which is cloneable.
    pub fn clone_object(&mut self, object: Address) -> Outcome<Address> {
        Ok(self.machine.copy_object(object)?)
    }

    /// An exception as the VM creates it. Its message and stack trace are unknown.
    pub fn new_exception(&mut self, java_type: &JavaType) -> Outcome<Address> {
        Ok(self.machine.new_exception(java_type)?)
    }

    pub fn read_clock(&mut self, name: &str) -> u64 {
        self.machine.read_clock(name)
    }

    pub fn add_environment_input(&mut self, input: &str) {
        self.machine.environment.inputs.insert(input.to_owned());
    }

    pub fn has_journal(&self) -> bool {
        self.machine.journal.is_some()
    }

    /// `None` if the machine has no journal.
    pub fn pause_journal(&mut self) -> Option<JournalPause> {
        self.has_journal().then(|| self.machine.pause_journal())
    }

    pub fn resume_journal(&mut self, pause: JournalPause) {
        self.machine.resume_journal(pause);
    }

    pub fn is_collection_due(&self) -> bool {
        self.machine.is_collection_due()
    }

    /// Where compiled code failed a null check, unless Java code constructed the exception.
    pub fn find_null_pointer_origin(&self, backtrace: Address) -> Outcome<Option<SourceFrame>> {
        Ok(self.machine.find_null_pointer_origin(backtrace)?)
    }

    pub fn get_identity_hash(&mut self, object: Address) -> Outcome<u64> {
        Ok(self.machine.get_identity_hash(object)?.into())
    }

    /// Whether compiled code has locked `object`.
    pub fn is_locked(&mut self, object: Address) -> Outcome<bool> {
        const LOCK_BITS: u64 = 0b11;
        const UNLOCKED: u64 = 0b01;
        Ok(self.machine.load(object, MARK_SIZE)? & LOCK_BITS != UNLOCKED)
    }

    pub fn find_class(&self, name: &str) -> Option<&Class> {
        self.machine.model.classes.get(name)
    }

    pub fn define_class(&mut self, name: &str, class: Class) {
        self.machine.model.define_class(name, class);
    }

    pub fn get_instance_size(&self, java_type: &JavaType) -> Option<u64> {
        self.machine.model.get_instance_size(java_type)
    }

    /// Whether an input is an instance of the class `name` with fields at offsets that a user chose.
    pub fn has_guarded_input(&self, name: &str) -> bool {
        self.machine.heap.guarded_classes.contains(&JavaType::object(name))
    }

    /// Whether the input shows that `class` is initialized, other than in its list of classes.
    pub fn is_known_initialized(&mut self, class: &JavaType) -> bool {
        let klass = self.machine.model.klasses.get_klass_address(class);
        self.machine.is_klass_initialized(klass) == Some(true)
            || self.machine.is_known_initialized(class)
    }

    /// Whether the machine knows enough classes to compare these types.
    pub fn decides_subtype(&self, subtype: &JavaType, supertype: &JavaType) -> bool {
        hierarchy::is_subtype(&self.machine.model.classes, subtype, supertype).is_some()
    }

    pub fn is_subtype(&mut self, subtype: &JavaType, supertype: &JavaType) -> Outcome<bool> {
        Ok(self.machine.is_subtype(subtype, supertype)?)
    }

    /// The mirror of a reference type. The fields of a new one are unknown.
    pub fn get_mirror(&mut self, java_type: &JavaType) -> Outcome<Address> {
        Ok(self.machine.get_or_create_mirror(java_type)?)
    }

    pub fn get_mirrored_type(&self, mirror: Address) -> Outcome<JavaType> {
        Ok(self.machine.find_mirrored_type(mirror).ok_or(MissingInput::ClassOf(mirror))?)
    }

    pub fn new_string(&mut self, text: &str) -> Outcome<Address> {
        Ok(self.machine.new_string(text)?)
    }

    pub fn read_string(&mut self, string: Address) -> Outcome<Vec<u16>> {
        Ok(self.machine.read_string(string)?)
    }

    /// The literal with these UTF-16 code units.
    pub fn intern_text(&mut self, text: &[u16]) -> Outcome<Address> {
        Ok(self.machine.intern_string(text)?)
    }

    /// What `String.intern` returns.
    pub fn intern_object(&mut self, string: Address) -> Outcome<Address> {
        Ok(self.machine.intern_object(string)?)
    }

    /// Stops if these two objects may be one in the JVM.
    pub fn check_distinct(&mut self, objects: [Address; 2]) -> Outcome<()> {
        Ok(self.machine.check_distinct(objects)?)
    }

    /// Runs the JVM's stub routine for the method `name` of `Math`.
    pub fn call_math_stub(&mut self, name: &str, arguments: &[f64]) -> Outcome<f64> {
        let result = self.machine.call_math_stub(&format!("d{name}"), arguments)?;
        let subject = || format!("the JVM's stub routine for Math.{name}");
        Ok(result.ok_or_else(|| build_missing_error(subject(), "use `reheat capture --heap`"))?)
    }
}
