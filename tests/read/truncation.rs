//! A log that is truncated or replaced while it is read.

use crate::{common, read_corpus_text};
use reheat::internals::read::Dump;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use tempfile::NamedTempFile;

const MESSAGE: &str = "truncated or overwritten while it was read";

fn write_log(copy_count: usize) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(read_corpus_text("stock/ledger-17.txt").repeat(copy_count).as_bytes()).unwrap();
    file
}

#[test]
fn every_method_of_truncated_log_is_an_error() {
    for length in [0, 5000, 150_000] {
        let file = write_log(1);
        let dump = Dump::open(file.path()).unwrap();
        file.as_file().set_len(length).unwrap();
        for index in (0..dump.headers().len()).rev() {
            assert!(dump.method(index).unwrap_err().message.contains(MESSAGE), "{length}");
        }
    }
}

#[test]
fn appending_is_allowed_but_rewriting_is_detected() {
    let mut file = write_log(1);
    let dump = Dump::open(file.path()).unwrap();
    file.write_all(b"more output\n").unwrap();
    assert_eq!(dump.check_unchanged(), Ok(()));
    std::fs::write(file.path(), read_corpus_text("stock/ledger-21.txt")).unwrap();
    assert!(dump.method(0).unwrap_err().message.contains(MESSAGE));
}

/// `show` blocks on its full output pipe, so the log is truncated while methods remain unread.
#[test]
fn show_exits_2_under_an_address_space_limit() {
    let file = write_log(20);
    let mut child = Command::new("sh")
        .args(["-c", r#"ulimit -v 4000000 && exec "$0" show "$1""#, env!("CARGO_BIN_EXE_reheat")])
        .arg(file.path())
        .current_dir(common::root())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    file.as_file().set_len(0).unwrap();
    let output = child.wait_with_output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!((output.status.code(), message.contains(MESSAGE)), (Some(2), true), "{message}");
}
