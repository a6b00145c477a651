//! Collects the classes and objects that the captured methods need.

use super::declarations::FieldInfo;
use super::java_runtime::RuntimeCollector;
use super::klasses::{InstanceLayout, Klass, Klasses};
use super::{heap::Heap, knowledge::KlassKind, objects::ObjectCopier, roots::Roots, value_types};
use crate::capture::error::{Result, check};
use crate::model::*;
use rustc_hash::FxHashSet;
use std::rc::Rc;

/// Kept whether or not code names them: users pass them as arguments, and the VM throws them.
const ALWAYS_KEPT: &str = "boolean[] byte[] char[] short[] int[] long[] float[] double[] \
    java.lang.String java.lang.Class java.lang.Boolean java.lang.Byte java.lang.Character \
    java.lang.Short java.lang.Integer java.lang.Long java.lang.Float java.lang.Double \
    java.lang.ArithmeticException java.lang.ArrayIndexOutOfBoundsException \
    java.lang.ArrayStoreException java.lang.ClassCastException \
    java.lang.IllegalMonitorStateException java.lang.IncompatibleClassChangeError \
    java.lang.IndexOutOfBoundsException java.lang.NegativeArraySizeException \
    java.lang.NullPointerException java.lang.OutOfMemoryError java.lang.StackOverflowError \
    java.lang.IdentityException";
/// Kept with their constant static fields: the canonical boxes, and what a new exception refers to.
const KEPT_WITH_STATICS: &str = "java.lang.Boolean java.lang.Throwable java.lang.Byte$ByteCache \
    java.lang.Character$CharacterCache java.lang.Short$ShortCache java.lang.Integer$IntegerCache \
    java.lang.Long$LongCache";
/// No reference array type has more layouts.
const MAX_REFINED_KLASSES: usize = 64;

/// Copies the objects that `roots` lead to into `objects`. Returns the classes and their klasses.
pub fn collect_classes(
    heap: &Heap,
    roots: &Roots,
    objects: &mut ObjectCopier,
    mut runtime: Option<&mut RuntimeCollector>,
) -> (Classes, Vec<Segment>) {
    let klasses = heap.klasses;
    roots.objects.values().for_each(|object| _ = objects.add_constant(object.clone()));
    for &(klass, offset) in &roots.statics {
        add_statics(objects, klasses, &roots.klasses[&klass], |info| {
            info.field.offset == Some(offset)
        });
    }
    // The limit on the total size admits what code uses first.
    objects.copy_pending();
    let find_all = |names: &'static str| {
        names.split(' ').filter_map(move |name| klasses.find(&JavaType::from_source(name)?))
    };
    for klass in find_all(KEPT_WITH_STATICS) {
        add_statics(objects, klasses, &klass, |info| info.is_constant);
    }
    let named = roots.types.iter().filter_map(|java_type| klasses.find(java_type));
    let mut pending: Vec<_> = find_all(ALWAYS_KEPT).chain(find_all(KEPT_WITH_STATICS)).collect();
    pending.extend(named.chain(roots.klasses.values().cloned()));
    let (mut classes, mut memory, mut visited) = (Classes::new(), Vec::new(), FxHashSet::default());
    // Objects lead to classes, and classes to their mirrors.
    while !pending.is_empty() {
        while let Some(klass) = pending.pop() {
            if !visited.insert(klass.address) {
                continue;
            }
            // The klass of its type describes a refined klass.
            if matches!(klass.kind, KlassKind::RefinedArray { .. }) {
                pending.extend(klasses.find(&klass.java_type));
                continue;
            }
            let mirror = objects.add_mirror(&klass).ok().flatten().unwrap_or(0);
            match read_class(klasses, &klass, mirror, &mut memory) {
                Ok(class) => {
                    // Each refined klass has its own handle to the type's mirror.
                    for refined in list_refined_klasses(klasses, &klass).unwrap_or_default() {
                        let _ = objects.add_mirror(&refined);
                    }
                    pending.extend(list_related(klasses, &klass, &class));
                    classes.insert(klass.java_type.to_string(), class);
                    add_named_statics(objects, heap, roots, &klass);
                    runtime.iter_mut().for_each(|runtime| runtime.add_class(&klass, objects));
                }
                // A class that is being defined or unloaded is left out.
                Err(cause) => klasses.vm.report_failure(&klass.printed_name, &cause),
            }
        }
        objects.copy_pending();
        runtime.iter_mut().for_each(|runtime| runtime.add_method_names(objects));
        pending.append(&mut objects.klasses);
    }
    (classes, memory)
}

fn add_statics(
    objects: &mut ObjectCopier,
    klasses: Klasses,
    klass: &Klass,
    is_selected: impl Fn(&FieldInfo) -> bool,
) {
    let fields = klasses.get_fields(klass).unwrap_or_default().iter();
    for info in fields.filter(|info| info.field.is_static && is_selected(info)) {
        // A field that cannot be read is omitted, and a replay stops at it.
        let _ = objects.add_static(klass, info);
    }
}

/// The static fields that a user may name in a replay: enum constants, those whose value the class
/// file gives, and final ones whose object the code embeds.
fn add_named_statics(objects: &mut ObjectCopier, heap: &Heap, roots: &Roots, klass: &Klass) {
    let Ok(mirror) = heap.load_mirror(klass) else { return };
    let is_embedded = |field: &Field| {
        let target =
            field.offset.and_then(|offset| heap.load_field(&mirror, offset.into()).ok()?);
        target.is_some_and(|target| roots.objects.contains_key(&target.address))
    };
    add_statics(
        objects,
        heap.klasses,
        klass,
        |FieldInfo { field, constant_value_index, .. }| {
            field.has_flags(Field::FINAL)
                && (field.has_flags(Field::ENUM)
                    || constant_value_index.is_some()
                    || field.field_type.is_reference() && is_embedded(field))
        },
    );
}

/// Describes a loaded class, and appends to `memory` what compiled code reads of its klasses.
fn read_class(
    klasses: Klasses,
    klass: &Rc<Klass>,
    mirror: Address,
    memory: &mut Vec<Segment>,
) -> Result<Class> {
    let class = klasses.describe_class(klass)?;
    let mut loaded = LoadedClass { klass: klass.address, mirror, ..LoadedClass::default() };
    if let InstanceLayout::Instance { size } = klass.shape {
        loaded.instance_size = (!class.is_interface).then_some(size as u32);
        klasses.get_slots(klass)?;
        let injected = klasses.get_all_fields(klass)?.iter().filter(|info| info.is_injected);
        loaded.injected_fields = injected.map(|info| info.field.clone()).collect();
    }
    memory.extend(read_klass_memory(klasses, klass)?);
    if klass.kind == KlassKind::Value {
        let (layout, members) = read_value_layout(klasses, klass)?;
        loaded.value_layout = Some(layout);
        memory.push(members);
    }
    for refined in list_refined_klasses(klasses, klass)? {
        loaded.refined_arrays.push(RefinedArray {
            klass: refined.address,
            is_flat: refined.is_flat_array(),
            is_null_free: value_types::has_null_free_elements(klasses.vm, refined.address)?,
        });
        memory.extend(read_klass_memory(klasses, &refined)?);
    }
    Ok(Class { loaded: Some(loaded), ..class })
}

fn read_value_layout(klasses: Klasses, klass: &Rc<Klass>) -> Result<(ValueLayout, Segment)> {
    let (mut layout, members) = value_types::read_layout(klasses.vm, klass.address)?;
    let slots = klasses.get_slots(klass)?;
    let start = u64::from(layout.payload_offset);
    let payload = start..start + u64::from(layout.payload_size);
    check(
        matches!(klass.shape, InstanceLayout::Instance { size } if payload.end <= size)
            && slots.iter().all(|slot| payload.contains(&slot.offset.into())),
        "a value's fields are in its payload, and that is in its instance",
    )?;
    layout.scalar_fields = (slots.iter())
        .map(|slot| ScalarField { field_type: slot.java_type.clone(), offset: slot.offset })
        .collect();
    Ok((layout, members))
}

/// The layouts of a reference array type, the default one first.
fn list_refined_klasses(klasses: Klasses, klass: &Klass) -> Result<Vec<Rc<Klass>>> {
    let (mut all, mut address) = (Vec::new(), klass.address);
    while klass.element.is_some()
        && let Some(next) = value_types::read_next_refined_klass(klasses.vm, address)?
    {
        let refined = klasses.get(next)?;
        check(
            matches!(refined.kind, KlassKind::RefinedArray { .. })
                && refined.java_type == klass.java_type
                && all.len() < MAX_REFINED_KLASSES,
            "an array type lists only its own refined klasses",
        )?;
        all.push(refined);
        address = next;
    }
    Ok(all)
}

/// What compiled type checks and virtual calls read: the klass and its list of supertypes.
fn read_klass_memory(klasses: Klasses, klass: &Klass) -> Result<[Segment; 2]> {
    let (vm, start) = (klasses.vm, klass.address);
    let supers = vm.read_field(start, "Klass::_secondary_supers")?;
    let supers_end =
        vm.get_field_address(supers, "Array<Klass*>::_data")? + 8 * vm.read_array_length(supers)?;
    let read = |start, end| vm.memory.read_range(start..end).map(|bytes| Segment { start, bytes });
    Ok([read(start, start + klasses.get_size(klass)?)?, read(supers, supers_end)?])
}

/// Its supertypes, the types of its fields, and the array of it.
fn list_related(klasses: Klasses, klass: &Rc<Klass>, class: &Class) -> Vec<Rc<Klass>> {
    let vm = klasses.vm;
    let secondary = vm.read_field(klass.address, "Klass::_secondary_supers");
    let secondary = secondary.and_then(|supers| vm.read_pointer_array(supers)).unwrap_or_default();
    let field_klasses = (0..).zip(&class.fields).filter_map(|(index, field)| match field.flat {
        Some(_) => klasses.get_flat_field_klass(klass, index).ok(),
        None => klasses.find(&field.field_type),
    });
    let array = (!klass.is_array()).then(|| klasses.find(&klass.java_type.clone().array()));
    (secondary.into_iter().filter_map(|address| klasses.get(address).ok()))
        .chain(field_klasses)
        .chain(
            [klass.superclass.clone(), klass.element.clone(), array.flatten()]
                .into_iter()
                .flatten(),
        )
        .collect()
}
