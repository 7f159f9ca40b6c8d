//! Builds the fuzzers with counters of coverage, on stable Rust.
//!
//! `RUSTFLAGS` would reach Cranelift too, which is slow to build and is not under test. So cargo is told to compile the
//! workspace's own crates through this very program, which adds the flags.

use std::env;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use super::Target;
use crate::workspace::{build, cargo};

/// Set when this program stands in for the compiler.
const WRAPPING: &str = "TOLLGATE_INSTRUMENT";
const CRATES: [&str; 3] = ["tollgate_lang", "tollgate_heap_loader", "tollgate_runtime"];
const FLAGS: [&str; 5] = [
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=3",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
];

/// Becomes the compiler, if that is what cargo started this program as.
pub fn compile_if_asked() {
    if env::var_os(WRAPPING).is_some() {
        let mut arguments = env::args_os().skip(1);
        let is_under_test = env::var("CARGO_CRATE_NAME").is_ok_and(|name| CRATES.contains(&name.as_str()));
        let mut compiler = Command::new(arguments.next().expect("cargo names the compiler"));
        let error = compiler.args(arguments).args(if is_under_test { &FLAGS[..] } else { &[] }).exec();
        panic!("cannot run the compiler: {error}");
    }
}

pub fn fuzzer(target: Target) -> io::Result<PathBuf> {
    let name = format!("fuzz-{target}");
    let mut cargo = cargo(&["build", "--workspace", "--features", "tollgate-fuzz/libfuzzer", "--bin", &name]);
    let [path] = build(cargo.env("RUSTC_WORKSPACE_WRAPPER", env::current_exe()?).env(WRAPPING, "1"), [&name])?;
    Ok(path)
}
