//! What the proof knows of one VM process: its classes, and the layout of the VM's own structures.

use super::class_table::{ClassBound, ClassTable};
use crate::analysis::layout_constraints::ObjectHeaderLayout;
use crate::model::{Address, JavaType, VmProcess};
use rustc_hash::FxHashMap;

/// A field of `JavaThread` that holds a reference or leads to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadField {
    TlabTop,
    ExceptionOop,
    Oop,
    Handle(ClassBound),
}

/// The offsets of the fields of `Klass` that the proof follows.
#[derive(Clone, Copy, Debug)]
pub struct KlassOffsets {
    pub java_mirror: i32,
    pub layout_helper: i32,
    pub primary_supers: i32,
    pub secondary_super_cache: Option<i32>,
    pub secondary_supers: i32,
    pub superclass: i32,
    pub element_klass: i32,
}

pub struct ProcessFacts<'a> {
    pub process: &'a VmProcess,
    pub classes: ClassTable<'a>,
    /// Whether a field that a class lacks is known to be absent.
    pub has_layouts: bool,
    /// The class of each klass, by its address.
    klass_classes: FxHashMap<Address, ClassBound>,
    pub klass_offsets: Option<KlassOffsets>,
    /// Every such field by its offset, if the input has them.
    pub thread_fields: Option<Vec<(i32, ThreadField)>>,
    /// The offsets in a mirror of its klass, and of the klass of its array type.
    pub mirror_klass_offsets: [Option<i32>; 2],
}

impl<'a> ProcessFacts<'a> {
    pub fn new(process: &'a VmProcess) -> ProcessFacts<'a> {
        let classes = ClassTable::new(process);
        let get_offset = |name: &str| i32::try_from(*process.facts.constants.get(name)?).ok();
        let klass_classes = process.classes.iter().filter_map(|(name, class)| {
            Some((
                class.loaded.as_ref()?.klass,
                classes.resolve_exact(&JavaType::from_source(name)?),
            ))
        });
        ProcessFacts {
            klass_classes: klass_classes.collect(),
            process,
            has_layouts: classes.has_layouts(),
            klass_offsets: read_klass_offsets(&get_offset),
            thread_fields: read_thread_fields(&get_offset, &classes),
            mirror_klass_offsets: ["_klass_offset", "_array_klass_offset"]
                .map(|field| get_offset(&format!("java_lang_Class::{field}"))),
            classes,
        }
    }

    /// The class of a new object whose compact header is `mark`.
    pub fn decode_compact_header(&self, mark: u64) -> Option<ClassBound> {
        let narrow_klass = ObjectHeaderLayout::decode_compact_klass(mark)?;
        self.klass_classes.get(&self.process.facts.klasses?.value.decode(narrow_klass)).copied()
    }
}

fn read_klass_offsets(get_offset: &dyn Fn(&str) -> Option<i32>) -> Option<KlassOffsets> {
    Some(KlassOffsets {
        java_mirror: get_offset("Klass::_java_mirror")?,
        layout_helper: get_offset("Klass::_layout_helper")?,
        primary_supers: get_offset("Klass::_primary_supers[0]")?,
        secondary_super_cache: get_offset("Klass::_secondary_super_cache"),
        secondary_supers: get_offset("Klass::_secondary_supers")?,
        superclass: get_offset("Klass::_super")?,
        element_klass: get_offset("ObjArrayKlass::_element_klass")?,
    })
}

fn read_thread_fields(
    get_offset: &dyn Fn(&str) -> Option<i32>,
    classes: &ClassTable,
) -> Option<Vec<(i32, ThreadField)>> {
    let tlab_top =
        get_offset("Thread::_tlab")?.checked_add(get_offset("ThreadLocalAllocBuffer::_top")?)?;
    let thread = ThreadField::Handle(classes.resolve_name("java.lang.Thread"));
    let mut fields = vec![
        (tlab_top, ThreadField::TlabTop),
        (get_offset("JavaThread::_exception_oop")?, ThreadField::ExceptionOop),
        (get_offset("JavaThread::_threadObj")?, thread),
    ];
    let optional = [
        ("JavaThread::_vthread", thread),
        ("JavaThread::_scopedValueCache", ThreadField::Handle(ClassBound::OBJECT.to_array())),
        ("ThreadShadow::_pending_exception", ThreadField::Oop),
        ("JavaThread::_vm_result", ThreadField::Oop),
        ("JavaThread::_vm_result_oop", ThreadField::Oop),
    ];
    fields.extend(optional.iter().filter_map(|&(name, it)| Some((get_offset(name)?, it))));
    Some(fields)
}
