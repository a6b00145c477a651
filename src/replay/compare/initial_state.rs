//! Gives versions from different JVMs one initial state.
//!
//! Each snapshot has its own static fields and constant objects, at its own addresses. Those that
//! the code uses are read as values. Where two JVMs disagree, the first's value is written into the
//! scenario of both.

use super::results::remove_addresses;
use crate::engine::Engine;
use crate::model::{Address, ConstantDetail, JavaType};
use crate::replay::values::ValueReader;
use crate::replay::{Case, Json, PreparedCall, Replayer, Scenario, types};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// What the code of one JVM can read when a call starts.
#[derive(Default)]
pub struct InitialState {
    /// By class and field. `None` is a field whose value the input lacks.
    statics: BTreeMap<(String, String), Option<Value>>,
    /// By class, then by address.
    constants: BTreeMap<String, BTreeMap<Address, Value>>,
}

impl InitialState {
    /// Adds what `replayer`'s method, and the callees that `case` reaches, refer to.
    pub fn add_version(&mut self, engine: &mut dyn Engine, replayer: &Replayer, case: &Case) {
        let Ok((_, Some(plan))) = replayer.plan(engine, case) else { return };
        let Ok(mut call) = replayer.prepare(engine, case, &plan) else { return };
        let accesses =
            plan.program.methods.iter().flat_map(|decoded| decoded.vm_info.fixed_accesses.values());
        let used_offsets: BTreeSet<u64> = accesses.map(|access| access.offset as u64).collect();
        let process = replayer.get_process();
        for constant in call.machine.constants.iter().cloned().collect::<Vec<_>>() {
            match &constant.detail {
                Some(ConstantDetail::Mirror(class)) => {
                    let class = class.to_string();
                    let slots =
                        types::list_declared_fields(&process.classes, &class, true).into_iter();
                    for slot in slots.filter(|slot| used_offsets.contains(&slot.offset)) {
                        let address = constant.address + slot.offset;
                        let bits = call
                            .machine
                            .with_strict_mode(|it| it.load_field(address, &slot.java_type));
                        let value =
                            bits.ok().and_then(|bits| read_value(&mut call, bits, &slot.java_type));
                        self.statics.insert((class.clone(), slot.key), value);
                    }
                }
                // A literal is part of the program, not of its state.
                Some(ConstantDetail::Text(text)) if process.literals.contains(text) => {}
                _ if process.find_segment(constant.address).is_some() => {
                    let value = read_value(&mut call, constant.address, &constant.class);
                    let of_class = self.constants.entry(constant.class.to_string()).or_default();
                    of_class.extend(value.map(|value| (constant.address, value)));
                }
                _ => {}
            }
        }
    }

    /// The constants of `class` that have no equal in `other`.
    fn list_own_constants(&self, other: &InitialState, class: &str) -> Vec<(Address, &Value)> {
        let get_constants = |state: &'_ InitialState| -> Vec<Value> {
            let constants = state.constants.get(class).into_iter().flatten();
            constants.map(|(_, value)| remove_addresses(value.clone())).collect()
        };
        let others = get_constants(other);
        let own = self.constants.get(class).into_iter().flatten().zip(get_constants(self));
        own.filter(|(_, value)| !others.contains(value)).map(|((&at, it), _)| (at, it)).collect()
    }
}

fn read_value(call: &mut PreparedCall, bits: u64, value_type: &JavaType) -> Option<Value> {
    let mut reader = ValueReader::new(&mut call.machine, &call.inputs);
    reader.read_value(bits, value_type).ok().filter(|_| reader.overflow.is_empty())
}

/// Whether the value names no object by its address, and so can be built in another JVM.
fn is_portable(value: &Value) -> bool {
    remove_addresses(value.clone()) == *value
}

/// Writes into `scenarios` what makes both `states` equal. Returns the names of what it wrote, or
/// the name of something that differs and cannot be made equal.
pub fn unify_states(
    [first, second]: [&InitialState; 2],
    mut scenarios: [&mut Scenario; 2],
) -> Result<Vec<String>, String> {
    let mut unified_names = Vec::new();
    for (key @ (class, field), first_value) in &first.statics {
        let Some(second_value) = second.statics.get(key) else { continue };
        let values = [first_value, second_value];
        let [first_value, second_value] = values.map(|value| value.clone().map(remove_addresses));
        if first_value == second_value {
            continue;
        }
        let name = format!("{class}.{field}");
        let value = values.into_iter().flatten().find(|value| is_portable(value)).ok_or(&name)?;
        for scenario in &mut scenarios {
            let fields = scenario.statics.entry(class.clone()).or_default();
            fields.insert(field.clone(), Json(value.clone()));
        }
        unified_names.push(name);
    }
    for class in first.constants.keys() {
        let name = format!("a constant {class}");
        let own_constants =
            [first.list_own_constants(second, class), second.list_own_constants(first, class)];
        match own_constants.each_ref().map(Vec::as_slice) {
            [[], _] | [_, []] => {}
            [&[(first_address, value)], &[(second_address, _)]]
                if is_portable(value) && !value.is_string() =>
            {
                for (scenario, address) in scenarios.iter_mut().zip([first_address, second_address])
                {
                    scenario.constants.insert(format!("{address:#x}"), Json(value.clone()));
                }
                unified_names.push(name);
            }
            _ => return Err(name),
        }
    }
    Ok(unified_names)
}
