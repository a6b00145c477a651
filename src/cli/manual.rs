//! `reheat completions` and `reheat man`, both generated from the argument definitions.

use super::error::{Error, Result};
use super::{Cli, output};
use crate::ci::Status;
use crate::output_file::{FileFormat, OutputFile};
use clap::CommandFactory;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Example:
  reheat completions bash > ~/.local/share/bash-completion/completions/reheat")]
pub struct Completions {
    /// The shell to complete for
    shell: clap_complete::Shell,
}

pub fn print_completions(arguments: Completions) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), "reheat", &mut script);
    output::print_document(&String::from_utf8(script)?)?;
    Ok(Status::Clean)
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reheat man | man -l -
  reheat man ~/.local/share/man/man1")]
pub struct Man {
    /// Write one page for each command here. Without it, print the main page
    directory: Option<PathBuf>,
}

pub fn write_man_pages(arguments: Man) -> Result {
    let Some(directory) = arguments.directory else {
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command()).render(&mut page)?;
        output::print_document(&String::from_utf8(page)?)?;
        return Ok(Status::Clean);
    };
    std::fs::create_dir_all(&directory)
        .map_err(|error| Error::with_context(directory.display(), error))?;
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let mut pages = Vec::new();
    for command in root.get_subcommands().chain([&root]) {
        let page = clap_mangen::Man::new(command.clone());
        let path = directory.join(page.get_filename());
        pages.push((OutputFile::prepare(&path, FileFormat::ManPage, &[] as &[PathBuf])?, page));
    }
    for (output_file, page) in pages {
        output_file.write(|file| page.render(file))?;
    }
    Ok(Status::Clean)
}
