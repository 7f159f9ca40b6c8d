//! The benchmarks as they are: warm on their timed inputs, and cold on their small ones.

use std::io;

use super::versus::{Duel, Versus};
use crate::lab::{Lab, PEAK_MB, PROCESS_MS, WARM_MS};
use crate::report::Report;
use crate::systems::{FAMILIES, SERIAL, WASMTIME};

const CALLS: usize = 3;
const START_ROUNDS: usize = 5;

pub fn throughput(lab: &mut Lab) -> io::Result<Report> {
    // Wasmtime's collector stops the world, as our first does.
    let stopping = lab.collectors().into_iter().find(|&ours| ours == FAMILIES[0].ours());
    let against_wasmtime = stopping.map(|ours| Duel { ours, others: vec![WASMTIME] });
    let mut versus = Versus::new(lab.families().into_iter().map(Duel::of).chain(against_wasmtime));
    for sample in lab.samples(&["bench"])? {
        versus.race(lab, &sample.timed_job(CALLS)?, 1)?;
    }
    let mut report = Report::default();
    report.chart = Some(versus.chart("Our warm speed over the peer's: past the line, we are faster", WARM_MS));
    report.table(versus.table("warm time, ms", WARM_MS));
    report.table(versus.table("peak memory, MB", PEAK_MB));
    report.table(versus.pause_table(&lab.collectors()));
    Ok(report)
}

pub fn start(lab: &mut Lab) -> io::Result<Report> {
    let mut versus =
        Versus::new(lab.collectors().into_iter().map(|ours| Duel { ours, others: vec![SERIAL, WASMTIME] }));
    for sample in lab.samples(&["bench"])? {
        versus.race(lab, &sample.small_job()?, START_ROUNDS)?;
    }
    let mut report = Report::default();
    report.table(versus.table("whole process, ms", PROCESS_MS));
    Ok(report)
}
