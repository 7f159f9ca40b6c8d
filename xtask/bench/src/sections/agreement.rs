//! The translators' test: each peer prints what each sample should, on its small input.

use std::io;

use crate::lab::Lab;
use crate::report::{Report, Table};
use crate::samples::RUNNABLE;
use crate::systems::{Miss, SERIAL, WASMTIME};

pub fn check(lab: &mut Lab) -> io::Result<Report> {
    let peers = [SERIAL, WASMTIME];
    let (mut right, mut not_run) = ([0; 2], [0; 2]);
    for sample in lab.samples(&RUNNABLE)? {
        let race = lab.race(&sample.small_job()?, &peers, 1)?;
        for (index, peer) in peers.into_iter().enumerate() {
            match race.runs(peer) {
                Ok(_) => right[index] += 1,
                Err(Miss::Absent) => not_run[index] += 1,
                Err(Miss::Wrong(_)) => {}
                Err(miss) => lab.fault(format!("{} on {peer}: {miss}", sample.name)),
            }
        }
    }
    if right == [0; 2] {
        lab.fault("no peer ran any program to the right output".into());
    }
    let mut table = Table::new("programs", peers.map(|peer| peer.name));
    table.row("right", right.map(|count: u32| count.to_string()));
    table.row("not run", not_run.map(|count: u32| count.to_string()));
    let mut report = Report::default();
    report.table(table);
    Ok(report)
}
