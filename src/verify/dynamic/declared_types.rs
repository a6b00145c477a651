//! The declared types of synthetic objects, from descriptors, constants and field layouts.
//!
//! This reads the model directly and shares no table with the proof, so that an execution can
//! contradict the proof's typing of a load.

use crate::model::{Class, ConstantDetail, ConstantOop, Field, JavaType, VmProcess};
use crate::verify::lowered_method::LoweredMethod;

/// The limit on the length of a superclass chain, which a malformed snapshot may make cyclic.
const MAX_CLASS_DEPTH: usize = 256;
/// The size in bytes of an array's length field, which follows the object header.
const LENGTH_SIZE: u64 = 4;

/// The type of a parameter, result, constant, field or array element.
#[derive(Clone, Copy)]
pub struct JavaValueType<'a> {
    element: ElementType<'a>,
    dimensions: usize,
}

#[derive(Clone, Copy)]
enum ElementType<'a> {
    Primitive,
    /// An instance of this class or of a subclass. `None` if the input lacks the class.
    Instance(Option<&'a Class>),
    /// The mirror that holds the static fields of this class.
    Mirror(&'a Class),
}

impl JavaValueType<'_> {
    pub fn is_reference(self) -> bool {
        self.dimensions > 0 || !matches!(self.element, ElementType::Primitive)
    }
}

/// Looks up declarations in one VM process.
#[derive(Clone, Copy)]
pub struct Declarations<'a> {
    process: &'a VmProcess,
    pub header_size: u64,
    reference_size: u64,
}

impl<'a> Declarations<'a> {
    /// Returns `None` if the object layout is unknown, or if a field or element may be flattened.
    pub fn new(
        process: &'a VmProcess,
        lowered: &LoweredMethod,
        reference_size: u64,
    ) -> Option<Declarations<'a>> {
        let header_size = lowered.layout.headers?.get_size();
        let is_usable = lowered.method.get_rules().has_object_headers
            && lowered.layout.is_compression_known()
            && !lowered.method.entries.has_value_convention;
        is_usable.then_some(Declarations { process, header_size, reference_size })
    }

    fn find_class(self, name: &str) -> Option<&'a Class> {
        self.process
            .classes
            .get(name)
            .filter(|_| !self.process.ambiguous_class_names.contains(name))
    }

    pub fn resolve_type(self, java_type: &JavaType) -> JavaValueType<'a> {
        let element = match java_type {
            JavaType::Array(element) => {
                let element = self.resolve_type(element);
                return JavaValueType { dimensions: element.dimensions + 1, ..element };
            }
            JavaType::Object(name) => ElementType::Instance(self.find_class(name)),
            _ => ElementType::Primitive,
        };
        JavaValueType { element, dimensions: 0 }
    }

    pub fn resolve_constant(self, constant: &ConstantOop) -> JavaValueType<'a> {
        match &constant.detail {
            Some(ConstantDetail::Mirror(JavaType::Object(name)))
                if let Some(class) = self.find_class(name) =>
            {
                JavaValueType { element: ElementType::Mirror(class), dimensions: 0 }
            }
            _ => self.resolve_type(&constant.class),
        }
    }

    /// The type of the field or element that is exactly the `size` bytes at `offset` in `holder`.
    /// An offset that is not `is_constant` is synthetic, and so identifies no field.
    pub fn find_member_type(
        self,
        holder: JavaValueType<'a>,
        offset: i64,
        is_constant: bool,
        size: u64,
    ) -> Option<JavaValueType<'a>> {
        let offset = u64::try_from(offset).ok()?;
        if let Some(dimensions) = holder.dimensions.checked_sub(1) {
            let element = JavaValueType { dimensions, ..holder };
            let is_element = offset >= self.header_size + LENGTH_SIZE
                && (!element.is_reference() || size == self.reference_size);
            return is_element.then_some(element);
        }
        let is_at_offset = |field: &&Field| field.offset.map(u64::from) == Some(offset);
        let field = match holder.element {
            _ if !is_constant => None,
            ElementType::Mirror(class) => {
                class.fields.iter().filter(|it| it.is_static).find(is_at_offset)
            }
            ElementType::Instance(class) => {
                let find_superclass = |class: &&Class| self.find_class(class.superclass.as_ref()?);
                let classes = std::iter::successors(class, find_superclass).take(MAX_CLASS_DEPTH);
                classes
                    .flat_map(|class| &class.fields)
                    .filter(|it| !it.is_static)
                    .find(is_at_offset)
            }
            ElementType::Primitive => None,
        }?;
        let field_size = field.field_type.primitive_size().map_or(self.reference_size, u64::from);
        (field_size == size).then(|| self.resolve_type(&field.field_type))
    }
}
