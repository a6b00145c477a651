//! The assumptions about the class hierarchy under which an nmethod was compiled.

use super::Nmethod;
use crate::capture::error::{CaptureError, Result, check};
use crate::capture::hotspot::knowledge::{DependencyFormat, DependencyType};
use crate::capture::hotspot::{klasses::Klass, stream::CompressedStream};
use crate::model::{Address, Method, MethodDependency, SubtypeDependency};
use std::rc::Rc;

/// In a dependency's first byte: its context is the holder of its method, and is omitted.
const DEFAULT_CONTEXT_BIT: u8 = 1 << 4;
const CHECK: &str = "each dependency has a known type and arguments of their kinds";

/// A context, and the class that each of its instances is an instance of.
struct KlassPair([Rc<Klass>; 2]);

impl PartialEq for KlassPair {
    fn eq(&self, other: &KlassPair) -> bool {
        self.0.iter().zip(&other.0).all(|(left, right)| Rc::ptr_eq(left, right))
    }
}

/// The rows of a dependency table that the model keeps.
#[derive(Default, PartialEq)]
struct Dependencies {
    subtypes: Vec<KlassPair>,
    /// The klass of a context, and the one `Method` that its instances select.
    unique_methods: Vec<(Address, Address)>,
}

impl Nmethod<'_> {
    /// Adds nothing to `method` if the table cannot be decoded: a proof then has fewer facts, and no
    /// wrong one.
    pub(super) fn add_dependencies(&self, method: &mut Method) {
        let bytes = self.jvm.vm.memory.read_range(self.sections.dependencies.clone());
        let Ok(dependencies) = bytes.and_then(|bytes| {
            let formats = &self.jvm.encodings.dependencies;
            formats.decode(|format| self.decode_dependencies(&bytes, format))
        }) else {
            return;
        };
        for KlassPair(klasses) in dependencies.subtypes {
            klasses.iter().for_each(|klass| self.roots.borrow_mut().add_klass(klass));
            let [context, subtype] = klasses.map(|klass| klass.java_type.clone());
            let dependency = SubtypeDependency { context, subtype };
            if !method.subtype_dependencies.contains(&dependency) {
                method.subtype_dependencies.push(dependency);
            }
        }
        let describe_row = |(context, unique_method)| {
            Some(MethodDependency {
                context: self.jvm.heap.klasses.get(context).ok()?.java_type.clone(),
                method: self.jvm.methods.get_method(unique_method).ok()?.reference.clone(),
            })
        };
        method.method_dependencies =
            dependencies.unique_methods.into_iter().map(describe_row).collect();
    }

    /// Each row is a type byte and the indexes of its arguments. Zero bytes end the table.
    fn decode_dependencies(&self, bytes: &[u8], format: DependencyFormat) -> Result<Dependencies> {
        let mut stream = CompressedStream::new(bytes, 0, self.jvm.encodings.stream);
        let mut dependencies = Dependencies::default();
        while stream.get_rest().first().is_some_and(|&code| code != 0) {
            let code = stream.read_byte()?;
            let index = usize::from(code & !DEFAULT_CONTEXT_BIT).wrapping_sub(1);
            let &(dependency_type, kinds) = format.get(index).ok_or(CaptureError::Check(CHECK))?;
            let has_default_context = code & DEFAULT_CONTEXT_BIT != 0;
            // A method stands for its holder.
            let (mut klasses, mut first_method) = (Vec::new(), None);
            for kind in kinds.bytes().skip(has_default_context.into()) {
                let index = stream.read_unsigned()?;
                match kind {
                    b'k' => klasses.push(self.jvm.heap.klasses.get(self.read_metadata(index)?)?),
                    b'm' => {
                        let method = self.read_metadata(index)?;
                        first_method.get_or_insert(method);
                        klasses.push(self.jvm.methods.read_holder(method)?);
                    }
                    _ => {}
                }
            }
            if let (DependencyType::Unique, Some(method)) = (dependency_type, first_method) {
                dependencies.unique_methods.push((klasses[0].address, method));
            }
            match (dependency_type, &klasses[..]) {
                (DependencyType::Leaf, [leaf]) => {
                    dependencies.subtypes.push(KlassPair([leaf.clone(), leaf.clone()]))
                }
                (DependencyType::Unique, [context, subtype, ..])
                    if !has_default_context
                        && !context.iter_ancestors().any(|klass| Rc::ptr_eq(klass, subtype)) =>
                {
                    dependencies.subtypes.push(KlassPair([context.clone(), subtype.clone()]));
                }
                _ => {}
            }
        }
        let padding = stream.get_rest();
        check(padding.len() <= 8 && padding.iter().all(|&byte| byte == 0), CHECK)
            .map(|()| dependencies)
    }
}
