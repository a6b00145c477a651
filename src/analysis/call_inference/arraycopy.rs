//! Recognizes calls to the VM's copy and fill stubs, which logs of JDK 17 and 21 do not name.

use crate::analysis::{
    calls::{CallSite, Callee},
    register_liveness,
    vm_inference::{AbstractValue, ConstantKind, InferredVmInfo, LoadedValue},
};
use crate::ir::{Code, Instruction, Opcode, Register};
use crate::model::{Compiler, Method, VmProcess};
use crate::runtime::{self, Routine, RuntimeCall};
use std::sync::LazyLock;

/// The JDK's packages. Only their code calls stubs other than copies and fills.
const JDK_PACKAGES: [&str; 5] = ["java.", "javax.", "jdk.", "sun.", "com.sun."];
/// The packages among them that are known to call no stub that looks like a copy or a fill.
const COPY_ONLY_PACKAGES: [&str; 6] =
    ["java.lang.", "java.util.", "java.io.", "java.text.", "java.time.", "jdk.internal.util."];
/// The exceptions within those.
const OTHER_STUB_USERS: [&str; 4] =
    ["java.util.DualPivotQuicksort", "java.util.Base64", "java.util.zip.", "java.lang.foreign."];

static COPY_WORDS: LazyLock<&RuntimeCall> = LazyLock::new(|| {
    runtime::lookup("jlong_arraycopy").expect("the runtime call table has this stub")
});
static COPY_ELEMENTS: LazyLock<RuntimeCall> = LazyLock::new(|| RuntimeCall {
    name: "arraycopy",
    routine: Routine::CopyElements,
    ..**COPY_WORDS
});
static COPY_WORD_ELEMENTS: LazyLock<RuntimeCall> =
    LazyLock::new(|| RuntimeCall { routine: Routine::CopyWordElements, ..*COPY_ELEMENTS });
static FILL: LazyLock<RuntimeCall> = LazyLock::new(|| {
    let int_fill = runtime::lookup("jint_fill").expect("the runtime call table has this stub");
    RuntimeCall { name: "fill", routine: Routine::FillElements, ..*int_fill }
});

/// The copy or fill that `call` makes, if it takes pointers into arrays and a count, returns no
/// result, and the unit of the count is certain.
pub fn infer_copy_routine(
    method: &Method,
    code: &Code,
    vm_info: &InferredVmInfo,
    call: &CallSite,
    process: &VmProcess,
) -> Option<&'static RuntimeCall> {
    use AbstractValue::{Constant, DerivedPointer, Integer, Loaded, Reference, Shifted, Unknown};
    let has_code = call.target.is_some_and(|target| process.find_segment(target).is_some());
    let has_own_name = matches!(&call.callee, Callee::Unknown(Some(name)) if !is_buffer_name(name));
    if has_code || has_own_name {
        return None;
    }
    let is_c1 = method.header.compiler == Compiler::C1;
    let contract = match *vm_info.leaf_arguments.get(&call.pc)? {
        [_, _, DerivedPointer { .. } | Reference(_), _] => return None,
        [DerivedPointer { scale: source_scale }, DerivedPointer { scale: target_scale }, ..]
            if is_c1 || source_scale.or(target_scale).is_some() =>
        {
            &COPY_ELEMENTS
        }
        // C2 copies whole words into a new array when both offsets are constant.
        [DerivedPointer { .. }, DerivedPointer { .. }, Shifted { shift: 3, .. }, _] => *COPY_WORDS,
        [DerivedPointer { .. }, DerivedPointer { .. }, Integer | Loaded(_), _] => &COPY_ELEMENTS,
        [DerivedPointer { .. }, DerivedPointer { .. }, Unknown, _] => &COPY_WORD_ELEMENTS,
        [
            DerivedPointer { .. },
            Integer | Constant(_, ConstantKind::Plain) | Loaded(LoadedValue { size: ..=2, .. }),
            Integer | Constant(..) | Unknown | Loaded(_),
            _,
        ] if !is_c1 && call.target_load.is_some() => &FILL,
        _ => return None,
    };
    let is_void_leaf = method.find_safepoint(call.next_pc).is_none()
        && !register_liveness::is_read_after(
            method,
            code,
            code.find_index(call.pc)?,
            Register::Gpr(method.get_registers().result),
        );
    (is_void_leaf && !may_call_other_stubs(method, code)).then_some(contract)
}

/// Whether `name` is that of a buffer that holds many stubs, and so does not identify the callee.
fn is_buffer_name(name: &str) -> bool {
    name.is_empty() || name.starts_with("StubRoutines (") || name.ends_with("_blob (stub gen)")
}

fn may_call_other_stubs(method: &Method, code: &Code) -> bool {
    // `Unsafe`'s copy, which counts bytes, first sets a flag in the thread.
    let sets_flag = |instruction: &Instruction| {
        let field = instruction.match_op(Opcode::Move).and_then(|op| op.get_memory_operand());
        field.is_some_and(|field| {
            field.base == Some(method.get_registers().thread) && field.size == 1
        })
    };
    let inlined = method.pc_descs.iter().flat_map(|pc_desc| &pc_desc.scope.frames);
    let mut names = inlined.map(|frame| &*frame.method).chain([method.header.name.as_str()]);
    let may_use_other_stubs = |name: &str| {
        let is_in = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        is_in(&JDK_PACKAGES) && !is_in(&COPY_ONLY_PACKAGES) || is_in(&OTHER_STUB_USERS)
    };
    names.any(may_use_other_stubs) || code.instructions.iter().any(sets_flag)
}
