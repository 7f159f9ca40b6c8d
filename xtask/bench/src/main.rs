//! Times Tollgate beside HotSpot and Wasmtime, and writes the figures of `docs/performance.md`.
//!
//! Each of the [`sections`] gives jobs from [`samples`] to the [`lab`], which runs them in turn on the [`systems`], and
//! makes a [`report`] of what comes back. A peer runs what [`translate`] makes of a program.

mod lab;
mod process;
mod report;
mod samples;
mod sections;
mod systems;
mod translate;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::lab::Lab;
use crate::report::Page;
use crate::samples::Sample;
use crate::sections::SECTIONS;
use crate::systems::FAMILIES;

/// Times Tollgate beside HotSpot and Wasmtime, and checks every output.
///
/// A whole run takes about a quarter of an hour, wants an idle machine, and writes the figures of docs/performance.md.
/// A narrowed run only prints.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// What to measure [default: everything]
    #[arg(value_name = "SECTION", value_parser = section_parser())]
    sections: Vec<String>,
    /// Write the named sections to the page
    #[arg(long, conflicts_with_all = ["only", "gc"])]
    write: bool,
    /// Only these programs
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Only these collectors, and their peers
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = FAMILIES.map(|family| family.gc))]
    gc: Vec<String>,
    /// Take this many times as many turns, for steadier figures
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// A folder with java, javac or wasmtime, to look in before PATH [default: $TOLLGATE_PEERS/bin]
    #[arg(long, value_name = "FOLDER")]
    peers: Option<PathBuf>,
    /// The command to measure [default: a release build of this checkout]
    #[arg(long, value_name = "FILE")]
    tollgate: Option<PathBuf>,
}

fn section_parser() -> PossibleValuesParser {
    PossibleValuesParser::new(SECTIONS.iter().map(|section| PossibleValue::new(section.name).help(section.about)))
}

/// The top folder of the checkout.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is two folders down")
}

/// Whether every output was right.
fn run(options: Options) -> io::Result<bool> {
    let known = Sample::folders(&samples::RUNNABLE)?;
    if let Some(name) = options.only.iter().find(|&name| known.iter().all(|sample| sample.name != *name)) {
        return Err(io::Error::other(format!("there is no sample program called {name:?}")));
    }
    let is_whole = options.sections.is_empty() && options.only.is_empty() && options.gc.is_empty();
    let page = (is_whole || options.write).then(|| Page::in_folder(root().join("docs")));
    let is_wanted = |name| options.sections.is_empty() || options.sections.iter().any(|wanted| wanted == name);

    let (mut lab, mut all_right) = (Lab::new(&options)?, true);
    for section in SECTIONS.iter().filter(|section| is_wanted(section.name)) {
        let began = Instant::now();
        let mut report = (section.measure)(&mut lab)?;
        if section.is_timed {
            report.paragraph(lab.conditions());
        }
        println!("## {}\n\n{}", section.name, report.text());
        eprintln!("{} took {} s\n", section.name, began.elapsed().as_secs());
        let faults = lab.take_faults();
        faults.iter().for_each(|fault| eprintln!("error: {fault}"));
        all_right &= faults.is_empty();
        if let Some(page) = page.as_ref().filter(|_| faults.is_empty() && section.is_published) {
            page.replace(section.name, &report)?;
        }
    }
    Ok(all_right)
}

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => {
            eprintln!("error: some runs went wrong, so no section with one was written");
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
