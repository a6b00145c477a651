//! Spells an input as a scenario does.

use super::result::{CallEnd, Input};
use super::schema::{InputSchema, RootRole};
use super::snapshot_objects::SnapshotObjects;
use super::test_input::{TestInput, decode_object, decode_text};
use super::types::{Shape, SlotType, TypeTable};
use crate::model::{Address, Header};
use crate::replay::decode_primitive;
use crate::vm::hierarchy::CLASS;
use serde_json::{Map, Value, json};

/// The longest string of the snapshot that is spelled by its text.
const MAX_TEXT_LENGTH: u64 = 1 << 16;

/// For each object of `input`, a shortest path to it from a root.
pub fn list_object_paths(
    types: &TypeTable,
    schema: &InputSchema,
    input: &TestInput,
) -> Vec<String> {
    let mut paths = vec![String::new(); input.objects.len()];
    let roots = schema.iter_reference_roots(input.roots.len());
    let mut pending: std::collections::VecDeque<_> =
        roots.map(|index| (input.roots[index], schema.get_root_name(index))).collect();
    while let Some((word, path)) = pending.pop_front() {
        let Some(object) = decode_object(word).filter(|&it| paths[it].is_empty()) else { continue };
        pending.extend(input.iter_reference_indexes(types, object).map(|index| {
            let path = match types[input.objects[object].type_id].fields.get(index) {
                Some(field) => format!("{path}.{}", field.key),
                None => format!("{path}[{index}]"),
            };
            (input.get_words(object)[index], path)
        }));
        paths[object] = path;
    }
    paths
}

/// An input in JSON.
pub struct SpelledInput {
    pub input: Input,
    /// The class, field and address of each entry of `input.statics` that is a constant's contents.
    constants: Vec<(String, String, Address)>,
}

struct Speller<'a> {
    types: &'a TypeTable,
    snapshot: &'a SnapshotObjects<'a>,
    input: &'a TestInput,
    reference_counts: Vec<usize>,
    is_spelled: Vec<bool>,
}

/// `input` must have no unreachable object.
pub fn spell_input(
    types: &TypeTable,
    snapshot: &SnapshotObjects,
    schema: &InputSchema,
    input: &TestInput,
) -> SpelledInput {
    let mut reference_counts = vec![0; input.objects.len()];
    let in_roots = schema.iter_reference_roots(input.roots.len()).map(|index| input.roots[index]);
    let in_objects = (0..input.objects.len()).flat_map(|object| {
        input.iter_reference_indexes(types, object).map(move |index| input.get_words(object)[index])
    });
    in_roots.chain(in_objects).filter_map(decode_object).for_each(|it| reference_counts[it] += 1);
    let is_spelled = vec![false; input.objects.len()];
    let mut speller = Speller { types, snapshot, input, reference_counts, is_spelled };
    let mut spelled = SpelledInput { input: Input::default(), constants: Vec::new() };
    for (root, &word) in schema.roots.iter().zip(&input.roots) {
        let value = match (&root.role, root.slot_type, decode_object(word)) {
            (RootRole::DeadLocal, ..) => json!({}),
            (RootRole::Pinned { class, field, address }, _, Some(object)) => {
                spelled.constants.push((class.clone(), field.clone(), *address));
                speller.spell_contents(object)
            }
            // The type of an OSR local is not declared.
            (RootRole::Argument, SlotType::Primitive(it), _)
                if schema.is_osr && it.is_floating() =>
            {
                json!({ it.to_java_type().to_string(): speller.spell_word(word, root.slot_type) })
            }
            (RootRole::Argument | RootRole::Receiver, SlotType::Reference(_), _)
                if schema.is_osr =>
            {
                speller.spell_word(word, SlotType::Reference(None))
            }
            _ => speller.spell_word(word, root.slot_type),
        };
        match &root.role {
            RootRole::Static { class, field, .. } | RootRole::Pinned { class, field, .. } => {
                spelled.input.statics.entry(class).or_insert_with(|| json!({}))[field] = value
            }
            _ => spelled.input.args.push(value),
        }
    }
    spelled
}

impl Speller<'_> {
    fn spell_word(&mut self, word: u64, slot_type: SlotType) -> Value {
        match (slot_type, decode_object(word)) {
            (SlotType::Primitive(primitive), _) => {
                decode_primitive(word, &primitive.to_java_type())
            }
            _ if word == 0 => Value::Null,
            (SlotType::Reference(declared), Some(object)) => {
                self.spell_object(object, declared == Some(self.input.objects[object].type_id))
            }
            _ => self.spell_constant(word),
        }
    }

    fn spell_object(&mut self, object: usize, has_declared_type: bool) -> Value {
        let node = self.input.objects[object];
        if let Some(address) = node.pinned_address {
            return self.spell_constant(address);
        }
        if std::mem::replace(&mut self.is_spelled[object], true) {
            return json!({ "@ref": object.to_string() });
        }
        let (info, is_shared) = (&self.types[node.type_id], self.reference_counts[object] > 1);
        let mut fields = Map::new();
        fields.extend(is_shared.then(|| ("@id".to_owned(), object.to_string().into())));
        match (info.shape, self.spell_contents(object)) {
            (Shape::String, text) if !is_shared => return text,
            (Shape::Array(_), elements) if !is_shared && has_declared_type => return elements,
            (Shape::String, text) => fields.extend([("@new".to_owned(), text)]),
            (_, Value::Object(own_fields)) => {
                fields.insert("class".to_owned(), info.java_type.to_string().into());
                // A scenario's box is otherwise the one that `valueOf` has cached.
                let is_cached = |&word: &u64| i8::try_from(word as i64).is_ok();
                let is_new = info.is_box && self.input.get_words(object).iter().all(is_cached);
                fields.extend(is_new.then(|| ("@new".to_owned(), true.into())));
                fields.extend(own_fields);
            }
            (_, elements) => fields.extend([(info.java_type.to_string(), elements)]),
        }
        fields.into()
    }

    /// The text, the elements or the fields of `object`.
    fn spell_contents(&mut self, object: usize) -> Value {
        let (info, words) =
            (&self.types[self.input.objects[object].type_id], self.input.get_words(object));
        match info.shape {
            Shape::String => decode_text(words).collect::<String>().into(),
            Shape::Array(element) => words.iter().map(|&it| self.spell_word(it, element)).collect(),
            Shape::Instance => (info.fields.iter().zip(words))
                .map(|(field, &word)| (field.key.clone(), self.spell_word(word, field.slot_type)))
                .collect(),
        }
    }

    fn spell_constant(&self, object: Address) -> Value {
        let (snapshot, runtime) = (self.snapshot, &self.snapshot.process.java_runtime);
        let info = snapshot.find_type(object).map(|id| &self.types[id]);
        let contents = || snapshot.read_contents(self.types, object, MAX_TEXT_LENGTH);
        match (info, snapshot.owners.get(&object)) {
            (_, Some(owner)) if owner.is_enum_constant => {
                json!({ "class": owner.class, "name": owner.field })
            }
            _ if let Some(mirror) = snapshot.mirrors.get(&object) => {
                json!({ "class": CLASS, "of": mirror.class })
            }
            (Some(info), _)
                if info.shape == Shape::String
                    && let Some(text) =
                        contents().map(|it| decode_text(&it).collect::<String>())
                    && runtime.interned_strings.get(&text) == Some(&object) =>
            {
                json!({ "@interned": text })
            }
            (_, Some(owner)) => json!({ "@static": format!("{}.{}", owner.class, owner.field) }),
            _ => json!({ "@constant": format!("{object:#x}") }),
        }
    }
}

impl SpelledInput {
    /// A scenario whose one case has this input, and expects `end` and `expected_args`.
    pub fn format_scenario(
        &self,
        header: &Header,
        end: Option<&CallEnd>,
        expected_args: Option<&[Value]>,
    ) -> String {
        let (mut statics, mut constants) = (self.input.statics.clone(), Map::new());
        for (class, field, address) in &self.constants {
            let contents = statics[class].as_object_mut().and_then(|it| it.shift_remove(field));
            constants.extend(contents.map(|contents| (format!("{address:#x}"), contents)));
        }
        statics.retain(|_, fields| *fields != json!({}));
        let mut lines = vec![
            "version = 1".to_owned(),
            format!("method = {}", convert_to_toml(&header.name.as_str().into())),
            format!("id = {}", header.id),
        ];
        let mut add_entry =
            |key: &str, value: Value| lines.push(format!("{key} = {}", convert_to_toml(&value)));
        for (key, table) in [("statics", statics), ("constants", constants)] {
            if !table.is_empty() {
                add_entry(key, table.into());
            }
        }
        add_entry("\n[[case]]\nargs", self.input.args.clone().into());
        match end {
            Some(CallEnd::Returned(value)) => add_entry("expect.value", value.clone()),
            Some(CallEnd::Threw(class)) => add_entry("expect.exception", class.as_str().into()),
            _ => {}
        }
        if let Some(args) = expected_args {
            add_entry("expect.args", args.into());
        }
        lines.join("\n") + "\n"
    }
}

fn convert_to_toml(value: &Value) -> toml::Value {
    match value {
        Value::Null => convert_to_toml(&json!({ "null": true })),
        Value::Bool(value) => (*value).into(),
        Value::Number(number) if let Some(integer) = number.as_i64() => integer.into(),
        Value::Number(number) => number.as_f64().unwrap_or_default().into(),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => toml::Value::Array(items.iter().map(convert_to_toml).collect()),
        Value::Object(fields) => toml::Value::Table(
            fields.iter().map(|(key, it)| (key.clone(), convert_to_toml(it))).collect(),
        ),
    }
}
