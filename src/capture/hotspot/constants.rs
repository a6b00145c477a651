//! The rules for which objects a default snapshot may hold: those that class files determine.
//!
//! Any other object may be application data. An object qualifies by how the VM refers to it, never
//! by its contents:
//!
//! | Root | What qualifies |
//! |---|---|
//! | A string entry of a constant pool | The string |
//! | Any other entry or call site of a pool | Linkage objects, their arrays, and strings that are parts of that pool's strings |
//! | A constant static field of the JDK | Arrays, and the constant fields of the JDK's other objects, but no array or string that those refer to |
//! | A synthetic static field of an enum or of a synthetic class | The array: `$VALUES` or a switch table |
//! | A value class | The instance of zeros that the VM keeps |

use super::heap::{Heap, Object};
use super::{constant_pool::ConstantPool, klasses::Klass, knowledge::KlassKind, value_types};
use crate::capture::error::Result;
use crate::model::{Address, Compression, Field, JavaType};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// The classes whose instances link calls, by the prefix of their or a superclass's name.
const LINKAGE_CLASSES: [&str; 3] =
    ["java.lang.invoke.", "java.lang.runtime.", "java.lang.StringConcatHelper$"];
/// No table of the JDK is larger.
const MAX_TABLE_SIZE: u64 = 1 << 20;

/// How much of an object is kept after its header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeptContents {
    Nothing,
    /// The fields of `java.lang.Enum`. Those of the enum itself may be set at run time.
    EnumIdentity,
    /// The fields that are written once.
    ConstantFields,
    /// All but the primitive arguments that a method handle is bound to.
    Linkage,
    /// All but the references, of which only the component type is kept: a loader reaches the whole heap.
    Mirror,
    All,
}

/// How the walk from a root has reached an object.
#[derive(Clone, Copy)]
enum RootPath<'a> {
    /// From a static field of the JDK, through arrays alone.
    JdkStatic,
    /// From a static field of the JDK, through a field of an instance.
    JdkInstance,
    /// From an entry of a constant pool that has these strings.
    Linkage(&'a [String]),
}

/// An object that a constant pool has resolved.
struct PoolObject {
    object: Object,
    is_literal: bool,
}

/// The objects that qualify.
#[derive(Default)]
pub struct Constants {
    contents: FxHashMap<Address, KeptContents>,
    /// The strings that are literals, and so are interned.
    literals: FxHashMap<Address, Object>,
    visited: FxHashSet<Address>,
}

impl Constants {
    /// Applies every rule to every class.
    pub fn find_all(heap: &Heap, classes: &[Rc<Klass>]) -> Constants {
        let mut constants = Constants::default();
        for klass in classes.iter().filter(|klass| !klass.is_array()) {
            // What cannot be read does not qualify.
            let _ = constants.add_pool(heap, klass);
            let _ = constants.add_statics(heap, klass);
            let _ = constants.add_null_reset_value(heap, klass);
        }
        constants
    }

    pub fn get_contents(&self, heap: &Heap, object: &Object) -> KeptContents {
        match self.contents.get(&object.address) {
            _ if heap.is_mirror(object) => KeptContents::Mirror,
            Some(&contents) => contents,
            None if is_linkage_class(&object.klass) => KeptContents::Linkage,
            None if object.klass.is_enum() => KeptContents::EnumIdentity,
            None => KeptContents::Nothing,
        }
    }

    /// Whether `string` is a literal, or a part of one.
    pub fn has_string(&self, string: &Object) -> bool {
        self.contents.contains_key(&string.address)
    }

    pub fn iter_literals(&self) -> impl Iterator<Item = &Object> {
        self.literals.values()
    }

    /// Adds a string that a class file gives.
    pub fn add_literal(&mut self, heap: &Heap, string: &Object) {
        if self.literals.insert(string.address, string.clone()).is_none() {
            self.add_string(heap, string);
        }
    }

    fn add_string(&mut self, heap: &Heap, string: &Object) {
        let value = heap.load_string_value(string).map(|value| value.address);
        let addresses = value.into_iter().chain([string.address]);
        self.contents.extend(addresses.map(|address| (address, KeptContents::All)));
    }

    fn add_pool(&mut self, heap: &Heap, klass: &Klass) -> Result<()> {
        let mut linkage_roots = Vec::new();
        for PoolObject { object, is_literal } in list_pool_objects(heap, klass)? {
            if is_literal {
                self.add_literal(heap, &object);
            } else if is_linkage_class(&object.klass) {
                linkage_roots.push(object);
            }
        }
        if !linkage_roots.is_empty() {
            let strings =
                ConstantPool::from_klass(heap.klasses.vm, klass.address)?.list_strings()?;
            for root in linkage_roots {
                self.add_reachable(heap, root, RootPath::Linkage(&strings));
            }
        }
        Ok(())
    }

    fn add_statics(&mut self, heap: &Heap, klass: &Rc<Klass>) -> Result<()> {
        let klasses = heap.klasses;
        if !klasses.has_static_references(klass)?
            || !(klass.is_in_jdk || klass.is_enum() || klasses.is_synthetic(klass)?)
        {
            return Ok(());
        }
        let mirror = heap.load_mirror(klass)?;
        let generated_types = [JavaType::Int.array(), klass.java_type.clone().array()];
        for info in klasses.get_fields(klass)? {
            let field = &info.field;
            let is_generated =
                field.has_flags(Field::SYNTHETIC) && generated_types.contains(&field.field_type);
            if field.is_static
                && info.is_constant
                && field.field_type.is_reference()
                && (klass.is_in_jdk || is_generated)
                && let Some(offset) = field.offset
                && let Ok(Some(object)) = heap.load_field(&mirror, offset.into())
            {
                self.add_reachable(heap, object, RootPath::JdkStatic);
            }
        }
        Ok(())
    }

    /// The instance of zeros that the VM keeps of a value class, to store a flat null from.
    fn add_null_reset_value(&mut self, heap: &Heap, klass: &Rc<Klass>) -> Result<()> {
        if klass.kind == KlassKind::Value
            && let Some(offset) =
                value_types::find_null_reset_offset(heap.klasses.vm, klass.address)?
            && let Some(value) = heap.load_field(&heap.load_mirror(klass)?, offset)?
            && Rc::ptr_eq(&value.klass, klass)
        {
            self.contents.insert(value.address, KeptContents::All);
        }
        Ok(())
    }

    fn add_reachable(&mut self, heap: &Heap, root: Object, path: RootPath) {
        let mut pending = vec![(root, path)];
        while let Some((object, path)) = pending.pop() {
            if let Ok(Some((offsets, next_path))) = self.visit_object(heap, &object, path) {
                let load = |offset| heap.load_field(&object, offset).ok()?;
                pending.extend(offsets.into_iter().filter_map(load).map(|next| (next, next_path)));
            }
        }
    }

    /// Adds `object` if it qualifies, and returns the offsets of the references to follow.
    fn visit_object<'a>(
        &mut self,
        heap: &Heap,
        object: &Object,
        path: RootPath<'a>,
    ) -> Result<Option<(Vec<u64>, RootPath<'a>)>> {
        let klass = &object.klass;
        if heap.is_string(object) {
            if let RootPath::Linkage(strings) = path
                && let Some(text) = heap.read_text(object)
                && strings.iter().any(|string| string.contains(&text))
            {
                self.add_string(heap, object);
            }
            return Ok(None);
        }
        let (contents, next_path) = match path {
            _ if heap.is_mirror(object) => return Ok(None),
            RootPath::JdkStatic if klass.is_array() => (KeptContents::All, path),
            RootPath::Linkage(_) if klass.element.is_some() && !klass.is_flat_array() => {
                (KeptContents::All, path)
            }
            RootPath::Linkage(_) if is_linkage_class(klass) => (KeptContents::All, path),
            RootPath::JdkStatic | RootPath::JdkInstance if klass.is_in_jdk && !klass.is_array() => {
                // A linkage object qualifies without this path, and may be on a pool's too.
                if is_linkage_class(klass) {
                    return Ok(None);
                }
                // A value's fields are all final, and code copies them with their padding.
                let is_value = klass.kind == KlassKind::Value;
                (
                    if is_value { KeptContents::All } else { KeptContents::ConstantFields },
                    RootPath::JdkInstance,
                )
            }
            _ => return Ok(None),
        };
        if heap.read_size(object)? > MAX_TABLE_SIZE || !self.visited.insert(object.address) {
            return Ok(None);
        }
        self.contents.insert(object.address, contents);
        if klass.is_array() {
            return Ok(Some((heap.list_element_references(object)?, next_path)));
        }
        let slots = heap.klasses.get_slots(klass)?.iter();
        let references = slots.filter(|slot| slot.is_constant && slot.java_type.is_reference());
        Ok(Some((references.map(|slot| slot.offset.into()).collect(), next_path)))
    }
}

fn is_linkage_class(klass: &Rc<Klass>) -> bool {
    let has_prefix = |klass: &Rc<Klass>| {
        LINKAGE_CLASSES.iter().any(|prefix| klass.printed_name.starts_with(prefix))
    };
    klass.is_in_jdk && !klass.is_array() && klass.iter_ancestors().any(has_prefix)
}

/// The offset of an element of a pool's array of resolved objects, and whether it is a literal.
type PoolSlot = (u64, bool);

/// The array of the objects that the pool of `klass` has resolved, and its elements.
pub fn list_pool_slots(heap: &Heap, klass: &Klass) -> Result<Option<(Object, Vec<PoolSlot>)>> {
    let pool = ConstantPool::from_klass(heap.klasses.vm, klass.address)?;
    let Some((handle, is_literal)) = pool.read_resolved_references()? else { return Ok(None) };
    let Some(array) = heap.load(handle, Compression::Off)? else { return Ok(None) };
    // The appendices of call sites follow the pool's own entries.
    let is_literal = is_literal.into_iter().chain(std::iter::repeat(false));
    let slots = heap.list_element_references(&array)?.into_iter().zip(is_literal).collect();
    Ok(Some((array, slots)))
}

fn list_pool_objects(heap: &Heap, klass: &Klass) -> Result<Vec<PoolObject>> {
    let Some((array, slots)) = list_pool_slots(heap, klass)? else { return Ok(Vec::new()) };
    let load = |(offset, is_literal)| {
        let object = heap.load_field(&array, offset).ok()??;
        Some(PoolObject { is_literal: is_literal && heap.is_string(&object), object })
    };
    Ok(slots.into_iter().filter_map(load).collect())
}
