//! Inputs that are, or may be, existing objects: enum constants, cached boxes, interned strings, and
//! whatever a static field or the code refers to.

use super::build_error::{BuildError, reject_input};
use super::scenario::parse_address;
use super::types::{self, abbreviate_value};
use crate::model::{Address, ConstantDetail, ConstantOop, JavaType};
use crate::vm::hierarchy::{self, STRING};
use crate::vm::{Machine, MissingInput, StopReason};
use rustc_hash::FxHashMap;
use serde_json::Value;
use std::collections::BTreeSet;

/// Another way to read a case's inputs. The case has a result only if each gives the same one.
#[derive(Clone, Debug, Default)]
pub struct Aliasing {
    /// If set, equal strings are one object, and those listed are these existing ones.
    interned: Option<FxHashMap<String, Address>>,
    /// An input, by class and spelling, and the existing object that it is.
    object: Option<(JavaType, String, Address)>,
    /// A constant, and the object that it has become.
    pub merged: Option<(Address, Address)>,
}

impl Aliasing {
    pub fn is_active(&self) -> bool {
        self.interned.is_some() || self.object.is_some() || self.merged.is_some()
    }

    /// Whether an input was given the address that a result spells as `constant`.
    pub fn has_target(&self, constant: &str) -> bool {
        let strings = self.interned.iter().flat_map(|interned| interned.values());
        let merged = self.merged.iter().flat_map(|pair| [&pair.0, &pair.1]);
        let mut targets = strings.chain(merged).chain(self.object.iter().map(|object| &object.2));
        targets.any(|target| format!("{target:#x}") == constant)
    }
}

/// What is known of an input that an existing object of its class may equal.
#[derive(Clone, PartialEq)]
enum Contents {
    EnumName(String),
    BoxBits(u64),
    /// Its class may be an enum, for all that the input says.
    Unknown,
}

#[derive(Default)]
pub struct Identities {
    aliasing: Aliasing,
    /// The one object for each enum constant, cached box and interned string, by class and spelling.
    pub canonical: FxHashMap<(JavaType, String), Address>,
    /// How often each text was given as a plain string.
    string_counts: FxHashMap<String, usize>,
    /// Inputs that got an object of their own although they may be an existing one.
    unresolved: Vec<(JavaType, String, Contents)>,
    /// The existing objects that inputs are.
    pub resolved: BTreeSet<Address>,
}

/// The most alternatives that a case is run under.
pub const MAX_ALIASINGS: usize = 32;

impl Identities {
    pub fn new(aliasing: Aliasing) -> Identities {
        Identities { aliasing, ..Identities::default() }
    }

    fn find_object(&self, class: &JavaType, spelling: &str) -> Option<Address> {
        let alias = self.aliasing.object.as_ref().filter(|it| it.0 == *class && it.1 == spelling);
        let canonical = || self.canonical.get(&(class.clone(), spelling.to_owned())).copied();
        alias.map(|alias| alias.2).or_else(canonical)
    }

    /// A string that is written without saying which object it is.
    pub fn build_string(
        &mut self,
        machine: &mut Machine,
        text: &str,
    ) -> Result<Address, StopReason> {
        if self.aliasing.interned.is_some() {
            return self.build_interned(machine, text);
        }
        *self.string_counts.entry(text.to_owned()).or_default() += 1;
        machine.new_string(text)
    }

    /// The literal `text`.
    pub fn build_interned(
        &mut self,
        machine: &mut Machine,
        text: &str,
    ) -> Result<Address, StopReason> {
        let class = JavaType::object(STRING);
        if let Some(string) = self.find_object(&class, text) {
            return Ok(string);
        }
        let aliased = self.aliasing.interned.as_ref().and_then(|it| it.get(text)).copied();
        let literal = || machine.find_interned_string(&text.encode_utf16().collect::<Vec<_>>());
        let string = match aliased.or_else(literal) {
            Some(string) if read_text(machine, string).is_some() => string,
            Some(string) => machine.fill_string(string, text).map(|()| string)?,
            None => {
                self.string_counts.entry(text.to_owned()).or_insert(1);
                machine.new_string(text)?
            }
        };
        machine.set_interned_string(text, string);
        self.canonical.insert((class, text.to_owned()), string);
        Ok(string)
    }

    /// The box of `primitive` that `valueOf` gives for `bits`.
    pub fn build_box(
        &mut self,
        machine: &mut Machine,
        class: &JavaType,
        primitive: &JavaType,
        bits: u64,
    ) -> Result<Address, StopReason> {
        let value = types::decode_primitive(bits, primitive);
        let integer = value.as_i64().or(value.as_bool().map(i64::from));
        let integer = integer.filter(|_| !primitive.is_floating());
        let spelling = value.to_string();
        if let Some(object) = self.find_object(class, &spelling) {
            return machine.define_box(object, class, bits).map(|()| object);
        }
        if let Some(cached) = integer.and_then(|integer| machine.find_cached_box(class, integer)) {
            return Ok(cached);
        }
        let object = machine.new_box(class, primitive, bits)?;
        // The language guarantees one box for each of these values.
        if integer.is_some_and(|integer| (-128..=127).contains(&integer)) {
            self.canonical.insert((class.clone(), spelling.clone()), object);
            self.unresolved.push((
                class.clone(),
                spelling,
                Contents::BoxBits(bits & get_mask(machine, primitive)),
            ));
        }
        Ok(object)
    }

    /// The constant `name` of the enum `class`.
    pub fn build_enum(
        &mut self,
        machine: &mut Machine,
        class: &JavaType,
        name: &str,
    ) -> Result<Address, BuildError> {
        let (class_name, classes) = (class.to_string(), &machine.model.classes);
        let constants = hierarchy::list_enum_constants(classes, &class_name);
        let ordinal = constants.iter().position(|constant| *constant == name);
        if !may_be_enum_constant(machine, class, name) {
            let known = if constants.is_empty() {
                String::new()
            } else {
                format!("; it has {}", constants.join(", "))
            };
            return reject_input(format!("{class} has no constant `{name}`{known}"));
        }
        let spelling = Value::from(name).to_string();
        if let Some(object) = self.find_object(class, &spelling) {
            return Ok(object);
        }
        if let Ok((_, object @ 1..)) = machine.load_static(&class_name, name) {
            return Ok(object);
        }
        let mut named = list_instances(machine, class).into_iter();
        let object = match named.find(|&it| read_enum_name(machine, it).as_deref() == Some(name)) {
            Some(object) => object,
            None => {
                self.unresolved.push((
                    class.clone(),
                    spelling.clone(),
                    Contents::EnumName(name.to_owned()),
                ));
                self.new_enum_constant(machine, class, name, ordinal)?
            }
        };
        self.canonical.insert((class.clone(), spelling), object);
        Ok(object)
    }

    /// An object with the fields of `java.lang.Enum` that are known, and no others.
    fn new_enum_constant(
        &mut self,
        machine: &mut Machine,
        class: &JavaType,
        name: &str,
        ordinal: Option<usize>,
    ) -> Result<Address, StopReason> {
        let object = machine.new_guarded_instance(class)?;
        let classes = machine.model.classes.clone();
        for (field, offset) in hierarchy::iter_instance_fields(&classes, hierarchy::ENUM) {
            let bits = match (field.name.as_str(), ordinal) {
                ("name", _) => self.build_interned(machine, name)?,
                ("ordinal", Some(ordinal)) => ordinal as u64,
                _ => continue,
            };
            machine.store_field(object + offset, &field.field_type, bits)?;
        }
        Ok(object)
    }

    /// Records that the constant at `object`, of class `class`, is the one written as `spelling`.
    pub fn bind_constant(&mut self, class: &JavaType, spelling: String, object: Address) {
        self.canonical.insert((class.clone(), spelling), object);
    }

    /// The existing object that an input of `class` is, if this run takes it for one. A text dump does
    /// not say which classes are enums, so any input may be a constant of its class.
    pub fn find_instance(
        &mut self,
        machine: &Machine,
        class: &JavaType,
        value: &Value,
    ) -> Option<Address> {
        let name = class.to_string();
        let superclass = machine.model.classes.get(&name).and_then(|it| it.superclass.as_deref());
        let may_be_canonical = superclass.is_none_or(|it| it == hierarchy::ENUM)
            && name != hierarchy::OBJECT
            && machine.layout.headers.is_some();
        if !may_be_canonical || !machine.constants.iter().any(|it| it.class == *class) {
            return None;
        }
        let input = (class.clone(), value.to_string(), Contents::Unknown);
        let object = self.find_object(class, &input.1);
        if self.unresolved.len() <= MAX_ALIASINGS && !self.unresolved.contains(&input) {
            self.unresolved.push(input);
        }
        object
    }

    /// Every other way to read the inputs, given the objects that a finished run reached. Each comes
    /// with the missing input that would decide it.
    pub fn list_aliasings(&self, machine: &mut Machine) -> Vec<(MissingInput, Aliasing)> {
        let has_unknown_constant =
            machine.constants.iter().any(|it| machine.process.find_segment(it.address).is_none());
        if self.string_counts.is_empty() && self.unresolved.is_empty() && !has_unknown_constant {
            return Vec::new();
        }
        let reached = machine.list_reached_constants(&self.resolved);
        let mut aliasings = self.list_string_aliasings(machine, &reached);
        for (constant, other) in machine.list_possibly_moved_constants(&reached) {
            let ConstantOop { class, address, .. } = constant;
            let aliasing = Aliasing { merged: Some((address, other)), ..Aliasing::default() };
            aliasings.push((MissingInput::MovedConstant { class, address, other }, aliasing));
        }
        for (class, spelling, contents) in &self.unresolved {
            for (object, _) in reached
                .iter()
                .filter(|it| is_instance_of(machine, &it.1, class))
                .collect::<Vec<_>>()
            {
                let may_be_same = match contents {
                    Contents::EnumName(name) => {
                        read_enum_name(machine, *object).is_none_or(|it| it == *name)
                    }
                    Contents::BoxBits(bits) => machine
                        .with_strict_mode(|it| it.read_box(*object, class))
                        .ok()
                        .is_none_or(|it| it == *bits),
                    Contents::Unknown => true,
                };
                if may_be_same && !self.canonical.values().any(|bound| bound == object) {
                    let input = types::abbreviate_text(spelling);
                    let missing = MissingInput::ObjectIdentity {
                        input,
                        class: class.clone(),
                        address: *object,
                    };
                    let object = Some((class.clone(), spelling.clone(), *object));
                    aliasings.push((missing, Aliasing { object, ..Aliasing::default() }));
                }
            }
        }
        aliasings
    }

    fn list_string_aliasings(
        &self,
        machine: &mut Machine,
        reached: &[(Address, JavaType)],
    ) -> Vec<(MissingInput, Aliasing)> {
        let mut texts: Vec<_> = self.string_counts.iter().collect();
        texts.sort();
        // Each round gives every text at most one existing object.
        let mut rounds: Vec<(String, FxHashMap<String, Address>)> = Vec::new();
        let strings = reached.iter().filter(|it| it.1 == JavaType::object(STRING));
        for &(string, _) in strings.filter(|_| !texts.is_empty()) {
            let is_escaped = matches!(
                machine.constants.find_at(string).and_then(|it| it.detail.as_ref()),
                Some(ConstantDetail::Printed(_))
            );
            let candidates: Vec<&String> = match read_text(machine, string) {
                Some(text) => {
                    self.string_counts.get_key_value(&text).map(|it| it.0).into_iter().collect()
                }
                None if is_escaped => {
                    texts.iter().map(|it| it.0).filter(|it| is_printed_inexactly(it)).collect()
                }
                None => Vec::new(),
            };
            for text in candidates.into_iter().take(MAX_ALIASINGS + 1) {
                let is_free = |round: &&mut (String, FxHashMap<_, _>)| {
                    !round.1.contains_key(text) && !round.1.values().any(|it| *it == string)
                };
                match rounds.iter_mut().find(is_free) {
                    Some(round) => round.1.extend([(text.clone(), string)]),
                    None => {
                        rounds.push((text.clone(), [(text.clone(), string)].into_iter().collect()))
                    }
                }
            }
        }
        // Any round also makes equal inputs one object, and the one that the interpreter loads.
        let is_loaded = |text: &String| {
            machine.has_interned(text)
                && self.find_object(&JavaType::object(STRING), text).is_none()
        };
        if let Some((ambiguous, _)) =
            texts.iter().find(|it| *it.1 > 1 || is_loaded(it.0)).filter(|_| rounds.is_empty())
        {
            rounds.push(((*ambiguous).clone(), FxHashMap::default()));
        }
        let to_aliasing = |(text, interned): (String, _)| {
            (
                MissingInput::StringIdentity(abbreviate_value(&text.into())),
                Aliasing { interned: Some(interned), ..Aliasing::default() },
            )
        };
        rounds.into_iter().map(to_aliasing).collect()
    }
}

/// Whether a log escapes or shortens a literal with this text.
fn is_printed_inexactly(text: &str) -> bool {
    text.len() > 100 || text.bytes().any(|byte| !(b' '..=b'~').contains(&byte) || byte == b'\\')
}

fn get_mask(machine: &Machine, primitive: &JavaType) -> u64 {
    u64::MAX >> (64 - 8 * machine.layout.get_field_size(primitive))
}

fn read_text(machine: &mut Machine, string: Address) -> Option<String> {
    String::from_utf16(&machine.with_strict_mode(|machine| machine.read_string(string)).ok()?).ok()
}

fn read_enum_name(machine: &mut Machine, object: Address) -> Option<String> {
    let classes = machine.model.classes.clone();
    let mut fields = hierarchy::iter_instance_fields(&classes, hierarchy::ENUM);
    let (field, offset) = fields.find(|(field, _)| field.name == "name")?;
    let name = machine
        .with_strict_mode(|machine| machine.load_field(object + offset, &field.field_type))
        .ok()?;
    read_text(machine, name)
}

/// Whether `class` is `supertype` or its subclass. In text, the class of an enum constant with a body
/// is known by its name alone.
fn is_instance_of(machine: &Machine, class: &JavaType, supertype: &JavaType) -> bool {
    let is_body = || {
        let name = class.to_string();
        name.rsplit_once('$').is_some_and(|(outer, index)| {
            outer == supertype.to_string() && index.parse::<u32>().is_ok()
        })
    };
    hierarchy::is_subtype(&machine.model.classes, class, supertype).unwrap_or_else(is_body)
}

/// The constants of the loaded code that are instances of `class`.
fn list_instances(machine: &Machine, class: &JavaType) -> Vec<Address> {
    let instances = machine.constants.iter().filter(|it| is_instance_of(machine, &it.class, class));
    instances.map(|constant| constant.address).collect()
}

/// Whether what is known of `class` allows it an enum constant `name`.
pub fn may_be_enum_constant(machine: &Machine, class: &JavaType, name: &str) -> bool {
    let Some(declared) = machine.model.classes.get(&class.to_string()) else { return true };
    let constants = hierarchy::list_enum_constants(&machine.model.classes, &class.to_string());
    let mut statics = declared.fields.iter().filter(|field| field.is_static).peekable();
    match constants.is_empty() {
        true => {
            statics.peek().is_none() || statics.any(|it| it.name == name && it.field_type == *class)
        }
        false => constants.contains(&name),
    }
}

/// The address in `{"@constant": "0x…"}`, which the loaded code or the snapshot must know.
pub fn find_constant(machine: &Machine, address: &Value) -> Result<Address, BuildError> {
    let address = parse_address(address.as_str().unwrap_or_default()).map_err(BuildError::Input)?;
    let named = machine.constants.find_at(address).map(|constant| constant.address);
    match named.or(machine.process.find_segment(address).map(|_| address)) {
        Some(object) => Ok(object),
        None => reject_input(format!("the method names no constant at {address:#x}")),
    }
}
