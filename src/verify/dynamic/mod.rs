//! The dynamic check: executes the code, with a collector that moves objects at every safepoint.
//!
//! One exploration covers the whole method. Then a directed execution targets each dataflow
//! violation that it did not reproduce. Inputs are synthetic and most branches are forced, so a
//! path may be infeasible. An observation therefore confirms a dataflow violation on any path, but
//! is a new violation only before the first forced branch, or on the path of a scenario's case.

mod declared_types;
mod explorer;
mod frame;
mod heap;
mod moving_gc;
mod observations;
mod paths;
mod shadow_state;

pub use observations::DynamicResult;

use super::dataflow::DataflowResult;
use super::lowered_method::OopEncoding;
use super::ops::{SiteIndex, Storage};
use super::violation::Violation;
use super::{Kind, Options, Witness};
use crate::analysis::DecodedMethod;
use crate::analysis::{cfg::BlockKind, layout_constraints::LayoutConstraints};
use crate::engine::{Emulator, Engine, EngineError};
use crate::model::Compression;
use crate::model::{Address, REGISTERS, VmProcess};
use crate::vm::{self, Machine};
use declared_types::Declarations;
use explorer::Explorer;
use observations::Observation;
use oxc_index::index_vec;
use paths::EdgeTable;
use shadow_state::ShadowState;
use std::{cell::RefCell, error::Error, sync::Arc};

/// The instructions that one case of a scenario executed, in the dump's addresses.
#[derive(Clone, Debug)]
pub struct CasePath {
    /// The case's name.
    pub name: String,
    /// The pcs, in order.
    pub pcs: Vec<Address>,
}

/// The inputs of the dynamic check of one method.
pub struct RunContext<'a> {
    pub decoded: &'a Arc<DecodedMethod>,
    pub process: &'a VmProcess,
    pub constraints: &'a LayoutConstraints,
    pub cases: &'a [CasePath],
    pub options: &'a Options,
}

thread_local! {
    /// Creating an emulator takes far longer than executing a method.
    static EMULATOR: RefCell<Option<Emulator>> = const { RefCell::new(None) };
}

/// Creates the emulators of this thread and of every worker, so that a host on which they cannot
/// start is an error before any method is verified.
pub fn start_emulators() -> Result<(), EngineError> {
    let start = || take_emulator().map(|emulator| EMULATOR.set(Some(emulator)));
    start()?;
    rayon::broadcast(|_| start()).into_iter().collect()
}

fn take_emulator() -> Result<Emulator, EngineError> {
    EMULATOR.take().map_or_else(Emulator::new, Ok)
}

/// Executes the method. Adds witnesses to `violations`, and appends the violations that only an
/// execution finds.
pub fn run_dynamic_check(
    dataflow: &DataflowResult,
    context: &RunContext,
    violations: &mut Vec<Violation>,
) -> Result<DynamicResult, Box<dyn Error>> {
    // After a panic the emulator is not put back.
    let mut emulator = take_emulator()?;
    let result = run_executions(&mut emulator, dataflow, context, violations);
    emulator.check_allocations()?;
    EMULATOR.set(Some(emulator));
    let mut result = result?;
    for violation in violations.iter_mut() {
        violation.witness = take_witness(dataflow, &mut result, violation);
    }
    // If the compression mode is a guess, the code may decode the synthetic references incorrectly.
    let is_compression_known = result.is_compression_known;
    let dynamic_only =
        std::mem::take(&mut result.violations).into_iter().filter(|(_, observation)| {
            is_compression_known && (!observation.is_forced || context.options.trusts_forced_paths)
        });
    violations.extend(
        dynamic_only.map(|(key, observation)| build_dynamic_violation(dataflow, key, observation)),
    );
    Ok(result)
}

fn run_executions(
    engine: &mut dyn Engine,
    dataflow: &DataflowResult,
    context: &RunContext,
    violations: &[Violation],
) -> Result<DynamicResult, Box<dyn Error>> {
    let (lowered, cfg) = (dataflow.lowered, dataflow.lowered.cfg);
    let methods = vec![Arc::clone(context.decoded)];
    let layout = vm::ObjectLayout::list_candidates(context.constraints, &methods)?[0];
    let options = vm::MachineOptions {
        load_address: vm::DEFAULT_LOAD_ADDRESS,
        strictness: vm::Strictness::Permissive,
    };
    let mut machine = Machine::new(
        engine,
        context.process,
        &vm::Program { methods, links: Vec::new() },
        layout,
        options,
    )?;
    machine.enter_method(0, &[])?;
    let state = ShadowState {
        dataflow,
        layout,
        declarations: Declarations::new(context.process, lowered, layout.oops.get_width()),
        frame: frame::ShadowFrame::new(
            lowered.storage_layout,
            machine.engine.get_gpr(REGISTERS.stack_pointer),
        ),
        heap: heap::SyntheticHeap::new(machine.heap.open.clone()),
        stale_oops: Vec::new(),
        result: DynamicResult {
            is_reached: index_vec![false; lowered.sites.len()],
            is_compression_known: match layout.oops {
                Compression::Off => lowered.layout.oop_encoding == OopEncoding::Uncompressed,
                Compression::On { shift, .. } => {
                    lowered.layout.oop_encoding == OopEncoding::Compressed(Some(shift))
                }
            },
            ..DynamicResult::default()
        },
        records_frames: context.options.reports_frames,
        target: None,
        out_of_bounds_load: None,
        is_forced: false,
        operand: Default::default(),
        pending_cmov: None,
    };
    let (paths, load_offset) =
        (EdgeTable::compute(dataflow), machine.code.methods[0].to_relocated(0));
    let engine = &mut *machine.engine;
    let mut explorer =
        Explorer::new(engine, state, &paths, load_offset, context.options.instruction_budget);
    for case in context.cases {
        follow_case(engine, &mut explorer, &paths, case)?;
    }
    explorer.clear_visits();
    for entry in cfg.iter_blocks_of_kind(&[BlockKind::Entry]) {
        explorer.execute_from(engine, entry, None)?;
    }
    for violation in violations {
        let target =
            find_target_storage(dataflow, violation).map(|storage| (violation.site_index, storage));
        let is_reproduced =
            target.is_none_or(|key| explorer.state.result.violations.contains_key(&key));
        if !is_reproduced
            && let (Some(entry), Some(path)) =
                (cfg.entry, paths.find_path_to_violation(dataflow, violation))
        {
            (explorer.state.target, explorer.state.out_of_bounds_load) =
                (target, violation.out_of_bounds_load);
            explorer.execute_from(engine, entry, Some(path))?;
        }
    }
    Ok(explorer.state.result)
}

fn follow_case(
    engine: &mut dyn Engine,
    explorer: &mut Explorer,
    paths: &EdgeTable,
    case: &CasePath,
) -> Result<(), EngineError> {
    let dataflow = explorer.state.dataflow;
    let instruction_indexes: Vec<_> =
        case.pcs.iter().map_while(|&pc| dataflow.lowered.code.find_index(pc)).collect();
    let Some(entry) = dataflow.lowered.cfg.entry else { return Ok(()) };
    explorer.execute_from(
        engine,
        entry,
        Some(paths.convert_trace(dataflow, &instruction_indexes)),
    )?;
    for observation in explorer
        .state
        .result
        .violations
        .values_mut()
        .filter(|observation| observation.case.is_none())
    {
        observation.case = Some(case.name.clone());
        // Real inputs take this path, but synthetic ones may still leave wrong bits in a location.
        observation.is_forced &= observation.stale_use.is_none();
    }
    Ok(())
}

/// The storage that the collector would mishandle. `None` if reaching the safepoint is enough to
/// reproduce `violation`.
fn find_target_storage(dataflow: &DataflowResult, violation: &Violation) -> Option<Storage> {
    let is_structural = matches!(violation.kind, Kind::BadLocation | Kind::ScopeMismatch);
    let location = violation.location.filter(|_| !is_structural)?;
    dataflow
        .lowered
        .storage_layout
        .find_storage(location, dataflow.lowered.sites[violation.site_index].stack_height)
}

fn take_witness(
    dataflow: &DataflowResult,
    result: &mut DynamicResult,
    violation: &Violation,
) -> Option<Witness> {
    let Some(storage) = find_target_storage(dataflow, violation) else {
        let description = "a run reached this safepoint".to_owned();
        return result.is_reached[violation.site_index]
            .then_some(Witness { account: description, case: None });
    };
    let observation = result.violations.remove(&(violation.site_index, storage))?;
    Some(Witness { account: observation.description, case: observation.case })
}

fn build_dynamic_violation(
    dataflow: &DataflowResult,
    (site, storage): (SiteIndex, Storage),
    observation: Observation,
) -> Violation {
    let lowered = dataflow.lowered;
    let location = lowered.storage_layout.get_location(storage, lowered.sites[site].stack_height);
    let message = match observation.stale_use {
        Some(_) => format!("`{location}` goes stale, since the oop map omits it"),
        None => format!("the oop map misdescribes `{location}`"),
    };
    Violation {
        stale_use: observation
            .stale_use
            .map(|(op_index, verb)| Violation::label_stale_use(lowered, op_index, verb)),
        witness: Some(Witness { account: observation.description, case: observation.case }),
        ..Violation::new(observation.kind, site, location, message)
    }
}
