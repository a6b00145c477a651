//! The architectures, and the text of their locations.

use super::{Gpr, Location, MAX_GPR_COUNT, RegisterRoles, aarch64, x86_64};
use std::{fmt, str::FromStr};

/// An instruction set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Architecture {
    /// x86-64.
    #[default]
    X86_64,
    /// The 64-bit state of Arm.
    AArch64,
}

impl Architecture {
    /// Its registers and their roles.
    pub fn get_registers(self) -> &'static RegisterRoles {
        match self {
            Architecture::X86_64 => &x86_64::REGISTERS,
            Architecture::AArch64 => &aarch64::REGISTERS,
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Architecture::X86_64 => "x86-64",
            Architecture::AArch64 => "AArch64",
        })
    }
}

impl Gpr {
    /// The name of all 64 bits.
    pub fn name(self) -> &'static str {
        match (self as usize) < MAX_GPR_COUNT {
            true => x86_64::GPR_NAMES[self.index()],
            false => aarch64::GPR_NAMES[self.index()],
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Gpr(register) => f.write_str(register.name()),
            Location::Xmm(number) => write!(f, "xmm{number}"),
            Location::Simd(number) => write!(f, "v{number}"),
            Location::Stack(offset) => write!(f, "[{offset}]"),
        }
    }
}

/// Text that names no register or stack slot.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a register or stack slot")]
pub struct UnknownLocation(pub String);

impl FromStr for Location {
    type Err = UnknownLocation;

    fn from_str(text: &str) -> Result<Self, UnknownLocation> {
        let parse_number = |digits: &str| digits.parse().ok().filter(|&number| number < 32);
        let location = if let Some(offset) = text.strip_circumfix('[', ']') {
            offset.parse().ok().map(Location::Stack)
        } else if let Some(digits) = text.strip_prefix("xmm") {
            parse_number(digits).map(Location::Xmm)
        } else if let Some(digits) = text.strip_prefix('v') {
            parse_number(digits).map(Location::Simd)
        } else {
            let register = Gpr::ALL.into_iter().find(|register| register.name() == text);
            register.or_else(|| aarch64::parse_gpr(text)).map(Location::Gpr)
        };
        location.ok_or_else(|| UnknownLocation(text.to_owned()))
    }
}
