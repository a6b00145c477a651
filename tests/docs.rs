//! Runs the commands that the manual shows.
//!
//! In a `console` block, each `$` line runs under bash in a scratch directory that has `corpus` and
//! `harness`. It must exit 0, unless it ends with `# exits N`, and print the lines under it, if there
//! are any. There, `...` matches any text, and a line of only that for any lines.

mod common;

use common::{Output, root};
use std::path::{Path, PathBuf};
use std::process::Command;
use wildmatch::WildMatchPattern;

#[derive(Default)]
struct Example<'a> {
    command: String,
    expected_lines: Vec<&'a str>,
}

fn parse_examples(page: &str) -> Vec<Example<'_>> {
    let (mut examples, mut in_console): (Vec<Example>, _) = (Vec::new(), false);
    for line in page.lines() {
        match (line.strip_prefix("$ "), examples.last_mut()) {
            _ if line.starts_with("```") => in_console = line == "```console",
            _ if !in_console => {}
            (Some(command), _) => {
                examples.push(Example { command: command.into(), expected_lines: Vec::new() })
            }
            (None, Some(last)) if last.command.ends_with('\\') => {
                last.command += &format!("\n{line}")
            }
            (None, Some(last)) => last.expected_lines.push(line),
            (None, None) => panic!("a console block starts with a command, not with: {line}"),
        }
    }
    examples
}

fn matches_output(expected: &[&str], actual: &[&str]) -> bool {
    match (expected, actual) {
        ([], _) => actual.is_empty(),
        ([skip, rest @ ..], _) if skip.trim() == "..." => {
            (0..=actual.len()).any(|skipped| matches_output(rest, &actual[skipped..]))
        }
        ([pattern, rest @ ..], [line, actual_rest @ ..]) => {
            let pattern =
                WildMatchPattern::<'\0', '\x01'>::new(&pattern.trim_end().replace("...", "\0"));
            pattern.matches(line.trim_end()) && matches_output(rest, actual_rest)
        }
        (_, []) => false,
    }
}

/// Returns a message for each example of `page` that fails.
fn run_examples(page: &Path) -> Vec<String> {
    let scratch = tempfile::tempdir().unwrap();
    for directory in ["corpus", "harness"] {
        std::os::unix::fs::symlink(root().join(directory), scratch.path().join(directory)).unwrap();
    }
    let binaries = Path::new(env!("CARGO_BIN_EXE_reheat")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let run_example = |Example { command, expected_lines }: Example| {
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!("exec 2>&1\n{command}")]).current_dir(&scratch);
        let Output { code, stdout, .. } = Output::of(bash.env("PATH", &path).env("NO_COLOR", "1"));
        let expected_code =
            command.rsplit_once("# exits ").map_or(0, |(_, code)| code.trim().parse().unwrap());
        let has_expected_output = expected_lines.is_empty()
            || matches_output(&expected_lines, &stdout.lines().collect::<Vec<_>>());
        (code != expected_code || !has_expected_output).then(|| {
            format!("{}: $ {command}\nexited {code} and printed:\n{stdout}", page.display())
        })
    };
    parse_examples(&std::fs::read_to_string(page).unwrap())
        .into_iter()
        .filter_map(run_example)
        .collect()
}

#[test]
fn manual_examples_match_command_output() {
    use rayon::prelude::*;
    let docs = std::fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages: Vec<PathBuf> = docs
        .chain([root().join("README.md")])
        .filter(|path| path.extension() == Some("md".as_ref()))
        .collect();
    let failures: Vec<String> = pages.par_iter().flat_map(|page| run_examples(page)).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn only_ellipsis_is_wildcard() {
    assert!(matches_output(&["a ... c", "...", "z"], &["a b c", "x", "y", "z"]));
    assert!(!matches_output(&["a ... c"], &["a b c", "x"]));
    assert!(!matches_output(&["a*"], &["ab"]));
}
