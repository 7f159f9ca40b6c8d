//! The time that barriers add to the micro-benchmarks: ours over `none`, and HotSpot's over Epsilon.

use std::io;

use crate::lab::{Figure, Lab, Race, WARM_MS};
use crate::report::{Bar, Chart, Panel, Report, Table, code, figure};
use crate::systems::{EPSILON, Host, NONE, System};

/// It measures allocation, and would fill a heap that is never collected.
const LEFT_OUT: &str = "small_alloc";
/// The differences are small beside the noise, so there are many short turns.
const ROUNDS: usize = 3;
const CALLS: usize = 3;

fn is_bare(system: System) -> bool {
    [NONE, EPSILON].contains(&system)
}

/// The whole time of a system without barriers, and what any other adds to that.
fn cost(race: &Race, system: System) -> Figure {
    let bare = if system.host == Host::Tollgate { NONE } else { EPSILON };
    Ok(race.least(&[system], WARM_MS)? - if is_bare(system) { 0.0 } else { race.least(&[bare], WARM_MS)? })
}

fn cell(system: System, cost: Figure) -> String {
    let sign = if !is_bare(system) && cost.as_ref().is_ok_and(|ms| ms.is_sign_positive()) { "+" } else { "" };
    format!("{sign}{}", figure(&cost))
}

pub fn measure(lab: &mut Lab) -> io::Result<Report> {
    let barriers: Vec<_> = lab.families().iter().flat_map(|family| [family.ours(), family.peers[0]]).collect();
    let systems = [&[NONE, EPSILON], &barriers[..]].concat();
    let (mut table, mut races) = (Table::new("ms", systems.iter().map(|system| system.title())), Vec::new());
    for sample in lab.samples(&["micro"])?.iter().filter(|sample| sample.name != LEFT_OUT) {
        let race = lab.race(&sample.timed_job(CALLS)?, &systems, ROUNDS)?;
        table.row(code(&sample.name), systems.iter().map(|&system| cell(system, cost(&race, system))));
        races.push(race);
    }
    let total = |system| races.iter().map(|race| cost(race, system)).sum::<Figure>();
    table.row("**in all**", systems.iter().map(|&system| format!("**{}**", cell(system, total(system)))));

    let bar = |&system: &System| Some(Bar { value: total(system).ok()?, stands_out: system.host == Host::Tollgate });
    let mut report = Report::default();
    report.chart = Some(Chart {
        title: "Time that barriers add to the micro-benchmarks".into(),
        rows: barriers.iter().map(ToString::to_string).collect(),
        panels: vec![Panel { title: "ms in all".into(), bars: barriers.iter().map(bar).collect() }],
        of_ratios: false,
    });
    report.table(table);
    Ok(report)
}
