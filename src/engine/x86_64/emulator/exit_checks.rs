//! Stops Unicorn from testing for a stop request after every load and store.
//!
//! Each test is a function call that spills all guest registers. Only memory hooks need it: a denied
//! page ends the run at once, and the test at the start of each block stays. Unicorn has a flag for this,
//! but no setter. So the flag is found beside a field that has one, and is left alone unless its
//! neighbors hold what they should.
#![allow(unsafe_code)]

use crate::engine::PAGE;
use std::mem::offset_of;
use unicorn_engine::unicorn_const::uc_engine;

/// A value for the context mode that no other field holds.
pub const CONTEXT_MODE_MARKER: u32 = 0x5eed_c0de;

/// Consecutive fields of `struct uc_struct`, in `uc_priv.h`.
#[repr(C)]
struct EngineFields {
    target_page_size: u32,
    target_page_align: u32,
    _host_page_sizes: [u64; 2],
    _icache_line_size: i32,
    context_content: u32,
    _cpu_context_size: i32,
    _next_pc: u64,
    _hook_insert: u8,
    _first_tb: u8,
    no_exit_request: u8,
    init_done: u8,
}

/// # Safety
/// `handle` is open and not running, and its context mode is [`CONTEXT_MODE_MARKER`].
pub unsafe fn disable_exit_checks(handle: *mut uc_engine) {
    const MARKER_OFFSET: usize = offset_of!(EngineFields, context_content);
    // SAFETY: the structure is allocated zeroed and holds the marker, so the search stays inside it.
    // In every 2.1 release it extends past these fields on both sides.
    unsafe {
        let mut word = handle.cast::<u32>();
        while word.read() != CONTEXT_MODE_MARKER {
            word = word.add(1);
        }
        let pointer = word.byte_sub(MARKER_OFFSET).cast::<EngineFields>();
        let fields = pointer.read_unaligned();
        if [fields.target_page_size, fields.target_page_align] == [PAGE as u32, PAGE as u32 - 1]
            && [fields.no_exit_request, fields.init_done] == [0, 1]
        {
            (&raw mut (*pointer).no_exit_request).write(1);
        }
    }
}
