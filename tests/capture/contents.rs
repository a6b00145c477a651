//! What only a snapshot has, checked against `Tenant.java`.

use crate::{
    CLASSES, Scratch, build_tenant_command, common, find_newest_method, get_default_jvm,
    iter_methods, list_constants, list_default_jvms, list_jdk_jvms,
};
use reheat::internals::model::*;
use reheat::internals::read::Dump;

/// Reads a run's memory as its code would.
pub struct Heap<'a>(pub &'a VmProcess);

impl Heap<'_> {
    fn read_uint(&self, address: Address, size: u64) -> Option<u64> {
        let bytes = self.0.find_segment(address)?.get(address, size as usize)?;
        Some(bytes.iter().rev().fold(0, |high, &low| high << 8 | u64::from(low)))
    }

    pub fn read_reference(&self, slot: Address) -> Option<Address> {
        let oops = self.0.facts.oops.unwrap().value;
        let shift = self.0.facts.constants.get("ZPointerLoadShift");
        let stored = self.read_uint(slot, oops.get_width())?;
        Some(shift.map_or(oops.decode(stored), |shift| stored >> shift))
    }

    pub fn get_field_address(&self, object: Address, class: &str, name: &str) -> Address {
        let field = self.0.classes[class].fields.iter().find(|field| field.name == name);
        object + u64::from(field.unwrap().offset.unwrap())
    }

    fn get_static_address(&self, name: &str) -> Address {
        self.get_field_address(
            self.0.classes["Tenant"].loaded.as_ref().unwrap().mirror,
            "Tenant",
            name,
        )
    }

    /// The values along `Tenant.chain`, as far as they are kept.
    fn read_chain(&self) -> Vec<u64> {
        let next = |&link: &Address| {
            self.read_reference(self.get_field_address(link, "Tenant$Link", "next"))
        };
        std::iter::successors(self.read_reference(self.get_static_address("chain")), next)
            .map_while(|link| {
                self.read_uint(self.get_field_address(link, "Tenant$Link", "value"), 4)
            })
            .collect()
    }

    fn contains_bytes(&self, bytes: &[u8]) -> bool {
        self.0.memory.iter().any(|segment| segment.bytes.windows(bytes.len()).any(|w| w == bytes))
    }
}

fn check_heap(dump: &Dump) {
    let heap = Heap(&dump.runs()[0]);
    assert_eq!(heap.read_uint(heap.get_static_address("counter"), 8), Some(0x1122334455667788));
    assert_eq!(heap.read_chain(), [0x7a7a0001, 0x7a7a0002, 0x7a7a0003]);
    assert!(heap.contains_bytes(&[11, 0, 0, 0, 22, 0, 0, 0, 33, 0, 0, 0, 44, 0, 0, 0]));
    let large = heap.read_reference(heap.get_static_address("large")).unwrap();
    assert!(
        heap.contains_bytes(&100_000u32.to_le_bytes()) && heap.read_uint(large + 100, 1).is_none()
    );
    assert_eq!(heap.read_reference(heap.get_static_address("password")), None);
    assert!(!heap.contains_bytes(b"hunter2") && !heap.contains_bytes(b"h\0u\0n\0t\0e\0r\x002"));

    let text = Some(ConstantDetail::Text("nobody €".into()));
    assert!(
        list_constants(&find_newest_method(dump, "Tenant::greet", Compiler::C2))
            .iter()
            .any(|c| c.detail == text)
    );
    // Both compilers' code names the one mirror, wherever the collector has moved it since.
    let mirror = heap.0.classes["Tenant"].loaded.as_ref().unwrap().mirror;
    let detail = Some(ConstantDetail::Mirror(JavaType::object("Tenant")));
    let all = iter_methods(dump).flat_map(|method| list_constants(&method));
    let addresses: Vec<_> = all.filter(|c| c.detail == detail).map(|c| c.address).collect();
    assert!(!addresses.is_empty() && addresses.iter().all(|&address| address == mirror));
}

fn check_classes(run: &VmProcess) {
    let map = &run.classes["java.util.HashMap"];
    assert_eq!(map.superclass.as_deref(), Some("java.util.AbstractMap"));
    assert_eq!(map.interfaces[0], "java.util.Map");
    assert_eq!(map.source_file.as_deref(), Some("HashMap.java"));
    assert!(map.methods.iter().any(|m| m.name == "size" && m.descriptor.to_string() == "()I"));
    assert!(run.classes["java.util.Map"].is_interface);
    // A field's type is kept, and the klass's own bytes agree with its description.
    let klass = |name: &str| run.classes[name].loaded.as_ref().unwrap().klass;
    let member = |name: &str| run.facts.constants[name] as u64;
    let element = klass("java.util.HashMap$Node[]") + member("ObjArrayKlass::_element_klass");
    assert_eq!(Heap(run).read_uint(element, 8), Some(klass("java.util.HashMap$Node")));
    assert!(run.symbols.iter().any(|symbol| symbol.name.contains("jint_disjoint_arraycopy")));
}

fn check_scopes(dump: &Dump) {
    let removed = find_newest_method(dump, "Tenant::removed", Compiler::C2);
    let mut values = removed.safepoints.iter().filter_map(|safepoint| safepoint.values.as_ref());
    let values = values.find(|values| !values.objects.is_empty()).unwrap();
    let (link, frame) = (&values.objects[0], &values.frames[0]);
    assert_eq!(link.class, Some(JavaType::object("Tenant$Link")));
    assert!(matches!(link.fields[..], [ScopeValue::At(..), ScopeValue::Oop(0)]));
    assert!(matches!(frame.locals[2], ScopeValue::At(_, SlotKind::Long)));
    assert_eq!(frame.locals[3], ScopeValue::Object(link.id));
    assert_eq!(frame.locals[5], ScopeValue::Double(2.5));
    assert!(frame.monitors[0].eliminated && frame.monitors[0].owner == frame.locals[3]);
}

fn check_handlers(dump: &Dump) {
    let calls_parser = |safepoint: &Safepoint| {
        safepoint
            .callee
            .as_ref()
            .is_some_and(|callee| callee.get_qualified_name() == "java.lang.Integer::parseInt")
    };
    let mut versions = iter_methods(dump).filter(|method| method.header.name == "Tenant::parse");
    let caught = versions.find_map(|method| {
        let call = method.safepoints.iter().find(|safepoint| calls_parser(safepoint))?.pc;
        let handlers = method.handlers?.into_iter().filter(|handler| handler.from == call);
        Some(handlers.take(2).map(|handler| handler.catches).collect::<Vec<_>>())
    });
    let class = |name| Some(CatchType::Class(format!("java.lang.{name}Exception")));
    assert_eq!(caught, Some(vec![class("NumberFormat"), class("Runtime")]));
}

#[test]
fn heap_classes_scopes_and_handlers() {
    check_contents(list_default_jvms());
}

#[test]
#[ignore = "needs REHEAT_JDKS"]
fn heap_classes_scopes_and_handlers_on_each_jdk() {
    check_contents(list_jdk_jvms());
}

fn check_contents(jvms: Vec<Vec<String>>) {
    for mut jvm in jvms {
        println!("{jvm:?}");
        jvm.push("-XX:CompileCommand=dontinline,*::parse*".into());
        let scratch = Scratch::new();
        let options = ["--heap-depth", "3", "--heap-object-size", "65536"];
        scratch.capture_command(&options, &build_tenant_command(&jvm, "")).exits(0);
        let dump = scratch.open_snapshot();
        check_heap(&dump);
        check_classes(&dump.runs()[0]);
        check_scopes(&dump);
        check_handlers(&dump);
    }
}

#[test]
fn options_narrow_what_is_kept() {
    let scratch = Scratch::new();
    let options = ["--method", "Tenant::usesStatics", "--heap-depth", "1"];
    scratch.capture_command(&options, &build_tenant_command(&get_default_jvm(), "")).exits(0);
    let dump = scratch.open_snapshot();
    assert!(dump.headers().iter().all(|header| header.name == "Tenant::usesStatics"));
    let heap = Heap(&dump.runs()[0]);
    assert_eq!(heap.read_chain(), [0x7a7a0001]);
    assert!(
        !heap.contains_bytes(b"nobody")
            && heap.read_reference(heap.get_static_address("NAMES")).is_none()
    );
    let policy = HeapPolicy::Heap { depth: 1, object_size: 4 << 20 };
    assert_eq!(dump.runs()[0].heap_policy, policy);
}

#[test]
fn a_default_snapshot_has_what_class_files_determine() {
    let scratch = Scratch::new();
    scratch.capture_command(&[], &build_tenant_command(&get_default_jvm(), "")).exits(0);
    let dump = scratch.open_snapshot();
    let heap = Heap(&dump.runs()[0]);
    assert_eq!(heap.0.heap_policy, HeapPolicy::ConstantsOnly);
    assert_eq!(heap.read_uint(heap.get_static_address("counter"), 8), None);
    assert_eq!(heap.read_reference(heap.get_static_address("chain")), None);
    assert!(!heap.contains_bytes(&[11, 0, 0, 0, 22, 0, 0, 0]));
    assert!(heap.0.literals.contains("nobody €") && heap.contains_bytes(b"n\0o\0b\0o\0d\0y\0"));

    let get_static = |class: &str, name| {
        let mirror = heap.0.classes[class].loaded.as_ref().unwrap().mirror;
        heap.read_reference(heap.get_field_address(mirror, class, name)).unwrap()
    };
    let value = heap.get_field_address(
        get_static("java.lang.Boolean", "TRUE"),
        "java.lang.Boolean",
        "value",
    );
    assert_eq!(heap.read_uint(value, 1), Some(1));
    // The cache's elements follow a header of 16 bytes, and start at -128.
    let element = get_static("java.lang.Integer$IntegerCache", "cache") + 16 + 4 * 200;
    let value =
        heap.get_field_address(heap.read_reference(element).unwrap(), "java.lang.Integer", "value");
    assert_eq!(heap.read_uint(value, 4), Some(72));
}

#[test]
fn call_sites_linked_after_compilation_are_captured() {
    for mut jvm in
        list_default_jvms().into_iter().filter(|jvm| jvm.contains(&"-XX:+UseG1GC".into()))
    {
        let flags =
            ["-Xbatch", "-XX:TieredStopAtLevel=1", "-cp", CLASSES.to_str().unwrap(), "Linking"];
        jvm.extend(flags.map(String::from));
        let scratch = Scratch::new();
        scratch.capture_command(&["--heap", "--method", "Linking::*"], &jvm).exits(0);
        let file = scratch.get_path("out").to_str().unwrap().to_owned();
        common::reheat(["verify", &file]).exits(0);
        let early = ["replay", &file, "--method", "*::early", "--arg", "true", "--format", "json"];
        assert_eq!(common::reheat(early).exits(0).json()["value"], 10);

        let relay = find_newest_method(&scratch.open_snapshot(), "Linking::relay", Compiler::C1);
        let call = relay.safepoints.iter().find(|safepoint| safepoint.callee.is_some()).unwrap().pc;
        let kind = &relay.get_relocations(call - 5..call)[0].kind;
        assert_eq!(*kind, RelocationKind::JavaCall(Dispatch::Static), "{jvm:?}");
    }
}
