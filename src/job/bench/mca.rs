//! Runs `llvm-mca` on the hottest loop of a call, if it is installed.

use crate::bench::Measurement;
use crate::ir::Instruction;
use crate::report::bench::{Bottleneck, LoopEstimate, list_hot_path, render_assembly};
use std::io::{Seek, Write};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// The number of instructions that are simulated. Filling the pipeline is then negligible.
const SIMULATED_INSTRUCTION_COUNT: usize = 20_000;
const MIN_ITERATION_COUNT: usize = 20;
/// Some distributions install only a program with its major version as a suffix.
const VERSION_SUFFIXES: std::ops::RangeInclusive<u32> = 11..=30;
/// A loop is limited by dispatch if that alone takes this fraction of its cycles.
const DISPATCH_BOUND_FRACTION: f64 = 0.95;

struct Installation {
    program: String,
    /// LLVM's name for the host's processor.
    processor: String,
}

static INSTALLATION: LazyLock<Option<Installation>> = LazyLock::new(|| {
    let versioned = VERSION_SUFFIXES.rev().map(|version| format!("llvm-mca-{version}"));
    std::iter::once("llvm-mca".to_owned()).chain(versioned).find_map(|program| {
        let output = Command::new(&program).arg("--version").output().ok()?;
        let processor = find_value(str::from_utf8(&output.stdout).ok()?, "Host CPU:")?.to_owned();
        Some(Installation { program, processor })
    })
});

/// The estimate, or why there is none. `None` if there is no loop or no `llvm-mca`.
pub fn estimate_hottest_loop(measurement: &Measurement) -> Option<Result<LoopEstimate, String>> {
    let (hottest, installation) = (measurement.loops.first()?, INSTALLATION.as_ref()?);
    let profile = &measurement.profiles[hottest.method_index];
    let path = list_hot_path(measurement, hottest);
    let is_repeated = |it: &&Instruction| profile.count_executions(it.pc) / 2 >= hottest.iterations;
    Some(if path.iter().any(|instruction| instruction.is_call()) {
        Err("the loop makes a call, which it cannot simulate".to_owned())
    } else if path.iter().any(is_repeated) {
        Err("the loop contains another loop, which it cannot simulate".to_owned())
    } else {
        installation.simulate_loop(&render_assembly(measurement, hottest), path.len())
    })
}

impl Installation {
    fn simulate_loop(&self, assembly: &str, length: usize) -> Result<LoopEstimate, String> {
        let iteration_count =
            (SIMULATED_INSTRUCTION_COUNT / length.max(1)).max(MIN_ITERATION_COUNT);
        let run_program = || {
            let mut input = tempfile::tempfile()?;
            input.write_all(assembly.as_bytes()).and_then(|()| input.rewind())?;
            Command::new(&self.program)
                .args(["-mtriple=x86_64", "-bottleneck-analysis", "-resource-pressure=false"])
                .args([
                    format!("-mcpu={}", self.processor),
                    format!("-iterations={iteration_count}"),
                ])
                .stdin(Stdio::from(input))
                .output()
        };
        let output = run_program().map_err(|error| format!("it cannot be run: {error}"))?;
        let report = String::from_utf8_lossy(&output.stdout);
        // It skips an instruction that it cannot parse, and still succeeds.
        let is_complete = find_number(&report, "Instructions:")
            .is_some_and(|count| count as usize == length * iteration_count);
        let estimate = parse_report(&report, &self.processor).filter(|_| is_complete);
        estimate.ok_or_else(|| {
            let errors = String::from_utf8_lossy(&output.stderr);
            let cause = errors.lines().find_map(|line| line.split_once("error: "));
            let cause = cause.map_or("its report has an unknown format", |(_, cause)| cause);
            format!("for {}, {cause}", self.processor)
        })
    }
}

/// The rest of the first line that starts with `key`.
fn find_value<'a>(report: &'a str, key: &str) -> Option<&'a str> {
    report.lines().find_map(|line| line.trim_start().strip_prefix(key)).map(str::trim)
}

/// Parses `12` or `[ 12.00% ]`.
fn parse_number(text: &str) -> Option<f64> {
    text.trim_matches(['[', ']', '%', ' ']).parse().ok()
}

fn find_number(report: &str, key: &str) -> Option<f64> {
    parse_number(find_value(report, key)?)
}

fn parse_report(report: &str, processor: &str) -> Option<LoopEstimate> {
    let cycle_count = find_number(report, "Total Cycles:")?;
    let dispatch_cycle_count =
        find_number(report, "Total uOps:")? / find_number(report, "Dispatch Width:")?;
    // Each is the percentage of cycles in which it increased the pressure on the back end.
    let [resources, registers, memory] =
        ["Resource Pressure", "- Register Dependencies", "- Memory Dependencies"]
            .map(|key| find_number(report, key).unwrap_or(0.0));
    let max_pressure = resources.max(registers).max(memory);
    let bottleneck = match max_pressure {
        _ if dispatch_cycle_count >= DISPATCH_BOUND_FRACTION * cycle_count => Bottleneck::Dispatch,
        0.0 => Bottleneck::Unknown,
        _ if max_pressure == resources => Bottleneck::Resources(list_busiest_resources(report)),
        _ if max_pressure == registers => Bottleneck::RegisterDependencies,
        _ => Bottleneck::MemoryDependencies,
    };
    Some(LoopEstimate {
        processor: processor.to_owned(),
        cycles_per_iteration: cycle_count / find_number(report, "Iterations:")?,
        bottleneck,
    })
}

/// The resources under `Resource Pressure` with at least half of the highest pressure.
fn list_busiest_resources(report: &str) -> Vec<String> {
    let lines = report.lines().skip_while(|line| !line.contains("Resource Pressure")).skip(1);
    let resources = lines.map_while(|line| {
        let (name, pressure) = line.trim_start().strip_prefix("- ")?.split_once(' ')?;
        Some((name, parse_number(pressure)?))
    });
    let resources: Vec<_> = resources.collect();
    let max_pressure = resources.iter().map(|resource| resource.1).fold(0.0, f64::max);
    let busiest = resources.into_iter().filter(|resource| resource.1 >= max_pressure / 2.0);
    busiest.map(|(name, _)| name.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn simulate_on_skylake(lines: &[&str]) -> Result<(f64, Bottleneck), String> {
        let program = INSTALLATION.as_ref().expect("llvm-mca is installed").program.clone();
        let installation = Installation { program, processor: "skylake".to_owned() };
        let estimate = installation.simulate_loop(&(lines.join("\n") + "\n"), lines.len())?;
        Ok((estimate.cycles_per_iteration.round(), estimate.bottleneck))
    }

    /// On Skylake, `imul` has a latency of 3 cycles, and only port 1 executes it.
    #[test]
    fn latency_and_throughput_bounds_are_distinguished() {
        let chain = simulate_on_skylake(&["imulq %rbx,%rax", "imulq %rbx,%rax"]);
        assert_eq!(chain, Ok((6.0, Bottleneck::RegisterDependencies)));
        let independent = simulate_on_skylake(&["imulq $3,%rbx,%rax", "imulq $3,%rbx,%rcx"]);
        assert_eq!(independent, Ok((2.0, Bottleneck::Resources(vec!["SKLPort1".to_owned()]))));
    }

    #[test]
    fn an_unknown_instruction_gives_no_estimate() {
        let error = simulate_on_skylake(&["nop", "unknown"]).unwrap_err();
        assert!(error.contains("invalid instruction mnemonic"), "{error}");
    }
}
