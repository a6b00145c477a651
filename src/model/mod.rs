//! The data model that every reader produces: a compiled method, its tables, and its VM's
//! configuration.
//!
//! Addresses are the dump's own. A table that the input lacks is `None` or a partial [`Table`],
//! never an empty one: "no handlers" and "handlers unknown" lead to different verdicts.

mod aarch64;
mod abi;
mod architecture;
mod bytecode;
mod class;
mod class_code;
mod crash;
mod facts;
mod method;
mod process;
mod producer;
mod profile;
mod recorded;
mod register;
mod relocation;
mod safepoint;
mod scope;
mod signature;
mod type_facts;
mod x86_64;

pub use abi::*;
pub use architecture::*;
pub use bytecode::*;
pub use class::*;
pub use class_code::*;
pub use crash::*;
pub use facts::*;
pub use method::*;
pub use process::*;
pub use profile::*;
pub use recorded::*;
pub use register::*;
pub use relocation::*;
pub use safepoint::*;
pub use scope::*;
pub use signature::*;
pub use type_facts::*;
pub use x86_64::REGISTERS;

/// An address in the process that the dump came from.
pub type Address = u64;
