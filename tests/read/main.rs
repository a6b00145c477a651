//! Tests the readers on every input format, well-formed and malformed.

mod archives;
mod assembler;
#[path = "../common/mod.rs"]
mod common;
mod crash_logs;
mod disassembly;
mod fuzz_targets;
mod interleaving;
mod malformed_input;
mod process_facts;
mod tables;
mod truncation;
mod user_files;
mod wrappers;

use reheat::internals::model::Method;
use reheat::internals::read::{Dump, Input};
use std::path::Path;

fn read_text(path: &Path) -> String {
    Input::open(path).unwrap().text().into_owned()
}

fn read_corpus_text(name: &str) -> String {
    read_text(&common::corpus(name))
}

fn open_dump(bytes: impl Into<Vec<u8>>) -> Dump {
    Dump::from_bytes("test", bytes.into()).unwrap()
}

/// Parses every method, and clears its line number.
fn parse_methods(bytes: impl Into<Vec<u8>>) -> Vec<Method> {
    let dump = open_dump(bytes);
    let methods = (0..dump.headers().len()).map(|index| dump.method(index).unwrap());
    let clear_line_number = |mut method: Method| {
        method.header.line = None;
        method
    };
    methods.map(clear_line_number).collect()
}

/// Replaces each line of `text` with the result of `edit`.
fn map_lines(text: &str, mut edit: impl FnMut(usize, &str) -> String) -> String {
    text.lines().enumerate().map(|(index, line)| edit(index, line)).collect()
}

/// Describes the first method that differs, around its first differing field.
fn describe_difference(expected_methods: &[Method], actual_methods: &[Method]) -> String {
    let Some((original, changed)) =
        expected_methods.iter().zip(actual_methods).find(|(left, right)| left != right)
    else {
        return format!("{} methods, not {}", actual_methods.len(), expected_methods.len());
    };
    let [expected, actual] = [original, changed].map(|method| format!("{method:x?}"));
    let common_length =
        expected.chars().zip(actual.chars()).take_while(|(left, right)| left == right).count();
    let get_context = |text: &str| {
        text.chars().skip(common_length.saturating_sub(120)).take(240).collect::<String>()
    };
    format!(
        "id {}, {:?}\n  {}\n  {}",
        original.header.id,
        changed.unusable_reason,
        get_context(&expected),
        get_context(&actual)
    )
}
