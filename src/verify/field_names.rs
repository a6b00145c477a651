//! Names the fields that a method's instructions access, from the types of the proof.
//!
//! An access has a name only if the class of its object and its offset are both proved.

use super::check::lower_decoded_method;
use super::dataflow::DataflowResult;
use super::lowered_method::LoweredMethod;
use super::ops::Opcode;
use super::proof::{AccessFacts, ProcessFacts};
use crate::analysis::DecodedMethod;
use crate::analysis::layout_constraints::LayoutConstraints;
use crate::model::{Address, Compiler, Method, VmProcess};
use std::collections::BTreeMap;
use std::ops::Range;

const MARK_WORD_SIZE: u32 = 8;

/// Names the fields of the methods of one process.
pub struct FieldNamer<'a> {
    facts: ProcessFacts<'a>,
    constraints: LayoutConstraints,
}

impl<'a> FieldNamer<'a> {
    pub fn new(process: &'a VmProcess) -> FieldNamer<'a> {
        let constraints = LayoutConstraints::from_vm_facts(&process.facts);
        FieldNamer { facts: ProcessFacts::new(process), constraints }
    }

    /// By pc, what each instruction accesses, such as `HashMap.table` or `array length`. It is
    /// empty if the input has no field layouts, or `method` cannot be analyzed.
    pub fn name_accesses(&self, method: &Method) -> BTreeMap<Address, String> {
        let is_supported = matches!(method.header.compiler, Compiler::C1 | Compiler::C2);
        if !self.facts.has_layouts || !is_supported || method.unusable_reason.is_some() {
            return BTreeMap::new();
        }
        let decoded = DecodedMethod::new(method.clone(), self.facts.process);
        self.try_name_accesses(&decoded).unwrap_or_default()
    }

    fn try_name_accesses(&self, decoded: &DecodedMethod) -> Option<BTreeMap<Address, String>> {
        let classes = &self.facts.process.classes;
        let lowered = lower_decoded_method(decoded, &self.constraints, classes).ok()?;
        let solution = DataflowResult::compute(&lowered, &self.facts).ok()?.solution;
        let names = solution.accesses.iter_enumerated().filter_map(|(op_index, facts)| {
            let Opcode::Access(access) = lowered.ops[op_index].opcode else { return None };
            let name = self.name_access(&lowered, facts.as_ref()?, access.size)?;
            Some((lowered.get_instruction(op_index).pc, name))
        });
        Some(names.collect())
    }

    fn name_access(
        &self,
        lowered: &LoweredMethod,
        facts: &AccessFacts,
        size: u8,
    ) -> Option<String> {
        let (holder, offset) = (facts.holder?, u32::try_from(facts.object_offset?).ok()?);
        let header_size = lowered.layout.headers?.get_size() as u32;
        let range = offset..offset + u32::from(size);
        let classes = &self.facts.classes;
        let names: Vec<_> = match facts.mirrored_class {
            _ if range.is_empty() => return None,
            _ if range.end <= MARK_WORD_SIZE => return Some("mark word".to_owned()),
            _ if range == (MARK_WORD_SIZE..header_size) => return Some("klass pointer".to_owned()),
            _ if holder.get_element().is_some() => {
                return (range == (header_size..header_size + 4))
                    .then(|| "array length".to_owned());
            }
            Some(class) => {
                let class_name = classes.iter_ancestor_names(class).next()?;
                self.iter_field_names(class_name, true, &range).collect()
            }
            None => (classes.iter_ancestor_names(holder))
                .flat_map(|class_name| self.iter_field_names(class_name, false, &range))
                .collect(),
        };
        (!names.is_empty()).then(|| names.join(", "))
    }

    /// The fields of `class_name` that start in `range`, each with the class's simple name.
    fn iter_field_names(
        &self,
        class_name: &str,
        is_static: bool,
        range: &Range<u32>,
    ) -> impl Iterator<Item = String> {
        let simple_name = class_name.rsplit('.').next().unwrap_or(class_name);
        (self.facts.process.classes[class_name].fields.iter())
            .filter(move |field| field.is_static == is_static)
            .filter(|field| field.offset.is_some_and(|offset| range.contains(&offset)))
            .map(move |field| format!("{simple_name}.{}", field.name))
    }
}
