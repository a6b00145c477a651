//! The message of a `NullPointerException`, which says what failed and which expression was null.

use super::instruction::Instruction;
use super::runtime::RuntimeMethod;
use crate::model::access_flags::STATIC;
use crate::model::{Constant, Descriptor, JavaType, get_constant_operand};

/// How many fields and array elements of an expression HotSpot spells out.
const MAX_DETAIL: usize = 5;
/// In the order of the opcodes that load or store an element.
const ELEMENT_NAMES: [&str; 8] =
    ["int", "long", "float", "double", "object", "byte/boolean", "char", "short"];

/// What is known before an instruction.
#[derive(Clone, Default)]
struct Sources {
    /// For each operand slot, the instruction that pushed it, if only one can have.
    stack: Vec<Option<usize>>,
    /// A bit for each of the first 64 locals that a store may have changed.
    written_locals: u64,
}

/// The message for a null operand of the instruction `pc` of `method`, if HotSpot has one.
pub fn describe_null_pointer(method: &RuntimeMethod, pc: usize) -> Option<String> {
    let describer = Describer { method, sources: compute_sources(method) };
    let action = match describer.get_bytes(pc)[0] {
        opcode @ 46..=53 => format!("load from {} array", ELEMENT_NAMES[usize::from(opcode - 46)]),
        opcode @ 79..=86 => format!("store to {} array", ELEMENT_NAMES[usize::from(opcode - 79)]),
        180 => format!("read field \"{}\"", describer.get_member(pc)?.1),
        181 => format!("assign field \"{}\"", describer.get_member(pc)?.1),
        183 if describer.get_member(pc)?.1 == "<init>" => return None,
        182 | 183 | 185 => format!("invoke \"{}\"", describer.describe_method(pc)?),
        190 => "read the array length".to_owned(),
        191 => "throw exception".to_owned(),
        194 => "enter synchronized block".to_owned(),
        195 => "exit synchronized block".to_owned(),
        _ => return None,
    };
    // The null operand is the first of those that the instruction pops.
    let depth = method.code.infos[pc].popped_count.into();
    let is_result = describer.find_source(pc, depth).is_some_and(|it| describer.is_call(it));
    Some(match describer.describe_operand(pc, depth, MAX_DETAIL) {
        Some(call) if is_result => {
            format!("Cannot {action} because the return value of \"{call}\" is null")
        }
        Some(expression) => format!("Cannot {action} because \"{expression}\" is null"),
        None => format!("Cannot {action}"),
    })
}

/// Like HotSpot, this goes through the code in order and does not iterate loops to a fixpoint.
fn compute_sources(method: &RuntimeMethod) -> Vec<Option<Sources>> {
    let code = &method.code;
    let mut all: Vec<Option<Sources>> = vec![None; code.instructions.len()];
    all[0] = Some(Sources::default());
    for handler in &method.get_declaration().handlers {
        let index = code.find_instruction(handler.handler_bci).map_or(0, usize::from);
        all[index] = Some(Sources { stack: vec![Some(index)], written_locals: 0 });
    }
    let mut is_visited = vec![false; all.len()];
    while let Some(start) = (0..all.len()).find(|&index| all[index].is_some() && !is_visited[index])
    {
        for index in start..all.len() {
            let Some(mut after) = all[index].clone().filter(|_| !is_visited[index]) else {
                continue;
            };
            is_visited[index] = true;
            apply_instruction(method, index, &mut after);
            for successor in code.list_successors(index) {
                let known = all[successor].get_or_insert_with(|| after.clone());
                known.stack.truncate(code.infos[successor].stack_height.map_or(0, usize::from));
                known.written_locals |= after.written_locals;
                for (source, other) in known.stack.iter_mut().zip(&after.stack) {
                    *source = source.filter(|_| source == other);
                }
            }
        }
    }
    all
}

fn apply_instruction(method: &RuntimeMethod, index: usize, sources: &mut Sources) {
    const CHECKCAST: u8 = 192;
    let (info, stack) = (method.code.infos[index], &mut sources.stack);
    let start = stack.len() - usize::from(info.popped_count);
    let get_bit = |slot: u16| 1u64.checked_shl(slot.into()).unwrap_or(0);
    match method.code.instructions[index] {
        Instruction::Dup => return stack.push(stack[start]),
        Instruction::Swap => return stack.swap(start, start + 1),
        Instruction::DupBelow { count, .. } => {
            let copies = stack[stack.len() - usize::from(count)..].to_vec();
            return drop(stack.splice(start..start, copies));
        }
        Instruction::Store(slot) => sources.written_locals |= get_bit(slot),
        Instruction::StoreWide(slot) => sources.written_locals |= get_bit(slot) | get_bit(slot + 1),
        _ if method.get_declaration().bytecode[usize::from(info.bci)] == CHECKCAST => return,
        _ => {}
    }
    stack.truncate(start);
    stack.resize(start + usize::from(info.pushed_count), Some(index));
}

struct Describer<'a> {
    method: &'a RuntimeMethod,
    sources: Vec<Option<Sources>>,
}

impl Describer<'_> {
    fn get_bytes(&self, pc: usize) -> &[u8] {
        let bci = self.method.code.infos[pc].bci.into();
        self.method.get_declaration().get_instruction(bci).expect("it was decoded")
    }

    fn is_call(&self, pc: usize) -> bool {
        matches!(self.get_bytes(pc)[0], 182..=185)
    }

    /// The class, name and descriptor that the instruction `pc` names.
    fn get_member(&self, pc: usize) -> Option<(String, String, String)> {
        let (code, index) = (&self.method.class_code, get_constant_operand(self.get_bytes(pc))?);
        let &Constant::Member { class, .. } = code.get_constant(index) else { return None };
        let [name, descriptor] = code.get_name_and_type(index)?;
        let class = code.get_class_name(class)?.replace('/', ".");
        let is_abbreviated = ["java.lang.Object", "java.lang.String"].contains(&class.as_str());
        let class = if is_abbreviated { class.replace("java.lang.", "") } else { class };
        Some((class, name.into_owned(), descriptor.into_owned()))
    }

    fn describe_method(&self, pc: usize) -> Option<String> {
        let (class, name, descriptor) = self.get_member(pc)?;
        // HotSpot compares prefixes here, so `StringBuilder` is abbreviated too.
        let describe_parameter = |parameter: &JavaType| {
            let name = parameter.to_string();
            let short_name = name.strip_prefix("java.lang.");
            let short_name =
                short_name.filter(|it| it.starts_with("Object") || it.starts_with("String"));
            short_name.unwrap_or(&name).to_owned()
        };
        let descriptor: Descriptor = descriptor.parse().ok()?;
        let parameters: Vec<_> = descriptor.parameters.iter().map(describe_parameter).collect();
        Some(format!("{class}.{name}({})", parameters.join(", ")))
    }

    /// The instruction that pushed the slot which has `depth - 1` others above it before `pc`.
    fn find_source(&self, pc: usize, depth: usize) -> Option<usize> {
        let stack = &self.sources[pc].as_ref()?.stack;
        *stack.get(stack.len().checked_sub(depth)?)?
    }

    fn describe_operand(&self, pc: usize, depth: usize, detail: usize) -> Option<String> {
        let source = self.find_source(pc, depth).filter(|&source| detail > 0 && source != pc)?;
        Some(match (self.get_bytes(source), self.method.code.instructions[source]) {
            ([1], _) => "null".to_owned(),
            ([2..=8 | 16 | 17, ..], Instruction::Push(bits)) => (bits as i32).to_string(),
            ([21 | 25..=29 | 42..=45 | 196, ..], Instruction::Load(slot)) => {
                self.describe_local(pc, source, slot)?
            }
            ([46 | 50], _) => {
                let array = self.describe_operand(source, 2, detail - 1);
                let index =
                    (source < pc).then(|| self.describe_operand(source, 1, detail)).flatten();
                format!(
                    "{}[{}]",
                    array.as_deref().unwrap_or("<array>"),
                    index.as_deref().unwrap_or("...")
                )
            }
            ([178, ..], _) => {
                self.get_member(source).map(|(class, name, _)| format!("{class}.{name}"))?
            }
            ([180, ..], _) => {
                let owner = self.describe_operand(source, 1, detail - 1);
                owner.map_or_default(|owner| owner + ".") + &self.get_member(source)?.1
            }
            _ if self.is_call(source) => self.describe_method(source)?,
            _ => return None,
        })
    }

    /// The variable in `slot`, which the instruction `load` loads for the instruction `pc`.
    fn describe_local(&self, pc: usize, load: usize, slot: u16) -> Option<String> {
        let (declaration, bci) = (self.method.get_declaration(), self.method.code.infos[load].bci);
        let mut variables = declaration.variables.iter();
        if let Some(variable) =
            variables.find(|it| it.slot == slot && it.bci_range.contains(&bci.into()))
        {
            return Some(self.method.class_code.get_text(variable.name)?.into_owned());
        }
        let written_locals = self.sources[pc].as_ref()?.written_locals;
        let is_unwritten =
            written_locals.checked_shr(slot.into()).is_some_and(|bits| bits & 1 == 0);
        let mut slot_end = 0;
        let parameter = self.method.signature.parameters.iter().position(|kind| {
            slot_end += kind.get_slot_count();
            usize::from(slot) < slot_end
        });
        let number = parameter.map(|index| index + usize::from(declaration.has_any_flag(STATIC)));
        Some(match number.filter(|_| is_unwritten) {
            Some(0) => "this".to_owned(),
            Some(number) => format!("<parameter{number}>"),
            None => format!("<local{slot}>"),
        })
    }
}
