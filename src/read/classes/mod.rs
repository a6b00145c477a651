//! Implements `--classes`, which supplements any input with data from class files.
//!
//! It adds omitted descriptors, callees, catch types, the names and types of locals, and each
//! class's fields, supertypes and source file. Values from the input are never replaced, and
//! ambiguous values stay unknown. Class files have no field offsets.

pub mod bytecode;
mod class_code;
mod class_file;
mod class_path;
mod definition;
mod jimage;
mod listing;
mod matching;
mod normalize;

pub use class_code::parse_class_code;
pub use class_path::{ClassFile, ClassPath};

use super::{InputFormat, ReadError, Selection};
use crate::model::*;
use matching::BytecodeMatcher;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use std::{path::PathBuf, sync::Arc};

struct EnrichedInput {
    inner: Box<dyn InputFormat>,
    /// Indexed by `Header::run`.
    class_paths: Vec<Arc<ClassPath>>,
    headers: Vec<Header>,
    runs: Vec<VmProcess>,
}

/// Wraps `inner` to add data from the directories, archives, JDKs and listings in `paths`.
///
/// Methods outside `selection` are not parsed, and contribute no descriptors or classes.
pub fn enrich(
    inner: Box<dyn InputFormat>,
    paths: &[PathBuf],
    selection: &Selection,
) -> Result<Box<dyn InputFormat>, ReadError> {
    if paths.is_empty() {
        return Ok(inner);
    }
    let standard = Arc::new(ClassPath::open(paths)?);
    let preview = Arc::new(standard.with_preview());
    let select_class_path = |run| match is_preview_run(&*inner, run, &standard) {
        true => preview.clone(),
        false => standard.clone(),
    };
    let class_paths: Vec<_> = (0..inner.runs().len()).map(select_class_path).collect();
    // Headers and processes are returned by reference, so they are completed eagerly.
    let selection = selection.without_descriptor();
    let is_selected = selection.build_matcher();
    let scan_method = |(index, header): (usize, &Header)| {
        let Some(Ok(mut method)) = is_selected(header).then(|| inner.method(index)) else {
            return Ok((header.clone(), FxHashSet::default(), Vec::new()));
        };
        BytecodeMatcher::new(&class_paths[header.run], &method)?.enrich(&mut method);
        let names = collect_referenced_classes(&method);
        let literals = find_literals(&class_paths[header.run], &method, &names);
        Ok((Header { descriptor: method.header.descriptor, ..header.clone() }, names, literals))
    };
    let scanned: Vec<_> = inner
        .headers()
        .par_iter()
        .enumerate()
        .map(scan_method)
        .collect::<Result<_, ReadError>>()?;
    let (mut runs, mut headers) = (inner.runs().to_vec(), Vec::new());
    for (header, names, literals) in scanned {
        runs[header.run].literals.extend(literals);
        add_classes(&class_paths[header.run], names, &mut runs[header.run].classes)?;
        headers.push(header);
    }
    Ok(Box::new(EnrichedInput { inner, class_paths, headers, runs }))
}

/// Whether the JVM of `run` had `--enable-preview`, and so loaded the preview versions of the JDK's
/// classes. A JVM without that option refuses a class file that uses preview features.
fn is_preview_run(input: &dyn InputFormat, run: usize, class_path: &ClassPath) -> bool {
    let VmProcess { facts, classes, .. } = &input.runs()[run];
    let mut headers = input.headers().iter().filter(|header| header.run == run);
    class_path.has_preview_classes()
        && (facts.constants.get(super::PREVIEW_FLAG) == Some(&1)
            || classes.values().flat_map(|class| &class.loaded).any(|it| it.value_layout.is_some())
            || headers.any(|header| class_path.requires_preview(header.holder())))
}

impl InputFormat for EnrichedInput {
    fn headers(&self) -> &[Header] {
        &self.headers
    }

    fn runs(&self) -> &[VmProcess] {
        &self.runs
    }

    fn method(&self, index: usize) -> Result<Method, ReadError> {
        let mut method = self.inner.method(index)?;
        BytecodeMatcher::new(&self.class_paths[method.header.run], &method)?.enrich(&mut method);
        Ok(method)
    }

    fn get_crash_pc(&self, run: usize) -> Option<Address> {
        self.inner.get_crash_pc(run)
    }

    fn get_class_path(&self, run: usize) -> Option<&ClassPath> {
        self.class_paths.get(run).map(Arc::as_ref)
    }

    fn find_truncated_method(&self) -> Option<usize> {
        self.inner.find_truncated_method()
    }
}

/// Returns the class name of `kind`, or of its innermost element type.
fn get_element_class(kind: &JavaType) -> Option<&str> {
    match kind {
        JavaType::Object(name) => Some(name),
        _ => get_element_class(kind.element()?),
    }
}

fn collect_referenced_classes(method: &Method) -> FxHashSet<String> {
    let frames = method.pc_descs.iter().flat_map(|pc_desc| &pc_desc.scope.frames);
    let inlined: FxHashSet<&str> = frames.map(|frame| &*frame.method).collect();
    let inlined = inlined.into_iter().filter_map(|name| Some(name.rsplit_once("::")?.0));
    let callees = method
        .safepoints
        .iter()
        .filter_map(|safepoint| Some(safepoint.callee.as_ref()?.holder.as_str()));
    let signature = method
        .header
        .descriptor
        .iter()
        .flat_map(|descriptor| descriptor.parameters.iter().chain([&descriptor.result]));
    let embedded = method.relocations.rows.iter().filter_map(|row| match &row.kind {
        RelocationKind::Metadata(Metadata::Klass(kind))
        | RelocationKind::Oop(Some(ConstantOop {
            detail: Some(ConstantDetail::Mirror(kind)),
            ..
        }))
        | RelocationKind::Oop(Some(ConstantOop { class: kind, .. })) => Some(kind),
        _ => None,
    });
    let caught = method.handlers.iter().flatten().filter_map(|handler| match &handler.catches {
        Some(CatchType::Class(name)) => Some(name.as_str()),
        _ => None,
    });
    let types = signature.chain(embedded).filter_map(get_element_class);
    let names: FxHashSet<_> =
        inlined.chain(callees).chain(types).chain(caught).chain([method.header.holder()]).collect();
    names.into_iter().map(str::to_owned).collect()
}

/// The string constants of `method` that are literals in one of the classes `names`.
fn find_literals(
    class_path: &ClassPath,
    method: &Method,
    names: &FxHashSet<String>,
) -> Vec<String> {
    let strings = method.relocations.rows.iter().filter_map(|row| match &row.kind {
        RelocationKind::Oop(Some(ConstantOop {
            detail: Some(ConstantDetail::Text(text)), ..
        })) => Some(text),
        _ => None,
    });
    let is_literal = |text: &&String| {
        names.iter().any(
            |name| matches!(class_path.find_class(name), Ok(Some(class)) if class.literals.contains(*text)),
        )
    };
    strings.filter(is_literal).cloned().collect()
}

/// Adds the classes, their supertypes, and the types of their instances' fields.
fn add_classes(
    class_path: &ClassPath,
    names: FxHashSet<String>,
    classes: &mut Classes,
) -> Result<(), ReadError> {
    let mut pending = Vec::from_iter(names);
    while let Some(name) = pending.pop() {
        if !classes.contains_key(&name)
            && let Some(definition) = class_path.find_class(&name)?
        {
            let class = &definition.class;
            let field_classes = class
                .fields
                .iter()
                .filter(|field| !field.is_static)
                .filter_map(|field| get_element_class(&field.field_type));
            pending.extend(
                class
                    .superclass
                    .iter()
                    .chain(&class.interfaces)
                    .cloned()
                    .chain(field_classes.map(str::to_owned)),
            );
            classes.insert(name, class.clone());
        }
    }
    Ok(())
}
