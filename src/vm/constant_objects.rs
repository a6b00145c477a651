//! Defines and finds the constant objects in a machine's memory: literals, mirrors and statics.

use super::{LoadedMethod, Machine, MissingInput, StopReason, hierarchy::CLASS};
use crate::model::{Address, ConstantDetail, ConstantOop, JavaType};
use std::collections::BTreeSet;

impl Machine<'_> {
    /// Gives each constant the bytes that follow from what the text says about it.
    pub(super) fn define_constants(&mut self) -> Result<(), StopReason> {
        if let Some(address) = self.constants.conflicting_address {
            return Err(StopReason::Refused(format!(
                "a collection put different constants at {address:#x} between two compilations; use `reheat capture`"
            )));
        }
        for constant in self.constants.by_address.clone().into_values() {
            let object = constant.address;
            if self.code.methods.iter().any(|loaded| loaded.get_code_range().contains(&object)) {
                return Err(StopReason::Refused(format!(
                    "the load address covers the constant at {object:#x}"
                )));
            }
            if self.process.find_segment(object).is_some() {
                continue;
            }
            self.write_header(object, &constant.class)?;
            match &constant.detail {
                Some(ConstantDetail::Length(length)) => {
                    self.store(object + self.layout.get_header_size(), 4, (*length).into())?
                }
                Some(ConstantDetail::Text(text)) if self.model.get_string_layout().is_ok() => {
                    self.fill_string(object, text)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The `java.lang.Class` of `java_type`, if the code or the input names it.
    pub fn find_mirror(&self, java_type: &JavaType) -> Option<Address> {
        let named = self
            .constants
            .iter()
            .find(|c| matches!(&c.detail, Some(ConstantDetail::Mirror(of)) if of == java_type));
        let loaded =
            || Some(self.model.classes.get(&java_type.to_string())?.loaded.as_ref()?.mirror);
        named.map(|constant| constant.address).or_else(loaded)
    }

    /// The `java.lang.Class` of `java_type`, created if the input has none.
    pub fn get_or_create_mirror(&mut self, java_type: &JavaType) -> Result<Address, StopReason> {
        if let Some(address) = self.find_mirror(java_type) {
            return Ok(address);
        }
        let class = JavaType::object(CLASS);
        let address = self.new_guarded_instance(&class)?;
        let detail = Some(ConstantDetail::Mirror(java_type.clone()));
        self.constants.by_address.insert(address, ConstantOop { address, class, detail });
        Ok(address)
    }

    /// The type and bits of the static field `name` of `class`.
    pub fn load_static(&mut self, class: &str, name: &str) -> Result<(JavaType, u64), StopReason> {
        let missing =
            || MissingInput::NamedStatic { class: class.to_owned(), name: name.to_owned() };
        let classes = self.model.classes.clone();
        let declared = classes.get(class).ok_or_else(missing)?;
        let field = declared.fields.iter().find(|field| field.is_static && field.name == name);
        let (field, loaded) = field.zip(declared.loaded.as_ref()).ok_or_else(missing)?;
        let address = loaded.mirror.wrapping_add(field.offset.ok_or_else(missing)?.into());
        if !self.is_known(address, self.layout.get_field_size(&field.field_type)) {
            return Err(missing().into());
        }
        Ok((field.field_type.clone(), self.load_field(address, &field.field_type)?))
    }

    /// The objects outside the replay's heap that the code names, or has loaded a reference to,
    /// and those in `inputs`.
    pub fn list_reached_constants(
        &mut self,
        inputs: &BTreeSet<Address>,
    ) -> Vec<(Address, JavaType)> {
        let mut objects: Vec<_> = self.constants.iter().map(|it| it.address).collect();
        let (process, width) = (self.process, self.layout.oops.get_width());
        let mut seen: rustc_hash::FxHashSet<_> = objects.iter().copied().collect();
        objects.extend(inputs.iter().filter(|&&object| seen.insert(object)));
        for &(start, size) in &self.memory.reads {
            let bytes =
                process.find_segment(start).and_then(|segment| segment.get(start, size as usize));
            for word in bytes.unwrap_or_default().chunks_exact(width as usize) {
                let stored = word.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
                let object = self.layout.decode_reference(stored);
                if object.is_multiple_of(8)
                    && process.find_segment(object).is_some()
                    && seen.insert(object)
                {
                    objects.push(object);
                }
            }
        }
        objects.into_iter().filter_map(|it| Some((it, self.read_class(it).ok()?))).collect()
    }

    /// The pairs of a constant and one of `objects` that may be the same object. A constant whose
    /// bytes the input lacks has the address of its compilation, and a collection may have moved it.
    pub fn list_possibly_moved_constants(
        &mut self,
        objects: &[(Address, JavaType)],
    ) -> Vec<(ConstantOop, Address)> {
        let oops = self.layout.oops;
        let list_named = |loaded: &LoadedMethod| {
            loaded.decoded.iter_constants(oops).map(|it| it.address).collect()
        };
        let named: Vec<BTreeSet<Address>> = self.code.methods.iter().map(list_named).collect();
        let mut pairs = Vec::new();
        for constant in self.constants.iter().cloned().collect::<Vec<_>>() {
            let is_array = constant.class.element().is_some();
            let contents =
                constant.address + self.layout.get_header_size() + if is_array { 4 } else { 0 };
            let is_identified = matches!(
                constant.detail,
                Some(ConstantDetail::Mirror(_) | ConstantDetail::Text(_))
            );
            if is_identified
                || self.process.find_segment(constant.address).is_some()
                || (contents..contents + 8).any(|it| self.is_known(it, 1))
            {
                continue;
            }
            let may_be_same = |(other, class): &&(Address, JavaType)| {
                *class == constant.class
                    && !named.iter().any(|it| it.contains(&constant.address) && it.contains(other))
                    && (self.process.find_segment(*other).is_some()
                        || self.constants.find_at(*other).is_some_and(|it| {
                            it.detail == constant.detail && it.address < constant.address
                        }))
            };
            pairs.extend(
                objects.iter().filter(may_be_same).map(|other| (constant.clone(), other.0)),
            );
        }
        pairs
    }

    /// The type that the `java.lang.Class` at `mirror` stands for.
    pub fn find_mirrored_type(&self, mirror: Address) -> Option<JavaType> {
        if let Some(ConstantDetail::Mirror(java_type)) =
            self.constants.find_at(mirror).and_then(|c| c.detail.as_ref())
        {
            return Some(java_type.clone());
        }
        let mut classes = self.model.classes.iter();
        let (name, _) =
            classes.find(|(_, class)| class.loaded.as_ref().is_some_and(|l| l.mirror == mirror))?;
        JavaType::from_source(name)
    }
}
