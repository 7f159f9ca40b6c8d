//! The `tollgate` command.

mod disasm;
mod dump;
mod files;
mod inspect;
mod options;
mod run;
mod trace;
mod watch;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use tollgate_lang::machine::RunError;
use tollgate_lang::{Checked, CompileError, Source};
use tollgate_runtime::archive::Refusal;

/// Runs programs through Tollgate's garbage-collection barriers.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 for success, 1 for a trap, 2 for bad usage, source or files.")]
enum Command {
    /// Run a program
    Run(run::Options),
    /// Show a program's code and its barriers, at any stage
    Disasm(disasm::Options),
    /// Run a program's archived initialisers, and write what they build to a heap archive
    Dump(dump::Options),
    /// Show what a heap archive holds
    Inspect(inspect::Options),
    /// Check a program without running it
    Check {
        /// The program's source
        file: PathBuf,
    },
}

/// Why a command failed. It displays as the whole report.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Source(#[from] CompileError),
    #[error("{}{}", if matches!(.0, RunError::Trap(_)) { "" } else { "error: " }, .0)]
    Run(#[from] RunError),
    #[error("error: cannot write {}: {}", .0.display(), .1)]
    Unwritable(PathBuf, io::Error),
    #[error("error: {}: {}", .0.display(), .1)]
    Archive(PathBuf, Refusal),
    #[error("error: the program has no function or initialised global called {0:?}")]
    NoSuchFunction(String),
    #[error("error: {option} is about generated code, and `--engine {engine}` generates none")]
    NoCode { option: &'static str, engine: &'static str },
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(options) => run::run(&options),
        Command::Disasm(options) => disasm::disasm(&options),
        Command::Dump(options) => dump::dump(&options),
        Command::Inspect(options) => inspect::inspect(&options),
        Command::Check { file } => load(&file).map(drop),
    };
    let Err(failure) = result else { return ExitCode::SUCCESS };
    // A reader that has had enough, such as `head`, needs no message.
    if !matches!(&failure, Failure::Run(RunError::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe) {
        // If this fails too, only the status can tell.
        let _ = writeln!(io::stderr(), "{failure}");
    }
    ExitCode::from(if matches!(failure, Failure::Run(RunError::Trap(_))) { 1 } else { 2 })
}

/// Reads and checks a program.
fn load(file: &Path) -> Result<Checked, Failure> {
    Ok(tollgate_lang::check(Source::read(file)?)?)
}
