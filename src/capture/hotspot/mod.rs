//! Reads compiled methods out of a HotSpot JVM's memory.
//!
//! Offsets, sizes and numbers come from the JVM's own vmStructs tables. For what those do not
//! describe, each known encoding is tried, and consistency checks select one.
//!
//! The memory is not trusted: it may be a damaged core, or a JVM that stopped in the middle of an
//! update. What cannot be read is omitted or marked as unusable, never guessed.

mod bytecode;
mod calls;
mod candidates;
mod class_file;
mod code_cache;
mod configuration;
mod constant_pool;
mod constants;
mod declarations;
mod discard_points;
mod discarded;
mod encodings;
mod facts;
mod heap;
mod java_runtime;
mod klasses;
mod knowledge;
mod maps;
mod method_writer;
mod methods;
mod nmethod;
mod objects;
mod osr_frame;
mod properties;
mod reachability;
mod recorder;
mod roots;
mod stacks;
mod statics;
mod stream;
mod string_table;
mod stubs;
mod value_types;
mod vm;
mod vm_structs;
mod zgc;

pub use calls::{CallPoints, CallTracer};
pub use code_cache::find_blob;
pub use discard_points::{DiscardPoint, find_discard_points};
pub use knowledge::Knowledge;
pub use recorder::Recorder;
pub use vm::Vm;
