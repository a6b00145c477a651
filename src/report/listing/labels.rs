//! Labels for entry points and branch targets.

use crate::ir::{Code, Instruction};
use crate::model::{Address, Method};
use std::collections::{BTreeMap, BTreeSet};

/// Names each entry point by its role, and other targets `L1`, `L2` in address order.
pub fn assign_labels(method: &Method, code: &Code) -> BTreeMap<Address, String> {
    let entries = &method.entries;
    let verified_name = if method.header.osr_bci.is_some() { "osr_entry" } else { "entry" };
    let entry_points = [
        (entries.stubs, "stubs"),
        (entries.exception_handler, "exception_handler"),
        (entries.deopt_handler, "deopt_handler"),
        (entries.unverified, "unverified_entry"),
        (Some(entries.verified), verified_name),
    ];
    let scalarized = entries.scalarized.iter().map(|entry| match entry.has_buffered_receiver {
        true => (Some(entry.address), "scalarized_arguments_entry"),
        false => (Some(entry.address), "scalarized_entry"),
    });
    let mut labels: BTreeMap<Address, String> = scalarized
        .chain(entry_points)
        .filter_map(|(pc, name)| Some((pc?, name.to_owned())))
        .collect();
    let jump_table_targets = method
        .constants
        .get_range()
        .step_by(8)
        .filter_map(|address| method.constants.read_word(address));
    let targets: BTreeSet<Address> = (code.instructions.iter())
        .filter_map(Instruction::get_direct_target)
        .chain(jump_table_targets)
        .chain(method.handlers.iter().flatten().map(|handler| handler.to))
        .chain(method.implicit_exceptions.rows.iter().map(|row| row.continuation))
        .filter(|pc| code.find_instruction(*pc).is_some() && !labels.contains_key(pc))
        .collect();
    labels.extend(targets.into_iter().zip(1..).map(|(pc, number)| (pc, format!("L{number}"))));
    labels
}
