//! Prepares each method of a dump for the search.

use super::executor::create_machine;
use super::generator::Generator;
use super::legality::collect_excluded_types;
use super::obstacles::Obstacles;
use super::result::{MethodResult, Options};
use super::schema::InputSchema;
use super::search::Search;
use super::snapshot_objects::SnapshotObjects;
use super::target::{ProcessTables, Target};
use super::types::TypeTable;
use crate::engine::{Emulator, Engine, EngineError, read_thread_cpu_time};
use crate::interpreter::ClassLibrary;
use crate::model::{Compiler, Header};
use crate::read::Dump;
use crate::replay::{self, Plan, ReplayError, Replayer, Scenario};
use crate::vm::{MissingInput, RuntimeSupport, StopReason, ValueSupport};

/// Fuzzes the methods of one dump, one at a time. Each thread needs its own.
pub struct Fuzzer<'a> {
    dump: &'a Dump,
    /// One for the search, and one on which a difference is confirmed.
    engines: [Emulator; 2],
    /// Those of the last method's process, with its index.
    tables: Option<(usize, ProcessTables<'a>)>,
}

impl<'a> Fuzzer<'a> {
    pub fn new(dump: &'a Dump) -> Result<Self, EngineError> {
        Ok(Fuzzer { dump, engines: [Emulator::new()?, Emulator::new()?], tables: None })
    }

    /// Compares the method at `index` of the dump's headers with its bytecode.
    pub fn fuzz_method(
        &mut self,
        index: usize,
        options: &Options,
    ) -> Result<MethodResult, ReplayError> {
        let (dump, scenario) = (self.dump, Scenario::default());
        let header = &dump.headers()[index];
        let result = match check_support(dump, header) {
            Ok(()) => {
                let replayer = Replayer::new(dump, index, &scenario, replay::Options::default())?;
                replayer.plan_unlinked().and_then(|plan| self.search_inputs(header, plan, options))
            }
            Err(stop) => Err(stop),
        };
        let allocations =
            self.engines.iter_mut().map(Engine::check_allocations).fold(Ok(()), Result::and);
        Ok(allocations.map_err(StopReason::from).and(result).unwrap_or_else(|stop| {
            let mut obstacles = Obstacles::new(&dump.runs()[header.run]);
            obstacles.add_stop(&stop, 0);
            MethodResult {
                header: header.clone(),
                obstacles: obstacles.finish(false),
                ..MethodResult::default()
            }
        }))
    }

    fn search_inputs(
        &mut self,
        header: &Header,
        plan: Plan,
        options: &Options,
    ) -> Result<MethodResult, StopReason> {
        let [engine, second_engine] = &mut self.engines;
        let tables = match self.tables.take().filter(|(process, _)| *process == header.run) {
            Some((_, tables)) => tables,
            None => build_tables(self.dump, header.run, engine, &plan)?,
        };
        let tables = &self.tables.insert((header.run, tables)).1;
        let start_time = read_thread_cpu_time().unwrap_or_default();
        let descriptor = header
            .descriptor
            .clone()
            .ok_or_else(|| MissingInput::Descriptor(header.name.clone()))?;
        let target = Target { tables, plan, descriptor, loads_math_stubs: false.into() };
        let mut generator =
            Generator::new(&tables.types, &tables.snapshot, build_schema(&target)?, options.seed);
        if !generator.can_generate_receiver() {
            let reason =
                format!("no instance of {} can be generated as the receiver", header.holder());
            return Err(StopReason::Refused(reason));
        }
        let mut search = Search::new(&target, generator, *options, start_time);
        search.run(engine, second_engine)?;
        Ok(search.finish())
    }
}

fn check_support(dump: &Dump, header: &Header) -> Result<(), StopReason> {
    if !matches!(header.compiler, Compiler::C1 | Compiler::C2) {
        return Err(StopReason::Refused(format!("{} code cannot be fuzzed", header.compiler)));
    }
    let missing = || MissingInput::Described {
        subject: "the classes and the bytecode that a snapshot has".to_owned(),
        help: "use `reheat capture` with JDK 17 or later".to_owned(),
    };
    (!dump.runs()[header.run].java_runtime.classes.is_empty()).ok_or_else(|| missing().into())
}

/// `plan` is that of any method of the process.
fn build_tables<'a>(
    dump: &'a Dump,
    process_index: usize,
    engine: &mut dyn Engine,
    plan: &Plan,
) -> Result<ProcessTables<'a>, StopReason> {
    let process = &dump.runs()[process_index];
    let mut machine = create_machine(engine, process, plan, RuntimeSupport::default())?;
    if machine.model.value_support != ValueSupport::Absent {
        return Err(StopReason::Refused(
            "the interpreter does not support value classes".to_owned(),
        ));
    }
    let (objects, types) = (machine.list_snapshot_objects(), TypeTable::new(process, &[]));
    Ok(ProcessTables {
        library: ClassLibrary::new(dump, process_index),
        snapshot: SnapshotObjects::new(process, plan.layout, &types, &objects),
        types,
        pinned_objects: objects.into(),
    })
}

fn build_schema(target: &Target) -> Result<InputSchema, StopReason> {
    let (ProcessTables { types, snapshot, .. }, decoded) = (target.tables, target.get_decoded());
    let header = &decoded.method.header;
    let mut schema =
        InputSchema::from_method(&decoded.method, types).map_err(StopReason::Refused)?;
    schema.add_code_constants(decoded, types);
    schema.add_constant_objects(decoded, types, snapshot);
    schema.excluded_types = collect_excluded_types(target);
    let code = target.find_class_code()?.ok_or_else(|| MissingInput::Described {
        subject: format!("the bytecode of {}", header.holder()),
        help: "pass --classes with the class path, or capture again with --heap".to_owned(),
    })?;
    if let Some(method) = target.find_method_code(&code) {
        schema.add_bytecode_constants(&code, method);
    }
    Ok(schema)
}
