//! The engines: their contract, every instruction against the host's processor, and `bench`.

mod cases;
mod command;
#[path = "../common/mod.rs"]
mod common;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod confinement;
mod contract;
mod counts;
mod definitions;
mod differential;
mod evex;
mod float16;
#[path = "../../harness/kernels/mod.rs"]
#[allow(dead_code, reason = "the benchmarks use the rest")]
mod kernels;
mod profile;
mod sha512;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod timing;
mod x87;

const HAS_NATIVE: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));
