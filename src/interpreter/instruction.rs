//! The instructions that the interpreter executes, which are decoded from bytecode once.

use super::ids::{ClassId, MethodId};
use super::value::ValueKind;
use crate::model::{Address, ConstantIndex};

/// An index into a method's instructions.
pub type InstructionIndex = u16;

/// One bytecode. Variants without a comment have the JVM specification's names and effects.
#[derive(Clone, Copy, Debug, PartialEq)]
#[rustfmt::skip]
pub enum Instruction {
    Nop,
    /// Pushes null, an `int` or a `float`.
    Push(u32),
    PushWide(u64),
    /// Pushes the object at this index of the interpreter's roots.
    PushRoot(u32),
    Load(u16), LoadWide(u16), Store(u16), StoreWide(u16),
    Increment { slot: u16, amount: i16 },
    LoadElement(ValueKind), StoreElement(ValueKind), ArrayLength,
    Pop(u8), Dup, Swap,
    /// Copies the top `count` slots to below the top `depth`.
    DupBelow { count: u8, depth: u8 },
    Iadd, Ladd, Fadd, Dadd, Isub, Lsub, Fsub, Dsub, Imul, Lmul, Fmul, Dmul,
    Idiv, Ldiv, Fdiv, Ddiv, Irem, Lrem, Frem, Drem, Ineg, Lneg, Fneg, Dneg,
    Ishl, Lshl, Ishr, Lshr, Iushr, Lushr, Iand, Land, Ior, Lor, Ixor, Lxor,
    I2l, I2f, I2d, L2i, L2f, L2d, F2i, F2l, F2d, D2i, D2l, D2f, I2b, I2c, I2s,
    Lcmp, Fcmpl, Fcmpg, Dcmpl, Dcmpg,
    /// Compares an `int` with zero, or a reference with null.
    If(Condition, InstructionIndex),
    /// Compares two `int`s.
    IfCompare(Condition, InstructionIndex),
    /// Compares two references.
    IfIdentity(Condition, InstructionIndex),
    Goto(InstructionIndex), Jsr(InstructionIndex), Ret(u16),
    /// The index of a [`SwitchTable`].
    Switch(u16),
    Return(ValueKind),
    Athrow, MonitorEnter, MonitorExit,

    /// An instruction with a symbolic operand. Its first execution replaces it by one of those below.
    Unresolved(SymbolicOperation, ConstantIndex),
    GetStatic(ValueKind, Address), PutStatic(ValueKind, Address),
    /// The operand is the field's offset.
    GetField(ValueKind, u32), PutField(ValueKind, u32),
    InvokeStatic(MethodId),
    /// A call with a receiver and a known target.
    InvokeDirect(MethodId),
    InvokeVirtual(MethodId),
    /// A linked call site: pushes the root `appendix`, if there is one, and calls `adapter`.
    InvokeAdapter { adapter: MethodId, appendix: Option<u32> },
    New(ClassId),
    /// `class` is the array's, and `dimension_count` lengths are on the stack.
    NewArray { class: ClassId, dimension_count: u8 },
    CheckCast(ClassId), InstanceOf(ClassId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub enum SymbolicOperation {
    LoadConstant, GetStatic, PutStatic, GetField, PutField,
    InvokeVirtual, InvokeSpecial, InvokeStatic, InvokeInterface, InvokeDynamic,
    New, CheckCast, InstanceOf,
    /// The operand is the element's type code, not a pool index.
    NewPrimitiveArray,
    NewReferenceArray,
    NewMultiArray { dimension_count: u8 },
}

/// The orderings for which a branch is taken: a bit each for less, equal and greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(u8);

impl Condition {
    /// `eq`, `ne`, `lt`, `ge`, `gt` and `le`, in the order of their opcodes.
    pub const ALL: [Condition; 6] = [
        Condition(0b010),
        Condition(0b101),
        Condition(0b001),
        Condition(0b110),
        Condition(0b100),
        Condition(0b011),
    ];

    /// Compares two slots. Rotation puts an `int`'s sign first and keeps references distinct.
    #[inline(always)]
    pub fn is_true(self, left: u64, right: u64) -> bool {
        let ordering = (left.rotate_left(32) as i64).cmp(&(right.rotate_left(32) as i64));
        self.0 >> (ordering as i8 + 1) & 1 != 0
    }
}

/// The cases of a `tableswitch` or `lookupswitch`.
#[derive(Debug)]
pub struct SwitchTable {
    /// Sorted by key.
    pub cases: Vec<(i32, InstructionIndex)>,
    pub default: InstructionIndex,
}

impl SwitchTable {
    #[inline]
    pub fn find_target(&self, key: i32) -> InstructionIndex {
        let first_key = self.cases.first().map_or(0, |case| case.0);
        match self.cases.get(key.wrapping_sub(first_key) as usize) {
            Some(&(dense_key, target)) if dense_key == key => target,
            _ => (self.cases.binary_search_by_key(&key, |case| case.0))
                .map_or(self.default, |index| self.cases[index].1),
        }
    }
}
