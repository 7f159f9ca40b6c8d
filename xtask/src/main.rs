//! Developer tasks: `cargo xtask --help`.

mod disasm;
mod workspace;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

/// Developer tasks for Tollgate.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build `tollgate` and show a program's machine code and its barriers
    #[command(disable_help_flag = true)]
    Disasm {
        /// The arguments of `tollgate disasm`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Disasm { arguments } => disasm::run(&arguments),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(2)
    })
}
