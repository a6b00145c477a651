//! Checks the imports of `src` against the layers of `docs/architecture.md`, for cycles, and for
//! uses of an architecture outside its modules.
//!
//! Paths are read from tokens, so that those in grouped imports, expressions and macros all count.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const DECODER_CRATES: [&str; 3] = ["iced_x86", "yaxpeax_arm", "disarm64"];

/// A module or an item, from the crate's root.
type ItemPath = Vec<String>;
/// For each child of one module, the siblings that it imports.
type ImportGraph = BTreeMap<String, BTreeSet<String>>;

/// Every path that a module names, by module.
#[derive(Default)]
struct Imports {
    paths_by_module: BTreeMap<ItemPath, Vec<ItemPath>>,
}

fn is_punctuation(token: Option<&TokenTree>, expected: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punctuation)) if punctuation.as_char() == expected)
}

fn starts_with_separator(tokens: &[TokenTree]) -> bool {
    is_punctuation(tokens.first(), ':') && is_punctuation(tokens.get(1), ':')
}

/// Expands the path or `use` tree at the start of `tokens`, relative to the module `prefix`.
fn expand_path(mut prefix: ItemPath, tokens: &[TokenTree]) -> Vec<ItemPath> {
    match tokens {
        [TokenTree::Ident(segment), rest @ ..] => {
            match segment.to_string().as_str() {
                "crate" => prefix.clear(),
                "super" => drop(prefix.pop()),
                "self" => {}
                name => prefix.push(name.to_owned()),
            }
            if starts_with_separator(rest) { expand_path(prefix, &rest[2..]) } else { vec![prefix] }
        }
        [TokenTree::Group(group), ..] if group.delimiter() == Delimiter::Brace => {
            let tokens: Vec<_> = group.stream().into_iter().collect();
            let trees = tokens.split(|token| is_punctuation(Some(token), ','));
            let trees = trees.filter(|tree| !tree.is_empty());
            trees.flat_map(|tree| expand_path(prefix.clone(), tree)).collect()
        }
        [TokenTree::Punct(glob), ..] if glob.as_char() == '*' => {
            vec![[prefix, vec!["*".into()]].concat()]
        }
        _ => vec![prefix],
    }
}

impl Imports {
    fn read_sources() -> Imports {
        let (root, mut imports) =
            (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Self::default());
        for file in reheat::internals::ci::list_directory(&root).files {
            if file.extension() == Some("rs".as_ref()) && !file.ends_with("src/main.rs") {
                let relative = file.strip_prefix(&root).unwrap().with_extension("");
                let names = relative.iter().map(|name| name.to_str().unwrap().to_owned());
                let module = names.filter(|name| name != "mod" && name != "lib").collect();
                imports
                    .add_tokens(&module, std::fs::read_to_string(file).unwrap().parse().unwrap());
            }
        }
        imports
    }

    fn add_tokens(&mut self, module: &ItemPath, stream: TokenStream) {
        self.paths_by_module.entry(module.clone()).or_default();
        let tokens: Vec<_> = stream.into_iter().collect();
        let mut index = 0;
        while index < tokens.len() {
            let (earlier, rest) = tokens.split_at(index);
            let follows_separator = starts_with_separator(&earlier[index.saturating_sub(2)..]);
            index += 1;
            match rest {
                [TokenTree::Ident(keyword), TokenTree::Ident(name), TokenTree::Group(body), ..]
                    if keyword == "mod" =>
                {
                    self.add_tokens(&[&module[..], &[name.to_string()]].concat(), body.stream());
                    index += 2;
                }
                // The inner paths of a `use` tree were expanded with their prefix.
                [TokenTree::Group(_), ..] if follows_separator => {}
                [TokenTree::Group(group), ..] => self.add_tokens(module, group.stream()),
                [TokenTree::Ident(_), after @ ..]
                    if !follows_separator && starts_with_separator(after) =>
                {
                    let paths = self.paths_by_module.get_mut(module).unwrap();
                    paths.extend(expand_path(module.clone(), rest));
                }
                _ => {}
            }
        }
    }

    /// The child of `parent` that `name` is, or from which `parent` imports `name`.
    fn find_defining_child(&self, parent: &[String], name: &String) -> Option<String> {
        let is_child = |name: &String| {
            self.paths_by_module.contains_key(&[parent, std::slice::from_ref(name)].concat())
        };
        if is_child(name) {
            return Some(name.clone());
        }
        self.paths_by_module[parent].iter().find_map(|path| match path.strip_prefix(parent)? {
            [child, .., last] if last == name && is_child(child) => Some(child.clone()),
            _ => None,
        })
    }

    /// An import by a child's descendant counts as the child's.
    fn build_graph(&self, parent: &[String]) -> ImportGraph {
        let mut graph = ImportGraph::new();
        for (module, paths) in &self.paths_by_module {
            let Some([importer, ..]) = module.strip_prefix(parent) else { continue };
            let names = paths.iter().filter_map(|path| path.strip_prefix(parent)?.first());
            let imported = names.filter_map(|name| self.find_defining_child(parent, name));
            graph.entry(importer.clone()).or_default().extend(imported.filter(|it| it != importer));
        }
        graph
    }

    /// The paths to the decoder or to a register, in modules that belong to no architecture.
    fn find_architecture_paths(&self) -> Vec<String> {
        let is_specific = |path: &&ItemPath| {
            path.iter().any(|segment| DECODER_CRATES.contains(&segment.as_str()))
                || path.array_windows().any(|[parent, name]| parent == "Gpr" && name != "ALL")
        };
        let modules = self.paths_by_module.iter();
        let neutral = modules.filter(|(module, _)| {
            !module.iter().any(|name| name.contains("x86") || name == "aarch64")
        });
        let describe = |module: &ItemPath, path: &ItemPath| {
            format!("{}: {}", module.join("::"), path.join("::"))
        };
        neutral
            .flat_map(|(module, paths)| {
                paths.iter().filter(is_specific).map(move |path| describe(module, path))
            })
            .collect()
    }

    /// Each set of siblings that import one another, as `parent: first, second`.
    fn find_cycles(&self) -> BTreeSet<String> {
        let mut cycles = BTreeSet::new();
        for parent in self.paths_by_module.keys() {
            let graph = self.build_graph(parent);
            for child in graph.keys() {
                let mut members = find_reachable(&graph, child);
                members.retain(|other| find_reachable(&graph, other).contains(&**child));
                if !members.is_empty() {
                    cycles.insert(format!(
                        "{}: {}",
                        parent.join("::"),
                        Vec::from_iter(members).join(", ")
                    ));
                }
            }
        }
        cycles
    }
}

/// The nodes at the end of a path of one or more edges from `start`.
fn find_reachable<'a>(graph: &'a ImportGraph, start: &'a str) -> BTreeSet<&'a str> {
    let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(node) = pending.pop() {
        let successors = graph.get(node).into_iter().flatten().map(String::as_str);
        pending.extend(successors.filter(|successor| reached.insert(*successor)));
    }
    reached
}

#[test]
fn modules_import_only_from_lower_layers() {
    let page = include_str!("../docs/architecture.md");
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| `"))
        .take_while(|line| !line.is_empty());
    let layers: BTreeMap<&str, usize> = (0..)
        .zip(rows)
        .flat_map(|(layer, row)| {
            row.split('|')
                .nth(1)
                .unwrap()
                .split('`')
                .skip(1)
                .step_by(2)
                .map(move |name| (name, layer))
        })
        .collect();
    let get_layer = |name: &str| {
        *layers.get(name).unwrap_or_else(|| panic!("docs/architecture.md has no row for `{name}`"))
    };
    let mut graph = Imports::read_sources().build_graph(&[]);
    graph.remove("internals");
    for (importer, imported) in &graph {
        let upward: Vec<_> =
            imported.iter().filter(|it| get_layer(it) <= get_layer(importer)).collect();
        assert!(upward.is_empty(), "`{importer}` imports {upward:?}");
    }
}

#[test]
fn sibling_files_form_no_cycle() {
    let cycles = Imports::read_sources().find_cycles();
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn only_architecture_modules_name_the_decoder_or_a_register() {
    let violations = Imports::read_sources().find_architecture_paths();
    assert!(violations.is_empty(), "{violations:#?}");
    for source in [
        "use iced_x86::{Code, Decoder};",
        "const RESULT: Gpr = Gpr::Rax;",
        "use crate::model::Gpr::*;",
    ] {
        for (module, expected) in [("analysis", true), ("x86_64", false)] {
            let mut imports = Imports::default();
            imports.add_tokens(&vec![module.to_owned()], source.parse().unwrap());
            assert_eq!(
                !imports.find_architecture_paths().is_empty(),
                expected,
                "{module}: {source}"
            );
        }
    }
}

#[test]
fn every_form_of_path_is_an_import() {
    for import in [
        "use crate::{other::{self, Item}, outer::{second::Item as Alias}};",
        "use super::Exported;",
        "fn call() { format!(\"{}\", super::second::VALUE); }",
        "macro_rules! get { () => { $crate::outer::second::VALUE } }",
        "mod inner { use super::super::second::*; }",
    ] {
        let source = format!(
            "mod outer {{ pub use second::Exported; mod first {{ {import} }} mod second {{ use super::first; }} }}"
        );
        let mut imports = Imports::default();
        imports.add_tokens(&Vec::new(), source.parse().unwrap());
        assert_eq!(imports.find_cycles(), ["outer: first, second".to_owned()].into(), "{import}");
    }
}
