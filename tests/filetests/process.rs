//! The VM process of a filetest: compressed oops with a shift of 3, and 12-byte object headers.

use reheat::internals::model::*;

/// A field's offset and descriptor.
type FieldRow = (u32, &'static str);

/// The name, superclass and fields of each class of a `snapshot` method.
const CLASSES: [(&str, &str, &[FieldRow]); 4] = [
    ("Node", OBJECT, &[(12, "I"), (16, "LNode;"), (20, "Ljava/lang/Object;"), (24, "J")]),
    ("Base", OBJECT, &[]),
    ("Holder", "Base", &[(12, "Ljava/lang/Object;")]),
    ("Counter", "Base", &[(12, "I")]),
];
const OBJECT: &str = "java.lang.Object";

const VM_OFFSETS: [(&str, i64); 11] = [
    ("Thread::_tlab", 0x100),
    ("ThreadLocalAllocBuffer::_top", 0x8),
    ("JavaThread::_threadObj", 0x280),
    ("JavaThread::_exception_oop", 0x358),
    ("Klass::_layout_helper", 0x8),
    ("Klass::_secondary_super_cache", 0x20),
    ("Klass::_secondary_supers", 0x28),
    ("Klass::_primary_supers[0]", 0x30),
    ("Klass::_java_mirror", 0x70),
    ("Klass::_super", 0x78),
    ("ObjArrayKlass::_element_klass", 0xe0),
];

pub fn get_klass_address(name: &str) -> Address {
    let index = CLASSES.iter().position(|class| class.0 == name);
    0x100_0000 + 0x400 * index.unwrap_or_else(|| panic!("there is no class `{name}`")) as Address
}

/// `options` are the words of the `method` line.
pub fn build_process(options: &[&str]) -> VmProcess {
    let collectors = [("gc=serial", Collector::CardTable), ("gc=g1", Collector::G1)];
    let collector = collectors.iter().find(|row| options.contains(&row.0));
    let mut facts = VmFacts {
        collector: collector.and_then(|row| Fact::stated(row.1)),
        constants: [("byte_map_base".to_owned(), 0)].into(),
        oops: Fact::stated(Compression::On { base: 0, shift: 3 }),
        klasses: Fact::stated(Compression::On { base: 0, shift: 0 }),
        compact_headers: Fact::stated(false),
        ..VmFacts::default()
    };
    if options.contains(&"wide-oops") {
        // A log that shows neither layout of headers.
        (facts.oops, facts.compact_headers) = (Fact::stated(Compression::Off), None);
    }
    let mut process = VmProcess { facts, ..VmProcess::default() };
    if options.contains(&"snapshot") {
        process.facts.constants.extend(VM_OFFSETS.map(|(name, offset)| (name.to_owned(), offset)));
        process.classes.extend(CLASSES.map(build_class));
    }
    process
}

fn build_class((name, superclass, fields): (&str, &str, &[FieldRow])) -> (String, Class) {
    let build_field = |&(offset, descriptor): &FieldRow| Field {
        name: format!("field{offset}"),
        field_type: JavaType::from_descriptor(descriptor).unwrap(),
        offset: Some(offset),
        ..Field::default()
    };
    let loaded = LoadedClass {
        klass: get_klass_address(name),
        instance_size: Some(32),
        ..LoadedClass::default()
    };
    let class = Class {
        superclass: Some(superclass.to_owned()),
        fields: fields.iter().map(build_field).collect(),
        loaded: Some(loaded),
        ..Class::default()
    };
    (name.to_owned(), class)
}
