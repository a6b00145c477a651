//! Selects the methods to verify.

use crate::model::Header;
use crate::read::{Dump, SelectError, Selection};
use crate::verify::Options;

/// `selection`, completed by that of the scenario.
pub(super) fn merge_selection(selection: &Selection, options: &Options) -> Selection {
    match &options.scenario {
        Some(scenario) => scenario.merge_selection(selection.clone()),
        None => selection.clone(),
    }
}

/// The indexes of the methods to verify. A scenario applies to one method, so it restricts
/// `selection` to the versions of that method.
pub fn select_methods(
    dump: &Dump,
    selection: &Selection,
    options: &Options,
) -> Result<Vec<usize>, SelectError> {
    let headers = dump.headers();
    let mut indexes = dump.select(&merge_selection(selection, options));
    if let Some(scenario) = options.scenario.as_ref().filter(|_| !indexes.is_empty()) {
        let Header { name, descriptor, .. } =
            &headers[scenario.select(dump, selection.clone())?.index];
        indexes.retain(|&index| {
            headers[index].name == *name && headers[index].descriptor == *descriptor
        });
    }
    if let Some(address) = options.selected_address {
        // The return address of a final call is the end of the code.
        let covers = |header: &Header| (header.code.start..=header.code.end).contains(&address);
        indexes.retain(|&index| covers(&headers[index]));
    }
    Ok(indexes)
}
