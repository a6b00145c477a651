//! Derives the possible object layouts from layout constraints and the code's constants.

use super::{ObjectLayout, StopReason, StringEncoding};
use crate::analysis::layout_constraints::{
    FlatLattice, LayoutConstraints, ObjectHeaderLayout, OopWidth,
};
use crate::analysis::{DecodedMethod, KlassConstant};
use crate::model::{Address, Compression, JavaType};
use std::sync::Arc;

/// A heap base for code that needs one and names no constant.
const SYNTHETIC_HEAP_BASE: Address = 0x10_0000_0000;

impl ObjectLayout {
    /// Every layout that these methods could have run under, likeliest first. Never empty.
    pub fn list_candidates(
        process_constraints: &LayoutConstraints,
        methods: &[Arc<DecodedMethod>],
    ) -> Result<Vec<ObjectLayout>, StopReason> {
        if methods.iter().all(|decoded| !decoded.method.get_rules().has_object_headers) {
            let (oops, klasses) = (Compression::Off, Compression::Off);
            return Ok(vec![ObjectLayout {
                headers: None,
                oops,
                klasses,
                color: None,
                is_recent: false,
                strings: StringEncoding::Latin1,
                assumes_value_classes: false,
                merged_constant: None,
            }]);
        }
        let mut method_constraints = LayoutConstraints::default();
        methods.iter().for_each(|decoded| method_constraints.merge(&decoded.vm_info.constraints));
        let mut constraints = method_constraints.clone();
        constraints.merge(process_constraints);
        // Code can suggest another width than the stated one: a flat element looks like a reference.
        if process_constraints.oop_base.get_known().is_some()
            || process_constraints.oop_width.get_known() == Some(OopWidth::Uncompressed)
        {
            (constraints.oop_width, constraints.oop_shift) =
                (process_constraints.oop_width, process_constraints.oop_shift);
        }
        let color = infer_pointer_color(&method_constraints, &constraints)?;
        let encodings: Vec<_> = constraints
            .get_possible_oop_shifts()
            .into_iter()
            .filter_map(|shift| infer_oop_encoding(&constraints, shift, methods))
            .collect();
        if encodings.is_empty() {
            return Err(StopReason::Refused(
                "compressed references cannot reach all the constants that the code names".into(),
            ));
        }
        let headers =
            if process_constraints.is_determined() { process_constraints } else { &constraints }
                .get_possible_headers();
        let layouts = headers.into_iter().flat_map(|headers| {
            let klasses = infer_klass_encoding(&constraints, headers, methods);
            let is_recent = constraints.has_watermark_polls;
            encodings.iter().map(move |&oops| ObjectLayout {
                headers: Some(headers),
                oops,
                klasses,
                color,
                is_recent,
                strings: StringEncoding::Latin1,
                assumes_value_classes: false,
                merged_constant: None,
            })
        });
        Ok(layouts.collect())
    }
}

/// Colors change with each collection, so the methods' own come before the run's.
fn infer_pointer_color(
    method_constraints: &LayoutConstraints,
    merged_constraints: &LayoutConstraints,
) -> Result<Option<(u8, u16)>, StopReason> {
    if method_constraints.color_shift == FlatLattice::Conflict
        || method_constraints.color == FlatLattice::Conflict
    {
        let reason =
            "the methods were printed in different ZGC cycles, so their pointer colors differ";
        return Err(StopReason::Refused(reason.to_owned()));
    }
    let shift = method_constraints
        .color_shift
        .get_known()
        .or((merged_constraints.color_shift != FlatLattice::Bottom)
            .then(|| merged_constraints.color_shift.get_known().unwrap_or(16)));
    let find_color = |shift: u8| {
        method_constraints
            .color
            .get_known()
            .or(merged_constraints.color.get_known().filter(|color| color >> (shift - 1) == 1))
    };
    Ok(shift.map(|shift| (shift, find_color(shift).unwrap_or(1 << (shift - 1)))))
}

/// `None` if the constants cannot lie in a heap that has this shift.
fn infer_oop_encoding(
    constraints: &LayoutConstraints,
    shift: Option<u8>,
    methods: &[Arc<DecodedMethod>],
) -> Option<Compression> {
    let Some(shift) = shift else { return Some(Compression::Off) };
    let constants = methods.iter().flat_map(|decoded| decoded.iter_printed_constants());
    let (narrow, wide): (Vec<_>, Vec<_>) = constants.partition(|&(_, is_narrow)| is_narrow);
    let addresses = || wide.iter().map(|(constant, _)| constant.address);
    let max_offset = 1u64 << 32 << shift.min(8);
    let is_based = shift != 0
        && (constraints.adds_heap_base || addresses().any(|address| address >= max_offset));
    // Code finds the base in a register, so any base will do from which the constants are in reach.
    let below = |lowest: Address| (lowest.saturating_sub(1 << 30) & !((1 << 30) - 1)).max(1 << 20);
    let synthetic =
        || if is_based { addresses().min().map_or(SYNTHETIC_HEAP_BASE, below) } else { 0 };
    // An object that is named in both forms must be the same in each.
    let shared = narrow.iter().filter(|_| is_based).find_map(|(narrow, _)| {
        let counterparts = wide.iter().filter(|(wide, _)| wide.class == narrow.class);
        let mut bases = counterparts
            .filter_map(|(wide, _)| wide.address.checked_sub(narrow.address << shift.min(8)));
        bases.find(|base| base.trailing_zeros() >= 16)
    });
    let base = constraints.oop_base.get_known().or(shared).unwrap_or_else(synthetic);
    let fits = base < 1 << 47 && addresses().all(|address| address.wrapping_sub(base) < max_offset);
    fits.then_some(Compression::On { base, shift })
}

/// Code that never decodes a klass works with any encoding that fits its constants.
fn infer_klass_encoding(
    constraints: &LayoutConstraints,
    headers: ObjectHeaderLayout,
    methods: &[Arc<DecodedMethod>],
) -> Compression {
    if ObjectHeaderLayout::UNCOMPRESSED_KLASS.contains(&headers) {
        return Compression::Off;
    }
    if let Some(known @ Compression::On { shift: ..=16, .. }) =
        constraints.klass_compression.get_known()
    {
        return known;
    }
    let named = || methods.iter().flat_map(|decoded| decoded.iter_klasses());
    let (narrow, wide): (Vec<_>, Vec<_>) = named().partition(|klass| klass.is_narrow);
    let wide_values = || wide.iter().map(|klass| klass.value);
    // Each narrow value, with the wide ones that it may stand for. A header does not say which.
    // From JDK 28, the two may be different klasses of one reference array type.
    let has_refined_arrays =
        methods.iter().any(|decoded| decoded.method.entries.has_value_convention);
    let counterparts = |narrow: &KlassConstant| {
        let is_unique =
            !(has_refined_arrays && narrow.java_type.element().is_some_and(JavaType::is_reference));
        wide.iter()
            .filter(|wide| is_unique && wide.java_type == narrow.java_type)
            .map(|wide| wide.value)
            .collect()
    };
    let in_headers = methods
        .iter()
        .flat_map(|decoded| &decoded.vm_info.header_klasses)
        .map(|&narrow| (narrow, wide_values().collect()));
    let pairs = narrow.iter().map(|narrow| (narrow.value, counterparts(narrow))).chain(in_headers);
    let pairs: Vec<(u64, Vec<u64>)> =
        pairs.filter(|pair: &(u64, Vec<u64>)| !pair.1.is_empty()).take(8).collect();
    let encodings = pairs.iter().take(1).flat_map(|(narrow, wide)| {
        wide.iter().flat_map(move |wide| {
            (0..=10).rev().map(move |shift| (wide.wrapping_sub(narrow << shift), shift))
        })
    });
    let fits = |&(base, shift): &(u64, u8)| {
        pairs.iter().all(|(narrow, wide)| wide.contains(&base.wrapping_add(narrow << shift)))
    };
    if let Some((base, shift)) =
        encodings.filter(fits).max_by_key(|(base, _)| base.trailing_zeros())
    {
        return Compression::On { base, shift };
    }
    let lowest = wide.iter().map(|klass| klass.value).min().unwrap_or(0x7000_0000_0001);
    let shift = if headers == ObjectHeaderLayout::Compact {
        wide.iter().map(|k| k.value.trailing_zeros()).fold(10, u32::min)
    } else {
        0
    };
    Compression::On { base: (lowest - 1) & !0xff_ffff, shift: shift as u8 }
}
