//! Writes a scenario that names all that a method's own code needs.

use super::callees::{CallFacts, CalleeMatch};
use super::types::{self, CLASS_KEY};
use super::{ReplayError, Replayer, scenario::VERSION};
use crate::analysis::{calls::Callee, vm_inference::ConstantKind};
use crate::ir::Register;
use crate::model::REGISTERS;
use crate::model::{Address, ConstantDetail, Dispatch, JavaType};
use crate::runtime::Routine;
use crate::vm::{
    ObjectLayout,
    hierarchy::{self, STRING, is_subtype},
};
use std::collections::{BTreeMap, BTreeSet};

pub(super) const NULL: &str = "{ null = true }";

/// A scenario for the method, as TOML. Every value in it is a placeholder.
pub fn build_scenario_template(replayer: &Replayer) -> Result<String, ReplayError> {
    let header = &replayer.get_method().header;
    let layouts = ObjectLayout::list_candidates(
        &replayer.constraints,
        std::slice::from_ref(&replayer.context.decoded),
    );
    let layouts = layouts.map_err(|stop| ReplayError::Input(stop.to_string()))?;
    let template = ScenarioTemplate { replayer, layout: layouts[0] };
    let mut lines = vec![
        "# Every value is a placeholder. A field's type is told from its size and use, so check it.\n# Keep what your cases need: a replay stops at what is missing.".to_owned(),
        format!("version = {VERSION}"),
        format!("method = {}", quote_string(&header.name)),
    ];
    lines.push(header.descriptor.as_ref().map_or("# descriptor = \"()V\"".to_owned(), |d| {
        format!("descriptor = {}", quote_string(&d.to_string()))
    }));
    if header.osr_bci.is_some() {
        lines.push(format!("id = {}", header.id));
    }
    lines.extend([
        String::new(),
        "[[case]]".to_owned(),
        "name = \"first\"".to_owned(),
        "args = [".to_owned(),
    ]);
    lines.extend(template.format_arguments());
    lines.extend(["]".to_owned(), "# expect = { value = 0 }".to_owned()]);
    for section in template.format_constants().into_iter().chain(template.format_calls()) {
        lines.extend([String::new(), section]);
    }
    Ok(lines.join("\n") + "\n")
}

struct ScenarioTemplate<'r> {
    replayer: &'r Replayer<'r>,
    layout: ObjectLayout,
}

impl ScenarioTemplate<'_> {
    fn format_arguments(&self) -> Vec<String> {
        if self.replayer.get_method().header.osr_bci.is_some() {
            let note = "  # One per local variable slot; {} is a dead one. A long or double is in the second of its two.";
            let slots = (0..self.replayer.context.get_max_locals().unwrap_or(0))
                .map(|slot| format!("  {{}}, # slot {slot}"));
            return std::iter::once(note.to_owned()).chain(slots).collect();
        }
        let parameters = self.replayer.context.get_parameters().unwrap_or_default();
        let line = |(index, java_type): (usize, &JavaType)| {
            format!(
                "  {}, # {}",
                self.format_parameter(index, java_type),
                escape_comment(&java_type.to_string())
            )
        };
        parameters.iter().enumerate().map(line).collect()
    }

    fn format_parameter(&self, index: usize, java_type: &JavaType) -> String {
        let JavaType::Object(class) = java_type else { return format_placeholder(java_type) };
        if class == STRING {
            return format_placeholder(java_type);
        }
        if let Some(primitive) = hierarchy::get_boxed_type(java_type) {
            return format_placeholder(&primitive);
        }
        if let Some(first) =
            hierarchy::list_enum_constants(&self.replayer.context.process.classes, class).first()
        {
            return quote_string(first);
        }
        let implementation = self.find_implementation(java_type);
        let class = implementation.as_ref().unwrap_or(class);
        let declared =
            types::list_declared_fields(&self.replayer.context.process.classes, class, false);
        let mut fields: BTreeMap<_, _> = declared
            .into_iter()
            .map(|slot| {
                (
                    slot.offset,
                    format!("{} = {}", format_key(&slot.key), format_placeholder(&slot.java_type)),
                )
            })
            .collect();
        let touched = self
            .replayer
            .context
            .decoded
            .vm_info
            .parameter_fields
            .iter()
            .filter(|(_, field)| usize::from(field.parameter) == index);
        for (&pc, field) in
            touched.filter(|(_, field)| field.offset >= self.layout.get_header_size() as i64)
        {
            fields
                .entry(field.offset as u64)
                .or_insert_with(|| self.format_field(pc, field.offset as u64, field.size));
        }
        let entries = std::iter::once(format!("{CLASS_KEY} = {}", quote_string(class)))
            .chain(fields.into_values());
        format!("{{ {} }}", entries.collect::<Vec<_>>().join(", "))
    }

    /// If `java_type` is an interface, a class of it that the code tests for.
    fn find_implementation(&self, java_type: &JavaType) -> Option<String> {
        let classes = &self.replayer.context.process.classes;
        let is_interface = |java_type: &JavaType| {
            classes.get(&java_type.to_string()).is_some_and(|it| it.is_interface)
        };
        let implements = |class: &&JavaType| {
            !is_interface(class) && is_subtype(classes, class, java_type) == Some(true)
        };
        let mut named = self
            .replayer
            .context
            .decoded
            .iter_klasses()
            .map(|klass| klass.java_type)
            .filter(|_| is_interface(java_type));
        named.find(implements).map(ToString::to_string)
    }

    /// The field that the instruction at `pc` accesses, with its type inferred from its uses.
    fn format_field(&self, pc: Address, offset: u64, size: u64) -> String {
        let decoded = &self.replayer.context.decoded;
        let is_pointer = decoded
            .vm_info
            .load_uses
            .get(&pc)
            .is_some_and(|uses| !uses.dereference_pcs.is_empty() || uses.is_reference);
        let ops = decoded.code.find_instruction(pc).into_iter().flat_map(|it| &it.ops);
        let mut operands = ops.flat_map(|op| [op.destination, op.sources[0], op.sources[1]]);
        let is_float = operands.any(|it| matches!(it.as_register(), Some(Register::Vector(_))));
        let java_type = match size {
            _ if is_pointer && size == self.layout.oops.get_width() => types::get_object_type(),
            4 if is_float => JavaType::Float,
            8 if is_float => JavaType::Double,
            _ => types::get_integer_type(size),
        };
        format!(
            "{} = {}",
            format_key(&types::format_offset_key(&java_type, offset)),
            format_placeholder(&java_type)
        )
    }

    fn format_constants(&self) -> Vec<String> {
        let (decoded, run) = (&self.replayer.context.decoded, &self.replayer.context.process);
        let mut tables: BTreeMap<String, BTreeMap<i64, String>> = BTreeMap::new();
        let mut arrays = BTreeSet::new();
        let is_missing = |address| run.find_segment(address).is_none();
        for constant in decoded.iter_constants(self.layout.oops) {
            if let Some(element) = constant.class.element() {
                let is_empty = constant.detail == Some(ConstantDetail::Length(0));
                if is_empty || !is_missing(constant.address + self.layout.get_array_base(element)) {
                    continue;
                }
                arrays.insert(format!(
                    "# \"{:#x}\" = [] # {}",
                    constant.address,
                    escape_comment(&constant.class.to_string())
                ));
                continue;
            }
            let table = match &constant.detail {
                Some(ConstantDetail::Mirror(class)) => {
                    format!("[statics.{}]", quote_string(&class.to_string()))
                }
                Some(ConstantDetail::Text(_)) => continue,
                _ => format!(
                    "[constants.\"{:#x}\"] # {}",
                    constant.address,
                    escape_comment(&constant.class.to_string())
                ),
            };
            let reads = decoded.vm_info.fixed_accesses.iter().filter(|(_, access)| {
                access.origin == ConstantKind::Oop
                    && access.base == constant.address
                    && access.is_read
            });
            for (&pc, access) in
                reads.filter(|(_, access)| access.offset >= self.layout.get_header_size() as i64)
            {
                let offset = access.offset as u64;
                if !is_missing(constant.address + offset) {
                    continue;
                }
                let declared = match &constant.detail {
                    Some(ConstantDetail::Mirror(class)) => {
                        types::list_declared_fields(&run.classes, &class.to_string(), true)
                    }
                    _ => types::list_declared_fields(
                        &run.classes,
                        &constant.class.to_string(),
                        false,
                    ),
                };
                let field = match declared.iter().find(|slot| slot.offset == offset) {
                    Some(slot) => {
                        format!(
                            "{} = {}",
                            format_key(&slot.key),
                            format_placeholder(&slot.java_type)
                        )
                    }
                    None => self.format_field(pc, offset, access.size),
                };
                tables.entry(table.clone()).or_default().entry(access.offset).or_insert(field);
            }
        }
        let arrays =
            (!arrays.is_empty()).then(|| ("[constants]".to_owned(), Vec::from_iter(arrays)));
        let tables = arrays.into_iter().chain(
            tables.into_iter().map(|(table, fields)| (table, fields.into_values().collect())),
        );
        tables.map(|(table, lines)| format!("{table}\n{}", lines.join("\n"))).collect()
    }

    fn format_calls(&self) -> Vec<String> {
        let decoded = &self.replayer.context.decoded;
        let (mut sections, mut routines) = (Vec::new(), BTreeSet::new());
        for call in &decoded.calls {
            let section = match &call.callee {
                Callee::Java(dispatch) => self.format_stub(call.pc, *dispatch),
                Callee::Runtime(runtime) if runtime.routine != Routine::Opaque => None,
                _ => {
                    let unknown = call.target.filter(|&target| {
                        self.replayer.context.process.find_segment(target).is_none()
                    });
                    routines.extend(unknown.map(|target| format!("# \"{target:#x}\" = \"\"")));
                    None
                }
            };
            sections.extend(section.filter(|section| !sections.contains(section)));
        }
        let note = "# Runtime routines with no known name or code. Most are on slow paths that a replay never takes.";
        sections.extend(
            (!routines.is_empty())
                .then(|| format!("{note}\n[routines]\n{}", Vec::from_iter(routines).join("\n"))),
        );
        sections
    }

    fn format_stub(&self, pc: Address, dispatch: Dispatch) -> Option<String> {
        let caller = &*self.replayer.context.decoded;
        let call = CallFacts { caller, pc, dispatch, receiver: None };
        let index = caller.code.find_index(pc)?;
        let returns = |value: String| format!("\nreturns = {value}");
        let action = match (
            self.replayer.context.create_callee_resolver().resolve_call(&call),
            call.get_descriptor(),
        ) {
            (CalleeMatch::Certain(_) | CalleeMatch::Native(_), _) => return None,
            (CalleeMatch::Guess(index), _) => format!(
                "\nruns = {} # matched by name alone",
                quote_string(&self.replayer.context.dump.headers()[index].name)
            ),
            (_, Some(descriptor)) if descriptor.result == JavaType::Void => String::new(),
            (_, Some(descriptor)) => returns(format_placeholder(&descriptor.result)),
            _ if caller.find_scope(pc).is_some_and(|scope| scope.returns_oop) => {
                returns(NULL.to_owned())
            }
            _ if caller.reads_result(index, Register::Vector(0)) => {
                returns("{ double = 0.0 }".to_owned())
            }
            _ if caller.reads_result(index, Register::Gpr(REGISTERS.result)) => {
                returns("0".to_owned())
            }
            _ => String::new(),
        };
        let at = call
            .get_source_position()
            .map_or(String::new(), |position| format!("\nat = {}", quote_string(&position)));
        Some(format!("[[stub]]\ncall = {}{at}{action}", quote_string(&call.get_display_name())))
    }
}

fn format_placeholder(java_type: &JavaType) -> String {
    match java_type {
        JavaType::Boolean => "false",
        JavaType::Float | JavaType::Double => "0.0",
        JavaType::Array(_) => "[]",
        JavaType::Object(name) if name == STRING => "\"\"",
        JavaType::Object(_) => NULL,
        _ => "0",
    }
    .to_owned()
}

/// A TOML string with no raw control character, whatever the dump's names hold.
pub(super) fn quote_string(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

pub(super) fn format_key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_bare { name.to_owned() } else { quote_string(name) }
}

fn escape_comment(text: &str) -> String {
    text.escape_default().to_string()
}
