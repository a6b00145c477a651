//! HotSpot's rules for bytecode tables, shared by the class file reader and by capture.

use crate::model::{CatchType, Handler};
use rustc_hash::FxHashSet;
use std::sync::LazyLock;

/// The JVM specification's mnemonics, in order of opcode.
const STANDARD_MNEMONICS: &str = "nop aconst_null iconst_m1 iconst_0 iconst_1 iconst_2 iconst_3 iconst_4 \
    iconst_5 lconst_0 lconst_1 fconst_0 fconst_1 fconst_2 dconst_0 dconst_1 bipush sipush ldc \
    ldc_w ldc2_w iload lload fload dload aload iload_0 iload_1 iload_2 iload_3 lload_0 lload_1 \
    lload_2 lload_3 fload_0 fload_1 fload_2 fload_3 dload_0 dload_1 dload_2 dload_3 aload_0 \
    aload_1 aload_2 aload_3 iaload laload faload daload aaload baload caload saload istore lstore \
    fstore dstore astore istore_0 istore_1 istore_2 istore_3 lstore_0 lstore_1 lstore_2 lstore_3 \
    fstore_0 fstore_1 fstore_2 fstore_3 dstore_0 dstore_1 dstore_2 dstore_3 astore_0 astore_1 \
    astore_2 astore_3 iastore lastore fastore dastore aastore bastore castore sastore pop pop2 \
    dup dup_x1 dup_x2 dup2 dup2_x1 dup2_x2 swap iadd ladd fadd dadd isub lsub fsub dsub imul lmul \
    fmul dmul idiv ldiv fdiv ddiv irem lrem frem drem ineg lneg fneg dneg ishl lshl ishr lshr \
    iushr lushr iand land ior lor ixor lxor iinc i2l i2f i2d l2i l2f l2d f2i f2l f2d d2i d2l d2f \
    i2b i2c i2s lcmp fcmpl fcmpg dcmpl dcmpg ifeq ifne iflt ifge ifgt ifle if_icmpeq if_icmpne \
    if_icmplt if_icmpge if_icmpgt if_icmple if_acmpeq if_acmpne goto jsr ret tableswitch \
    lookupswitch ireturn lreturn freturn dreturn areturn return getstatic putstatic getfield \
    putfield invokevirtual invokespecial invokestatic invokeinterface invokedynamic new newarray \
    anewarray arraylength athrow checkcast instanceof monitorenter monitorexit wide \
    multianewarray ifnull ifnonnull goto_w jsr_w";

/// Returns the mnemonic of a standard `opcode`.
pub fn get_mnemonic(opcode: u8) -> Option<&'static str> {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| STANDARD_MNEMONICS.split(' ').collect());
    NAMES.get(usize::from(opcode)).copied()
}

/// Whether `name` is that of a standard opcode.
pub fn is_mnemonic(name: &str) -> bool {
    static NAMES: LazyLock<FxHashSet<&str>> =
        LazyLock::new(|| STANDARD_MNEMONICS.split(' ').collect());
    NAMES.contains(name)
}

/// Returns the line that HotSpot assigns to `bci`. `lines` has pairs of a start bci and a line
/// number, in class file order.
pub fn find_line_number(lines: &[(i32, u32)], bci: i32) -> Option<u32> {
    // The method entry (-1) maps to bci 0. Among rows with equal bcis, an exact match takes the
    // first row, and an inexact match the last.
    let bci = if bci == -1 { 0 } else { bci };
    let find_preceding = || lines.iter().filter(|row| row.0 < bci).max_by_key(|row| row.0);
    lines.iter().find(|row| row.0 == bci).or_else(find_preceding).map(|row| row.1)
}

/// An exception table entry that covers a safepoint.
pub struct CoveringRow {
    /// The number of frames inlined into the entry's method.
    pub scope_depth: u32,
    /// The handler's bytecode index.
    pub handler: i32,
    /// The catch type.
    pub catches: CatchType,
}

/// Sorts one safepoint's `compiled` handlers in the VM's search order, and sets their catch types.
///
/// The VM searches `rows`, innermost frame first, and then looks up the handler's bci. The handler
/// with bci -1 unwinds, and so catches every remaining exception.
pub fn sort_in_search_order(
    compiled: &[Handler],
    rows: impl IntoIterator<Item = CoveringRow>,
) -> Vec<Handler> {
    let find_handler = |row: CoveringRow| {
        let handler = compiled
            .iter()
            .find(|other| (other.bci, other.scope_depth) == (row.handler, row.scope_depth))?;
        Some(Handler { catches: Some(row.catches), ..handler.clone() })
    };
    let mut ordered: Vec<_> = rows.into_iter().filter_map(find_handler).collect();
    let is_unmatched = |handler: &&Handler| {
        !ordered.iter().any(|other| (other.bci, other.to) == (handler.bci, handler.to))
    };
    let (unwind_handlers, unmatched): (Vec<_>, Vec<_>) =
        compiled.iter().filter(is_unmatched).cloned().partition(|other| other.bci == -1);
    ordered.extend(
        unwind_handlers
            .into_iter()
            .map(|handler| Handler { catches: Some(CatchType::Any), ..handler }),
    );
    ordered.extend(unmatched);
    ordered
}
