//! A small Scheme on Tollgate and MMTk. Its README says what to read first.

mod heap;
mod jit;
mod print;
mod syntax;

use std::error::Error;
use std::io::{self, BufRead, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use heap::archive::Contents;
use heap::value::Value;
use heap::{Heap, heap};
use jit::Jit;
use print::Printed;
use sha2::{Digest, Sha256};
use syntax::Datum;

const PROCEDURES: &str = include_str!("../prelude/procedures.scm");
const DATA: &str = include_str!("../prelude/data.scm");

const SCHEME_STACK: usize = 60 << 20;
/// For the Rust that the deepest Scheme frame calls.
const SPARE_STACK: usize = 4 << 20;

type Outcome = Result<(), Box<dyn Error>>;

#[derive(Clone, Copy, ValueEnum)]
enum Plan {
    /// MMTk's GenImmix, with the object barrier
    Generational,
    /// MMTk's ConcurrentImmix, with the SATB barrier
    Concurrent,
}

/// A small Scheme on Tollgate and MMTk
#[derive(Parser)]
#[command(name = "scheme")]
struct Options {
    /// The program. Without it or --dump, read forms from standard input and print their values
    file: Option<PathBuf>,
    /// The collector
    #[arg(long, default_value = "generational")]
    plan: Plan,
    /// The size of the heap
    #[arg(long, value_name = "MB", default_value_t = 128, value_parser = clap::value_parser!(u32).range(8..=65_536))]
    heap: u32,
    /// Load the prelude's data from this archive, in place of computing it
    #[arg(long, value_name = "FILE")]
    archive: Option<PathBuf>,
    /// Write the prelude's data, as the program leaves it, to this archive
    #[arg(long, value_name = "FILE")]
    dump: Option<PathBuf>,
    /// Compile without the barrier, to see the heap break
    #[arg(long)]
    no_barrier: bool,
}

fn run_text(jit: &Jit, text: &str) -> Outcome {
    syntax::read(text)?.iter().try_for_each(|form| jit.evaluate(form).map(drop))
}

/// Runs `action`, and has its error name the file.
fn with_file(path: Option<&Path>, action: impl FnOnce(&Path) -> Outcome) -> Outcome {
    path.map_or(Ok(()), |path| action(path).map_err(|error| format!("{}: {error}", path.display()).into()))
}

/// The globals that the prelude's data file defines.
fn archived() -> Result<Contents, Box<dyn Error>> {
    let global = |form: &Datum| match form {
        Datum::List(items) if let Some(Datum::Symbol(name)) = items.get(1) => heap().global(name),
        _ => unreachable!("each form there defines a variable"),
    };
    let fingerprint = Sha256::new().chain_update(PROCEDURES).chain_update(DATA).finalize().into();
    Ok(Contents { fingerprint, globals: syntax::read(DATA)?.iter().map(global).collect() })
}

fn evaluate_and_print(jit: &Jit, form: &Datum) -> io::Result<()> {
    match jit.evaluate(form) {
        Ok(Value::UNSPECIFIED) => Ok(()),
        Ok(value) => writeln!(io::stdout(), "{}", Printed::write(value)),
        Err(error) => report(&*error),
    }
}

fn report(error: &dyn Error) -> io::Result<()> {
    io::stdout().flush().and(writeln!(io::stderr(), "error: {error}"))
}

fn repl(jit: &Jit) -> io::Result<()> {
    let mut pending = Vec::new();
    loop {
        if io::stdin().is_terminal() {
            write!(io::stdout(), "{}", if pending.is_empty() { "> " } else { "  " })?;
            io::stdout().flush()?;
        }
        let has_ended = io::stdin().lock().read_until(b'\n', &mut pending)? == 0;
        match str::from_utf8(&pending).map(syntax::read) {
            Ok(Ok(forms)) => forms.iter().try_for_each(|form| evaluate_and_print(jit, form))?,
            Ok(Err(error)) if error.is_incomplete && !has_ended => continue,
            Ok(Err(error)) => report(&error)?,
            Err(error) => report(&error)?,
        }
        pending.clear();
        if has_ended {
            return Ok(());
        }
    }
}

fn run(options: &Options) -> Outcome {
    let plan = match options.plan {
        Plan::Generational => "GenImmix",
        Plan::Concurrent => "ConcurrentImmix",
    };
    Heap::start(plan, options.heap, options.no_barrier)?;
    let jit = Jit::new(SCHEME_STACK)?;
    run_text(&jit, PROCEDURES)?;
    match options.archive.as_deref() {
        None => run_text(&jit, DATA)?,
        archive => with_file(archive, |path| archived()?.load(&std::fs::read(path)?))?,
    }
    with_file(options.file.as_deref(), |path| run_text(&jit, &std::fs::read_to_string(path)?))?;
    with_file(options.dump.as_deref(), |path| Ok(std::fs::write(path, archived()?.dump()?)?))?;
    if options.file.is_none() && options.dump.is_none() {
        repl(&jit)?;
    }
    Ok(io::stdout().flush()?)
}

fn main() -> io::Result<ExitCode> {
    let options = Options::parse();
    // If only the thread that panicked were to end, the others would wait for it for ever.
    let explain = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        explain(panic);
        std::process::abort();
    }));
    let scheme = std::thread::Builder::new().stack_size(SCHEME_STACK + SPARE_STACK).spawn(move || {
        let Err(error) = run(&options) else { return ExitCode::SUCCESS };
        _ = report(&*error);
        ExitCode::FAILURE
    })?;
    Ok(scheme.join().unwrap_or(ExitCode::FAILURE))
}
