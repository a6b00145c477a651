//! The objects that the code names. They keep the dump's addresses and never move.

use super::ObjectLayout;
use crate::analysis::DecodedMethod;
use crate::model::{Address, ConstantDetail, ConstantOop};
use std::{collections::BTreeMap, ops::Range, sync::Arc};

/// How far past its start an object of unknown size is assumed to extend.
const MAX_UNKNOWN_OBJECT_SIZE: u64 = 1 << 20;

/// A write to a constant object.
#[derive(Clone, Copy, Debug)]
pub struct ConstantWrite {
    pub size: u64,
    /// What was there before the first write, if it was known and fits.
    pub before: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Constants {
    /// The writes to constant objects and static fields, by address.
    pub writes: BTreeMap<Address, ConstantWrite>,
    pub(super) by_address: BTreeMap<Address, ConstantOop>,
    /// Objects that a collection moved between two compilations: later address to first address.
    pub(super) moved: BTreeMap<Address, Address>,
    /// An address that two methods give to different objects.
    pub(super) conflicting_address: Option<Address>,
}

impl Constants {
    pub(super) fn collect(methods: &[Arc<DecodedMethod>], layout: &ObjectLayout) -> Constants {
        let mut constants = Constants::default();
        for (index, decoded) in methods.iter().enumerate() {
            for constant in decoded.iter_constants(layout.oops) {
                constants.add_constant(&constant, index > 0);
            }
        }
        if let Some((address, other)) = layout.merged_constant {
            constants.by_address.remove(&address);
            constants.moved.insert(address, other);
        }
        let reused =
            constants.moved.keys().find(|address| constants.by_address.contains_key(address));
        constants.conflicting_address = constants.conflicting_address.or(reused.copied());
        constants
    }

    fn add_constant(&mut self, constant: &ConstantOop, may_have_moved: bool) {
        let is_unique =
            matches!(constant.detail, Some(ConstantDetail::Mirror(_) | ConstantDetail::Text(_)));
        let mut earlier = self.by_address.values();
        let duplicate = (may_have_moved && is_unique)
            .then(|| earlier.find(|other| other.detail == constant.detail));
        match duplicate.flatten() {
            Some(duplicate) if duplicate.address != constant.address => {
                self.moved.insert(constant.address, duplicate.address);
            }
            _ => {
                let kept =
                    self.by_address.entry(constant.address).or_insert_with(|| constant.clone());
                if kept != constant {
                    self.conflicting_address = Some(constant.address);
                }
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &ConstantOop> {
        self.by_address.values()
    }

    pub fn find_at(&self, address: Address) -> Option<&ConstantOop> {
        self.by_address.get(&self.moved.get(&address).copied().unwrap_or(address))
    }

    /// The nearest constant at or below `address` that could reach it.
    pub fn find_covering(&self, address: Address) -> Option<&ConstantOop> {
        let (_, constant) = self.by_address.range(..=address).next_back()?;
        get_extent(constant).contains(&address).then_some(constant)
    }

    pub(super) fn iter_extents(&self) -> impl Iterator<Item = Range<Address>> {
        self.iter().map(get_extent)
    }
}

fn get_extent(constant: &ConstantOop) -> Range<Address> {
    let elements =
        if let Some(ConstantDetail::Length(length)) = constant.detail { length } else { 0 };
    constant.address
        ..constant.address.saturating_add(MAX_UNKNOWN_OBJECT_SIZE + 8 * u64::from(elements))
}
