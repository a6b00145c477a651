//! Observes a run, and reports what each instruction changed.

use crate::analysis::DecodedMethod;
use crate::arch::operands::VectorOperand;
use crate::engine::{Cpu, Observer};
use crate::model::{Address, Gpr};
use crate::vm::{InstructionSite, Machine};
use std::{ops::ControlFlow, ops::Range, sync::Arc};

/// One executed instruction.
pub struct Step {
    /// The instruction. Its method index is into the plan's program.
    pub site: InstructionSite,
    /// The registers that differ afterwards, each with its new value, low word first. After a
    /// runtime call or a stub they include what that did.
    pub changes: Vec<(String, Vec<u64>)>,
}

/// The instruction that has begun, and the registers before it.
struct PendingStep {
    site: InstructionSite,
    integers: [u64; Gpr::ALL.len()],
    destination: Option<(VectorOperand, Vec<u64>)>,
}

pub(super) struct Tracer<'t> {
    methods: Vec<(Range<Address>, Arc<DecodedMethod>)>,
    pending_step: Option<PendingStep>,
    on_step: &'t mut dyn FnMut(Step) -> ControlFlow<()>,
}

impl<'t> Tracer<'t> {
    pub fn new(machine: &Machine, on_step: &'t mut dyn FnMut(Step) -> ControlFlow<()>) -> Self {
        let methods = machine
            .code
            .methods
            .iter()
            .map(|loaded| (loaded.get_code_range(), loaded.decoded.clone()))
            .collect();
        Tracer { methods, pending_step: None, on_step }
    }

    pub fn finish(mut self, cpu: &dyn Cpu) {
        let _ = self.report_step(cpu);
    }

    fn report_step(&mut self, cpu: &dyn Cpu) -> ControlFlow<()> {
        let Some(PendingStep { site, integers, destination }) = self.pending_step.take() else {
            return ControlFlow::Continue(());
        };
        let changed = Gpr::ALL
            .into_iter()
            .filter(|&register| cpu.get_gpr(register) != integers[register as usize]);
        let mut changes: Vec<_> = changed
            .map(|register| (register.name().to_owned(), vec![cpu.get_gpr(register)]))
            .collect();
        if let Some((register, before)) = destination {
            let after = read_vector_words(cpu, register);
            changes.extend((after != before).then(|| (register.get_name(), after)));
        }
        (self.on_step)(Step { site, changes })
    }
}

impl Observer for Tracer<'_> {
    fn before_instruction(&mut self, cpu: &mut dyn Cpu, pc: Address) -> ControlFlow<()> {
        // Dispatch code and the VM's stubs count as part of the call that led to them.
        let Some(index) = self.methods.iter().position(|(code, _)| code.contains(&pc)) else {
            return ControlFlow::Continue(());
        };
        self.report_step(cpu)?;
        let (code, decoded) = &self.methods[index];
        let site = InstructionSite {
            method_index: index,
            pc: decoded.method.code.start + (pc - code.start),
        };
        let register = VectorOperand::find_destination(&decoded.method.code, site.pc);
        let destination = register.map(|register| (register, read_vector_words(cpu, register)));
        self.pending_step = Some(PendingStep {
            site,
            integers: Gpr::ALL.map(|register| cpu.get_gpr(register)),
            destination,
        });
        ControlFlow::Continue(())
    }
}

fn read_vector_words(cpu: &dyn Cpu, register: VectorOperand) -> Vec<u64> {
    match register.is_mask() {
        true => vec![cpu.get_mask(register.get_number())],
        false => cpu.get_vector(register.get_number())[..register.get_size() / 8].to_vec(),
    }
}
