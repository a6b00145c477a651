//! Indexes into the interpreter's tables.

oxc_index::define_index_type! {
    /// A class, interface, array type or primitive type.
    pub struct ClassId = u32;
}

oxc_index::define_index_type! {
    /// A resolved method.
    pub struct MethodId = u32;
}
