//! What the implementation of a native method is given.

use crate::interpreter::ids::MethodId;

pub struct NativeCall<'a> {
    pub method: MethodId,
    /// The receiver first, if there is one.
    pub arguments: &'a [u64],
}

impl std::ops::Index<usize> for NativeCall<'_> {
    type Output = u64;

    /// A damaged class file may declare fewer parameters than the implementation reads.
    fn index(&self, index: usize) -> &u64 {
        self.arguments.get(index).unwrap_or(&0)
    }
}
