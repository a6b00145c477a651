//! Decodes the bytes around the faulting instruction, where no whole method is known.

use crate::arch::{decode_instruction, decode_method};
use crate::ir::ControlFlow;
use crate::model::{Abi, Address, Crash, FrameCode, Header, Method, Segment};

/// The number of byte offsets at which decoding is tried. No instruction is longer.
const START_COUNT: usize = 15;
/// More than a JVM records on both sides of the pc together.
const MAX_EXCERPT_SIZE: usize = 4096;

/// The bytes of `crash` as a method. It has a descriptor only if they include the method's entry.
pub fn build_excerpt(crash: &Crash, abi: Abi) -> Option<Method> {
    let pc = crash.pc.filter(|pc| crash.code.get_range().contains(pc))?;
    (crash.code.bytes.len() <= MAX_EXCERPT_SIZE && pc < 1 << 63).then_some(())?;
    let mut method = Method { abi, ..Method::default() };
    let frame = crash.threads.first().and_then(|thread| thread.frames.first());
    let (mut entry, instruction_size) = (None, method.get_instruction_set().get_instruction_size());
    let leads_to_pc = |&start: &Address| match instruction_size {
        Some(size) => (crash.code.start..=pc).contains(&start) && (pc - start).is_multiple_of(size),
        None => list_boundaries(&crash.code, start, pc).is_some(),
    };
    if let Some(FrameCode::Compiled { name, descriptor, compiler, is_osr, start, .. }) =
        frame.map(|frame| &frame.code)
    {
        entry = start.filter(leads_to_pc);
        let descriptor = descriptor.clone().filter(|_| entry.is_some() && !is_osr);
        method.header =
            Header { name: name.clone(), descriptor, compiler: *compiler, ..Header::default() };
    }
    let start = entry.unwrap_or_else(|| match instruction_size {
        Some(size) => crash.code.start + (pc - crash.code.start) % size,
        None => find_boundary(&crash.code, pc),
    });
    let bytes = crash.code.bytes[(start - crash.code.start) as usize..].to_vec();
    method.code = Segment { start, bytes };
    method.header.code = method.code.get_range();
    method.entries.verified = start;
    method.is_static = entry.map(|_| !starts_with_receiver_check(&method));
    Some(method)
}

/// The instruction boundaries from `start` to `pc`, if valid instructions lead exactly there.
fn list_boundaries(code: &Segment, start: Address, pc: Address) -> Option<Vec<Address>> {
    let (mut boundaries, mut address) = (vec![start], start);
    while address < pc {
        let instruction = decode_instruction(code, address);
        (instruction.flow != ControlFlow::Invalid).then_some(())?;
        address = instruction.get_next_pc();
        boundaries.push(address);
    }
    (address == pc).then_some(boundaries)
}

/// The first boundary that most decodings share. Those that start inside an instruction converge.
fn find_boundary(code: &Segment, pc: Address) -> Address {
    let candidates = (code.start..pc).filter_map(|start| list_boundaries(code, start, pc));
    let decodings: Vec<_> = candidates.take(START_COUNT).collect();
    let is_shared = |address: &Address| {
        2 * decodings.iter().filter(|it| it.contains(address)).count() > decodings.len()
    };
    (code.start..pc).find(is_shared).unwrap_or(pc)
}

/// An instance method starts by loading its receiver's klass, for the inline cache.
fn starts_with_receiver_check(method: &Method) -> bool {
    let receiver = method.abi.get_java_convention().integer_registers[0];
    let first = decode_method(method).instructions.into_iter().find(|it| !it.is_nop());
    first.and_then(|it| it.get_memory_operand()?.get_offset_from(receiver)).is_some()
}
