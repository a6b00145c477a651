//! Collects what a bytecode interpreter needs: class files, initialization states and linked sites.

use super::constant_pool::{ConstantPool, OperandKind};
use super::constants::list_pool_slots;
use super::heap::{Heap, Object};
use super::klasses::{InstanceLayout, Klass};
use super::string_table::StringTable;
use super::{class_file, methods::Methods, objects::ObjectCopier, properties, vm::Vm};
use crate::capture::error::Result;
use crate::model::*;
use crate::read::classes::parse_class_code;
use rustc_hash::FxHashSet;
use std::rc::Rc;

/// The threads on which a replay runs, in order of preference. The second one replaces the first
/// when `main` returns.
const PREFERRED_THREADS: [&str; 2] = ["main", "DestroyJavaVM"];

/// The packages whose bytecode stands behind intrinsics and common calls. Every snapshot has their
/// initialized classes with their constants, so that the interpreter can run them.
const CORE_PACKAGES: [&str; 5] =
    ["java.lang", "java.math", "java.util", "jdk.internal.math", "jdk.internal.util"];

fn is_core_class(klass: &Klass) -> bool {
    let package = klass.printed_name.rsplit_once('.').map(|parts| parts.0);
    klass.is_in_jdk && !klass.is_hidden && package.is_some_and(|it| CORE_PACKAGES.contains(&it))
}

pub struct RuntimeCollector<'a> {
    heap: &'a Heap<'a>,
    methods: &'a Methods<'a>,
    /// Whether the state of every class is kept, instead of what the compiled code refers to.
    keeps_all_classes: bool,
    /// The static fields of the application that bytecode may read, by klass and name.
    read_statics: FxHashSet<(Address, String)>,
    runtime: JavaRuntime,
}

impl<'a> RuntimeCollector<'a> {
    /// Records the state of each of the loaded `classes`, and adds the global roots to `objects`.
    /// `None` for a JVM that does not describe its class files, as before JDK 17.
    pub fn new(
        heap: &'a Heap<'a>,
        methods: &'a Methods<'a>,
        classes: &[Rc<Klass>],
        objects: &mut ObjectCopier,
    ) -> Option<Self> {
        let class_path = properties::read_class_path(heap)
            .filter(|_| heap.klasses.vm.has_field("ConstantPool::_major_version"))?;
        let mut collector = RuntimeCollector {
            heap,
            methods,
            keeps_all_classes: objects.limits.is_unlimited_in_depth(),
            read_statics: FxHashSet::default(),
            runtime: JavaRuntime {
                class_path,
                assertion_options: read_assertion_options(heap.klasses.vm).ok(),
                ..JavaRuntime::default()
            },
        };
        for klass in classes.iter().filter(|klass| !klass.is_array()) {
            let initialization = heap.klasses.read_initialization(klass).ok()?;
            if initialization == Initialization::Complete && is_core_class(klass) {
                objects.klasses.push(klass.clone());
            }
            let needs_checksum =
                !collector.keeps_all_classes && !klass.is_in_jdk && !klass.is_hidden;
            let checksum = needs_checksum.then(|| collector.compute_checksum(klass)).flatten();
            let state = ClassState { initialization, checksum, ..ClassState::default() };
            collector.runtime.classes.insert(klass.java_type.to_string(), state);
            if collector.keeps_all_classes && !klass.is_in_jdk {
                // A static field that this misses is omitted, and a replay stops at it.
                let _ = collector.find_read_statics(klass, initialization);
            }
        }
        collector.add_primitive_mirrors(objects);
        if collector.keeps_all_classes {
            // The collectors' filler is an array that no Java code can name.
            let is_java_class = |klass: &&Rc<Klass>| !klass.is_array() || klass.element.is_some();
            objects.klasses.extend(classes.iter().filter(is_java_class).cloned());
            let thread = collector.select_thread().ok().flatten();
            collector.runtime.thread = thread.map(|thread| objects.add_constant(thread));
        }
        Some(collector)
    }

    fn compute_checksum(&self, klass: &Rc<Klass>) -> Option<u64> {
        let bytes = class_file::encode_class(self.heap.klasses, self.methods, klass).ok()?;
        Some(parse_class_code(&bytes).ok()?.compute_checksum())
    }

    /// Adds the fields that the methods of `klass` read, except a static initializer that has run.
    fn find_read_statics(&mut self, klass: &Klass, initialization: Initialization) -> Result<()> {
        let (klasses, methods) = (self.heap.klasses, self.methods);
        let pool = ConstantPool::from_klass(klasses.vm, klass.address)?;
        let (mut operands, mut pending) = (FxHashSet::default(), Vec::new());
        for method in methods.list_declared_methods(klass)? {
            if method.reference.name != "<clinit>" || initialization == Initialization::Pending {
                let instructions = methods.list_instructions(&method)?.into_iter();
                let reads = instructions.filter(|row| row.1.name == "getstatic");
                operands.extend(reads.filter_map(|row| row.1.operand));
            }
        }
        for (kind, operand) in operands {
            let member = pool.read_member_ref(kind, operand)?;
            pending.extend(klasses.resolve_class_ref(pool.read_class_ref(member.class)?)?.0);
            // The class that the bytecode names may inherit the field.
            while let Some(holder) = pending.pop() {
                if self.read_statics.insert((holder.address, member.name.clone()))
                    && !klasses.get_fields(&holder)?.iter().any(|it| it.field.name == member.name)
                {
                    pending.extend(klasses.list_interfaces(&holder)?);
                    pending.extend(holder.superclass.clone());
                }
            }
        }
        Ok(())
    }

    fn add_primitive_mirrors(&mut self, objects: &mut ObjectCopier) {
        let heap = self.heap;
        for name in "boolean byte char short int long float double void".split(' ') {
            let load_component_type = || {
                let array = heap.klasses.find(&JavaType::from_source(name)?.array())?;
                heap.load_named_field(&heap.load_mirror(&array).ok()?, "componentType")
            };
            let mirror = match name {
                "void" => heap.load_named_static("java.lang.Void", "TYPE"),
                _ => load_component_type(),
            };
            let row = mirror.map(|mirror| (name.to_owned(), objects.add_constant(mirror)));
            self.runtime.primitive_mirrors.extend(row);
        }
    }

    /// The `java.lang.Thread` of a live thread.
    fn select_thread(&self) -> Result<Option<Object>> {
        let (heap, vm) = (self.heap, self.heap.klasses.vm);
        let list = vm.read_static_field("ThreadsSMRSupport::_java_thread_list")?;
        let first = vm.read_field(list, "ThreadsList::_threads")?;
        let load_object = |thread| {
            let field = vm.get_field_address(thread, "JavaThread::_threadObj").ok()?;
            heap.load(vm.memory.read_pointer(field).ok()?, Compression::Off).ok()?
        };
        let get_rank = |thread: &Object| {
            let name = heap.load_named_field(thread, "name").and_then(|name| heap.read_text(&name));
            let rank = PREFERRED_THREADS.iter().position(|&it| Some(it) == name.as_deref());
            rank.unwrap_or(PREFERRED_THREADS.len())
        };
        let threads = vm.read_pointers(first, vm.read_field(list, "ThreadsList::_length")?)?;
        Ok(threads.into_iter().filter_map(load_object).min_by_key(get_rank))
    }

    /// Adds the class file, the linked sites and the static fields of a class that the snapshot keeps.
    /// The interpreter stops at whatever cannot be read.
    pub fn add_class(&mut self, klass: &Rc<Klass>, objects: &mut ObjectCopier) {
        let (klasses, name) = (self.heap.klasses, klass.java_type.to_string());
        let Some(mut state) = self.runtime.classes.remove(&name) else { return };
        // The shared archive has its own versions of these classes, which no class path has.
        let is_generated =
            klass.is_in_jdk && name.starts_with("java.lang.invoke.") && name.ends_with("$Holder");
        if self.keeps_all_classes || klass.is_hidden || is_generated {
            state.class_file =
                class_file::encode_class(klasses, self.methods, klass).unwrap_or_default();
        }
        if self.keeps_all_classes || !klass.is_in_jdk || klass.is_hidden {
            let _ = self.add_resolved_references(klass, &mut state, objects);
        }
        let fields = klasses.get_fields(klass).unwrap_or_default().iter();
        for info in fields.filter(|info| info.field.is_static) {
            // The fields of a class that is not initialized have only the class file's values.
            let is_selected = match self.keeps_all_classes {
                true if klass.is_in_jdk || state.initialization == Initialization::Pending => true,
                true => self.read_statics.contains(&(klass.address, info.field.name.clone())),
                false if klass.is_in_jdk => {
                    let is_primitive = !info.field.field_type.is_reference();
                    klass.is_hidden || info.is_constant && (is_primitive || is_core_class(klass))
                }
                false => info.is_assertion_flag(),
            };
            if is_selected {
                let _ = objects.add_static(klass, info);
            }
        }
        self.runtime.classes.insert(name, state);
    }

    fn add_resolved_references(
        &self,
        klass: &Klass,
        state: &mut ClassState,
        objects: &mut ObjectCopier,
    ) -> Result<()> {
        let (heap, methods) = (self.heap, self.methods);
        let Some((array, slots)) = list_pool_slots(heap, klass)? else { return Ok(()) };
        let pool = ConstantPool::from_klass(heap.klasses.vm, klass.address)?;
        let reference_map = pool.read_reference_map()?;
        for (&index, &(offset, is_literal)) in reference_map.iter().zip(&slots) {
            if (self.keeps_all_classes || !is_literal)
                && let Some(object) = heap.load_field(&array, offset)?
            {
                let address = objects.add_constant(object);
                state.resolved_constants.extend((!is_literal).then_some((index, address)));
            }
        }
        // Each call site has a slot for its appendix, after those of the pool's entries.
        if slots.len() == reference_map.len() {
            return Ok(());
        }
        for method in methods.list_declared_methods(klass)? {
            for (bci, bytecode) in methods.list_instructions(&method)? {
                let Some((kind @ (OperandKind::Method | OperandKind::Dynamic), operand)) =
                    bytecode.operand.filter(|_| bytecode.calls_adapter)
                else {
                    continue;
                };
                let entry = pool.read_cache_entry(kind, operand)?;
                let Some(&(offset, _)) =
                    slots.get(entry.appendix_index).filter(|_| entry.adapter != 0)
                else {
                    continue;
                };
                let (adapter, caller) = (methods.get_method(entry.adapter)?, &method.reference);
                objects.klasses.push(adapter.holder.clone());
                state.linked_calls.push(LinkedCall {
                    caller: format!("{}{}", caller.name, caller.descriptor),
                    bci: bci as u16,
                    adapter: adapter.reference.clone(),
                    appendix: heap
                        .load_field(&array, offset)?
                        .map_or(0, |it| objects.add_constant(it)),
                });
            }
        }
        Ok(())
    }

    /// Records the target of each `ResolvedMethodName` that `objects` has copied since the last call.
    pub fn add_method_names(&mut self, objects: &mut ObjectCopier) {
        for name in std::mem::take(&mut objects.method_names) {
            if let Some(method) = self.methods.read_method_name_target(&name) {
                objects.klasses.push(method.holder.clone());
                self.runtime.resolved_methods.insert(name.address, method.reference.clone());
            }
        }
    }

    pub fn finish(mut self, objects: &ObjectCopier) -> JavaRuntime {
        let to_row = |string: &Object| Some((self.heap.read_text(string)?, string.address));
        self.runtime.interned_strings.extend(objects.iter_copied_literals().filter_map(to_row));
        self.add_interned_strings(objects);
        self.runtime
    }

    fn add_interned_strings(&mut self, objects: &ObjectCopier) {
        let (heap, table) = (self.heap, StringTable::read(self.heap));
        let starts: FxHashSet<_> = objects.memory.iter().map(|segment| segment.start).collect();
        // The text is listed only if the snapshot has it anyway.
        let read_kept_text = |string: &Object| {
            let value = heap.load_string_value(string)?;
            let InstanceLayout::Array { header_size, .. } = value.klass.shape else { return None };
            starts.contains(&(value.address + header_size)).then(|| heap.read_text(string))?
        };
        let copied = objects.extents.iter().filter_map(|extent| heap.get_object(extent.start).ok());
        for string in copied.filter(|object| heap.is_string(object)) {
            match table.as_ref().map(|table| table.contains(&string)) {
                Some(false) => {}
                Some(true) if let Some(text) = read_kept_text(&string) => {
                    self.runtime.interned_strings.insert(text, string.address);
                }
                _ => drop(self.runtime.possibly_interned_strings.insert(string.address)),
            }
        }
    }
}

/// The JVM's arguments that enable or disable assertions. Any other may hold a secret.
fn read_assertion_options(vm: &Vm) -> Result<Vec<String>> {
    const NAMES: &str = "-ea -da -esa -dsa -enableassertions -disableassertions \
        -enablesystemassertions -disablesystemassertions";
    let first = vm.read_static_field("Arguments::_jvm_args_array")?;
    let arguments = vm.read_pointers(first, vm.read_static_field("Arguments::_num_jvm_args")?)?;
    let arguments = arguments.into_iter().map(|argument| vm.memory.read_c_string(argument));
    let mut options = arguments.collect::<Result<Vec<_>>>()?;
    options.retain(|option| NAMES.split(' ').any(|name| option.split(':').next() == Some(name)));
    Ok(options)
}
