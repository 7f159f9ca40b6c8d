//! `cargo xtask disasm`: `tollgate disasm`, built from this checkout.

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitCode};

pub fn run(arguments: &[OsString]) -> io::Result<ExitCode> {
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/../Cargo.toml");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--quiet", "--release", "--manifest-path", manifest, "--bin", "tollgate", "--", "disasm"]);
    Ok(ExitCode::from(cargo.args(arguments).status()?.code().map_or(1, |code| code as u8)))
}
