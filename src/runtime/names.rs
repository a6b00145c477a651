//! Maps a runtime call's name, as some JDK prints it, to its row in the table.
//!
//! The decoration of a name gives its group. C1 and C2 have routines of the same name with
//! different contracts, so a name is looked up in its own group only.

use super::{RuntimeCall, table};
use crate::model::Compiler;

/// The part of the VM that a routine belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// `Runtime1`.
    C1,
    /// `OptoRuntime`.
    C2,
    /// A blob of `SharedRuntime`.
    Shared,
    /// `StubRoutines`, or one of the buffers that hold them.
    StubGenerator,
    /// A C++ function.
    Function,
    /// The name has no decoration, as those of barrier stubs and of a scenario's routines.
    Unspecified,
}

/// The prefix and suffix of each decoration. The first match counts.
const DECORATIONS: &[(&str, &str, Group)] = &[
    ("", " (C1 runtime)", Group::C1),
    ("C1 Runtime ", "", Group::C1),
    ("", " Runtime1 stub", Group::C1),
    ("", " (C2 runtime)", Group::C2),
    ("C2 Runtime ", "", Group::C2),
    ("_", "_Java", Group::C2),
    ("", " (shared runtime)", Group::Shared),
    ("Shared Runtime ", "", Group::Shared),
    ("Stub::", " (stub gen)", Group::StubGenerator),
    ("", " (stub gen)", Group::StubGenerator),
    ("Stub::Stub Generator ", "", Group::StubGenerator),
    ("Stub Generator ", "", Group::StubGenerator),
    ("Stub::", "", Group::StubGenerator),
    ("StubRoutines::", "", Group::StubGenerator),
    ("StubRoutines (", ")", Group::StubGenerator),
];

/// Suffixes that do not change the contract.
const VARIANT_SUFFIXES: [&str; 5] = ["_blob", "_stub", "_uninit", "_nopush", "_avx3"];

/// The functions of the vector math library, which share one row.
const VECTOR_MATH_PREFIX: &str = "__jsvml";

/// The names under which an AOT cache restores the blobs that otherwise have a class's name.
const BLOB_ALIASES: [(Group, &str, &str); 4] = [
    (Group::C2, "uncommon_trap", "UncommonTrapBlob"),
    (Group::C2, "exception", "ExceptionBlob"),
    (Group::Shared, "deopt", "DeoptimizationBlob"),
    (Group::Shared, "polling_page_return_handler", "SafepointBlob"),
];

/// Splits a printed name into its group and the name that the table would have.
pub fn parse_name(printed: &str) -> (Group, &str) {
    let printed = printed.trim();
    let decorated = DECORATIONS.iter().find_map(|&(prefix, suffix, group)| {
        Some((group, printed.strip_prefix(prefix)?.strip_suffix(suffix)?))
    });
    let (group, name) = decorated.unwrap_or_else(|| parse_undecorated_name(printed));
    let name = if name.starts_with(VECTOR_MATH_PREFIX) { VECTOR_MATH_PREFIX } else { name };
    let name = name.strip_prefix("arrayof_").unwrap_or(name);
    (group, VARIANT_SUFFIXES.into_iter().fold(name, |name, suffix| name.trim_end_matches(suffix)))
}

/// Drops the namespace, template arguments and parameter list of a C++ function.
fn parse_undecorated_name(printed: &str) -> (Group, &str) {
    let function = printed.split(['(', '<']).next().unwrap_or(printed);
    match function.rsplit_once("::") {
        Some((namespace, name)) if namespace.ends_with("Runtime1") => (Group::C1, name),
        Some((_, name)) => (Group::Function, name),
        // `name (group)` keeps its unknown group, so that no row matches it.
        None => (Group::Unspecified, function),
    }
}

/// The contract of the routine that code from `caller` calls by the name `printed`.
pub fn find_contract(printed: &str, caller: Compiler) -> Option<&'static RuntimeCall> {
    let (group, name) = parse_name(printed);
    if let Some(alias) = BLOB_ALIASES.iter().find(|alias| (alias.0, alias.1) == (group, name)) {
        return find_row(&table::SHARED, alias.2);
    }
    let compiler_rows = match (group, caller) {
        (Group::C1, Compiler::C2) | (Group::C2, Compiler::C1) => return None,
        (Group::C1, _) => return find_row(table::C1, name),
        (Group::C2, _) => return find_row(table::C2, name),
        (Group::Unspecified, Compiler::C1) => table::C1,
        (Group::Unspecified, Compiler::C2) => table::C2,
        _ => &[],
    };
    // C1's barrier stubs have the bare names of the C++ functions that they call.
    find_row(compiler_rows, name).or_else(|| find_row(&table::SHARED, name))
}

/// The contract of the routine named `printed`, for a caller that is not known.
pub fn lookup(printed: &str) -> Option<&'static RuntimeCall> {
    find_contract(printed, Compiler::C1).or_else(|| find_contract(printed, Compiler::C2))
}

fn find_row(rows: &'static [RuntimeCall], name: &str) -> Option<&'static RuntimeCall> {
    rows.iter().find(|row| row.name == name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::{Preserves, Routine};

    #[test]
    fn each_spelling_of_new_instance_keeps_its_group() {
        let get_preserved = |name, caller| find_contract(name, caller).map(|row| row.preserves);
        let c1_names = [
            "new_instance Runtime1 stub",
            "C1 Runtime new_instance_blob",
            "new_instance_blob (C1 runtime)",
        ];
        for name in c1_names {
            assert_eq!(get_preserved(name, Compiler::C1), Some(Preserves::All), "{name}");
            assert_eq!(get_preserved(name, Compiler::C2), None, "{name}");
        }
        let c2_names = [
            "_new_instance_Java",
            "C2 Runtime new_instance",
            "C2 Runtime new_instance_blob",
            "new_instance_blob (C2 runtime)",
        ];
        for name in c2_names {
            assert_eq!(get_preserved(name, Compiler::C2), Some(Preserves::Java), "{name}");
            assert_eq!(get_preserved(name, Compiler::C1), None, "{name}");
        }
    }

    #[test]
    fn an_unknown_group_has_no_contract() {
        for name in
            ["new_instance_blob (C3 runtime)", "C3 Runtime new_instance", "New::new_instance"]
        {
            assert_eq!(lookup(name), None, "{name}");
        }
    }

    #[test]
    fn stubs_and_cached_blobs_are_found() {
        let expected = [
            ("Stub::jint_fill", Routine::Fill(4)),
            ("Stub::Stub Generator arrayof_jint_fill_stub", Routine::Fill(4)),
            ("Stub::oop_disjoint_arraycopy_uninit_stub (stub gen)", Routine::Copy(0)),
            ("uncommon_trap_blob (C2 runtime)", Routine::Deoptimize),
            ("polling_page_return_handler_blob (shared runtime)", Routine::ReturnPoll),
            ("Runtime1::is_instance_of(oopDesc*, oopDesc*)", Routine::IsInstanceOf),
        ];
        for (name, routine) in expected {
            assert_eq!(lookup(name).map(|row| row.routine), Some(routine), "{name}");
        }
    }
}
