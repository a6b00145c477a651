//! Tar and zip archives, and the files that a directory's traversal may skip.

use crate::{common, read_corpus_text};
use reheat::internals::read::{Dump, Input, ReadError};
use std::io::{Cursor, Write};

type Members<'a> = &'a [(&'a str, &'a [u8])];

fn build_tar(members: Members) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(path, bytes) in members {
        let mut header = tar::Header::new_old();
        header.set_size(bytes.len() as u64);
        builder.append_data(&mut header, path, bytes).unwrap();
    }
    builder.into_inner().unwrap()
}

fn build_zip(members: Members) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for &(path, bytes) in members {
        writer.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn compress(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn list_files(archive: Vec<u8>) -> Vec<Result<Input, ReadError>> {
    Input::from_bytes("top", archive).unwrap().into_files().collect()
}

fn get_error(bytes: Vec<u8>) -> ReadError {
    Dump::from_bytes("top", bytes).err().expect("the input is rejected")
}

#[test]
fn compressed_member_of_compressed_archive_is_verified() {
    let output = common::reheat(["verify", "--format", "json", "corpus/user-files/logs.tgz"]);
    let report = output.exits(1).json();
    assert_eq!(report["summary"]["methods"], 2);
    assert_eq!(report["findings"][0]["location"], "[32]");
}

#[test]
fn nested_archives_yield_each_file_in_order() {
    let inner =
        compress(&build_tar(&[("a.log", b"one"), ("b.zst.zst", &compress(&compress(b"two")))]));
    let files = list_files(build_zip(&[("logs/inner.tar.zst", &inner), ("c.log", b"three")]));
    let files: Vec<_> =
        files.iter().flatten().map(|it| format!("{} {}", it.name(), it.text())).collect();
    let expected = [
        "top/logs/inner.tar.zst/a.log one",
        "top/logs/inner.tar.zst/b.zst.zst two",
        "top/c.log three",
    ];
    assert_eq!(files, expected);
}

#[test]
fn archive_with_one_dump_opens_as_that_dump() {
    let log = read_corpus_text("real-bugs/raw-oop-17.0.3-faulty.txt");
    let log = log.as_bytes();
    for build in [build_tar, build_zip] {
        let dump = Dump::from_bytes("top", build(&[("README", b"text"), ("a.log", log)])).unwrap();
        assert_eq!(dump.name(), "top/a.log");
        let error = get_error(build(&[("a.log", log), ("b.log", log)]));
        assert!(
            !error.is_unrecognized() && error.message.contains("top/a.log and top/b.log"),
            "{error}"
        );
        assert!(get_error(build(&[("README", b"text")])).is_unrecognized());
    }
}

#[test]
fn unreadable_archive_is_never_skipped() {
    let log = read_corpus_text("real-bugs/raw-oop-17.0.3-faulty.txt");
    let members: Members = &[("a.log", log.as_bytes())];
    let mut corrupt_zip = build_zip(members);
    corrupt_zip[200] ^= 0xff;
    let nested = (0..5).fold(b"text".to_vec(), |inner, _| build_zip(&[("inner", &inner)]));
    let cases = [
        (build_tar(members)[..4000].to_vec(), "cut off inside `a.log`"),
        (build_zip(members)[..1000].to_vec(), "cannot read the archive"),
        (corrupt_zip, "top/a.log"),
        (nested, "limit of 4 levels"),
        (b"BZh5 and more".to_vec(), "bzip2"),
        (build_tar(&[("logs.7z", b"7z\xbc\xaf\x27\x1c")]), "7-Zip"),
    ];
    for (bytes, cause) in cases {
        let error = get_error(bytes);
        assert!(!error.is_unrecognized() && error.to_string().contains(cause), "{cause}: {error}");
    }
}

#[test]
fn members_share_one_size_limit() {
    let member = compress(&b"x\n".repeat(1 << 19)).repeat(30);
    let files = list_files(build_tar(&[("a", &member[..]); 20]));
    let [Ok(_), Ok(_), .., Err(error)] = &files[..] else { panic!("{} files", files.len()) };
    assert!(files.len() < 6 && error.message.contains("200 times its size"), "{error}");
}

#[test]
fn only_elf_files_without_stack_maps_are_skipped() {
    let mut object = std::fs::read(common::corpus("llvm/cases14.o")).unwrap();
    assert!(!get_error(object[..object.len() - 100].to_vec()).is_unrecognized());
    let name = memchr::memmem::find(&object, b".llvm_stackmaps").unwrap();
    object[name + 1] = b'x';
    assert!(get_error(object.clone()).is_unrecognized());
    // `e_machine` becomes AArch64.
    object[18] = 0xb7;
    assert!(get_error(object).is_unrecognized());
}
