//! Running a generated program, in this process or in the `tollgate` command.

use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{env, fs};

use proptest::prelude::*;
use tollgate_lang::machine::{Machine, Output, RunError, TrapKind};
use tollgate_lang::{Checked, Source, check};

use crate::graph;
use crate::modes::Mode;

/// The files of the program under test, within its folder.
pub const SOURCE: &str = "generated.toll";
const ARCHIVE: &str = "generated.heap";
const STATS: &str = "stats.json";

/// Both streams of a program, in the order written.
#[derive(Clone, Default)]
struct Transcript(Arc<Mutex<Vec<u8>>>);

impl Write for Transcript {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What one run did.
#[derive(Default)]
pub struct Outcome {
    pub output: String,
    /// The trap that ended a run in this process.
    pub trap: Option<TrapKind>,
    pub graph: String,
    pub used_archive: bool,
    pub collections: u64,
    pub objects_moved: u64,
}

pub fn compile(source: &str) -> Result<Checked, TestCaseError> {
    Ok(check(Source::new(SOURCE, source)?)?)
}

pub fn silent_machine(source: &str, mode: Mode) -> Result<Machine, TestCaseError> {
    Ok(Machine::new(Arc::new(compile(source)?), &mode.config(), Output::new(io::sink(), io::sink()))?)
}

pub fn dump(folder: &Path, source: &str, mode: Mode) -> Result<(), TestCaseError> {
    let (archive, draft) = (silent_machine(source, mode)?.dump(&mode.engine)?, folder.join("draft"));
    // A loader's thread may still have the last archive mapped.
    fs::write(&draft, archive)?;
    Ok(fs::rename(draft, folder.join(ARCHIVE))?)
}

pub fn here(folder: &Path, source: &str, mode: Mode) -> Result<Outcome, TestCaseError> {
    let (program, config, transcript) = (compile(source)?, mode.config(), Transcript::default());
    let output = Output::new(transcript.clone(), transcript.clone());
    let machine = match mode.load() {
        // SAFETY: `dump` replaces the archive by renaming.
        Some(load) => unsafe { Machine::with_archive(program, &config, output, folder.join(ARCHIVE), load) }?,
        None => Machine::new(Arc::new(program), &config, output)?,
    };
    let run = machine.run(&mode.engine, &[], 1);
    let (trap, graph) = match &run.result {
        Ok(()) => (None, graph::describe(&run)),
        Err(RunError::Trap(trap)) => (Some(trap.kind), trap.to_string()),
        Err(error) => return Err(TestCaseError::fail(format!("with {mode}: {error}"))),
    };
    let (output, stats) = (String::from_utf8(transcript.0.lock().unwrap().clone())?, run.machine.heap().stats());
    let used_archive = run.machine.archive_report().is_some_and(|report| report.used);
    Ok(Outcome {
        output,
        trap,
        graph,
        used_archive,
        collections: stats.collections,
        objects_moved: stats.objects_moved,
    })
}

/// In a process of its own, a crash is an ordinary failure, and a trap leaves no thread behind.
pub fn apart(folder: &Path, mode: Mode) -> Result<Outcome, TestCaseError> {
    let other = env::var("TOLLGATE_COMMAND");
    let words = other.as_ref().map_or(vec![env!("CARGO_BIN_EXE_tollgate")], |line| line.split_whitespace().collect());
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).arg("run").arg(folder.join(SOURCE)).args(mode.to_string().split(' '));
    if mode.load().is_some() {
        command.arg("--archive").arg(folder.join(ARCHIVE));
    }
    let ended = command.arg("--stats").arg(folder.join(STATS)).output()?;
    let [out, errors] = [&ended.stdout, &ended.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    prop_assert!(matches!(ended.status.code(), Some(0 | 1)), "with {}: {}\n{}", mode, ended.status, errors);
    // How deep the calls go depends on the engine.
    let errors = errors.split_inclusive(&TrapKind::StackOverflow.to_string()).next().unwrap_or_default();
    let stats: serde_json::Value = serde_json::from_slice(&fs::read(folder.join(STATS))?)?;
    let count = |name: &str| stats[name].as_u64().expect("the statistics have this count");
    Ok(Outcome {
        output: format!("{out}{errors}\n{}", ended.status),
        used_archive: stats["archive"]["used"] == true,
        collections: count("collections"),
        objects_moved: count("objects_moved"),
        ..Outcome::default()
    })
}
