//! The two targets, and the Cranelift settings that suit barriers.

use std::fmt;

use tollgate_barrier_ir::codegen::isa::{self, OwnedTargetIsa};
use tollgate_barrier_ir::codegen::settings::{self, Configurable};

use crate::Error;

/// A processor architecture. Either host compiles for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// x86_64.
    X86_64,
    /// aarch64.
    Aarch64,
}

impl Target {
    /// Both.
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];
    /// The one that this code runs on.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// Its name in a target triple.
    pub const fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    /// An optimising compiler for this very processor. `verify` turns on Cranelift's IR verifier, which nearly
    /// doubles compile time.
    pub fn native_isa(verify: bool) -> Result<OwnedTargetIsa, Error> {
        let mut builder = cranelift_native::builder().map_err(|why| Error::Machine(why.into()))?;
        if Self::HOST == Self::Aarch64 {
            // macOS asks for it, and a signed address would find no stack map.
            builder.set("sign_return_address", "false").map_err(machine)?;
        }
        finish(builder, verify)
    }

    /// An optimising compiler for Linux on a common processor of this target, the same on every host: x86-64-v3,
    /// or Armv8.1.
    pub fn portable_isa(self, verify: bool) -> Result<OwnedTargetIsa, Error> {
        let mut builder = isa::lookup_by_name(&format!("{self}-unknown-linux-gnu")).map_err(machine)?;
        builder.enable(if self == Self::X86_64 { "x86-64-v3" } else { "has_lse" }).map_err(machine)?;
        finish(builder, verify)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

fn finish(builder: isa::Builder, verify: bool) -> Result<OwnedTargetIsa, Error> {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", "speed"),
        ("enable_pinned_reg", "true"),
        ("enable_verifier", if verify { "true" } else { "false" }),
        ("unwind_info", "false"),
    ] {
        flags.set(name, value).map_err(machine)?;
    }
    builder.finish(settings::Flags::new(flags)).map_err(machine)
}

fn machine(error: impl fmt::Display) -> Error {
    Error::Machine(error.to_string())
}
