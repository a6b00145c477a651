//! Matches a compiled method's scopes with bytecode, and adds descriptors, callees, locals and
//! catch types.
//!
//! A dump names a frame's method without its descriptor, and the class path may have other versions
//! than the JVM loaded. So an overload is accepted only if it is the only one that matches the
//! frame's bci, line and instruction, and a class that contradicts any frame is discarded.

use super::bytecode::{CoveringRow, sort_in_search_order};
use super::class_path::ClassPath;
use super::definition::{ClassDefinition, FrameOperation, Instruction, MethodBody, is_static};
use crate::arch::idioms::CALL_SIZE;
use crate::model::*;
use crate::read::ReadError;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// Signature-polymorphic methods are linked to adapters with different parameters.
const SIGNATURE_POLYMORPHIC_HOLDERS: [&str; 2] =
    ["java.lang.invoke.MethodHandle", "java.lang.invoke.VarHandle"];

/// A frame's method, and the instructions that the frame may be executing.
struct FrameMatch<'a> {
    method: &'a DeclaredMethod,
    body: &'a MethodBody,
    instructions: Vec<&'a Instruction>,
}

/// The holders of one compiled method's frames that are on the class path and match the dump.
pub struct BytecodeMatcher<'a> {
    class_path: &'a ClassPath,
    /// Keyed by the qualified name of the frame's method.
    classes: FxHashMap<Arc<str>, Option<Arc<ClassDefinition>>>,
}

fn iter_frames(
    scope: &ScopeDesc,
) -> impl DoubleEndedIterator<Item = (&SourceFrame, FrameOperation<'_>)> {
    let get_operation = |depth| {
        if depth == 0 {
            FrameOperation::Bytecode(scope.bytecode.as_deref())
        } else {
            FrameOperation::InlinedCall
        }
    };
    scope.frames.iter().enumerate().map(move |(depth, frame)| (frame, get_operation(depth)))
}

fn split_method_name(name: &str) -> (&str, &str) {
    let (holder, simple_name) = name.rsplit_once(':').unwrap_or_default();
    (holder.strip_suffix(':').unwrap_or(holder), simple_name)
}

fn get_only_item<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

impl<'a> BytecodeMatcher<'a> {
    pub fn new(class_path: &'a ClassPath, method: &Method) -> Result<Self, ReadError> {
        let iter_all_frames =
            || method.pc_descs.iter().flat_map(|pc_desc| iter_frames(&pc_desc.scope));
        let mut matcher = BytecodeMatcher { class_path, classes: FxHashMap::default() };
        for name in iter_all_frames().map(|frame| &frame.0.method).chain([&method
            .header
            .name
            .as_str()
            .into()])
        {
            if !matcher.classes.contains_key(name) {
                matcher
                    .classes
                    .insert(name.clone(), class_path.find_class(split_method_name(name).0)?);
            }
        }
        // Inlining repeats the outer frames many times.
        let mut seen = FxHashSet::default();
        for (frame, operation) in iter_all_frames().filter(|&frame| seen.insert(frame)) {
            if matcher.classes[&frame.method].is_some()
                && matcher.find_matches(frame, operation).is_empty()
            {
                let same_class = matcher.classes.iter_mut().filter(|entry| {
                    split_method_name(entry.0).0 == split_method_name(&frame.method).0
                });
                same_class.for_each(|entry| *entry.1 = None);
            }
        }
        Ok(matcher)
    }

    fn iter_overloads(&self, name: &str) -> impl Iterator<Item = (&DeclaredMethod, &MethodBody)> {
        let (class, simple_name) =
            (self.classes.get(name).into_iter().flatten(), split_method_name(name).1);
        class
            .flat_map(|class| class.class.methods.iter().zip(&class.bodies))
            .filter(move |overload| overload.0.name == simple_name)
    }

    fn find_matches(&self, frame: &SourceFrame, operation: FrameOperation) -> Vec<FrameMatch<'_>> {
        let build_match = |(method, body)| FrameMatch {
            method,
            body,
            instructions: MethodBody::find_candidates(body, frame, operation),
        };
        self.iter_overloads(&frame.method)
            .map(build_match)
            .filter(|frame_match| !frame_match.instructions.is_empty())
            .collect()
    }

    /// Returns the declaration of `method`, if exactly one overload matches.
    pub fn find_compiled_method(&self, method: &Method) -> Option<&DeclaredMethod> {
        let header = &method.header;
        if header.compiler == Compiler::Native
            && SIGNATURE_POLYMORPHIC_HOLDERS.contains(&header.holder())
        {
            return None;
        }
        let iter_outermost_frames =
            || method.pc_descs.iter().filter_map(|pc_desc| iter_frames(&pc_desc.scope).next_back());
        let is_match = |&(declared, body): &(&DeclaredMethod, &MethodBody)| {
            header.descriptor.as_ref().is_none_or(|expected| *expected == declared.descriptor)
                && method.is_static.is_none_or(|expected| expected == is_static(declared))
                && body.instructions.is_empty() == (header.compiler == Compiler::Native)
                && iter_outermost_frames()
                    .all(|(frame, operation)| !body.find_candidates(frame, operation).is_empty())
        };
        get_only_item(self.iter_overloads(&header.name).filter(is_match))
            .map(|frame_match| frame_match.0)
    }

    /// Returns a match for each frame, innermost first. The caller's method reference selects among
    /// overloads.
    fn resolve_scope<'s>(
        &'s self,
        scope: &ScopeDesc,
        mut expected: Option<&'s Descriptor>,
    ) -> Vec<Option<FrameMatch<'s>>> {
        let mut matches = Vec::new();
        for (frame, operation) in iter_frames(scope).rev() {
            let mut candidates = self.find_matches(frame, operation);
            if candidates.len() > 1 {
                candidates.retain(|frame_match| Some(&frame_match.method.descriptor) == expected);
            }
            let frame_match = get_only_item(candidates);
            expected = frame_match
                .as_ref()
                .and_then(FrameMatch::get_callee)
                .map(|callee| &callee.descriptor);
            matches.push(frame_match);
        }
        matches.reverse();
        matches
    }

    /// Fills in the fields that `method` lacks. Values from the input are never replaced.
    pub fn enrich(&self, method: &mut Method) {
        if let Some(declared) = self.find_compiled_method(method) {
            method.header.descriptor = Some(declared.descriptor.clone());
            method.is_static = Some(is_static(declared));
        }
        let descriptor = method.header.descriptor.clone();
        let resolve_scope = |method: &Method, pc| {
            method
                .find_scope(pc)
                .map(|scope| self.resolve_scope(scope, descriptor.as_ref()))
                .unwrap_or_default()
        };
        for index in 0..method.safepoints.len() {
            let pc = method.safepoints[index].pc;
            let (matches, callee) = (resolve_scope(method, pc), find_call_dispatch(method, pc));
            let is_at_bytecode: Vec<_> = method
                .find_scope(pc)
                .iter()
                .flat_map(|scope| &scope.frames)
                .map(|frame| frame.bci >= 0)
                .collect();
            let safepoint = &mut method.safepoints[index];
            if safepoint.callee.is_none() && is_at_bytecode.first() == Some(&true) {
                safepoint.callee = matches[0]
                    .as_ref()
                    .zip(callee)
                    .and_then(|(frame_match, dispatch)| self.resolve_callee(frame_match, dispatch));
            }
            let values =
                safepoint.values.iter_mut().filter(|values| values.frames.len() == matches.len());
            for ((frame, frame_match), is_at_bytecode) in
                values.flat_map(|values| &mut values.frames).zip(&matches).zip(is_at_bytecode)
            {
                if let Some(frame_match) = frame_match.as_ref().filter(|_| is_at_bytecode) {
                    frame.declared = frame_match.body.collect_locals(&frame_match.instructions);
                }
            }
        }
        let add_catch_types = |handlers: &[Handler]| {
            let lacks_catch_types = handlers.iter().any(|handler| handler.catches.is_none());
            let rows = lacks_catch_types
                .then(|| collect_covering_rows(&resolve_scope(method, handlers[0].from), handlers))
                .flatten();
            rows.map_or_else(|| handlers.to_vec(), |rows| sort_in_search_order(handlers, rows))
        };
        let handlers = method
            .handlers
            .as_ref()
            .map(|all| all.chunk_by(|a, b| a.from == b.from).flat_map(add_catch_types).collect());
        method.handlers = handlers;
    }

    /// Resolves the call's method reference to the nearest superclass that declares it.
    fn resolve_callee(&self, frame_match: &FrameMatch, dispatch: Dispatch) -> Option<MethodRef> {
        let referenced = frame_match
            .get_callee()
            .filter(|callee| !SIGNATURE_POLYMORPHIC_HOLDERS.contains(&callee.holder.as_str()))?;
        if frame_match.instructions[0].text.starts_with("invokestatic")
            != (dispatch == Dispatch::Static)
        {
            return None;
        }
        let declares_method = |class: &Arc<ClassDefinition>| {
            class.class.methods.iter().any(|method| {
                method.name == referenced.name && method.descriptor == referenced.descriptor
            })
        };
        let declaring = self.class_path.iter_superclasses(&referenced.holder).find(declares_method);
        Some(MethodRef {
            holder: declaring.map_or(referenced.holder.clone(), |class| class.name.clone()),
            ..referenced.clone()
        })
    }
}

impl<'a> FrameMatch<'a> {
    /// Returns the callee, if it is the same for all candidate instructions.
    fn get_callee(&self) -> Option<&'a MethodRef> {
        let first = self.instructions.first()?.callee.as_deref()?;
        self.instructions
            .iter()
            .all(|other| other.callee.as_deref() == Some(first))
            .then_some(first)
    }
}

/// Returns the dispatch kind of the Java call whose return address is `pc`.
fn find_call_dispatch(method: &Method, pc: Address) -> Option<Dispatch> {
    method.get_relocations(pc.saturating_sub(CALL_SIZE)..pc).iter().find_map(|row| match row.kind {
        RelocationKind::JavaCall(dispatch) => Some(dispatch),
        _ => None,
    })
}

/// Returns the exception table entries that cover a safepoint, if every frame with a handler is
/// matched.
fn collect_covering_rows(
    matches: &[Option<FrameMatch>],
    handlers: &[Handler],
) -> Option<Vec<CoveringRow>> {
    let mut rows = Vec::new();
    for scope_depth in 0..=handlers.iter().map(|handler| handler.scope_depth).max()? {
        let frame_match = matches
            .get(scope_depth as usize)?
            .as_ref()
            .filter(|frame_match| frame_match.body.has_bytecode_indexes)?;
        let table = frame_match
            .body
            .exception_table
            .iter()
            .filter(|row| row.range.contains(&frame_match.instructions[0].position));
        rows.extend(table.map(|row| CoveringRow {
            scope_depth,
            handler: row.handler,
            catches: row.catches.clone(),
        }));
    }
    Some(rows)
}
