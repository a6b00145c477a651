//! Scans a dump for the layout constraints that one method's code does not show.

use crate::analysis::DecodedMethod;
use crate::analysis::layout_constraints::{FlatLattice, LayoutConstraints};
use crate::model::{Compiler, Descriptor, Header, JavaType};
use crate::read::Dump;

/// How many other methods are searched for what one method's code does not show.
const MAX_INSPECTED_METHODS: usize = 48;

/// What the input states about a process, and what its methods show. Other versions of the method at
/// `method_index` are inspected first.
pub fn collect_layout_constraints(
    dump: &Dump,
    process_index: usize,
    method_index: usize,
) -> LayoutConstraints {
    let process = &dump.runs()[process_index];
    let mut constraints = LayoutConstraints::from_vm_facts(&process.facts);
    let headers = dump.headers();
    let name = &headers[method_index].name;
    let is_useful = |&index: &usize| {
        headers[index].run == process_index
            && matches!(headers[index].compiler, Compiler::C1 | Compiler::C2)
    };
    let versions = (0..headers.len()).filter(|&index| headers[index].name == *name);
    let may_touch_objects = |header: &Header| {
        let has_references =
            |d: &Descriptor| d.parameters.iter().chain([&d.result]).any(JavaType::is_reference);
        header.bare_name() == "<init>" || header.descriptor.as_ref().is_none_or(has_references)
    };
    let others = (0..headers.len())
        .filter(|&index| headers[index].name != *name && may_touch_objects(&headers[index]));
    for index in versions.chain(others).filter(is_useful).take(MAX_INSPECTED_METHODS) {
        // Wide references may yet turn out to be colored.
        let may_be_colored = constraints.get_possible_oop_shifts() == [None]
            && constraints.color_shift == FlatLattice::Bottom
            && process.facts.collector.is_none();
        if constraints.is_determined() && !may_be_colored {
            break;
        }
        if let Some(method) =
            dump.method(index).ok().filter(|method| method.unusable_reason.is_none())
        {
            constraints.merge(&DecodedMethod::new(method, process).vm_info.constraints);
        }
    }
    constraints
}
