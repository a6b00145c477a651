//! The functions of libjvm that free a method or a class, which is still intact at their entry.

use crate::capture::process::Library;
use crate::model::Address;

/// What one of the functions does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DiscardPoint {
    /// Discards the nmethod that is the argument with this index.
    UnloadMethod(usize),
    /// Gives an nmethod the state in the second argument, which discards it if that is `zombie`.
    ChangeMethodState,
    /// Frees the classes of a `ClassLoaderData`.
    FreeClasses,
}

/// By mangled name. A release has one of the first two, or else `make_unloaded` and a sweeper.
/// `nmethod::unlink`, which calls the first two, is inlined into some of its own callers.
const FUNCTIONS: [(&str, DiscardPoint); 8] = [
    (
        "_ZN21ClassUnloadingContext25register_unlinked_nmethodEP7nmethod",
        DiscardPoint::UnloadMethod(1),
    ),
    ("_ZN9CodeCache17register_unlinkedEP7nmethod", DiscardPoint::UnloadMethod(0)),
    ("_ZN7nmethod13make_unloadedEv", DiscardPoint::UnloadMethod(0)),
    ("_ZN7nmethod13make_unloadedEP7oopDesc", DiscardPoint::UnloadMethod(0)),
    ("_ZN7nmethod13make_unloadedEP17BoolObjectClosureP7oopDesc", DiscardPoint::UnloadMethod(0)),
    ("_ZN7nmethod26make_not_entrant_or_zombieEi", DiscardPoint::ChangeMethodState),
    ("_ZN7nmethod26make_not_entrant_or_zombieEj", DiscardPoint::ChangeMethodState),
    ("_ZN15ClassLoaderDataD1Ev", DiscardPoint::FreeClasses),
];

/// The address of each function. `None` unless both methods and classes can be tracked.
pub fn find_discard_points(libjvm: &Library) -> Option<Vec<(Address, DiscardPoint)>> {
    let points: Vec<_> = (FUNCTIONS.iter())
        .filter_map(|&(name, point)| Some((libjvm.find_address(name)?, point)))
        .collect();
    let sees_methods = points.iter().any(|row| matches!(row.1, DiscardPoint::UnloadMethod(_)));
    let sees_classes = points.iter().any(|row| row.1 == DiscardPoint::FreeClasses);
    (sees_methods && sees_classes).then_some(points)
}
