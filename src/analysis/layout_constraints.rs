//! Constraints on a VM's object layout, as the set of configurations that remain possible.
//!
//! A constraint only narrows the set. Contradictory constraints prove nothing, so the property
//! becomes unknown again; neither takes precedence.

use crate::arch::{Coloring, idioms::COLOR_SHIFTS};
use crate::model::{Address, Collector, Compression, VmFacts};
use std::ops::RangeInclusive;

/// The flat lattice over `T`: no observation, one consistent value, or conflicting values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FlatLattice<T> {
    #[default]
    Bottom,
    Known(T),
    Conflict,
}

impl<T: Copy + PartialEq> FlatLattice<T> {
    pub fn join_value(&mut self, value: T) {
        self.join(FlatLattice::Known(value));
    }

    pub fn join(&mut self, other: FlatLattice<T>) {
        *self = match (*self, other) {
            (FlatLattice::Bottom, element) | (element, FlatLattice::Bottom) => element,
            (left, right) if left == right => left,
            _ => FlatLattice::Conflict,
        };
    }

    pub fn get_known(self) -> Option<T> {
        match self {
            FlatLattice::Known(value) => Some(value),
            _ => None,
        }
    }
}

/// The possible layouts of an object header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectHeaderLayout {
    /// A mark word and a narrow klass.
    Standard,
    /// A mark word with the narrow klass in its top bits.
    Compact,
    /// A mark word and an uncompressed klass pointer. Array elements are 8-byte aligned.
    UncompressedKlass,
    /// Like `UncompressedKlass`, but elements under 8 bytes directly follow the array length.
    UncompressedKlassPacked,
}

impl ObjectHeaderLayout {
    /// In order of likelihood, each with the JDK releases that support it.
    const ALL: [(ObjectHeaderLayout, RangeInclusive<u32>); 4] = [
        (ObjectHeaderLayout::Standard, 0..=u32::MAX),
        (ObjectHeaderLayout::Compact, 24..=u32::MAX),
        (ObjectHeaderLayout::UncompressedKlass, 0..=22),
        (ObjectHeaderLayout::UncompressedKlassPacked, 23..=u32::MAX),
    ];

    pub const UNCOMPRESSED_KLASS: &[ObjectHeaderLayout] =
        &[ObjectHeaderLayout::UncompressedKlass, ObjectHeaderLayout::UncompressedKlassPacked];

    /// The bit position of the narrow klass in a compact header's mark word.
    pub const COMPACT_KLASS_SHIFT: u32 = 42;

    /// The narrow klass in `mark`, if it is the compact header of a new object.
    pub fn decode_compact_klass(mark: u64) -> Option<u64> {
        /// JDK 28's bits for a value object, a null-free array and a flat array.
        const VALUE_CLASS_BITS: u64 = 0b111 << 7;
        let klass = mark >> ObjectHeaderLayout::COMPACT_KLASS_SHIFT;
        (klass != 0
            && mark & !VALUE_CLASS_BITS == klass << ObjectHeaderLayout::COMPACT_KLASS_SHIFT | 1)
            .then_some(klass)
    }

    /// The offset of an instance's first field, and of an array's length.
    pub fn get_size(self) -> u64 {
        match self {
            ObjectHeaderLayout::Compact => 8,
            ObjectHeaderLayout::Standard => 12,
            ObjectHeaderLayout::UncompressedKlass | ObjectHeaderLayout::UncompressedKlassPacked => {
                16
            }
        }
    }

    /// The offset of an array's first element.
    pub fn get_array_base(self, element_size: u64) -> u64 {
        let alignment =
            if self == ObjectHeaderLayout::UncompressedKlass { 8 } else { element_size.max(4) };
        (self.get_size() + 4).next_multiple_of(alignment)
    }
}

/// The width of an oop in a field. The heap base is in a register, so code does not reveal it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OopWidth {
    Uncompressed,
    Compressed,
}

/// The accumulated constraints on the object layout.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LayoutConstraints {
    /// One bit per entry of [`ObjectHeaderLayout::ALL`].
    excluded_headers: u8,
    pub oop_width: FlatLattice<OopWidth>,
    /// Whether code dereferences a 64-bit field, or loads a 64-bit element of a reference array.
    /// `Unsafe` and flat arrays do so too, so this suggests uncompressed oops only while
    /// `oop_width` is `Bottom`.
    pub dereferences_64_bit_fields: bool,
    pub oop_shift: FlatLattice<u8>,
    pub oop_base: FlatLattice<Address>,
    /// Whether code adds the heap base, which it does only if that is not zero.
    pub adds_heap_base: bool,
    pub klass_compression: FlatLattice<Compression>,
    /// Generational ZGC stores `address << color_shift | color`.
    pub color_shift: FlatLattice<u8>,
    pub color: FlatLattice<u16>,
    /// Whether returns poll against the stack watermark, as they do since JDK 16.
    pub has_watermark_polls: bool,
}

impl LayoutConstraints {
    /// The constraints that the input states explicitly.
    pub fn from_vm_facts(facts: &VmFacts) -> LayoutConstraints {
        let mut constraints = LayoutConstraints::default();
        if let Some(release) = facts.release {
            constraints.retain_headers(|headers| {
                ObjectHeaderLayout::ALL[headers as usize].1.contains(&release)
            });
        }
        if let Some(compact) = facts.compact_headers {
            constraints.retain_headers(|headers| {
                (headers == ObjectHeaderLayout::Compact) == compact.value
            });
        }
        if let Some(klasses) = facts.klasses {
            constraints.klass_compression.join_value(klasses.value);
            let is_uncompressed = klasses.value == Compression::Off;
            constraints.retain_headers(|headers| {
                ObjectHeaderLayout::UNCOMPRESSED_KLASS.contains(&headers) == is_uncompressed
            });
        }
        if let Some(oops) = facts.oops {
            constraints.constrain_oop_compression(oops.value);
        }
        match facts.collector.map(|collector| collector.value) {
            Some(Collector::Z) => constraints.oop_width.join_value(OopWidth::Uncompressed),
            Some(Collector::GenerationalZ) => {
                let shift =
                    facts.constants.get("ZPointerLoadShift").and_then(|&it| u8::try_from(it).ok());
                constraints.constrain_coloring(Coloring {
                    shift: shift
                        .filter(|it| COLOR_SHIFTS.contains(it))
                        .unwrap_or(*COLOR_SHIFTS.end()),
                    color: facts.constants.get("ZPointerStoreGoodMask").map(|&mask| mask as u16),
                });
            }
            _ => {}
        }
        constraints
    }

    pub fn constrain_oop_compression(&mut self, compression: Compression) {
        match compression {
            Compression::Off => self.oop_width.join_value(OopWidth::Uncompressed),
            Compression::On { base, shift } => {
                self.constrain_narrow_oop_shift(shift);
                self.oop_base.join_value(base);
            }
        }
    }

    pub fn constrain_coloring(&mut self, coloring: Coloring) {
        self.oop_width.join_value(OopWidth::Uncompressed);
        self.color_shift.join_value(coloring.shift);
        if let Some(color) = coloring.color {
            self.color.join_value(color);
        }
    }

    pub fn constrain_narrow_oop_shift(&mut self, shift: u8) {
        self.oop_width.join_value(OopWidth::Compressed);
        self.oop_shift.join_value(shift);
    }

    pub fn retain_headers(&mut self, is_possible: impl Fn(ObjectHeaderLayout) -> bool) {
        for (headers, _) in ObjectHeaderLayout::ALL {
            self.excluded_headers |= u8::from(!is_possible(headers)) << headers as u8;
        }
    }

    pub fn merge(&mut self, other: &LayoutConstraints) {
        self.excluded_headers |= other.excluded_headers;
        self.oop_width.join(other.oop_width);
        self.oop_shift.join(other.oop_shift);
        self.oop_base.join(other.oop_base);
        self.dereferences_64_bit_fields |= other.dereferences_64_bit_fields;
        self.adds_heap_base |= other.adds_heap_base;
        self.klass_compression.join(other.klass_compression);
        self.color_shift.join(other.color_shift);
        self.color.join(other.color);
        self.has_watermark_polls |= other.has_watermark_polls;
    }

    /// Whether `self` and `other` have no configuration in common.
    pub fn contradicts(&self, other: &LayoutConstraints) -> bool {
        let (headers, shifts) = (other.get_possible_headers(), other.get_possible_oop_shifts());
        let constrains_oops = other.oop_width != FlatLattice::Bottom;
        !self.get_possible_headers().iter().any(|candidate| headers.contains(candidate))
            || constrains_oops
                && !self
                    .get_possible_oop_shifts()
                    .iter()
                    .any(|candidate| shifts.contains(candidate))
    }

    /// The header layouts that remain possible, in order of likelihood. Never empty.
    pub fn get_possible_headers(&self) -> Vec<ObjectHeaderLayout> {
        let all = ObjectHeaderLayout::ALL.map(|row| row.0);
        let is_possible =
            |headers: &ObjectHeaderLayout| self.excluded_headers & (1 << *headers as u8) == 0;
        let remaining: Vec<_> = all.into_iter().filter(is_possible).collect();
        if remaining.is_empty() { all.to_vec() } else { remaining }
    }

    /// The narrow oop shifts that remain possible, in order of likelihood. `None` is no
    /// compression.
    pub fn get_possible_oop_shifts(&self) -> Vec<Option<u8>> {
        match (self.oop_width.get_known(), self.oop_shift.get_known()) {
            (Some(OopWidth::Uncompressed), _) => vec![None],
            (Some(OopWidth::Compressed), Some(shift)) => vec![Some(shift)],
            (Some(OopWidth::Compressed), None) => vec![Some(3), Some(0)],
            _ if self.dereferences_64_bit_fields && self.oop_width == FlatLattice::Bottom => {
                vec![None]
            }
            (None, _) => vec![Some(3), Some(0), None],
        }
    }

    /// Whether the header layout and the oop encoding each have exactly one candidate.
    pub fn is_determined(&self) -> bool {
        self.get_possible_headers().len() == 1
            && self.oop_width.get_known().is_some()
            && self.get_possible_oop_shifts().len() == 1
    }
}
