//! Analyzes the faulting instruction: its address, its registers and their origins.

use super::excerpt::build_excerpt;
use super::methods::{CrashInput, StackMethods};
use super::origins::{Origin, OriginFinder, ValueKind};
use super::slice::Slicer;
use crate::analysis::{DecodedMethod, source_positions::PositionFinder};
use crate::arch::operands::list_memory_accesses;
use crate::arch::{Syntax, idioms};
use crate::ir::{ControlFlow, Instruction, InstructionIndex, MemoryOperand, Register};
use crate::model::{
    Address, Architecture, Compression, Crash, CrashEvent, FrameCode, Gpr, Method, Pointee,
};

/// The instruction that raised the signal.
#[derive(Default)]
pub struct Fault {
    pub text: String,
    /// The address that its operand gives with the recorded registers.
    pub address: Option<Address>,
    pub registers: Vec<(Gpr, u64)>,
    /// The register that should point to an object, and its uncompressed value.
    pub base: Option<(Gpr, Address)>,
    pub origins: Vec<Origin>,
    /// The field that it accesses.
    pub field_name: Option<String>,
    /// Whether the implicit exception table has it, so that its base is a reference.
    pub is_null_check: bool,
    pub decodes_oop: bool,
    pub is_stack_bang: bool,
    /// Whether compilers emit it where they expect control never to arrive.
    pub is_halt: bool,
    pub excerpt: Option<Method>,
}

pub fn analyze_fault(input: &CrashInput, methods: &StackMethods) -> Option<Fault> {
    let (crash, pc) = (input.crash, input.crash.pc?);
    let frame = crash.threads.first().and_then(|thread| thread.frames.first());
    if let Some((_, decoded)) = frame.and_then(|frame| methods.find_method(frame))
        && let Some(index) = decoded.code.find_index(pc)
    {
        return Some(analyze_instruction(input, decoded, index, true));
    }
    let decoded = DecodedMethod::new(build_excerpt(crash, input.abi)?, input.process);
    let index = decoded.code.find_index(pc)?;
    (decoded.code.instructions[index].flow != ControlFlow::Invalid).then_some(())?;
    let fault = analyze_instruction(input, &decoded, index, decoded.method.is_static.is_some());
    Some(Fault { excerpt: Some(decoded.method), ..fault })
}

fn format_instruction(method: &Method, instruction: &Instruction) -> String {
    let mut text = String::new();
    let mut formatter = method.get_instruction_set().create_formatter(Syntax::Intel);
    formatter.format_tokens(&method.code, instruction, &mut |token, _| text += token);
    text.split_ascii_whitespace().collect::<Vec<_>>().join(" ")
}

fn analyze_instruction(
    input: &CrashInput,
    decoded: &DecodedMethod,
    index: InstructionIndex,
    has_entry: bool,
) -> Fault {
    let (crash, instruction) = (input.crash, &decoded.code.instructions[index]);
    let mut fault = Fault {
        text: format_instruction(&decoded.method, instruction),
        is_null_check: decoded.method.find_continuation(instruction.pc).is_some(),
        is_stack_bang: idioms::is_stack_bang(instruction),
        is_halt: instruction.flow == ControlFlow::Halt,
        ..Fault::default()
    };
    let Some(memory) = find_faulting_operand(crash, decoded, index) else { return fault };
    let oops = input.process.facts.oops.map(|fact| fact.value);
    let has_compressed_oops = oops != Some(Compression::Off) && is_java_code(crash);
    let slicer = Slicer { decoded, has_compressed_oops };
    let used = [memory.base, memory.index.and_then(Register::as_gpr)].into_iter().flatten();
    let get_value = |register| Some((register, *crash.registers.get(&register)?));
    fault.registers = used.filter_map(get_value).collect();
    fault.registers.dedup();
    fault.address = compute_address(crash, memory);
    fault.decodes_oop = slicer.decodes_oop(memory) && memory.index.is_some() && oops.is_some();
    let mut pointers = slicer.list_pointer_registers(memory);
    fault.base = match fault.decodes_oop {
        true => pointers
            .first()
            .copied()
            .zip(compute_address(crash, MemoryOperand { displacement: 0, ..memory })),
        false => pointers.first().copied().and_then(get_value),
    };
    if !is_java_code(crash) || memory.base == Some(decoded.method.get_registers().stack_pointer) {
        return fault;
    }
    // If the base is an object, then the index is the bad value.
    if let (Some((_, base)), Some(Register::Gpr(register))) = (fault.base, memory.index)
        && matches!(crash.pointees.get(&base), Some(Pointee::Object(_)))
    {
        pointers = vec![register];
    }
    let positions = PositionFinder::new(decoded);
    let finder = OriginFinder { slicer, process: input.process, positions, has_entry };
    for register in pointers {
        let values = finder.list_values(index, register, 0).into_iter();
        fault.origins.extend(values.map(|value| Origin { register, value }));
    }
    if fault.origins.iter().any(|origin| origin.value.kind != ValueKind::Offset) {
        fault.origins.retain(|origin| origin.value.kind != ValueKind::Offset);
    }
    fault.field_name = finder.find_accessed_field(index, memory).map(|field| field.name.clone());
    fault
}

/// Whether the crash is in code with HotSpot's register roles and object accesses.
fn is_java_code(crash: &Crash) -> bool {
    let frame = crash.threads.first().and_then(|thread| thread.frames.first());
    frame.is_some_and(|frame| match &frame.code {
        FrameCode::Stub(name) => name.contains("vtable"),
        code => code.get_method_name().is_some(),
    })
}

fn compute_address(crash: &Crash, memory: MemoryOperand) -> Option<Address> {
    let read_register = |register: Gpr| crash.registers.get(&register).copied();
    let base = memory.base.map_or(Some(0), read_register)?;
    let index = memory.index.map_or(Some(0), |index| read_register(index.as_gpr()?))?;
    Some(base.wrapping_add(index << memory.shift).wrapping_add_signed(memory.displacement))
}

/// The memory operand that the signal is about. An instruction's own may not be the one, as when
/// a call overflows the stack.
fn find_faulting_operand(
    crash: &Crash,
    decoded: &DecodedMethod,
    index: InstructionIndex,
) -> Option<MemoryOperand> {
    let CrashEvent::Signal { code, fault_address, .. } = &crash.event else { return None };
    let instruction = &decoded.code.instructions[index];
    let was_sent =
        code.as_deref().is_some_and(|code| code.starts_with("SI_") && code != "SI_KERNEL");
    let mut operands = instruction.ops.iter().filter_map(|op| op.get_memory_operand());
    let read_register = |register| crash.registers.get(&register).copied().unwrap_or(0);
    let accesses: Vec<_> = match decoded.method.abi.get_architecture() {
        // The IR does not have the size of every access, nor those that an instruction implies.
        Architecture::X86_64 => {
            let accesses =
                list_memory_accesses(&decoded.method.code, instruction.pc, read_register);
            accesses.iter().map(|access| (Some(access.address), access.size)).collect()
        }
        Architecture::AArch64 => {
            operands.clone().map(|it| (compute_address(crash, it), it.size.into())).collect()
        }
    };
    // Some kernels report only the page.
    let is_reported = |start: Address, reported: Address| {
        accesses.iter().any(|&(address, size)| {
            address == Some(start)
                && (reported.wrapping_sub(start) < size.max(1) || reported == start & !0xfff)
        })
    };
    operands.find(|&memory| match (compute_address(crash, memory), *fault_address) {
        (Some(start), Some(reported)) => {
            is_reported(start, reported) || reported == 0 && start >> 47 != 0
        }
        _ => !was_sent && !accesses.is_empty(),
    })
}
