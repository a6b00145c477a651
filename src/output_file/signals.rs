//! Defers termination signals, so that they leave no temporary file and no suspended process.
#![allow(unsafe_code)]

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, sigaction};

const DEFERRED_SIGNALS: [Signal; 5] =
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGTSTP];

/// While it lives, this thread blocks the signals that end or suspend a process, and a write past
/// the file size limit returns an error.
pub struct SignalMaskGuard {
    previous_mask: SigSet,
    previous_file_size_action: SigAction,
}

impl SignalMaskGuard {
    #[allow(clippy::new_without_default, reason = "it changes the process's state")]
    pub fn new() -> SignalMaskGuard {
        let ignore = SigAction::new(SigHandler::SigIgn, SaFlags::empty(), SigSet::empty());
        // SAFETY: this installs no handler, and the previous one is only ever reinstalled.
        let previous_action = unsafe { sigaction(Signal::SIGXFSZ, &ignore) };
        let previous_mask =
            SigSet::from_iter(DEFERRED_SIGNALS).thread_swap_mask(SigmaskHow::SIG_BLOCK);
        SignalMaskGuard {
            previous_mask: previous_mask.expect("`SIG_BLOCK` is valid"),
            previous_file_size_action: previous_action.expect("`SIGXFSZ` can be ignored"),
        }
    }
}

impl Drop for SignalMaskGuard {
    fn drop(&mut self) {
        // SAFETY: `sigaction` returned this action for the same signal.
        let _ = unsafe { sigaction(Signal::SIGXFSZ, &self.previous_file_size_action) };
        let _ = self.previous_mask.thread_set_mask();
    }
}
