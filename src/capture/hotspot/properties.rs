//! Reads the JDK's directory and the class path from the JVM's system properties.

use super::heap::{Heap, Object};
use rustc_hash::FxHashSet;
use std::path::Path;

/// The JDK's directory, then the entries of the class path and the module path, all absolute.
pub fn read_class_path(heap: &Heap) -> Option<Vec<String>> {
    let nodes = list_property_nodes(heap)?;
    let read_text = |node, name| heap.read_text(&heap.load_named_field(node, name)?);
    let get_property = |key: &str| {
        read_text(nodes.iter().find(|node| read_text(node, "key").as_deref() == Some(key))?, "val")
    };
    let (home, directory) = (get_property("java.home")?, get_property("user.dir")?);
    let lists = ["java.class.path", "jdk.module.path"].map(get_property);
    // An empty class path is the working directory, unless the main class is in a module.
    let is_modular = get_property("jdk.module.main").is_some();
    let lists = lists.iter().flatten().filter(|list| !(is_modular && list.is_empty()));
    let entries =
        lists.flat_map(|list| list.split(':')).map(|entry| Path::new(&directory).join(entry));
    let entries = entries.map(|path| path.to_string_lossy().into_owned());
    Some([home].into_iter().chain(entries).collect())
}

/// The nodes of the `ConcurrentHashMap` behind `System.props`.
fn list_property_nodes(heap: &Heap) -> Option<Vec<Object>> {
    let properties = heap.load_named_static("java.lang.System", "props")?;
    let table = heap.load_named_field(&heap.load_named_field(&properties, "map")?, "table")?;
    let (mut nodes, mut visited) = (Vec::new(), FxHashSet::default());
    for offset in heap.list_element_references(&table).ok()? {
        let bin = heap.load_field(&table, offset).ok().flatten();
        // A tree bin also links its nodes in a list.
        let first = bin.map(|bin| heap.load_named_field(&bin, "first").unwrap_or(bin));
        let chain = std::iter::successors(first, |node| heap.load_named_field(node, "next"));
        nodes.extend(chain.take_while(|node| visited.insert(node.address)));
    }
    Some(nodes)
}
