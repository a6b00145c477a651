//! Compares the compiled versions of one method with each other, on generated inputs.

use super::generator::Generator;
use super::schema::InputSchema;
use super::snapshot_objects::SnapshotObjects;
use super::spelling::spell_input;
use super::test_input::TestInput;
use super::types::TypeTable;
use crate::engine::EngineKind;
use crate::replay::{
    self, Case, CompareError, Comparison, Options, ReplayError, Replayer, Scenario, Version,
};

/// Compares `versions` on the scenario's cases or, if it has none, on `input_count` inputs.
pub fn compare_versions(
    engine_kind: EngineKind,
    versions: &[Version],
    scenario: &Scenario,
    options: Options,
    input_count: u64,
) -> Result<Comparison, CompareError> {
    let first = Replayer::new(versions[0].dump, versions[0].index, scenario, options)?;
    let (process, parameters) = (first.get_process(), first.get_parameters()?);
    let plan = first.plan_unlinked().map_err(|stop| ReplayError::Input(stop.to_string()))?;
    let types = TypeTable::new(process, &parameters);
    // Of the snapshot's objects, only enum constants can be named in another JVM.
    let snapshot = SnapshotObjects::new(process, plan.layout, &types, &[]);
    let mut schema =
        InputSchema::from_method(first.get_method(), &types).map_err(ReplayError::Input)?;
    schema.add_code_constants(&plan.program.methods[0], &types);
    let generate_case = |seed: u64| {
        let mut generator = Generator::new(&types, &snapshot, schema.clone(), seed);
        let mut input = TestInput::default();
        generator.generate_input(&mut input);
        Case::new(spell_input(&types, &snapshot, &schema, &input).input.args)
    };
    replay::compare(engine_kind, versions, scenario, options, input_count, &generate_case)
}
