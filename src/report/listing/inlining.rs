//! The tree of the methods that a compiled method inlines.
//!
//! It is built from scopes, so it lacks an inlined method for which the compiler recorded none.

use crate::model::Method;
use crate::report::text::{Style, Text};
use serde::Serialize;
use std::collections::BTreeSet;

/// HotSpot inlines less deeply, but a damaged input may have any depth.
const MAX_DEPTH: usize = 64;

/// An inlined call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct InlinedCall<'a> {
    /// 1 if the compiled method itself makes the call.
    pub depth: usize,
    /// The bytecode index of the call in its caller.
    pub bci: i32,
    /// The line of the call in its caller.
    pub line: Option<u32>,
    /// The callee.
    pub method: &'a str,
}

/// The calls in preorder, and those of one caller by bytecode index.
pub fn list_inlined_calls(method: &Method) -> Vec<InlinedCall<'_>> {
    let mut paths = BTreeSet::new();
    for pc_desc in &method.pc_descs {
        let calls = pc_desc.scope.frames.array_windows().rev().zip(1..=MAX_DEPTH);
        let path: Vec<_> = calls
            .map(|([callee, caller], depth)| InlinedCall {
                depth,
                bci: caller.bci,
                line: caller.line,
                method: &callee.method,
            })
            .collect();
        paths.extend((1..=path.len()).map(|length| path[..length].to_vec()));
    }
    paths.into_iter().filter_map(|mut path| path.pop()).collect()
}

/// One line for each inlined call, indented by `indent` and by its depth.
pub fn render_inlining_tree(method: &Method, indent: usize) -> Text {
    let mut text = Text::new();
    for InlinedCall { depth, bci, line, method } in list_inlined_calls(method) {
        let position = line.map_or(format!("bci {bci}"), |line| format!("line {line}"));
        text.pad_to(indent + 2 * (depth - 1)).push_styled(Style::Source, method);
        text.push_styled(Style::Faint, format_args!(" at {position}")).end_line();
    }
    text
}
