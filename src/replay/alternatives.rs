//! The choices made in building a case's inputs that the input does not determine.

use super::{PreparedCall, identities::Aliasing};
use crate::vm::MissingInput;

/// A choice that a run may have depended on.
pub(super) enum Alternative {
    Utf16Strings,
    /// Classes of unknown kind are value classes. The missing input names the first.
    ValueClasses(MissingInput),
    Aliased(MissingInput, Aliasing),
}

impl PreparedCall<'_> {
    /// The alternatives to the run that has just ended.
    pub(super) fn list_alternatives(&mut self) -> Vec<Alternative> {
        let encoding =
            self.machine.depends_on_compact_strings().then_some(Alternative::Utf16Strings);
        let unknown = self.machine.model.class_of_unknown_kind.clone();
        let kinds =
            unknown.map(|class| Alternative::ValueClasses(MissingInput::ValueLayout(class)));
        let aliasings = self.inputs.identities.list_aliasings(&mut self.machine).into_iter();
        let aliasings =
            aliasings.map(|(missing, aliasing)| Alternative::Aliased(missing, aliasing));
        encoding.into_iter().chain(kinds).chain(aliasings).collect()
    }
}
