//! `cargo xtask mutate`: breaks one thing at a time, and shows what notices.

mod mutants;
#[expect(dead_code, reason = "the mutated copy uses the rest")]
mod switch;
mod tree;
mod trials;

use std::process::ExitCode;
use std::{fs, io};

use rayon::prelude::*;

use self::mutants::Mutant;
use self::trials::{Detector, Trial};
use crate::workspace;

#[derive(clap::Args)]
pub struct Options {
    /// Try only the mutants that have one of these texts in their names
    names: Vec<String>,
    /// Try only this barrier set
    #[arg(long, value_parser = mutants::ALL.to_vec())]
    gc: Option<String>,
    /// Leave a mutant once one run has exposed it. The table then has blanks, and the verdict is the same
    #[arg(long)]
    quick: bool,
}

/// One mutant under one barrier set.
struct Row<'a> {
    mutant: &'a Mutant,
    set: &'static str,
    /// By detector: whether it noticed, if it was asked.
    noticed: Vec<Option<bool>>,
    evidence: String,
}

impl<'a> Row<'a> {
    fn new(mutant: &'a Mutant, set: &'static str, trials: &[Trial], quick: bool) -> io::Result<Self> {
        let mut row = Self { mutant, set, noticed: Vec::new(), evidence: String::new() };
        for detector in Detector::ALL {
            let is_settled = quick && (row.is_exposed_by_a_run() || mutant.excuse.is_some());
            let is_asked = if detector == Detector::Checker { mutant.is_checked } else { !is_settled };
            if !is_asked {
                row.noticed.push(None);
                continue;
            }
            let own = trials.iter().filter(|trial| trial.detector == detector && trial.set == set);
            let found = own.map(|trial| trial.exposes(&mutant.name)).find_map(Result::transpose).transpose()?;
            row.noticed.push(Some(found.is_some()));
            row.evidence.extend(found);
        }
        Ok(row)
    }

    fn is_exposed_by_a_run(&self) -> bool {
        self.noticed.iter().skip(1).any(|&noticed| noticed == Some(true))
    }

    fn survives(&self) -> bool {
        self.noticed[0] == Some(false) || !(self.is_exposed_by_a_run() || self.mutant.excuse.is_some())
    }
}

fn line(name: &str, set: &str, cells: impl Iterator<Item = &'static str>) -> String {
    format!("| {name:58} | {set:4} |") + &cells.map(|cell| format!(" {cell:11} |")).collect::<String>()
}

fn print_table(rows: &[Row<'_>]) {
    println!("{}", line("mutant", "set", Detector::ALL.into_iter().map(Detector::name)));
    println!("{}", line("---", "---", Detector::ALL.into_iter().map(|_| "---")));
    for row in rows {
        let cells =
            row.noticed.iter().map(|noticed| noticed.map_or("", |noticed| if noticed { "caught" } else { "-" }));
        println!("{}", line(&row.mutant.name, row.set, cells));
    }
    println!();
    for row in rows.iter().filter(|row| !row.is_exposed_by_a_run()) {
        row.mutant.excuse.inspect(|why| println!("no run exposes `{}` under {}: {why}", row.mutant.name, row.set));
    }
    for (column, detector) in Detector::ALL.into_iter().enumerate() {
        let asked: Vec<bool> = rows.iter().filter_map(|row| row.noticed[column]).collect();
        println!("{}: caught {} of {}", detector.name(), asked.iter().filter(|&&noticed| noticed).count(), asked.len());
    }
}

pub fn run(options: &Options) -> io::Result<ExitCode> {
    let mut mutants = mutants::all();
    mutants.retain(|mutant| options.names.is_empty() || options.names.iter().any(|text| mutant.name.contains(text)));
    let mut wanted: Vec<_> =
        mutants.iter().flat_map(|mutant| mutant.sets.iter().map(move |&set| (mutant, set))).collect();
    wanted.retain(|(_, set)| options.gc.as_ref().is_none_or(|gc| gc == set));
    let sets: Vec<_> = mutants::ALL.iter().copied().filter(|&set| wanted.iter().any(|row| row.1 == set)).collect();
    if sets.is_empty() {
        return Err(io::Error::other("there is no such mutant"));
    }

    let (folder, scratch) = (workspace::root().join("target/mutants"), tempfile::tempdir()?);
    tree::write(&folder)?;
    let trials = trials::build(&folder, scratch.path(), &sets)?;
    let try_one = |&(mutant, set): &(_, _)| {
        let row = Row::new(mutant, set, &trials, options.quick)?;
        eprintln!("{} under {set}: {}", row.mutant.name, if row.survives() { "SURVIVES" } else { "ok" });
        Ok(row)
    };
    let rows = wanted.par_iter().with_max_len(1).map(try_one).collect::<io::Result<Vec<Row<'_>>>>()?;

    print_table(&rows);
    let evidence = folder.join("evidence.txt");
    let entry = |row: &Row<'_>| format!("== {} under {}\n{}", row.mutant.name, row.set, row.evidence);
    fs::write(&evidence, rows.iter().map(entry).collect::<String>())?;
    let survivors: Vec<_> = rows.iter().filter(|row| row.survives()).collect();
    survivors.iter().for_each(|row| println!("SURVIVOR: {} under {}", row.mutant.name, row.set));
    println!(
        "{} mutants, {} unexplained survivors; each failure is in {}",
        rows.len(),
        survivors.len(),
        evidence.display()
    );
    Ok(if survivors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
