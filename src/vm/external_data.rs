//! The contents of VM data that code reads, where the input holds it or its use determines it.

use super::ObjectModel;
use crate::analysis::DecodedMethod;
use crate::arch::idioms::infer_external_constant;
use crate::ir::Instruction;
use crate::model::{Address, Compression};

/// The bytes that `instruction` of `decoded` reads at `address`.
pub(super) fn infer_contents(
    model: &ObjectModel,
    decoded: &DecodedMethod,
    instruction: &Instruction,
    address: Address,
) -> Option<Vec<u8>> {
    if instruction.ops.iter().any(|op| op.destination.as_memory().is_some()) {
        return None;
    }
    let size = instruction.get_memory_operand()?.size.into();
    if let Some(bytes) = model.process.find_segment(address).and_then(|it| it.get(address, size)) {
        return Some(bytes.to_vec());
    }
    model.layout.headers?;
    let heap_base = (model.layout.oops != Compression::Off).then(|| model.layout.get_heap_base());
    let code = &decoded.code;
    infer_external_constant(
        &decoded.method,
        code,
        code.find_index(instruction.pc)?,
        size,
        heap_base,
    )
}
