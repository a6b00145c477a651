//! What the integration tests share: running the binary, and finding inputs.
#![allow(dead_code, reason = "each test binary uses only a part")]

pub mod alone;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// How a command ended.
#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Output {
        let output = command.output().expect("the command starts");
        let text = |bytes| String::from_utf8(bytes).expect("the output is UTF-8");
        let (stdout, stderr) = (text(output.stdout), text(output.stderr));
        let code = output.status.code().unwrap_or_else(|| panic!("{}: {stderr}", output.status));
        Output { code, stdout, stderr }
    }

    /// Asserts the exit code, and shows the output if it is another.
    #[track_caller]
    pub fn exits(self, code: i32) -> Output {
        assert_eq!(self.code, code, "\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}\n{}{}", self.stdout, self.stderr))
    }
}

/// The repository's root.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The binary, set to run in the repository's root so that paths in its output are the same anywhere.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_reheat"));
    command.current_dir(root()).env_remove("CLICOLOR_FORCE");
    command
}

/// Runs the binary: `reheat(["list", "corpus/stock/ledger-17.txt"]).exits(0).stdout`.
pub fn reheat(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Output {
    Output::of(command().args(arguments))
}

/// A file under `corpus/`.
pub fn corpus(name: &str) -> PathBuf {
    root().join("corpus").join(name)
}

/// A file of the material that is kept outside the repository. Only ignored tests may ask for one.
pub fn shared(name: &str) -> PathBuf {
    let folder = std::env::var_os("REHEAT_SHARED").expect("REHEAT_SHARED names the shared folder");
    root().join(folder).join(name)
}

/// The home of a JDK that `scripts/install-jdk` installed. Only ignored tests may ask for one.
pub fn get_jdk_home(version: &str) -> PathBuf {
    let directory = std::env::var_os("REHEAT_JDKS").expect("REHEAT_JDKS names a directory of JDKs");
    let home = root().join(directory).join(version);
    assert!(home.join("bin/java").is_file(), "JDK {version} is not installed in {home:?}");
    home
}

/// The HTML `page`, followed by the decompressed markup of its method views.
pub fn expand_page(page: String) -> String {
    use base64::{Engine, prelude::BASE64_STANDARD};
    let decompress_view = |element: &str| {
        let bytes = BASE64_STANDARD.decode(element.split(['>', '<']).nth(1).unwrap()).unwrap();
        std::io::read_to_string(flate2::read::ZlibDecoder::new(&bytes[..])).unwrap()
    };
    let views: String = page.split(" id=\"view-").skip(1).map(decompress_view).collect();
    page + &views
}

/// The instructions of `segment`, in the decoder's own form.
pub fn decode_machine_code(
    segment: &reheat::internals::model::Segment,
) -> Vec<iced_x86::Instruction> {
    use reheat::internals::arch::{decode_code, x86_64::decode::decode_machine_instruction};
    let instructions = decode_code(segment).instructions.into_iter();
    instructions.map(|instruction| decode_machine_instruction(segment, instruction.pc)).collect()
}
