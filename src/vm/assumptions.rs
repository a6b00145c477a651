//! The values that were assumed for missing inputs.

use super::{MissingInput, StopReason};

/// A loop over an unknown array lacks something new in each iteration.
const MAX_LISTED: usize = 1000;

/// What to do about something that the input lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// Stop, and say what it is.
    Exact,
    /// Assume a value, and list the assumption.
    Assume,
    /// Assume a value, and skip some checks. For runs whose values do not matter.
    Permissive,
}

pub struct Assumptions {
    pub(super) strictness: Strictness,
    /// Each missing input, and the value that was assumed for it.
    pub listed: Vec<(MissingInput, String)>,
}

impl Assumptions {
    pub(super) fn add(
        &mut self,
        missing: MissingInput,
        assumed_value: &str,
    ) -> Result<(), StopReason> {
        match self.strictness {
            Strictness::Exact => return Err(missing.into()),
            Strictness::Assume if !self.listed.iter().any(|(known, _)| *known == missing) => {
                if self.listed.len() == MAX_LISTED {
                    return Err(StopReason::Refused(format!(
                        "the run needs over {MAX_LISTED} assumptions"
                    )));
                }
                self.listed.push((missing, assumed_value.to_owned()));
            }
            _ => {}
        }
        Ok(())
    }
}
