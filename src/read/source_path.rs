//! Finds the Java source of a scope's frame.
//!
//! Class names come from the untrusted dump, so a path must not escape the source roots.

use crate::model::{Classes, SourceFrame};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

/// The source roots: directories laid out by package, such as `src/main/java`.
#[derive(Debug, Default)]
pub struct SourcePath {
    roots: Vec<PathBuf>,
    files: Mutex<HashMap<PathBuf, Arc<[String]>>>,
}

impl SourcePath {
    pub fn new(roots: Vec<PathBuf>) -> SourcePath {
        SourcePath { roots, files: Mutex::default() }
    }

    /// Returns the source file of `frame`, or its relative path if no root contains it.
    pub fn find_file(&self, frame: &SourceFrame, classes: &Classes) -> Option<PathBuf> {
        let relative = build_relative_path(frame, classes)?;
        Some(self.search_roots(&relative).unwrap_or(relative))
    }

    /// Returns the source line of `frame`, without its indentation.
    pub fn read_line(&self, frame: &SourceFrame, classes: &Classes) -> Option<String> {
        if self.roots.is_empty() {
            return None;
        }
        let index = frame.line?.checked_sub(1)? as usize;
        let relative = build_relative_path(frame, classes)?;
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let lines = files.entry(relative).or_insert_with_key(|relative| {
            let bytes = self.search_roots(relative).and_then(|path| std::fs::read(path).ok());
            let bytes = bytes.unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            text.lines().map(|line| line.trim().replace('\t', " ")).collect()
        });
        lines.get(index).cloned()
    }

    fn search_roots(&self, relative: &Path) -> Option<PathBuf> {
        self.roots.iter().map(|root| root.join(relative)).find(|path| path.is_file())
    }
}

/// Returns a path such as `java/util/HashMap.java`. Without a `SourceFile` attribute, the file is
/// named after the outermost class.
fn build_relative_path(frame: &SourceFrame, classes: &Classes) -> Option<PathBuf> {
    let (holder, _) = frame.method.rsplit_once("::")?;
    let mut parts: Vec<&str> = holder.split('.').collect();
    let default_name = format!("{}.java", parts.pop()?.split(['$', '/']).next()?);
    let source_file = classes.get(holder).and_then(|class| class.source_file.as_deref());
    parts.push(source_file.unwrap_or(&default_name));
    let is_safe_component =
        |part: &&str| !part.starts_with('.') && !part.contains(['/', '\\', ':']);
    parts.iter().all(is_safe_component).then(|| parts.iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_relative_path(method: &str) -> Option<PathBuf> {
        build_relative_path(
            &SourceFrame { method: method.into(), bci: 0, line: None },
            &Classes::new(),
        )
    }

    #[test]
    fn nested_class_maps_to_outer_class_file() {
        assert_eq!(
            get_relative_path("java.util.HashMap$Node::hash"),
            Some("java/util/HashMap.java".into())
        );
    }

    #[test]
    fn class_name_cannot_escape_source_root() {
        assert_eq!(get_relative_path("/etc.passwd::m"), None);
        assert_eq!(get_relative_path("../..//a.B::m"), None);
    }
}
