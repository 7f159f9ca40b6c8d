//! `cargo xtask disasm`: `tollgate disasm`, built from this checkout.

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitCode};

use crate::workspace::{build, cargo};

pub fn run(arguments: &[OsString]) -> io::Result<ExitCode> {
    let [tollgate] = build(&mut cargo(&["build", "--quiet", "--release", "--bin", "tollgate"]), ["tollgate"])?;
    let status = Command::new(tollgate).arg("disasm").args(arguments).status()?;
    Ok(ExitCode::from(status.code().map_or(1, |code| code as u8)))
}
