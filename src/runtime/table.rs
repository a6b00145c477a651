//! The rows of the runtime-call table.

use super::intrinsics;
use crate::runtime::{
    Arithmetic::*, Operand, OperandLocation::*, OperandType::*, Preserves, Routine, Routine::*,
    RuntimeCall, StubOperand::*,
};
use std::sync::LazyLock;

/// A C1 stub: a safepoint that saves every register.
const fn c1(name: &'static str, routine: Routine, inputs: &'static [Operand]) -> RuntimeCall {
    RuntimeCall {
        name,
        routine,
        inputs,
        result: None,
        preserves: Preserves::All,
        is_safepoint: true,
        returns: true,
    }
}

/// A C2 stub: a safepoint that is called like a Java method.
const fn c2(name: &'static str, routine: Routine, inputs: &'static [Operand]) -> RuntimeCall {
    c1(name, routine, inputs).with_preserved(Preserves::Java)
}

/// A C function that never reaches a safepoint.
const fn leaf(name: &'static str, routine: Routine, inputs: &'static [Operand]) -> RuntimeCall {
    c1(name, routine, inputs).with_preserved(Preserves::C).without_oop_map()
}

/// A stub that saves every register and never reaches a safepoint.
const fn saving(name: &'static str, routine: Routine, inputs: &'static [Operand]) -> RuntimeCall {
    c1(name, routine, inputs).without_oop_map()
}

const fn exit(name: &'static str, routine: Routine, inputs: &'static [Operand]) -> RuntimeCall {
    saving(name, routine, inputs).never_returns()
}

const fn throw(name: &'static str, class: &'static str, inputs: &'static [Operand]) -> RuntimeCall {
    c1(name, Throw(class), inputs).never_returns()
}

const fn copy(name: &'static str, size: u8) -> RuntimeCall {
    leaf(name, Copy(size), &[(C(0), Interior), (C(1), Interior), (C(2), Number)])
}

const fn fill(name: &'static str, size: u8) -> RuntimeCall {
    leaf(name, Fill(size), &[(C(0), Interior), (C(1), Number), (C(2), Number)])
}

const fn fixup(name: &'static str, from_double: bool, to_long: bool) -> RuntimeCall {
    let operand = &[(Stack(0), Number)];
    saving(name, Saturate { from_double, to_long }, operand).with_result(operand[0])
}

const fn c1_load_barrier(name: &'static str, routine: Routine) -> RuntimeCall {
    saving(name, routine, &[(Stack(0), Raw), (Stack(8), Raw)]).with_result(OBJECT)
}

const fn load_barrier(name: &'static str, routine: Routine) -> RuntimeCall {
    leaf(name, routine, &[(C(0), Raw), (C(1), Raw)]).with_result(OBJECT)
}

const fn math(name: &'static str) -> RuntimeCall {
    leaf(name, Opaque, &[(Vector(0), Number)]).with_result(FLOAT)
}

impl RuntimeCall {
    const fn with_result(self, result: Operand) -> Self {
        RuntimeCall { result: Some(result), ..self }
    }

    const fn with_preserved(self, preserves: Preserves) -> Self {
        RuntimeCall { preserves, ..self }
    }

    const fn without_oop_map(self) -> Self {
        RuntimeCall { is_safepoint: false, ..self }
    }

    const fn never_returns(self) -> Self {
        RuntimeCall { returns: false, ..self }
    }
}

const OBJECT: Operand = (Stub(ResultRegister), Reference);
const INTEGER: Operand = (Stub(ResultRegister), Number);
const FLOAT: Operand = (Vector(0), Number);
const TWO_INTEGERS: &[Operand] = &[(C(0), Number), (C(1), Number)];
const TWO_FLOATS: &[Operand] = &[(Vector(0), Number), (Vector(1), Number)];
const C1_KLASS: &[Operand] = &[(Stub(Klass), Raw)];
const C1_ARRAY: &[Operand] = &[(Stub(Klass), Raw), (Stub(Length), Number)];
const C1_LOCK: &[Operand] = &[(Stack(8), Reference), (Stack(0), Raw)];
const C2_ARRAY: &[Operand] = &[
    (Java(0), Raw),
    (Java(1), Number),
    (Java(2), Number),
    (Java(3), Number),
    (Java(4), Number),
    (Java(5), Number),
];

const fn c2_array(name: &'static str, routine: Routine, rank: usize) -> RuntimeCall {
    c2(name, routine, C2_ARRAY.split_at(rank + 1).0).with_result(OBJECT)
}

#[rustfmt::skip]
pub const C1: &[RuntimeCall] = &[
    c1("counter_overflow", Nothing, &[(Stack(0), Number), (Stack(8), Raw)]),
    c1("new_instance", NewInstance, C1_KLASS).with_result(OBJECT),
    c1("fast_new_instance", NewInstance, C1_KLASS).with_result(OBJECT),
    c1("fast_new_instance_init_check", NewInstance, C1_KLASS).with_result(OBJECT),
    c1("new_type_array", NewArray, C1_ARRAY).with_result(OBJECT),
    c1("new_object_array", NewArray, C1_ARRAY).with_result(OBJECT),
    c1("new_null_free_array", Opaque, C1_ARRAY).with_result(OBJECT),
    c1("load_flat_array", LoadFlatElement, &[(Stack(8), Reference), (Stack(0), Number)]).with_result(OBJECT),
    c1("store_flat_array", StoreFlatElement, &[(Stack(16), Reference), (Stack(8), Number), (Stack(0), Reference)]),
    c1("substitutability_check", IsSubstitutable, &[(Stack(8), Reference), (Stack(0), Reference)]).with_result(INTEGER),
    c1("buffer_value_args", BufferValueArguments { has_receiver: true }, &[(Stub(Method), Raw)]).with_result(OBJECT),
    c1("buffer_value_args_no_receiver", BufferValueArguments { has_receiver: false }, &[(Stub(Method), Raw)]).with_result(OBJECT),
    c1("new_multi_array", NewMultiArrayFromStack, &[(Stub(ResultRegister), Raw), (Stub(Length), Number), (Stub(Dimensions), Raw)]).with_result(OBJECT),
    c1("register_finalizer", Nothing, &[(C(0), Reference)]).with_preserved(Preserves::Java),
    c1("load_klass_patching", Patch, &[]),
    c1("load_mirror_patching", Patch, &[]),
    c1("load_appendix_patching", Patch, &[]),
    c1("access_field_patching", Patch, &[]),
    c1("monitorenter", MonitorEnter, C1_LOCK),
    c1("monitorenter_nofpu", MonitorEnter, C1_LOCK).with_preserved(Preserves::Integers),
    saving("monitorexit", MonitorExit, &[(Stack(0), Raw)]),
    saving("monitorexit_nofpu", MonitorExit, &[(Stack(0), Raw)]).with_preserved(Preserves::Integers),
    c1("deoptimize", Deoptimize, &[(Stack(0), Number)]).never_returns(),
    c1("predicate_failed_trap", Deoptimize, &[]).never_returns(),
    throw("throw_null_pointer_exception", "java.lang.NullPointerException", &[]),
    throw("throw_range_check_failed", "java.lang.ArrayIndexOutOfBoundsException", &[(Stub(FirstThrowOperand), Number), (Stub(SecondThrowOperand), Reference)]),
    throw("throw_index_exception", "java.lang.IndexOutOfBoundsException", &[(Stub(FirstThrowOperand), Number)]),
    throw("throw_div0_exception", "java.lang.ArithmeticException", &[]),
    throw("throw_class_cast_exception", "java.lang.ClassCastException", &[(Stub(FirstThrowOperand), Reference)]),
    throw("throw_array_store_exception", "java.lang.ArrayStoreException", &[(Stub(FirstThrowOperand), Reference)]),
    throw("throw_incompatible_class_change_error", "java.lang.IncompatibleClassChangeError", &[]),
    throw("throw_illegal_monitor_state_exception", "java.lang.IllegalMonitorStateException", &[]),
    throw("throw_identity_exception", "java.lang.IdentityException", &[(Stub(FirstThrowOperand), Reference)]),
    exit("handle_exception", HandleException, &[OBJECT, (Stub(ExceptionPc), Raw)]),
    exit("handle_exception_nofpu", HandleException, &[OBJECT, (Stub(ExceptionPc), Raw)]),
    exit("handle_exception_from_callee", HandleException, &[OBJECT, (Stub(ExceptionPc), Raw)]),
    exit("unwind_exception", Unwind, &[OBJECT]),
    saving("fpu2long", Opaque, &[]).with_result(INTEGER),
    saving("slow_subtype_check", SlowSubtypeCheck, &[(Stub(PushedSubklass), Raw), (Stub(PushedSuperklass), Raw)]).with_result((Stub(PushedSubklass), Number)),
    leaf("is_instance_of", IsInstanceOf, &[(C(0), Reference), (C(1), Reference)]).with_result(INTEGER),
    saving("g1_pre_barrier_slow", SatbBarrier, &[(Stack(0), Reference)]),
    saving("g1_post_barrier_slow", CardBarrier, &[(Stack(0), Interior)]),
    saving("shenandoah_pre_barrier_slow", SatbBarrier, &[(Stack(0), Reference)]),
    saving("shenandoah_keepalive_barrier_slow", SatbBarrier, &[(Stack(0), Reference)]),
    c1_load_barrier("shenandoah_load_reference_barrier_slow", Identity),
    c1_load_barrier("shenandoah_load_reference_barrier_strong_slow", Identity),
    c1_load_barrier("shenandoah_load_reference_barrier_strong_native_slow", Identity),
    c1_load_barrier("shenandoah_load_reference_barrier_weak_slow", Identity),
    c1_load_barrier("shenandoah_load_reference_barrier_phantom_slow", Identity),
    c1_load_barrier("load_barrier_on_oop_field_preloaded_runtime", Reload),
    c1_load_barrier("load_barrier_on_weak_oop_field_preloaded_runtime", Reload),
    saving("store_barrier_on_oop_field_with_healing", StoreBarrier, &[(Stack(0), Interior)]),
    saving("store_barrier_on_oop_field_without_healing", StoreBarrier, &[(Stack(0), Interior)]),
];

#[rustfmt::skip]
pub const C2: &[RuntimeCall] = &[
    c2_array("new_instance", NewInstance, 0),
    c2_array("new_array", NewArray, 1),
    c2_array("new_array_nozero", NewArray, 1),
    c2_array("multianewarray2", NewMultiArray, 2),
    c2_array("multianewarray3", NewMultiArray, 3),
    c2_array("multianewarray4", NewMultiArray, 4),
    c2_array("multianewarray5", NewMultiArray, 5),
    c2("multianewarrayN", NewMultiArrayFromArray, &[(Java(0), Raw), (Java(1), Reference)]).with_result(OBJECT),
    c2("complete_monitor_locking", MonitorEnter, &[(Java(0), Reference), (Java(1), Raw)]),
    c2("notify_jvmti_vthread_start", Opaque, &[(Java(0), Reference)]),
    c2("notify_jvmti_vthread_end", Opaque, &[(Java(0), Reference)]),
    c2("notify_jvmti_vthread_mount", Opaque, &[(Java(0), Reference)]),
    c2("notify_jvmti_vthread_unmount", Opaque, &[(Java(0), Reference)]),
    c2("vthread_start_transition", Opaque, &[(Java(0), Reference)]),
    c2("vthread_end_transition", Opaque, &[(Java(0), Reference)]),
    c2("vthread_end_first_transition", Opaque, &[(Java(0), Reference)]),
    c2("vthread_start_final_transition", Opaque, &[(Java(0), Reference)]),
    c2("load_unknown_value", LoadFlatElement, &[(Java(0), Reference), (Java(1), Number)]).with_result(OBJECT),
    c2("store_unknown_value", StoreFlatElement, &[(Java(1), Reference), (Java(2), Number), (Java(0), Reference)]),
    c2("monitor_notify", Opaque, &[(Java(0), Reference)]),
    c2("monitor_notifyAll", Opaque, &[(Java(0), Reference)]),
    c2("register_finalizer", Nothing, &[(Java(0), Reference)]),
    c2("slow_arraycopy", SlowCopy, &[(Java(0), Reference), (Java(1), Number), (Java(2), Reference), (Java(3), Number), (Java(4), Number)]),
    exit("rethrow", Unwind, &[(Java(0), Reference)]).with_preserved(Preserves::Java),
];

/// What a patching stub does on an architecture whose code is never patched.
pub static DEOPTIMIZING_PATCH: RuntimeCall = c1("patching", Deoptimize, &[]).never_returns();

/// The routines that code from any compiler calls.
pub static SHARED: LazyLock<Vec<RuntimeCall>> =
    LazyLock::new(|| [SHARED_STUBS, &intrinsics::list_intrinsics()].concat());

#[rustfmt::skip]
const SHARED_STUBS: &[RuntimeCall] = &[
    c2("UncommonTrapBlob", Deoptimize, &[(Java(0), Number)]).never_returns(),
    exit("ExceptionBlob", HandleException, &[OBJECT, (Stub(ExceptionPc), Raw)]),
    exit("SafepointBlob", ReturnPoll, &[]),
    exit("DeoptimizationBlob", Unreachable, &[]),
    exit("ic_miss", Unreachable, &[]),
    exit("wrong_method", Unreachable, &[]),
    exit("debug64", Unreachable, &[]),
    saving("zero_blocks", Opaque, &[]),
    exit("breakpoint", Unreachable, &[]),
    exit("delayed StackOverflowError throw_exception", Throw("java.lang.StackOverflowError"), &[]),
    exit("throw_delayed_StackOverflowError", Throw("java.lang.StackOverflowError"), &[]),
    c2("store_value_type_fields_to_buf", BufferResult, &[]).with_result(OBJECT),
    saving("buffered value type", ResultHandler, &[]),
    c2("jfr_write_checkpoint", Opaque, &[]).with_result(OBJECT),
    c2("jfr_return_lease", Opaque, &[]),
    leaf("enable_stack_reserved_zone", Nothing, &[(C(0), Raw)]),
    saving("method_entry_barrier", Nothing, &[]),
    saving("nmethod_entry_barrier", Nothing, &[]),
    leaf("OSR_migration_end", Nothing, &[(C(0), Raw)]),
    leaf("complete_monitor_unlocking_C", MonitorExit, &[(C(0), Reference), (C(1), Raw)]),
    leaf("current", CurrentThread, &[]).with_result((Stub(ResultRegister), Raw)),
    saving("lookup_secondary_supers_table_slow_path", SecondarySupers, &[(Stub(ResultRegister), Raw), (Stub(SupertypeArray), Raw)])
        .with_preserved(Preserves::AllButSearchTemporaries).with_result((Stub(SearchResult), Number)),
    saving("lookup_secondary_supers_table", Opaque, &[(Stub(ResultRegister), Raw), (Stub(SearchedKlass), Raw)])
        .with_preserved(Preserves::AllButSearchTemporaries).with_result((Stub(SearchResult), Number)),

    leaf("write_ref_field_pre_entry", SatbBarrier, &[(C(0), Reference)]),
    leaf("write_ref_field_pre", SatbBarrier, &[(C(0), Reference)]),
    leaf("write_barrier_pre", SatbBarrier, &[(C(0), Reference)]),
    leaf("write_barrier_pre_narrow", SatbBarrier, &[(C(0), Raw)]),
    leaf("write_ref_array_pre_oop_entry", Nothing, &[(C(0), Interior)]),
    leaf("write_ref_array_pre_narrow_oop_entry", Nothing, &[(C(0), Interior)]),
    leaf("write_ref_array_post_entry", Nothing, &[(C(0), Interior)]),
    leaf("write_ref_field_post_entry", Nothing, &[(C(0), Raw)]),
    leaf("shenandoah_clone_barrier", Nothing, &[(C(0), Reference)]),
    leaf("clone_barrier", Nothing, &[(C(0), Reference)]),
    load_barrier("load_reference_barrier_strong", Identity),
    load_barrier("load_reference_barrier_strong_narrow", Identity),
    load_barrier("load_reference_barrier_weak", Identity),
    load_barrier("load_reference_barrier_weak_narrow", Identity),
    load_barrier("load_reference_barrier_phantom", Identity),
    load_barrier("load_reference_barrier_phantom_narrow", Identity),
    load_barrier("load_reference_barrier_strong_narrow_narrow", Identity),
    load_barrier("load_reference_barrier_weak_narrow_narrow", Identity),
    load_barrier("load_reference_barrier_phantom_narrow_narrow", Identity),
    load_barrier("load_barrier_on_oop_field_preloaded", Reload),
    load_barrier("load_barrier_on_oop_field_preloaded_store_good", Reload),
    load_barrier("load_barrier_on_weak_oop_field_preloaded", Reload),
    load_barrier("load_barrier_on_phantom_oop_field_preloaded", Reload),
    load_barrier("weak_load_barrier_on_oop_field_preloaded", Reload),
    load_barrier("weak_load_barrier_on_weak_oop_field_preloaded", Reload),
    load_barrier("weak_load_barrier_on_phantom_oop_field_preloaded", Reload),
    load_barrier("no_keepalive_load_barrier_on_weak_oop_field_preloaded", Reload),
    load_barrier("no_keepalive_load_barrier_on_phantom_oop_field_preloaded", Reload),
    leaf("store_barrier_on_oop_field_with_healing", StoreBarrier, &[(C(0), Interior)]),
    leaf("store_barrier_on_oop_field_without_healing", StoreBarrier, &[(C(0), Interior)]),
    leaf("no_keepalive_store_barrier_on_oop_field_without_healing", StoreBarrier, &[(C(0), Interior)]),
    leaf("store_barrier_on_native_oop_field_without_healing", Nothing, &[(C(0), Raw)]),
    leaf("clone", Clone, &[(C(0), Reference), (C(1), Reference), (C(2), Number)]),

    copy("jbyte_arraycopy", 1), copy("jbyte_disjoint_arraycopy", 1), copy("unsafe_arraycopy", 1),
    copy("jshort_arraycopy", 2), copy("jshort_disjoint_arraycopy", 2),
    copy("jint_arraycopy", 4), copy("jint_disjoint_arraycopy", 4),
    copy("jlong_arraycopy", 8), copy("jlong_disjoint_arraycopy", 8),
    copy("oop_arraycopy", 0), copy("oop_disjoint_arraycopy", 0),
    leaf("checkcast_arraycopy", CheckedCopy, &[(C(0), Interior), (C(1), Interior), (C(2), Number), (C(3), Number), (C(4), Raw)]).with_result(INTEGER),
    leaf("generic_arraycopy", GenericCopy, &[(C(0), Reference), (C(1), Number), (C(2), Reference), (C(3), Number), (C(4), Number)]).with_result(INTEGER),
    fill("jbyte_fill", 1), fill("jshort_fill", 2), fill("jint_fill", 4),

    fixup("f2i_fixup", false, false), fixup("f2l_fixup", false, true),
    fixup("d2i_fixup", true, false), fixup("d2l_fixup", true, true),
    leaf("lmul", Arithmetic(LongMultiply), TWO_INTEGERS).with_result(INTEGER),
    leaf("ldiv", Arithmetic(LongDivide), TWO_INTEGERS).with_result(INTEGER),
    leaf("lrem", Arithmetic(LongRemainder), TWO_INTEGERS).with_result(INTEGER),
    leaf("frem", Arithmetic(FloatRemainder), TWO_FLOATS).with_result(FLOAT),
    leaf("drem", Arithmetic(DoubleRemainder), TWO_FLOATS).with_result(FLOAT),
    leaf("libmFmod", Arithmetic(DoubleRemainder), TWO_FLOATS).with_result(FLOAT),
    leaf("fmod", Arithmetic(DoubleRemainder), TWO_FLOATS).with_result(FLOAT),
    leaf("javaTimeNanos", Opaque, &[]).with_result(INTEGER),
    leaf("javaTimeMillis", Opaque, &[]).with_result(INTEGER),
    math("libmExp"), math("libmLog"), math("libmLog10"), math("libmSin"), math("libmCos"), math("libmTan"),
    math("dexp"), math("dlog"), math("dlog10"), math("dsin"), math("dcos"), math("dtan"), math("dtanh"), math("dsinh"), math("dcbrt"),
    math("libmTanh"), math("libmSinh"), math("libmCbrt"), math("__jsvml"),
    leaf("libmPow", Opaque, TWO_FLOATS).with_result(FLOAT),
    leaf("dpow", Opaque, TWO_FLOATS).with_result(FLOAT),
];
