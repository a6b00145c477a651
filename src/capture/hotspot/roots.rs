//! The classes and objects that captured methods refer to: the roots of the reachability walk.

use super::{heap::Object, klasses::Klass};
use crate::model::{Address, Descriptor, JavaType};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// For each compile id, the objects that scope values take from the oop table, by slot address.
pub type TableConstants = BTreeMap<u32, BTreeMap<Address, Address>>;

#[derive(Default)]
pub struct Roots {
    pub klasses: BTreeMap<Address, Rc<Klass>>,
    /// The reference types of descriptors, which need not be loaded.
    pub types: FxHashSet<JavaType>,
    pub objects: BTreeMap<Address, Object>,
    /// The static fields that code uses: the address of one of `klasses`, and an offset.
    pub statics: BTreeSet<(Address, u32)>,
    /// The 64-bit immediates: C2 loads the addresses of leaf functions and tables as plain numbers.
    pub immediates: FxHashSet<u64>,
    pub table_constants: TableConstants,
}

impl Roots {
    pub fn add_klass(&mut self, klass: &Rc<Klass>) {
        self.klasses.entry(klass.address).or_insert_with(|| klass.clone());
    }

    pub fn add_type(&mut self, java_type: &JavaType) {
        if java_type.is_reference() && !self.types.contains(java_type) {
            self.types.insert(java_type.clone());
        }
    }

    pub fn add_descriptor(&mut self, descriptor: &Descriptor) {
        descriptor.parameters.iter().for_each(|parameter| self.add_type(parameter));
        self.add_type(&descriptor.result);
    }

    pub fn add_object(&mut self, object: &Object) {
        self.objects.entry(object.address).or_insert_with(|| object.clone());
    }
}
