//! The machine state at the first instruction of a call: relocated code, memory and registers. The
//! baseline emulators run it without reheat's VM.

use reheat::internals::arch::decode_code;
use reheat::internals::engine::{Access, Cpu, Emulator, Engine, Exit, Observer, PAGE};
use reheat::internals::model::{Address, Gpr, Segment};
use reheat::internals::replay::{Case, Replayer};
use serde::{Deserialize, Serialize};
use std::ops::ControlFlow;

#[derive(Serialize, Deserialize)]
pub struct CallSnapshot {
    /// The contiguous page ranges that the call accesses, each with whether it is executable.
    pub memory: Vec<(Segment, bool)>,
    /// The address and initial value of each word of the thread structure that the call modifies.
    pub initial_thread_words: Vec<(Address, u64)>,
    pub gprs: [u64; 16],
    pub entry: Address,
    /// The return address.
    pub return_address: Address,
    pub expected_result: u64,
}

struct StopAtEntry;

impl Observer for StopAtEntry {
    fn before_instruction(&mut self, _: &mut dyn Cpu, _: Address) -> ControlFlow<()> {
        ControlFlow::Break(())
    }
}

fn read_segment(cpu: &dyn Cpu, start: Address, end: Address) -> Segment {
    let mut bytes = vec![0; (end - start) as usize];
    cpu.read(start, &mut bytes).unwrap();
    Segment { start, bytes }
}

impl CallSnapshot {
    pub fn new(replayer: &Replayer, case: &Case) -> CallSnapshot {
        let engine = &mut Emulator::new().unwrap();
        let plan = replayer.plan(engine, case).unwrap().1.unwrap();
        let mut call = replayer.prepare(engine, case, &plan).unwrap();
        // A warm-up call populates the memory that the VM provides on demand.
        let mut checkpoint = call.machine.create_checkpoint().unwrap();
        call.run(None).unwrap();
        call.machine.narrow_checkpoint(&mut checkpoint).unwrap();
        call.machine.restore_checkpoint(&checkpoint).unwrap();
        call.run(Some(&mut StopAtEntry)).unwrap_err();
        let (machine, source) = (&call.machine, &*call.machine.engine);

        // A second emulator finds the pages that the call needs, by faulting on each.
        let mut probe = Emulator::new().unwrap();
        let code: Vec<_> =
            machine.code.methods.iter().map(|image| image.get_code_range()).collect();
        let (start, end) = (code[0].start & !(PAGE - 1), code[code.len() - 1].end);
        let image = read_segment(source, start, end.next_multiple_of(PAGE));
        let decode =
            |code: &std::ops::Range<_>| decode_code(&read_segment(source, code.start, code.end));
        let instructions = code.iter().flat_map(|code| decode(code).instructions);
        let pcs: Vec<_> = instructions.map(|instruction| instruction.pc).collect();
        probe.load_code(&image, &pcs).unwrap();
        let gprs = Gpr::ALL.map(|register| source.get_gpr(register));
        Gpr::ALL.into_iter().zip(gprs).for_each(|(register, value)| probe.set_gpr(register, value));
        probe.set_pc(source.get_pc());
        let mut pages = Vec::new();
        while let Exit::Fault { address, .. } = probe.run().unwrap() {
            let page = address & !(PAGE - 1);
            probe.map(page, PAGE, Access::ReadWrite).unwrap();
            probe.write(page, &read_segment(source, page, page + PAGE).bytes).unwrap();
            pages.push(page);
        }
        assert_eq!(probe.get_pc(), machine.code.get_exit_address(), "the kernel needs the VM");

        pages.sort_unstable();
        let page_ranges = pages.chunk_by(|lower, upper| lower + PAGE == *upper);
        let data = page_ranges
            .map(|range| (read_segment(source, range[0], range[range.len() - 1] + PAGE), false));
        let words = machine
            .thread
            .get_structure_range()
            .step_by(8)
            .map(|address| (address, source.load(address, 8).unwrap()));
        CallSnapshot {
            memory: data.chain([(image, true)]).collect(),
            initial_thread_words: words
                .filter(|&(address, initial)| {
                    probe.load(address, 8).is_ok_and(|current| current != initial)
                })
                .collect(),
            gprs,
            entry: source.get_pc(),
            return_address: machine.code.get_exit_address(),
            expected_result: probe.get_gpr(Gpr::Rax),
        }
    }
}
