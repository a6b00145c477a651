//! The argument groups that several commands share.

use crate::job::ListingOptions;
use crate::model::{Address, Compiler};
use crate::read::{ReadOptions, Selection};
use crate::report::{Format, listing::Syntax};
use clap::ValueEnum;
use std::{num::ParseIntError, path::PathBuf};

/// Parses a hexadecimal address, with or without `0x`.
pub fn parse_address(text: &str) -> Result<Address, ParseIntError> {
    Address::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16)
}

/// Files that supplement the input.
#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// Class directories, jars, a JDK home or class listings; may be repeated
    #[arg(long, value_name = "PATH")]
    classes: Vec<PathBuf>,
    /// The LLVM IR of an object file, for its reference types
    #[arg(long, value_name = "FILE")]
    ir: Option<PathBuf>,
}

impl InputArgs {
    pub fn to_options(&self) -> ReadOptions {
        ReadOptions { classes: self.classes.clone(), ir: self.ir.clone() }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct SysrootArgs {
    /// For a core file, a copy of the crashed machine's root directory, or of its JDK
    #[arg(long, value_name = "DIRECTORY")]
    pub sysroot: Option<PathBuf>,
}

/// The methods to which a command applies.
#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionArgs {
    /// Methods of this name, such as 'java.util.HashMap::put' or '*Map::get*'
    #[arg(long, value_name = "GLOB")]
    method: Option<String>,
    /// The method with this compile id
    #[arg(long, value_name = "N")]
    id: Option<u32>,
    /// Methods from this compiler
    #[arg(long)]
    compiler: Option<CompilerName>,
}

#[derive(Clone, Copy, ValueEnum)]
enum CompilerName {
    C1,
    C2,
    Jvmci,
    Llvm,
}

impl SelectionArgs {
    pub fn to_selection(&self) -> Selection {
        let compiler = self.compiler.map(|name| match name {
            CompilerName::C1 => Compiler::C1,
            CompilerName::C2 => Compiler::C2,
            CompilerName::Jvmci => Compiler::Jvmci,
            CompilerName::Llvm => Compiler::Llvm,
        });
        Selection { method: self.method.clone(), id: self.id, compiler }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct FormatArgs {
    /// The output format
    #[arg(long, default_value = "text")]
    pub format: Format,
}

/// How disassembly is printed.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct ListingArgs {
    /// The assembly syntax
    #[arg(long, default_value = "intel")]
    syntax: SyntaxName,
    /// Quote Java source from this root directory of packages, such as src/main/java; may be repeated
    #[arg(long, value_name = "DIRECTORY")]
    source: Vec<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum SyntaxName {
    Intel,
    Att,
}

impl ListingArgs {
    pub fn to_options(&self) -> ListingOptions {
        let syntax = match self.syntax {
            SyntaxName::Intel => Syntax::Intel,
            SyntaxName::Att => Syntax::Att,
        };
        ListingOptions { syntax, source_directories: self.source.clone(), max_width: None }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct HtmlArgs {
    /// Also write a self-contained HTML page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}
