//! Lists the selected methods of files and archives.

use super::Result;
use super::event::{Event, Listener};
use super::input::{IndexedInput, InputOptions, iter_inputs};
use super::ranking::rank_methods;
use crate::read::{SelectError, Selection};
use crate::report::Format;
use crate::report::list::MethodList;
use std::path::PathBuf;

/// Renders each input's rows as it is read, so that only one input is open at a time.
pub fn list_methods(
    paths: &[PathBuf],
    options: InputOptions,
    selection: &Selection,
    format: Format,
    listener: Listener,
) -> Result<MethodList> {
    let (mut list, mut unmatched_inputs) = (MethodList::new(format), Vec::new());
    for path in paths {
        for input in iter_inputs(path, options, selection, &mut Vec::new()) {
            match input? {
                IndexedInput::MachineCode(dump) => {
                    if let Some(error) = dump.find_truncation_error() {
                        listener(Event::Warning(error.to_string()));
                        list.errors.push(error.to_string());
                    }
                    match &mut rank_methods(&dump, selection)[..] {
                        [] => unmatched_inputs.push(dump.name().to_owned()),
                        methods => list.add_methods(&dump, methods),
                    }
                }
                IndexedInput::Moar(log) => match &log.select_specializations(selection)[..] {
                    [] => unmatched_inputs.push(log.name.clone()),
                    specializations => list.add_specializations(&log.name, specializations),
                },
            }
        }
    }
    if list.is_empty() {
        return Err(SelectError::Nothing.into());
    }
    for name in unmatched_inputs {
        listener(Event::Note(format!("no method in {name} matches the selection")));
    }
    Ok(list)
}
