//! Selects the versions that `bench --compare` measures.

use crate::job::event::{Event, Listener};
use crate::job::replay::CallRequest;
use crate::job::{Result, ResultExt};
use crate::read::{Dump, Selection};
use crate::replay::{Version, select_versions};
use crate::report::header;

/// All callable versions of the selected method in `dumps`. Sends a note for each other version.
pub fn select_all_versions<'a>(
    dumps: &'a [Dump],
    selection: &Selection,
    request: &CallRequest,
    listener: Listener,
) -> Result<Vec<Version<'a>>> {
    let versions = select_versions(dumps, &request.scenario, selection).into_job_result()?;
    for version in &versions.skipped {
        listener(Event::Note(format!(
            "{} is skipped, since it cannot be called with the method's arguments",
            header::format_version(version.header())
        )));
    }
    Ok(versions.runnable)
}

/// The method of `selection` in the first of `dumps`, and that of `other_selection` in the last.
pub fn select_two_methods<'a>(
    dumps: &'a [Dump],
    [selection, other_selection]: [&Selection; 2],
    request: &CallRequest,
    listener: Listener,
) -> Result<Vec<Version<'a>>> {
    let mut other_request = request.clone();
    other_request.scenario.id = None;
    Ok(vec![
        request.select_version(&dumps[0], selection, listener)?,
        other_request.select_version(&dumps[dumps.len() - 1], other_selection, listener)?,
    ])
}
