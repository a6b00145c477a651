//! `reheat list`.

use super::args::{FormatArgs, InputArgs, SelectionArgs, SysrootArgs};
use super::{error::Result, output};
use crate::ci::Status;
use crate::job::input::InputOptions;
use crate::job::list::list_methods;
use crate::report::{Format, line_width::truncate_lines};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reheat list app.log
  reheat list app.log --method 'java.util.*' --compiler c2 --format json")]
pub struct Arguments {
    /// Logs, snapshots, object files, or archives of them; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    core: SysrootArgs,
    #[command(flatten)]
    output: FormatArgs,
}

pub fn run(arguments: Arguments) -> Result {
    let (read, selection) = (arguments.input.to_options(), arguments.selection.to_selection());
    let options = InputOptions::new(&read, arguments.core.sysroot.as_deref());
    let format = arguments.output.format;
    let list = list_methods(&arguments.files, options, &selection, format, &output::print_event)?;
    let status = Status::from_incomplete(!list.errors.is_empty());
    match format {
        Format::Text => {
            output::print_text(&truncate_lines(list.render_text(), output::get_terminal_width()))?
        }
        Format::Json => output::print_json(list.into_json())?,
    }
    Ok(status)
}
