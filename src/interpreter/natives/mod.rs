//! The one table of the methods that Rust implements. Any other native method stops a run.

mod arrays;
mod call;
mod class_loading;
mod classes;
mod member_names;
mod reflection;
mod system;
mod unsafe_access;

use super::error::{Outcome, build_unsupported_error};
use super::exceptions::NULL_POINTER;
use super::ids::MethodId;
use super::method_handles::LINKER;
use super::runtime::Runtime;
use crate::model::MethodCode;
use crate::model::access_flags::NATIVE;
use crate::vm::hierarchy::{CLASS, OBJECT, STRING, THROWABLE};
use call::NativeCall;

type NativeFunction = fn(&mut Runtime, &NativeCall) -> Outcome<u64>;

struct Row {
    /// The class's name, or [`ANY_CLASS`].
    class: &'static str,
    /// Method names, separated by spaces.
    names: &'static str,
    /// The first release in which it applies to a method that has bytecode.
    replaces_bytecode_since: Option<u32>,
    function: NativeFunction,
}

const fn bind_native(class: &'static str, names: &'static str, function: NativeFunction) -> Row {
    Row { class, names, replaces_bytecode_since: None, function }
}

const fn replace_bytecode(
    release: u32,
    class: &'static str,
    names: &'static str,
    function: NativeFunction,
) -> Row {
    Row { class, names, replaces_bytecode_since: Some(release), function }
}

const ANY_CLASS: &str = "*";
const ARRAY: &str = "java.lang.reflect.Array";
const CLASS_LOADER: &str = "java.lang.ClassLoader";
const MATH: &str = "java.lang.Math";
const REFERENCE: &str = "java.lang.ref.Reference";
const REFLECTION: &str = "jdk.internal.reflect.Reflection";
const SYSTEM: &str = "java.lang.System";
const THREAD: &str = "java.lang.Thread";
const UNSAFE: &str = "jdk.internal.misc.Unsafe";

const RETURN_ZERO: NativeFunction = |_, _| Ok(0);
const RETURN_TRUE: NativeFunction = |_, _| Ok(1);
const RETURN_ARGUMENT: NativeFunction = |_, call| Ok(call[0]);
/// For the parts of reflection objects that the interpreter leaves empty.
const REFUSE: NativeFunction =
    |runtime, call| Err(build_unsupported_error(runtime.state.get_method_name(call.method)).into());

#[rustfmt::skip]
static TABLE: &[Row] = &[
    bind_native(ANY_CLASS, "registerNatives initIDs ensureMaterializedForStackWalk", RETURN_ZERO),
    bind_native(OBJECT, "getClass", classes::get_class),
    bind_native(OBJECT, "hashCode", system::get_identity_hash),
    bind_native(OBJECT, "clone", system::clone_object),
    bind_native(OBJECT, "notify notifyAll", system::notify_waiters),
    bind_native(STRING, "intern", |runtime, call| runtime.heap.intern_object(call[0])),
    bind_native("java.lang.StringUTF16", "isBigEndian", RETURN_ZERO),
    bind_native(THROWABLE, "fillInStackTrace", system::fill_in_stack_trace),
    bind_native(NULL_POINTER, "getExtendedNPEMessage", system::get_extended_message),
    bind_native(SYSTEM, "arraycopy", arrays::copy_elements),
    bind_native(SYSTEM, "identityHashCode", system::get_identity_hash),
    bind_native(SYSTEM, "nanoTime currentTimeMillis", system::read_clock),
    bind_native("java.lang.Runtime", "availableProcessors", system::count_processors),
    bind_native(THREAD, "currentThread currentCarrierThread", system::get_current_thread),
    bind_native(THREAD, "holdsLock", system::is_lock_held),
    bind_native(THREAD, "yield yield0", RETURN_ZERO),
    // A replay runs on a platform thread, which has no continuation.
    bind_native("jdk.internal.vm.Continuation", "pin unpin", RETURN_ZERO),
    bind_native(REFERENCE, "get0", system::get_referent),
    bind_native(REFERENCE, "refersTo0", system::is_referent),
    bind_native(REFERENCE, "clear0", system::clear_referent),
    bind_native("java.lang.ref.PhantomReference", "refersTo0", system::is_referent),
    bind_native("java.lang.ref.PhantomReference", "clear0", system::clear_referent),
    bind_native("java.util.concurrent.atomic.AtomicLong", "VMSupportsCS8", RETURN_TRUE),
    // No class is archived or taken from an archive.
    bind_native("jdk.internal.misc.CDS", "initializeFromArchive needsClassInitBarrier0", RETURN_ZERO),
    bind_native("java.lang.invoke.LambdaProxyClassArchive", "findFromArchive", RETURN_ZERO),

    bind_native("java.lang.Float", "floatToRawIntBits", system::get_float_bits),
    bind_native("java.lang.Float", "intBitsToFloat", RETURN_ARGUMENT),
    bind_native("java.lang.Double", "doubleToRawLongBits", system::get_double_bits),
    bind_native("java.lang.Double", "longBitsToDouble", RETURN_ARGUMENT),
    replace_bytecode(0, "java.lang.StrictMath", "sqrt", |_, call| Ok(f64::from_bits(call[0]).sqrt().to_bits())),
    replace_bytecode(0, MATH, "fma", system::multiply_and_add),
    replace_bytecode(0, MATH, "sin cos tan log log10 exp pow", system::call_math_stub),
    replace_bytecode(24, MATH, "tanh", system::call_math_stub),
    replace_bytecode(25, MATH, "cbrt", system::call_math_stub),
    replace_bytecode(26, MATH, "sinh", system::call_math_stub),

    bind_native(CLASS, "initClassName", classes::initialize_name),
    bind_native(CLASS, "isInstance", classes::is_instance),
    bind_native(CLASS, "isAssignableFrom", classes::is_assignable),
    bind_native(CLASS, "isInterface", classes::is_interface),
    bind_native(CLASS, "isArray", |runtime, call| Ok(runtime.get_mirrored_type(call[0])?.element().is_some().into())),
    bind_native(CLASS, "isPrimitive", |runtime, call| Ok((!runtime.get_mirrored_type(call[0])?.is_reference()).into())),
    bind_native(CLASS, "isHidden", classes::is_hidden),
    // Its caller has checked the superclass.
    bind_native(CLASS, "isRecord0", RETURN_TRUE),
    bind_native(CLASS, "getSuperclass", classes::get_superclass),
    bind_native(CLASS, "getInterfaces0", classes::get_interfaces),
    bind_native(CLASS, "getModifiers", classes::get_modifiers),
    bind_native(CLASS, "getClassAccessFlagsRaw0", classes::get_access_flags),
    bind_native(CLASS, "getClassFileVersion0", classes::get_class_file_version),
    bind_native(CLASS, "getPrimitiveClass", classes::get_primitive_class),
    bind_native(CLASS, "getDeclaringClass0", classes::get_declaring_class),
    bind_native(CLASS, "getSimpleBinaryName0", classes::get_simple_name),
    bind_native(CLASS, "getEnclosingMethod0", classes::get_enclosing_method),
    bind_native(CLASS, "getNestHost0", classes::get_nest_host),
    bind_native(CLASS, "desiredAssertionStatus0", classes::get_assertion_status),
    bind_native(CLASS, "forName0", class_loading::load_named_class),
    bind_native(CLASS, "getDeclaredFields0", reflection::list_fields),
    bind_native(CLASS, "getDeclaredMethods0", reflection::list_methods),
    bind_native(CLASS, "getDeclaredConstructors0", reflection::list_constructors),
    bind_native(CLASS_LOADER, "findBootstrapClass", class_loading::find_boot_class),
    bind_native(CLASS_LOADER, "defineClass0", class_loading::define_lookup_class),
    bind_native(CLASS_LOADER, "defineClass1", class_loading::define_boot_class),
    bind_native(REFLECTION, "getCallerClass", reflection::get_caller_class),
    // It reads annotations. `getCallerClass` stops wherever the answer would matter.
    replace_bytecode(0, REFLECTION, "isCallerSensitive", RETURN_ZERO),
    bind_native(REFLECTION, "getClassAccessFlags", classes::get_access_flags),
    bind_native(REFLECTION, "areNestMates", classes::are_nest_mates),
    bind_native("jdk.internal.reflect.NativeMethodAccessorImpl", "invoke0", reflection::invoke_method),
    bind_native("jdk.internal.reflect.NativeConstructorAccessorImpl", "newInstance0", reflection::invoke_constructor),
    replace_bytecode(0, "java.lang.reflect.Field", "getGenericSignature", REFUSE),
    replace_bytecode(0, "java.lang.reflect.Method", "getGenericSignature getDefaultValue getExceptionTypes getSharedExceptionTypes getParameterAnnotations", REFUSE),
    replace_bytecode(0, "java.lang.reflect.Constructor", "getSignature getExceptionTypes getSharedExceptionTypes getParameterAnnotations", REFUSE),
    bind_native(ARRAY, "newArray", arrays::new_array),
    bind_native(ARRAY, "multiNewArray", arrays::new_multi_array),
    bind_native(ARRAY, "getLength", arrays::get_length),
    bind_native(ARRAY, "get", arrays::get_element),

    // Only `defineClass0` gets its result, and leaves the new class's domain unknown.
    replace_bytecode(0, "java.lang.invoke.MethodHandles$Lookup", "lookupClassProtectionDomain", RETURN_ZERO),
    bind_native(LINKER, "resolve", member_names::resolve),
    bind_native(LINKER, "init", member_names::initialize),
    bind_native(LINKER, "objectFieldOffset staticFieldOffset", member_names::get_field_offset),
    bind_native(LINKER, "staticFieldBase", member_names::get_field_base),

    bind_native(UNSAFE, "getBoolean getByte getChar getShort getInt getLong getFloat getDouble getReference \
        getBooleanVolatile getByteVolatile getCharVolatile getShortVolatile getIntVolatile getLongVolatile \
        getFloatVolatile getDoubleVolatile getReferenceVolatile", unsafe_access::load),
    bind_native(UNSAFE, "putBoolean putByte putChar putShort putInt putLong putFloat putDouble putReference \
        putBooleanVolatile putByteVolatile putCharVolatile putShortVolatile putIntVolatile putLongVolatile \
        putFloatVolatile putDoubleVolatile putReferenceVolatile", unsafe_access::store),
    bind_native(UNSAFE, "compareAndSetInt compareAndSetLong compareAndSetReference", unsafe_access::compare_and_set),
    bind_native(UNSAFE, "compareAndExchangeInt compareAndExchangeLong compareAndExchangeReference", unsafe_access::compare_and_exchange),
    bind_native(UNSAFE, "fullFence loadFence storeFence", RETURN_ZERO),
    bind_native(UNSAFE, "copyMemory0", unsafe_access::copy_memory),
    bind_native(UNSAFE, "setMemory0", unsafe_access::fill_memory),
    bind_native(UNSAFE, "allocateInstance", unsafe_access::allocate_instance),
    bind_native(UNSAFE, "throwException", unsafe_access::throw_exception),
    bind_native(UNSAFE, "objectFieldOffset0 staticFieldOffset0", unsafe_access::get_reflected_field_offset),
    bind_native(UNSAFE, "objectFieldOffset1 knownObjectFieldOffset0", unsafe_access::get_named_field_offset),
    bind_native(UNSAFE, "staticFieldBase0", unsafe_access::get_field_base),
    bind_native(UNSAFE, "arrayBaseOffset0", unsafe_access::get_array_base),
    bind_native(UNSAFE, "arrayIndexScale0", unsafe_access::get_element_size),
    bind_native(UNSAFE, "shouldBeInitialized0", unsafe_access::needs_initialization),
    bind_native(UNSAFE, "ensureClassInitialized0", unsafe_access::initialize_class),
];

impl Runtime<'_, '_, '_> {
    /// The row that implements `method` of the class `class_name`.
    pub fn find_native(&self, class_name: &str, method: &MethodCode) -> Option<usize> {
        let release = self.state.library.get_process().facts.release.unwrap_or(u32::MAX);
        let is_native = method.has_any_flag(NATIVE);
        TABLE.iter().position(|row| {
            (is_native || row.replaces_bytecode_since.is_some_and(|first| release >= first))
                && (row.class == class_name || row.class == ANY_CLASS && is_jdk_class(class_name))
                && row.names.split(' ').any(|name| name == method.name)
        })
    }

    pub fn call_native(&mut self, row: usize, method: MethodId, arguments: &[u64]) -> Outcome<u64> {
        (TABLE[row].function)(self, &NativeCall { method, arguments })
    }
}

fn is_jdk_class(name: &str) -> bool {
    ["java.", "jdk.", "sun."].iter().any(|prefix| name.starts_with(prefix))
}
