//! Suppresses the message of a panic that a check catches. Such a panic makes one method
//! unchecked, and its message is reported as the reason.

use std::cell::Cell;
use std::panic;

thread_local! {
    static IS_IN_CHECK: Cell<bool> = const { Cell::new(false) };
}

/// Wraps the process's panic hook. The library leaves that hook unchanged.
pub fn install_panic_hook() {
    let previous_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_IN_CHECK.get() {
            previous_hook(info);
        }
    }));
}

/// Calls `check`, which catches its own panics.
pub fn suppress_panic_messages<T>(check: impl FnOnce() -> T) -> T {
    let was_in_check = IS_IN_CHECK.replace(true);
    let result = check();
    IS_IN_CHECK.set(was_in_check);
    result
}
