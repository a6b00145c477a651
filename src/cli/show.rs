//! `reheat show`.

use super::args::{FormatArgs, HtmlArgs, InputArgs, ListingArgs, SelectionArgs, SysrootArgs};
use super::error::Result;
use super::output::{self, OutputStream};
use crate::job::ListingOptions;
use crate::job::show::{Listing, ShowOptions, show_methods};
use crate::report::{Format, json};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reheat show app.log --method 'java.lang.String::hashCode' --compiler c2
  reheat show app.log --id 993 --syntax att --source src/main/java
  reheat show hs_err_pid4242.log")]
pub struct Arguments {
    /// A log, snapshot or object file; `-` is standard input
    file: PathBuf,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    core: SysrootArgs,
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    listing: ListingArgs,
    #[command(flatten)]
    page: HtmlArgs,
}

pub fn run(arguments: Arguments) -> Result {
    let options = ShowOptions {
        read: arguments.input.to_options(),
        sysroot: arguments.core.sysroot.clone(),
        selection: arguments.selection.to_selection(),
        listing: ListingOptions {
            max_width: output::get_terminal_width(),
            ..arguments.listing.to_options()
        },
        format: arguments.output.format,
        html: arguments.page.html,
    };
    let (mut stream, mut is_first) = (OutputStream::default(), true);
    let results = show_methods(&arguments.file, &options, &output::print_event, &mut |listing| {
        stream.record_result(print_listing(listing, std::mem::take(&mut is_first)))
    })?;
    stream.finish()?;
    if options.format == Format::Json {
        output::print_document(&json::end_stream("unreadable", &results.errors.into()))?;
    }
    Ok(results.status)
}

fn print_listing(listing: Listing, is_first: bool) -> Result<()> {
    match listing {
        Listing::Json(item) => {
            output::print_document(&json::format_stream_item("methods", &item, is_first))
        }
        Listing::Text(text) if is_first => output::print_text(&text),
        Listing::Text(text) => output::print_document("\n").and(output::print_text(&text)),
    }
}
