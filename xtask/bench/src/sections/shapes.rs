//! A few benchmarks in shapes other than the usual one: more live data, other heaps, wide references, no JIT.

use std::io;
use std::time::Duration;

use super::versus::{Duel, Versus};
use crate::lab::{Lab, WARM_MS};
use crate::report::Report;
use crate::samples::{Job, Sample};
use crate::systems::SERIAL;

const CALLS: usize = 2;
/// Several peers thrash in a small heap, and waiting for them all would double the length of a run.
const HEAP_SIZE_PATIENCE: Duration = Duration::from_secs(5);

struct Shape {
    program: &'static str,
    /// What it keeps alive on its timed input: 90% of the least heap in which `card` runs it.
    live_mb: u32,
    /// Arguments that keep ten times as much alive.
    large: &'static str,
    /// Arguments that an interpreter gets through in about a second.
    brief: &'static str,
}

const SHAPES: [Shape; 3] = [
    Shape { program: "json", live_mb: 18, large: "25000 40000", brief: "200 800" },
    Shape { program: "optimiser", live_mb: 25, large: "25000 40000", brief: "200 1000" },
    Shape { program: "splay", live_mb: 34, large: "80000 80000 5", brief: "1000 6000 5" },
];

/// Runs the job that `job` makes of each shape.
fn compare(
    lab: &mut Lab,
    duels: impl IntoIterator<Item = Duel>,
    job: impl for<'a> Fn(&'a Sample, &Shape) -> io::Result<Job<'a>>,
) -> io::Result<Versus> {
    let mut versus = Versus::new(duels);
    for sample in lab.samples(&["bench"])? {
        if let Some(shape) = SHAPES.iter().find(|shape| shape.program == sample.name) {
            versus.race(lab, &job(&sample, shape)?, 1)?;
        }
    }
    Ok(versus)
}

pub fn large_live(lab: &mut Lab) -> io::Result<Report> {
    let versus = compare(lab, lab.families().into_iter().map(Duel::of), |sample, shape| {
        Ok(Job { heap_mb: 3 * 10 * shape.live_mb, ..sample.job(shape.large, CALLS)? })
    })?;
    let mut report = Report::default();
    report.table(versus.table("warm time, ms", WARM_MS));
    report.table(versus.pause_table(&lab.collectors()));
    Ok(report)
}

pub fn heap_size(lab: &mut Lab) -> io::Result<Report> {
    let mut report = Report::default();
    for factor in [1.5, 5.0] {
        let versus = compare(lab, lab.families().into_iter().map(Duel::of), |sample, shape| {
            let heap_mb = (factor * f64::from(shape.live_mb)) as u32;
            Ok(Job { heap_mb, patience: HEAP_SIZE_PATIENCE, ..sample.timed_job(CALLS)? })
        })?;
        report.table(versus.table(&format!("{factor} times the live set, ms"), WARM_MS));
    }
    Ok(report)
}

pub fn wide_references(lab: &mut Lab) -> io::Result<Report> {
    let duels = lab.collectors().into_iter().map(|gc| Duel { ours: gc.with(&["--refs=64"]), others: vec![gc] });
    let versus = compare(lab, duels, |sample, _| sample.timed_job(CALLS))?;
    let mut report = Report::default();
    report.table(versus.table("warm time, ms", WARM_MS));
    Ok(report)
}

pub fn interpreter(lab: &mut Lab) -> io::Result<Report> {
    let theirs = SERIAL.with(&["-Xint"]);
    let duels =
        lab.collectors().into_iter().map(|gc| Duel { ours: gc.with(&["--engine=interp"]), others: vec![theirs] });
    let versus = compare(lab, duels, |sample, shape| sample.job(shape.brief, CALLS))?;
    let mut report = Report::default();
    report.table(versus.table("warm time, ms", WARM_MS));
    Ok(report)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_fits_its_program() {
        let samples = Sample::folders(&["bench"]).unwrap();
        for shape in SHAPES {
            let program = samples.iter().find(|sample| sample.name == shape.program).unwrap().check().unwrap();
            let counts = [shape.large, shape.brief].map(|arguments| arguments.split_whitespace().count());
            assert_eq!(counts, [program.functions[program.main].arity; 2], "{}", shape.program);
        }
    }
}
