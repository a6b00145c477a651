//! The allow-list: with [`spills`](super::spills), the only instructions that Unicorn ever sees.
//!
//! Unicorn executes some instructions incorrectly with no error, and a few crash it. Each form that
//! this list admits is compared with the host's processor in the tests.

use iced_x86::{Code, ConditionCode, FlowControl, Instruction, Mnemonic, OpKind, Register};

/// Whether Unicorn may execute this form of instruction.
pub fn is_allowed(instruction: &Instruction) -> bool {
    let plain_operand = |index| match instruction.op_kind(index) {
        OpKind::Register => instruction.op_register(index).is_gpr(),
        _ => true,
    };
    is_listed(instruction)
        && (0..instruction.op_count()).all(plain_operand)
        && !matches!(instruction.segment_prefix(), Register::FS | Register::GS)
        && !instruction.has_repe_prefix()
        && !instruction.has_repne_prefix()
}

fn is_listed(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let is_relative = instruction.is_ip_rel_memory_operand();
    match instruction.mnemonic() {
        Mov | Movzx | Movsx | Movnti | Movbe | Lea | Xchg | Xadd => true,
        Add | Adc | Sub | Sbb | Cmp | Inc | Dec | Mul | Imul | Div | Idiv => true,
        And | Or | Xor | Not | Shl | Shr | Sar | Rol | Ror => true,
        Bt | Bts | Btr | Btc | Bsf | Bsr | Lzcnt | Tzcnt | Popcnt | Crc32 | Adcx | Adox => true,
        Shlx | Shrx | Sarx | Andn | Blsr | Blsmsk | Pext | Mulx => true,
        Cbw | Cwde | Cdqe | Cwd | Cdq | Cqo | Clc | Stc | Cmc | Cld | Std => true,
        Nop | Lfence | Mfence | Sfence => true,
        Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchw => true,
        // The forms that are left out here are undefined, or wrong in Unicorn.
        Movsxd | Bswap => instruction.op0_register().size() >= 4,
        Rcl | Rcr => instruction.op0_register().size() >= 4,
        Shld | Shrd => instruction.op1_register().size() >= 4 && !is_relative,
        Rorx => !is_relative,
        Neg => !instruction.has_lock_prefix(),
        Test => instruction.op_code().group_index() != 1,
        Ret if instruction.code() == Code::Retnq_imm16 => instruction.immediate16() < 0x8000,
        Push | Pop | Leave | Call | Ret | Jmp => matches!(
            instruction.code(),
            Code::Push_r64
                | Code::Push_rm64
                | Code::Pushq_imm8
                | Code::Pushq_imm32
                | Code::Pop_r64
                | Code::Pop_rm64
                | Code::Leaveq
                | Code::Call_rel32_64
                | Code::Call_rm64
                | Code::Retnq
                | Code::Jmp_rel8_64
                | Code::Jmp_rel32_64
                | Code::Jmp_rm64
        ),
        // `jcc`, `setcc` and `cmovcc`.
        _ => {
            instruction.condition_code() != ConditionCode::None
                && instruction.op_count() <= 2
                && !instruction.is_loopcc()
        }
    }
}

/// Whether Unicorn is sure to read the prefixes in `bytes` as the decoder did.
///
/// They disagree about a REX that is not the last prefix, and about the size prefix on a branch.
/// Either would change the instruction's length, so that Unicorn would execute unchecked bytes.
pub fn has_plain_prefixes(instruction: &Instruction, bytes: &[u8]) -> bool {
    let is_rex = |byte: &u8| byte & 0xf0 == 0x40;
    let is_legacy = |byte: &u8| b"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3".contains(byte);
    let count = bytes.iter().take_while(|byte| is_rex(byte) || is_legacy(byte)).count();
    let prefixes = &bytes[..count];
    let branches = instruction.flow_control() != FlowControl::Next;
    // It also refuses a `mov` of a constant whose REX has a needless R bit.
    let has_needless_bit = prefixes.last().is_some_and(|byte| is_rex(byte) && byte & 4 != 0)
        && matches!(bytes.get(count), Some(0xc6 | 0xc7));
    let is_odd = prefixes.iter().rev().skip(1).any(is_rex)
        || has_needless_bit
        || prefixes.iter().any(|byte| matches!(byte, 0x64 | 0x65))
        || prefixes.iter().filter(|byte| matches!(byte, 0xf2 | 0xf3)).count() > 1
        || (branches && prefixes.contains(&0x66));
    !is_odd
}
