//! The types that a register or stack slot may have, as a set: each holds on some path.

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct TypeSet: u16 {
        const NULL = 1;
        const OOP = 1 << 1;
        const NARROW_OOP = 1 << 2;
        /// A reference that is valid in both widths, or whose width the code does not show.
        const ANY_WIDTH = 1 << 3;
        /// A reference minus the heap base, as it is halfway through compression.
        const HEAP_OFFSET = 1 << 4;
        /// A reference as generational ZGC stores it in a field.
        const COLORED_OOP = 1 << 5;
        const DERIVED_OOP = 1 << 6;
        /// A pointer into an allocation whose header is incomplete.
        const UNPUBLISHED = 1 << 7;
        /// Several fields or elements, of which some hold references.
        const PACKED_OOPS = 1 << 8;
        /// An integer computed from an address.
        const ADDRESS_BITS = 1 << 9;
        /// Independent of the heap: a number, or a pointer that the collector does not move.
        const SCALAR = 1 << 10;
        /// Never written, clobbered, or partly overwritten.
        const UNDEFINED = 1 << 11;
        /// The upper half of the 64-bit value in the slot below.
        const UPPER_HALF = 1 << 12;
        const UNKNOWN = 1 << 13;
        /// Zero in one slot, which says nothing of the slot above.
        const NARROW_NULL = 1 << 14;

        /// The forms of a reference that no oop map can describe.
        const TRANSIENT = Self::HEAP_OFFSET.bits() | Self::COLORED_OOP.bits() | Self::UNPUBLISHED.bits();
        const REFERENCE =
            Self::OOP.bits() | Self::NARROW_OOP.bits() | Self::ANY_WIDTH.bits() | Self::TRANSIENT.bits();
        const POINTER = Self::REFERENCE.bits() | Self::DERIVED_OOP.bits();
        /// The pointers that fill two stack slots.
        const WIDE_POINTER = Self::OOP.bits() | Self::DERIVED_OOP.bits();
        /// The types whose values change when an object moves.
        const ADDRESS_DEPENDENT =
            Self::POINTER.bits() | Self::PACKED_OOPS.bits() | Self::ADDRESS_BITS.bits();
        const NON_POINTER = Self::SCALAR.bits() | Self::UNDEFINED.bits() | Self::UPPER_HALF.bits();
    }
}

impl TypeSet {
    /// This set with `new` in place of `old`, if it has any of `old`.
    pub fn replace(self, old: TypeSet, new: TypeSet) -> TypeSet {
        if self.intersects(old) { self.difference(old) | new } else { self }
    }

    /// The name of the type in the set that matters most to a collector.
    pub fn get_name(self) -> &'static str {
        const NAMES: [(TypeSet, &str); 13] = [
            (TypeSet::DERIVED_OOP, "interior pointer"),
            (TypeSet::OOP.union(TypeSet::ANY_WIDTH), "reference"),
            (TypeSet::NARROW_OOP, "narrow reference"),
            (TypeSet::HEAP_OFFSET, "reference without its heap base"),
            (TypeSet::COLORED_OOP, "colored reference"),
            (TypeSet::UNPUBLISHED, "allocation with an incomplete header"),
            (TypeSet::PACKED_OOPS, "vector of references"),
            (TypeSet::ADDRESS_BITS, "integer made from an address"),
            (TypeSet::SCALAR, "number or raw pointer"),
            (TypeSet::UPPER_HALF, "half of another value"),
            (TypeSet::UNDEFINED, "leftover value"),
            (TypeSet::NARROW_NULL, "32-bit zero"),
            (TypeSet::NULL, "null or zero"),
        ];
        NAMES.iter().find(|row| self.intersects(row.0)).map_or("value of unknown kind", |row| row.1)
    }

    pub fn format_with_article(self) -> String {
        let name = self.get_name();
        format!("{} {name}", if name.starts_with(['a', 'i']) { "an" } else { "a" })
    }
}
