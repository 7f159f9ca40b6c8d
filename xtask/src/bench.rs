//! `cargo xtask bench`: the program in `xtask/bench`, on a `tollgate` built from this checkout.

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitCode};

use crate::workspace::{build, cargo};

pub fn run(arguments: &[OsString]) -> io::Result<ExitCode> {
    let mut both = cargo(&["build", "--release", "--package", "tollgate", "--package", "tollgate-bench"]);
    // It looks for `tollgate` beside itself.
    let [bench] = build(&mut both, ["tollgate-bench"])?;
    let status = Command::new(bench).args(arguments).status()?;
    Ok(ExitCode::from(status.code().map_or(1, |code| code as u8)))
}
