//! Methods that were read as the JVM discarded them.
//!
//! By the time that the rest of the run is read, their objects have moved, and the addresses of
//! their unloaded classes may have been reused. So each object is saved with a way to find it
//! again. The code is then bound to where the object is, or else to an address that nothing kept
//! has: a read there finds no memory.

use super::constants::{Constants, list_pool_slots};
use super::heap::{Heap, Object};
use super::klasses::{Klass, Klasses};
use super::{
    configuration::Configuration, constant_pool::ConstantPool, roots::Roots, roots::TableConstants,
};
use crate::capture::error::Result;
use crate::model::*;
use crate::read::snapshot::rebind_addresses;
use rustc_hash::{FxHashMap, FxHashSet};
use std::{ops::Range, rc::Rc};

/// A multiple of every alignment of objects and of klasses.
const PLACEHOLDER_ALIGNMENT: u64 = 1024;

/// How an object can be found again.
#[derive(Clone)]
enum ObjectIdentity {
    Mirror(Rc<Klass>),
    Literal(String),
    /// The static final field of this class at this offset refers to it.
    Static(Rc<Klass>, u32),
    Unknown,
}

struct SavedObject {
    size: u64,
    klass: Rc<Klass>,
    identity: ObjectIdentity,
    /// Its address in the run, once that is known.
    new_address: Option<Address>,
}

/// A class that may be unloaded before the run is read.
struct SavedClass {
    klass: Rc<Klass>,
    class: Class,
    /// The bytes of its klass.
    size: u64,
    interfaces: Vec<Rc<Klass>>,
}

struct SavedMethod {
    method: Method,
    roots: Roots,
    /// By the address that the method has for them.
    objects: FxHashMap<Address, SavedObject>,
}

#[derive(Default)]
pub struct DiscardedMethods {
    /// By the address of the code and the compile id.
    methods: FxHashMap<(Address, u32), SavedMethod>,
    classes: FxHashMap<JavaType, SavedClass>,
}

impl DiscardedMethods {
    pub fn contains(&self, header: &Header) -> bool {
        self.methods.contains_key(&(header.code.start, header.id))
    }

    /// Saves a method, with all that is needed of the heap and the classes as they are now.
    pub fn add(&mut self, heap: &Heap, mut method: Method, mut roots: Roots) -> Result<()> {
        let holders: Vec<_> = roots.klasses.values().filter(|k| !k.is_array()).cloned().collect();
        let mut objects = FxHashMap::default();
        for (address, object) in std::mem::take(&mut roots.objects) {
            let identity = identify_object(heap, &holders, &object)?;
            if let ObjectIdentity::Mirror(klass) = &identity {
                roots.add_klass(klass);
            }
            roots.add_klass(&object.klass);
            let (size, klass) = (heap.read_size(&object)?, object.klass);
            objects.insert(address, SavedObject { size, klass, identity, new_address: None });
        }
        for constant in iter_constants(&mut method) {
            if let Some(ObjectIdentity::Literal(text)) =
                objects.get(&constant.address).map(|o| &o.identity)
            {
                constant.detail = Some(ConstantDetail::Text(text.clone()));
            }
        }
        roots.klasses.values().try_for_each(|klass| self.save_class(heap.klasses, klass))?;
        let key = (method.code.start, method.header.id);
        self.methods.insert(key, SavedMethod { method, roots, objects });
        Ok(())
    }

    fn save_class(&mut self, klasses: Klasses, klass: &Rc<Klass>) -> Result<()> {
        // The classes that are defined with `java.lang.Object` are never unloaded.
        let root = klass.iter_ancestors().last();
        if root.is_some_and(|root| root.loader_data == klass.loader_data)
            || self.classes.contains_key(&klass.java_type)
        {
            return Ok(());
        }
        // A refined array klass has the name of its superclass.
        let klass = klass
            .iter_ancestors()
            .filter(|k| k.java_type == klass.java_type)
            .last()
            .unwrap_or(klass);
        let interfaces = klasses.list_interfaces(klass)?;
        let (class, size) = (klasses.describe_class(klass)?, klasses.get_size(klass)?);
        let saved =
            SavedClass { klass: klass.clone(), class, size, interfaces: interfaces.clone() };
        self.classes.insert(klass.java_type.clone(), saved);
        let mut related = interfaces.iter().chain(&klass.superclass).chain(&klass.element);
        related.try_for_each(|related| self.save_class(klasses, related))
    }

    /// Finds the objects that still exist, and adds them and the loaded classes to `roots`.
    pub fn add_roots(&mut self, heap: &Heap, constants: &Constants, roots: &mut Roots) {
        let identities = self.methods.values().flat_map(|saved| saved.objects.values());
        let texts: FxHashSet<_> = identities
            .filter_map(|object| match &object.identity {
                ObjectIdentity::Literal(text) => Some(text.clone()),
                _ => None,
            })
            .collect();
        let literals: FxHashMap<_, _> = (constants.iter_literals())
            .take_while(|_| !texts.is_empty())
            .filter_map(|string| Some((heap.read_text(string)?, string)))
            .filter(|(text, _)| texts.contains(text))
            .collect();
        let is_loaded = |klass: &&Rc<Klass>| !klass.is_unloaded.get();
        for saved in self.methods.values_mut() {
            for object in saved.objects.values_mut() {
                let found = match &object.identity {
                    ObjectIdentity::Literal(text) => {
                        literals.get(text).map(|&string| string.clone())
                    }
                    ObjectIdentity::Mirror(klass) if is_loaded(&klass) => {
                        heap.load_mirror(klass).ok()
                    }
                    ObjectIdentity::Static(klass, offset) if is_loaded(&klass) => (heap
                        .load_mirror(klass))
                    .and_then(|mirror| heap.load_field(&mirror, (*offset).into()))
                    .unwrap_or_default(),
                    _ => None,
                };
                if let Some(found) = found.filter(|found| Rc::ptr_eq(&found.klass, &object.klass)) {
                    object.new_address = Some(found.address);
                    roots.add_object(&found);
                }
            }
            let own = &saved.roots;
            own.klasses.values().filter(is_loaded).for_each(|klass| roots.add_klass(klass));
            let statics = own.statics.iter();
            roots.statics.extend(statics.filter(|row| is_loaded(&&own.klasses[&row.0])));
            roots.types.extend(own.types.iter().cloned());
            roots.immediates.extend(&own.immediates);
        }
        for SavedClass { klass, interfaces, .. } in self.classes.values() {
            let related = interfaces.iter().chain(&klass.superclass).chain(&klass.element);
            related.filter(is_loaded).for_each(|klass| roots.add_klass(klass));
        }
    }

    /// Adds the unloaded classes to `run`, and returns the methods, bound to its addresses and
    /// sorted by id. `object_extents` are those of the objects that it keeps.
    pub fn into_methods(
        self,
        configuration: &Configuration,
        run: &mut VmProcess,
        object_extents: Vec<Range<Address>>,
        table_constants: &mut TableConstants,
    ) -> Vec<Method> {
        let klass_starts = run.classes.values().filter_map(|class| class.loaded.as_ref());
        let first_klass = klass_starts.map(|loaded| loaded.klass).min().unwrap_or(0);
        let first_object = object_extents.iter().map(|extent| extent.start).min().unwrap_or(0);
        let mut free_klasses =
            GapAllocator::new(first_klass, run.memory.iter().map(Segment::get_range).collect());
        let mut free_objects = GapAllocator::new(first_object, object_extents);

        let mut new_klasses = FxHashMap::default();
        for (java_type, saved) in
            self.classes.into_iter().filter(|row| row.1.klass.is_unloaded.get())
        {
            run.classes.insert(java_type.to_string(), saved.class);
            new_klasses.insert(java_type, free_klasses.allocate(saved.size));
        }
        let mut methods: Vec<_> = self.methods.into_values().collect();
        methods.sort_by_key(|saved| saved.method.header.id);
        let mut shared = FxHashMap::default();
        let bind_method = |SavedMethod { mut method, objects, roots }| {
            let mut get_address = |object: SavedObject| {
                let key = match object.identity {
                    _ if let Some(address) = object.new_address => return address,
                    ObjectIdentity::Unknown => return free_objects.allocate(object.size),
                    ObjectIdentity::Literal(text) => (None, text),
                    ObjectIdentity::Mirror(klass) => (Some(0), klass.printed_name.clone()),
                    ObjectIdentity::Static(klass, offset) => {
                        (Some(offset), klass.printed_name.clone())
                    }
                };
                *shared.entry(key).or_insert_with(|| free_objects.allocate(object.size))
            };
            let new_objects = objects.into_iter().map(|(old, object)| (old, get_address(object)));
            let new_objects: FxHashMap<_, _> = new_objects.collect();
            for (id, mut slots) in roots.table_constants {
                slots.values_mut().for_each(|object| *object = new_objects[object]);
                table_constants.insert(id, slots);
            }
            let compressions = [configuration.oops, configuration.header.klasses];
            if rebind_addresses(&mut method, compressions, &new_objects, &new_klasses).is_none() {
                method.unusable_reason =
                    Some("its constants could not be captured: one cannot be compressed".into());
            }
            method
        };
        methods.into_iter().map(bind_method).collect()
    }
}

/// `holders` are the classes whose bytecode or klass the method uses.
fn identify_object(heap: &Heap, holders: &[Rc<Klass>], object: &Object) -> Result<ObjectIdentity> {
    if heap.is_mirror(object)
        && let Some(klass) = heap.get_mirrored_klass(object)?
    {
        return Ok(ObjectIdentity::Mirror(klass));
    }
    let is_literal_of = |holder: &Rc<Klass>| {
        let Ok(Some((array, slots))) = list_pool_slots(heap, holder) else { return false };
        slots
            .into_iter()
            .any(|(offset, is_literal)| is_literal && heap.refers_to(&array, offset, object))
    };
    if heap.is_string(object)
        && holders.iter().any(is_literal_of)
        && let Some(text) = heap.read_text(object)
    {
        return Ok(ObjectIdentity::Literal(text));
    }
    // A compiler folds a static field only once the pool that names it has resolved its class.
    let klasses = heap.klasses;
    let resolved = holders.iter().flat_map(|holder| {
        let pool = ConstantPool::from_klass(klasses.vm, holder.address);
        pool.and_then(ConstantPool::list_resolved_klasses).unwrap_or_default()
    });
    let resolved = resolved.filter_map(|address| klasses.get(address).ok());
    // An enum constant, like most singletons, is in a field of its own class.
    let likely = object.klass.iter_ancestors().chain(holders).cloned();
    let mut visited = FxHashSet::default();
    let mut candidates = likely.chain(resolved).filter(|klass| visited.insert(klass.address));
    Ok(candidates
        .find_map(|klass| find_static(heap, klass, object))
        .unwrap_or(ObjectIdentity::Unknown))
}

fn find_static(heap: &Heap, klass: Rc<Klass>, object: &Object) -> Option<ObjectIdentity> {
    heap.klasses.has_static_references(&klass).ok().filter(|&has| has)?;
    let mirror = heap.load_mirror(&klass).ok()?;
    let fields = heap.klasses.get_fields(&klass).ok()?.iter();
    let offset = fields
        .filter(|info| {
            info.is_constant && info.field.is_static && info.field.field_type.is_reference()
        })
        .filter_map(|info| info.field.offset)
        .find(|&offset| heap.refers_to(&mirror, offset.into(), object))?;
    Some(ObjectIdentity::Static(klass, offset))
}

fn iter_constants(method: &mut Method) -> impl Iterator<Item = &mut ConstantOop> {
    method.relocations.rows.iter_mut().filter_map(|row| match &mut row.kind {
        RelocationKind::Oop(constant) => constant.as_mut(),
        _ => None,
    })
}

/// Allocates ascending addresses that lie in no occupied range.
struct GapAllocator {
    next: Address,
    /// The ranges that `next` has not passed, sorted by descending start.
    occupied: Vec<Range<Address>>,
}

impl GapAllocator {
    fn new(start: Address, mut occupied: Vec<Range<Address>>) -> GapAllocator {
        occupied.sort_by_key(|range| std::cmp::Reverse(range.start));
        GapAllocator { next: start, occupied }
    }

    fn allocate(&mut self, size: u64) -> Address {
        self.next = self.next.next_multiple_of(PLACEHOLDER_ALIGNMENT);
        while let Some(range) = self.occupied.pop_if(|range| range.start < self.next + size) {
            self.next = self.next.max(range.end).next_multiple_of(PLACEHOLDER_ALIGNMENT);
        }
        self.next += size;
        self.next - size
    }
}

#[cfg(test)]
mod tests {
    use super::GapAllocator;

    #[test]
    fn allocated_ranges_avoid_occupied_ones_and_each_other() {
        let mut gaps =
            GapAllocator::new(0x1000, vec![0x1c00..0x1c08, 0x1000..0x1010, 0x800..0x1500]);
        assert_eq!([0x400, 0x10, 0x10].map(|size| gaps.allocate(size)), [0x1800, 0x2000, 0x2400]);
    }
}
