//! The gaps between its own operations that a program reports, which count stalls as well as pauses.

use std::io;

use crate::lab::{Figure, Lab};
use crate::report::{Bar, Chart, Panel, Report, Table, code, figure};
use crate::systems::{Host, Miss, Run};

const PROGRAM: &str = "lru_cache";
const CALLS: usize = 6;
/// What it writes to standard error in each call, and what that is.
const GAPS: [(&str, &str); 2] = [("worst_gap_us", "worst gap, ms"), ("p9999_gap_us", "99.99th percentile, ms")];

/// The median over the warm calls, in milliseconds.
fn median_gap(runs: &[Run], key: &str) -> Figure {
    let gap = |line: &str| line.strip_prefix(key)?.trim().parse::<u64>().ok();
    let mut gaps: Vec<_> = runs.iter().flat_map(|run| run.transcript.error.lines().filter_map(gap).skip(1)).collect();
    gaps.sort_unstable();
    gaps.get(gaps.len() / 2).map(|&microseconds| microseconds as f64 / 1e3).ok_or(Miss::Absent)
}

pub fn measure(lab: &mut Lab) -> io::Result<Report> {
    let mut report = Report::default();
    let Some(sample) = lab.samples(&["bench"])?.into_iter().find(|sample| sample.name == PROGRAM) else {
        return Ok(report);
    };
    let systems: Vec<_> = lab.families().iter().flat_map(|family| [&[family.ours()], family.peers].concat()).collect();
    let race = lab.race(&sample.timed_job(CALLS)?, &systems, 1)?;

    let mut table = Table::new(&code(PROGRAM), GAPS.map(|(_, title)| title));
    let mut panels = GAPS.map(|(_, title)| Panel { title: title.into(), bars: Vec::new() });
    for &system in &systems {
        let stands_out = system.host == Host::Tollgate;
        let gaps = GAPS.map(|(key, _)| median_gap(race.runs(system)?, key));
        table.row(system.title(), gaps.iter().map(figure));
        for (panel, gap) in panels.iter_mut().zip(gaps) {
            panel.bars.push(gap.ok().map(|value| Bar { value, stands_out }));
        }
    }
    let (title, rows) = (format!("Gaps that {PROGRAM} sees"), systems.iter().map(ToString::to_string).collect());
    report.chart = Some(Chart { title, rows, panels: panels.into(), of_ratios: false });
    report.table(table);
    Ok(report)
}
