//! Records real calls of compiled methods: the state at each entry, and the result.
//!
//! `tracer` stops a thread at the entry and at the end of a call. `states` stores what has changed
//! since the previous entry, so that calls share all unchanged data. No other thread is stopped: a
//! stop-the-world collection cannot start meanwhile, and `races` finds out whether Java code ran.

mod budget;
mod classes;
mod heap_image;
mod methods;
mod races;
mod results;
mod states;
mod threads;
mod tracer;
mod x86_64;

pub use states::StateRecorder;
pub use tracer::{CallPoints, CallTracer};
