//! Accepts an inferred value only if it is unambiguous.

/// Returns the value of `candidates` if there is at least one and all are equal.
pub fn get_unanimous<T: PartialEq>(mut candidates: impl Iterator<Item = T>) -> Option<T> {
    let first = candidates.next()?;
    candidates.all(|other| other == first).then_some(first)
}
