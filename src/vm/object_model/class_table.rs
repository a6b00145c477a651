//! The classes of the input, and those that were loaded during the run.

use crate::model::{Class, Classes};
use crate::vm::hierarchy::ClassLookup;
use std::{collections::BTreeMap, sync::Arc};

/// Cloning is cheap, so that a caller can keep class data while it changes the machine.
#[derive(Clone)]
pub struct ClassTable<'a> {
    input: &'a Classes,
    /// These take precedence over `input`.
    defined: Arc<BTreeMap<String, Arc<Class>>>,
}

impl<'a> ClassTable<'a> {
    pub(super) fn new(input: &'a Classes) -> Self {
        ClassTable { input, defined: Arc::default() }
    }

    pub(super) fn insert(&mut self, name: &str, class: Class) {
        Arc::make_mut(&mut self.defined).insert(name.to_owned(), Arc::new(class));
    }

    pub fn get(&self, name: &str) -> Option<&Class> {
        self.find_class(name).map(|(_, class)| class)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Class)> {
        let input = self.input.iter().filter(|(name, _)| !self.defined.contains_key(*name));
        self.defined.iter().map(|(name, class)| (name, &**class)).chain(input)
    }
}

impl ClassLookup for ClassTable<'_> {
    fn find_class(&self, name: &str) -> Option<(&str, &Class)> {
        let defined =
            self.defined.get_key_value(name).map(|(name, class)| (name.as_str(), &**class));
        defined.or_else(|| self.input.find_class(name))
    }
}
