//! Runs a program on the `wasmtime` command.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use super::{System, tools};
use crate::samples::Job;
use crate::translate::wasm;

/// The oldest release that is known to have these flags and the copying collector.
const LEAST_RELEASE: u32 = 48;
const INSTALL: &str = "try `cargo install --locked wasmtime-cli`";
const FLAGS: [&str; 3] = ["-Wgc=y,function-references=y,max-wasm-stack=67108864", "-Oopt-level=2", "-Cinlining=y"];
/// Its references are 32-bit offsets.
const LARGEST_HEAP_MB: u32 = 4095;

pub struct Wasmtime {
    program: PathBuf,
    version: String,
}

impl Wasmtime {
    pub fn find(peers: Option<&Path>) -> io::Result<Option<Self>> {
        if let Some(program) = tools::find("wasmtime", peers)
            && let (version, LEAST_RELEASE..) = tools::version(&program)?
        {
            return Ok(Some(Self { program, version: format!("Wasmtime {version}") }));
        }
        eprintln!("note: Wasmtime is left out, for want of wasmtime {LEAST_RELEASE} or later: {INSTALL}");
        Ok(None)
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    /// The program is translated into `folder` the first time. `None` if it cannot be.
    pub fn command(&self, system: System, job: &Job, folder: &Path) -> io::Result<Option<Command>> {
        let module = folder.join("main.wasm");
        if !module.exists() {
            let Some(text) = wasm::translate(&*job.sample.check()?) else { return Ok(None) };
            fs::write(&module, wat::parse_str(text).map_err(io::Error::other)?)?;
        }
        let heap = u64::from(job.heap_mb.min(LARGEST_HEAP_MB)) << 20;
        let mut command = Command::new(&self.program);
        command.arg("run").args(FLAGS).arg(format!("-Ccollector={}", system.collector)).args(system.flags);
        command.args([format!("-Ogc-heap-initial-size={heap}"), format!("-Wmax-memory-size={heap}")]);
        command.args(["--invoke", wasm::ENTRY]).arg(module);
        Ok(Some(command))
    }
}
