//! Developer tasks: `cargo xtask --help`.

mod bench;
mod disasm;
mod fuzz;
mod mutate;
mod soak;
mod watch;
mod workspace;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

/// Developer tasks for Tollgate.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Time `tollgate` beside HotSpot and Wasmtime, and write the figures of docs/performance.md
    #[command(disable_help_flag = true)]
    Bench {
        /// Sections and options; see `cargo xtask bench --help`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Build `tollgate` and show a program's machine code and its barriers
    #[command(disable_help_flag = true)]
    Disasm {
        /// The arguments of `tollgate disasm`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Fuzz the source parser or the archive reader
    Fuzz(fuzz::Options),
    /// Run the property tests, the hazards under stress and both fuzzers, on fresh seeds
    Soak(soak::Options),
    /// Break the barriers one way at a time, and show what notices
    Mutate(mutate::Options),
}

fn main() -> ExitCode {
    fuzz::compile_if_asked();
    let result = match Task::parse() {
        Task::Bench { arguments } => bench::run(&arguments),
        Task::Disasm { arguments } => disasm::run(&arguments),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Soak(options) => soak::run(&options),
        Task::Mutate(options) => mutate::run(&options),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(2)
    })
}
