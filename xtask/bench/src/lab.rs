//! Runs systems in turn on one job, so that a slow spell of the machine falls on them all, and checks what they print.

use std::path::{Path, PathBuf};
use std::{env, fs, io, mem, thread};

use crate::Options;
use crate::samples::{Job, Sample};
use crate::systems::{FAMILIES, Family, Host, Hosts, Miss, Run, System};

/// A measurement, or why there is none.
pub type Figure = Result<f64, Miss>;

/// Picks a figure out of a run.
pub type Metric = fn(&Run) -> f64;

/// The quickest call of `main` but the first, in milliseconds.
pub const WARM_MS: Metric = |run| run.transcript.call_ms.iter().skip(1).copied().fold(f64::NAN, f64::min);
pub const PROCESS_MS: Metric = |run| run.process_ms;
pub const PEAK_MB: Metric = |run| run.peak_mb;
pub const COMPILE_MS: Metric = |run| run.stats["compile_ms"].as_f64().unwrap_or(f64::NAN);
pub const MAX_PAUSE_MS: Metric = |run| run.stats["max_pause_ms"].as_f64().unwrap_or(f64::NAN);

pub struct Lab {
    hosts: Hosts,
    families: Vec<Family>,
    only: Vec<String>,
    rounds: usize,
    faults: Vec<String>,
}

/// The runs of each system on one job.
pub struct Race(Vec<(System, Result<Vec<Run>, Miss>)>);

impl Race {
    pub fn runs(&self, system: System) -> Result<&[Run], Miss> {
        let (_, runs) = self.0.iter().find(|(entrant, _)| *entrant == system).ok_or(Miss::Absent)?;
        runs.as_deref().map_err(Miss::clone)
    }

    /// The least figure of any run on any of these systems.
    pub fn least(&self, systems: &[System], metric: Metric) -> Figure {
        let runs = systems.iter().filter_map(|&system| self.runs(system).ok()).flatten();
        runs.map(metric).reduce(f64::min).ok_or_else(|| self.runs(systems[0]).err().unwrap_or(Miss::Absent))
    }
}

/// Refuses a run that did not print what was expected in each call. The first run sets that if nothing has.
fn judge(run: Run, calls: usize, expected: &mut Option<String>) -> Result<Run, Miss> {
    let (out, made) = (&run.transcript.out, run.transcript.call_ms.len());
    let expected = expected.get_or_insert_with(|| out[..out.floor_char_boundary(out.len() / calls)].to_owned());
    if made == calls && *out == expected.repeat(calls) {
        return Ok(run);
    }
    Err(Miss::Wrong(format!("wanted {calls} times:\n{expected}but {made} calls printed:\n{out}")))
}

impl Lab {
    pub fn new(options: &Options) -> io::Result<Self> {
        let tollgate = match &options.tollgate {
            Some(path) => path.clone(),
            None => env::current_exe()?.with_file_name("tollgate"),
        };
        if let Some(folder) = options.peers.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(io::Error::other(format!("--peers names {}, which is not a folder", folder.display())));
        }
        let peers = options.peers.clone().or_else(|| Some(PathBuf::from(env::var_os("TOLLGATE_PEERS")?).join("bin")));
        let is_wanted = |family: &Family| options.gc.is_empty() || options.gc.iter().any(|gc| gc == family.gc);
        Ok(Self {
            hosts: Hosts::find(tollgate, peers.as_deref())?,
            families: FAMILIES.into_iter().filter(is_wanted).collect(),
            only: options.only.clone(),
            rounds: options.rounds.into(),
            faults: Vec::new(),
        })
    }

    /// The families that were asked for.
    pub fn families(&self) -> Vec<Family> {
        self.families.clone()
    }

    /// Our collectors among them.
    pub fn collectors(&self) -> Vec<System> {
        self.families.iter().map(|family| family.ours()).collect()
    }

    /// The programs in these folders that were asked for.
    pub fn samples(&self, folders: &[&str]) -> io::Result<Vec<Sample>> {
        let mut samples = Sample::folders(folders)?;
        samples.retain(|sample| self.only.is_empty() || self.only.contains(&sample.name));
        Ok(samples)
    }

    /// How many rounds to take where `usual` would do.
    pub fn rounds(&self, usual: usize) -> usize {
        usual * self.rounds
    }

    pub fn scratch(&self) -> &Path {
        self.hosts.scratch()
    }

    /// A sentence on the machine and the peers.
    pub fn conditions(&self) -> String {
        let about = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = about.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let processor = model.map_or(env::consts::ARCH, |(_, name)| name.trim());
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let machine = format!("{processor}, {cores} cores");
        let facts = [&[&*machine], &self.hosts.peer_versions()[..]].concat();
        format!("<sub>{}.</sub>", crate::report::escaped(&facts.join("; ")))
    }

    pub fn fault(&mut self, what: String) {
        self.faults.push(what);
    }

    pub fn take_faults(&mut self) -> Vec<String> {
        mem::take(&mut self.faults)
    }

    /// Starts a process of each system in each round. One that misses drops out.
    pub fn race(&mut self, job: &Job, systems: &[System], rounds: usize) -> io::Result<Race> {
        let mut race = Race(systems.iter().map(|&system| (system, Ok(Vec::new()))).collect());
        let mut expected = job.expected.clone();
        for _ in 0..self.rounds(rounds) {
            for (system, outcome) in &mut race.0 {
                let Ok(runs) = outcome else { continue };
                match self.hosts.run(*system, job)?.and_then(|run| judge(run, job.calls, &mut expected)) {
                    Ok(run) => runs.push(run),
                    Err(miss) => *outcome = Err(miss),
                }
            }
        }
        let title = format!("{}({}) in {} MB", job.sample.name, job.arguments, job.heap_mb);
        let mut progress = Vec::new();
        for &system in systems {
            match race.least(&[system], if job.calls > 1 { WARM_MS } else { PROCESS_MS }) {
                Ok(ms) => progress.push(format!("{system} {ms:.0} ms")),
                Err(Miss::Absent) => {}
                Err(Miss::Wrong(reason)) => self.fault(format!("{title}, on {system}: {reason}")),
                // A peer may fall short. If we do, a mean that left the program out would flatter us.
                Err(miss) if system.host == Host::Tollgate => self.fault(format!("{title}, on {system}: {miss}")),
                Err(miss) => progress.push(format!("{system} {miss}")),
            }
        }
        eprintln!("{title}: {}", progress.join(", "));
        Ok(race)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::translate::records::Transcript;

    fn run(out: &str, call_ms: &[f64]) -> Run {
        let transcript = Transcript { out: out.into(), error: String::new(), call_ms: call_ms.into() };
        Run { transcript, process_ms: 0.0, peak_mb: 0.0, stats: serde_json::Value::Null }
    }

    /// A race in which each system has this warm time, after a first call that must not count.
    pub fn race(times: impl IntoIterator<Item = (System, Figure)>) -> Race {
        Race(times.into_iter().map(|(system, ms)| (system, ms.map(|ms| vec![run("", &[0.1, ms, ms + 1.0])]))).collect())
    }

    #[test]
    fn every_call_must_print_what_is_expected() {
        let passes = |out, call_ms| judge(run(out, call_ms), 2, &mut Some("a\n".into())).is_ok();
        assert!(passes("a\na\n", &[1.0, 1.0]));
        assert!(!passes("a\nb\n", &[1.0, 1.0]) && !passes("a\n", &[1.0, 1.0]) && !passes("a\na\n", &[1.0]));
    }

    #[test]
    fn without_an_expected_output_all_must_agree() {
        let mut expected = None;
        let verdicts = ["a\na\n", "b\nb\n", "a\na\n"].map(|out| judge(run(out, &[1.0; 2]), 2, &mut expected).is_ok());
        assert_eq!(verdicts, [true, false, true]);
    }
}
