//! The emulated runtime: layouts, heap, thread, linking and call stubs.
//!
//! A [`Machine`] never invents what the input lacks. Memory whose contents are only partly known
//! is guarded, and an access that nothing explains ends the run with a [`MissingInput`].

mod arraycopy;
mod arrays;
mod assumptions;
mod boxes;
mod breakpoints;
mod card_table;
mod checkpoint;
mod collector;
mod collector_state;
mod constant_objects;
mod constants;
mod exceptions;
mod external_data;
mod frames;
mod guarded_memory;
mod heap;
pub mod hierarchy;
mod klass_fields;
mod layout;
mod layout_inference;
mod layout_scan;
mod library_routines;
mod linker;
mod loaded_code;
mod machine;
mod mark_words;
mod memory_access;
mod natives;
mod object_model;
mod objects;
mod page_faults;
mod placement;
mod program;
mod run_loop;
mod runtime_calls;
mod stop_reason;
mod strings;
mod stub_code;
mod thread;
mod throwables;
mod trap_reasons;
mod value_objects;

pub use assumptions::{Assumptions, Strictness};
pub use checkpoint::Checkpoint;
pub use collector_state::{CollectionPolicy, CollectorState, FrameLocation};
pub use constants::{ConstantWrite, Constants};
pub use frames::list_reference_arguments;
pub use guarded_memory::GuardedMemory;
pub use heap::Heap;
pub use layout::{ObjectLayout, StringEncoding};
pub use layout_scan::collect_layout_constraints;
pub use loaded_code::{LoadedCode, LoadedMethod, Trampoline};
pub use machine::{Machine, MachineOptions, RuntimeSupport};
pub use natives::NativeMethod;
pub use object_model::{ClassKind, Declarations, FlatSlot, ObjectModel, ValueSupport};
pub use objects::UNKNOWN_INSTANCE_SIZE;
pub use placement::DEFAULT_LOAD_ADDRESS;
pub use program::{InstructionSite, Link, Program};
pub use run_loop::{DeoptimizationPoint, ExecutionEvent};
pub use stop_reason::{MissingInput, OopMapError, StopReason};
pub use thread::Thread;
pub use trap_reasons::{get_trap_reason_name, infer_releases};
