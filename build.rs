//! Refuses to build against a Unicorn that is installed on the system.
//!
//! The `unicorn-engine` crate links whichever one pkg-config finds, though its bindings, and our
//! list of the instructions that Unicorn gets right, are for the release that the crate bundles.

use std::env;
use std::process::Command;

const OPT_OUT: &str = "UNICORN_NO_PKG_CONFIG";

fn main() {
    println!("cargo::rerun-if-env-changed={OPT_OUT}");
    let mut pkg_config = Command::new(env::var_os("PKG_CONFIG").unwrap_or("pkg-config".into()));
    let found = pkg_config.args(["--atleast-version=2", "unicorn"]).status();
    if env::var_os(OPT_OUT).is_none() && found.is_ok_and(|status| status.success()) {
        println!(
            "cargo::error=a system Unicorn (such as libunicorn-dev) would replace the bundled one \
             that reheat needs. Run the same command again with {OPT_OUT}=1 in its environment."
        );
    }
}
