//! Checks a native wrapper's map, which lists the stack slots that its JNI handles point to.
//!
//! A wrapper shuffles its arguments in straight-line code, and then records the pc of the oop map
//! for the whole native call. So one linear pass determines which slots hold references.

use super::violation::{format_oop_map, label_instruction};
use super::{Finding, Kind, MethodReport, Verdict, finding};
use crate::analysis::call_resolution::find_call_sites;
use crate::analysis::cfg::{ControlFlowGraph, StackHeight};
use crate::arch::decode_method;
use crate::ir::{Instruction, Opcode, Operand};
use crate::model::{Address, EntryKind, Location, Method, RelocationKind, Safepoint, VmProcess};
use std::collections::{BTreeMap, BTreeSet};

const RETURN_ADDRESS_SIZE: i32 = 8;

/// The locations that hold references, after a prefix of the wrapper's instructions.
struct WrapperState<'a> {
    method: &'a Method,
    frame_size: i32,
    references: BTreeSet<Location>,
    /// Each slot whose address was taken while it held a reference, with the pc that did.
    handles: BTreeMap<Location, Address>,
}

/// Checks a wrapper whose oop maps were captured from a JVM's memory.
pub fn check_wrapper(method: &Method, process: &VmProcess) -> MethodReport {
    let build_report = |verdict| MethodReport::from_verdict(&method.header, verdict);
    let (Some(parameters), Some(frame_size)) = (method.get_parameters(), method.frame_size) else {
        return build_report(Verdict::Unchecked(
            "its parameters or its frame are not known".into(),
        ));
    };
    let mut state = WrapperState {
        method,
        frame_size: frame_size as i32,
        references: BTreeSet::new(),
        handles: BTreeMap::new(),
    };
    for (java_type, location) in
        parameters.iter().zip(method.abi.get_java_convention().assign_locations(&parameters))
    {
        state.references.extend(java_type.primitive_size().is_none().then_some(match location {
            Location::Stack(offset) => Location::Stack(state.frame_size + offset),
            register => register,
        }));
    }
    let code = decode_method(method);
    let cfg = ControlFlowGraph::build(method, &code, &find_call_sites(method, &code, process));
    let body =
        code.instructions.iter_enumerated().skip_while(|(_, it)| it.pc < method.entries.verified);
    let (mut findings, mut checked_count) = (Vec::new(), 0);
    for (index, instruction) in body {
        if let Some(safepoint) =
            instruction.get_loaded_address().and_then(|pc| method.find_safepoint(pc))
        {
            findings.extend(state.check_oop_map(safepoint, instruction.pc));
            checked_count += 1;
        } else if checked_count == 0 && !state.handles.is_empty() && instruction.is_call() {
            findings.push(report_missing_map(method, instruction));
            break;
        }
        state.apply_instruction(instruction, cfg.get_stack_height(index));
    }
    finding::assign_fingerprints(&method.header, &mut findings);
    let verdict = match findings.is_empty() {
        false => Verdict::Faulty,
        true if state.handles.is_empty()
            && method.safepoints.iter().all(|safepoint| safepoint.map.is_empty()) =>
        {
            Verdict::Skipped("it is the VM's own linkage, and makes no JNI handle".into())
        }
        true if checked_count < method.safepoints.len() => {
            Verdict::Unchecked("the code never records the pc of one of its oop maps".into())
        }
        true => Verdict::Clean,
    };
    MethodReport { findings, ..build_report(verdict) }
}

impl WrapperState<'_> {
    fn get_location(&self, operand: Operand, height: StackHeight) -> Option<Location> {
        let Operand::Memory(memory) = operand else { return operand.as_gpr().map(Location::Gpr) };
        let frame_height = self.frame_size.wrapping_sub(RETURN_ADDRESS_SIZE);
        let base_offset = frame_height.wrapping_sub(height.get_register_height(memory.base?)?);
        Some(Location::Stack(base_offset.wrapping_add(memory.displacement as i32)))
    }

    fn apply_instruction(&mut self, instruction: &Instruction, height: StackHeight) {
        let mut relocations = self.method.get_relocations(instruction.get_range()).iter();
        let has_constant_oop =
            relocations.any(|it| matches!(it.kind, RelocationKind::Oop(Some(_))));
        for op in &instruction.ops {
            let Some(destination) = self.get_location(op.destination, height) else { continue };
            let source =
                self.get_location(op.sources[0], height).filter(|it| self.references.contains(it));
            if let (Opcode::Address, Some(slot)) = (op.opcode, source) {
                self.handles.insert(slot, instruction.pc);
            }
            if op.opcode == Opcode::Move && (source.is_some() || has_constant_oop) {
                self.references.insert(destination);
            } else {
                self.references.remove(&destination);
            }
        }
    }

    /// Checks the oop map of `safepoint`, whose pc the instruction at `recording_pc` records.
    fn check_oop_map(&self, safepoint: &Safepoint, recording_pc: Address) -> Vec<Finding> {
        let method = self.method;
        let report_location = |kind, location: Location, problem: &str| Finding {
            pc: safepoint.pc,
            location: Some(location),
            map: Some(format_oop_map(safepoint)),
            origin: (self.handles.get(&location))
                .map(|&pc| label_instruction(method, pc, "a JNI handle to it is made here".into())),
            ..Finding::new(
                kind,
                format!("`{location}` {problem}"),
                label_instruction(
                    method,
                    recording_pc,
                    "objects may move from here until the native call is over".into(),
                ),
            )
        };
        let listed = safepoint.map.iter().filter_map(|entry| {
            let (kind, problem) = match (entry.location, entry.kind) {
                (register, _) if !matches!(register, Location::Stack(_)) => {
                    (Kind::BadLocation, "is listed, but the native call does not keep it")
                }
                (slot, _) if !self.references.contains(&slot) => {
                    (Kind::NotAnOop, "is listed, but holds no reference")
                }
                (_, EntryKind::Oop) => return None,
                _ => (Kind::WrongWidth, "holds a wide reference, but the oop map says otherwise"),
            };
            Some(report_location(kind, entry.location, problem))
        });
        let is_omitted =
            |slot: &&Location| safepoint.map.iter().all(|entry| entry.location != **slot);
        let omitted = self.handles.keys().filter(is_omitted).map(|&slot| {
            report_location(Kind::MissingOop, slot, "holds a reference, but the oop map omits it")
        });
        let mut findings: Vec<_> = listed.chain(omitted).collect();
        findings.sort_by_key(|finding| finding.location);
        findings
    }
}

fn report_missing_map(method: &Method, call: &Instruction) -> Finding {
    let message = "native code gets JNI handles, but the wrapper has no oop map for them".into();
    let label = label_instruction(method, call.pc, "objects may move here".into());
    Finding { pc: call.get_next_pc(), ..Finding::new(Kind::MissingMap, message, label) }
}
