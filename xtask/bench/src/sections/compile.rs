//! What each barrier set adds to the time that a program takes to compile.

use std::io;

use crate::lab::{COMPILE_MS, Lab, Race};
use crate::report::{Report, Table, code, figure, geometric_mean};
use crate::systems::{Miss, NONE, System};

const ROUNDS: usize = 9;

fn growth(race: &Race, system: System) -> Option<f64> {
    Some(race.least(&[system], COMPILE_MS).ok()? / race.least(&[NONE], COMPILE_MS).ok()?)
}

fn percentage(growth: Option<f64>) -> String {
    growth.map_or(Miss::Absent.to_string(), |growth| format!("{:+.0}%", 100.0 * (growth - 1.0)))
}

/// Each race has `none` in it, and these collectors.
pub fn table(collectors: &[System], races: &[(&str, Race)]) -> Table {
    let mut table = Table::new("compile time", ["`none`, ms".into()].into_iter().chain(collectors.iter().map(code)));
    for (name, race) in races {
        let added = collectors.iter().map(|&gc| percentage(growth(race, gc)));
        table.row(code(name), [figure(&race.least(&[NONE], COMPILE_MS))].into_iter().chain(added));
    }
    if races.len() > 1 {
        let mean = |gc| geometric_mean(&Vec::from_iter(races.iter().filter_map(|(_, race)| growth(race, gc))));
        let means = collectors.iter().map(|&gc| format!("**{}**", percentage(mean(gc))));
        table.row("**geometric mean**", [String::new()].into_iter().chain(means));
    }
    table
}

pub fn measure(lab: &mut Lab) -> io::Result<Report> {
    let (samples, collectors, mut races) = (lab.samples(&["bench"])?, lab.collectors(), Vec::new());
    for sample in &samples {
        races.push((&*sample.name, lab.race(&sample.small_job()?, &[&[NONE], &collectors[..]].concat(), ROUNDS)?));
    }
    let mut report = Report::default();
    report.table(table(&collectors, &races));
    Ok(report)
}
