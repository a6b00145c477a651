//! The calls that `capture` recorded.

use super::{Dump, Method};
use crate::job::recorded::{build_scenario, replay_calls, select_calls};
use crate::job::{Error, replay::CallRequest, replay::ReplayOptions};
use crate::read::Selection;
use crate::replay::{Scenario, recorded::RecordedReplay};

impl Dump {
    /// Replays the recorded calls of the methods that match `selection`, in parallel, and compares
    /// each with the JVM's result, as `reheat replay --recorded` does.
    ///
    /// ```no_run
    /// use reheat::{CallVerdict, Dump, ReplayOptions, Selection};
    ///
    /// let dump = Dump::open("calls.reheat")?;
    /// for call in dump.replay_recorded(&Selection::default(), &ReplayOptions::default())? {
    ///     assert_ne!(call.get_verdict(), CallVerdict::Differed, "{:?}", call.replay.failures);
    /// }
    /// # Ok::<(), reheat::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if no selected method has a recorded call, [`Error::Unreadable`] if the
    /// recording is damaged, and [`Error::Engine`] if the engine fails.
    pub fn replay_recorded(
        &self,
        selection: &Selection,
        options: &ReplayOptions,
    ) -> Result<Vec<RecordedReplay>, Error> {
        let (dump, request) = (self.get_inner(), CallRequest::new(Scenario::default(), options));
        replay_calls(dump, &select_calls(dump, selection, None)?, &request)
    }

    /// The method and a scenario, for [`Method::replay_scenario`], of the recorded call with this
    /// [`RecordedReplay::number`], as `reheat replay --recorded --init` prints it.
    ///
    /// # Errors
    ///
    /// Those of [`Dump::replay_recorded`].
    pub fn build_recorded_scenario(&self, number: usize) -> Result<(Method<'_>, String), Error> {
        let dump = self.get_inner();
        let calls = select_calls(dump, &Selection::default(), Some(number))?;
        let request = CallRequest::new(Scenario::default(), &ReplayOptions::default());
        Ok((Method::new(dump, calls[0].method_index), build_scenario(dump, &calls, &request)?))
    }
}
