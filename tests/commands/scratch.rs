//! A temporary directory for the inputs and outputs of one test.

use crate::common::{expand_page, reheat};
use std::path::PathBuf;
use tempfile::TempDir;

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn get_path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    /// Creates the file and its directories, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = PathBuf::from(self.get_path(name));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
        self.get_path(name)
    }

    /// Runs a command with `--html`, and returns the page with its views decompressed.
    pub fn render_page(&self, arguments: &[&str]) -> String {
        let path = self.get_path("page.html");
        let _ = std::fs::remove_file(&path);
        let output = reheat([arguments, &["--html", &path]].concat());
        expand_page(std::fs::read_to_string(&path).unwrap_or_else(|_| panic!("{output:?}")))
    }
}
