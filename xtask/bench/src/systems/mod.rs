//! What can run a program: Tollgate, HotSpot or Wasmtime, each with some choice of collector.

mod hotspot;
mod tools;
mod wasmtime;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs, io};

use serde_json::Value;
use tempfile::TempDir;

use self::hotspot::HotSpot;
use self::wasmtime::Wasmtime;
use crate::process;
use crate::samples::Job;
use crate::translate::records::{self, Transcript};

#[derive(Clone, Copy, PartialEq)]
pub enum Host {
    Tollgate,
    HotSpot,
    Wasmtime,
}

#[derive(Clone, Copy, PartialEq)]
pub struct System {
    pub name: &'static str,
    pub host: Host,
    /// Its collector, as the host calls it.
    collector: &'static str,
    flags: &'static [&'static str],
}

impl System {
    pub const fn ours(gc: &'static str) -> Self {
        Self { name: gc, host: Host::Tollgate, collector: gc, flags: &[] }
    }

    const fn hotspot(name: &'static str, collector: &'static str) -> Self {
        Self { name, host: Host::HotSpot, collector, flags: &[] }
    }

    pub const fn with(self, flags: &'static [&'static str]) -> Self {
        Self { flags, ..self }
    }

    /// Its name in a table, where ours are set as code.
    pub fn title(self) -> String {
        if self.host == Host::Tollgate { format!("`{self}`") } else { self.to_string() }
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&[&[self.name], self.flags].concat().join(" "))
    }
}

pub const NONE: System = System::ours("none");
pub const EPSILON: System = System::hotspot("Epsilon", "EpsilonGC");
pub const SERIAL: System = System::hotspot("Serial", "SerialGC");
pub const WASMTIME: System = System { name: "Wasmtime", host: Host::Wasmtime, collector: "copying", flags: &[] };

/// One of our collectors, and HotSpot's with barriers of the same kind. The first of those is the closest.
#[derive(Clone, Copy)]
pub struct Family {
    pub gc: &'static str,
    pub peers: &'static [System],
}

impl Family {
    pub fn ours(self) -> System {
        System::ours(self.gc)
    }
}

pub const FAMILIES: [Family; 3] = [
    Family { gc: "card", peers: &[SERIAL, System::hotspot("Parallel", "ParallelGC")] },
    Family { gc: "satb", peers: &[System::hotspot("G1", "G1GC")] },
    Family { gc: "load", peers: &[System::hotspot("ZGC", "ZGC"), System::hotspot("Shenandoah", "ShenandoahGC")] },
];

/// One process that ended well.
pub struct Run {
    pub transcript: Transcript,
    pub process_ms: f64,
    pub peak_mb: f64,
    /// What `tollgate run --stats` wrote. Null for a peer.
    pub stats: Value,
}

/// Why there is no figure.
#[derive(Clone, Debug, PartialEq)]
pub enum Miss {
    /// The peer is not installed, or lacks something that the program needs.
    Absent,
    OutOfMemory,
    TimedOut,
    /// It crashed, or printed the wrong thing.
    Wrong(String),
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Absent => "-",
            Self::OutOfMemory => "out of memory",
            Self::TimedOut => "timed out",
            Self::Wrong(_) => "WRONG",
        })
    }
}

/// The programs behind the systems.
pub struct Hosts {
    tollgate: PathBuf,
    hotspot: Option<HotSpot>,
    wasmtime: Option<Wasmtime>,
    scratch: TempDir,
}

impl Hosts {
    /// Says how to install any peer that is neither in `peers` nor on `PATH`.
    pub fn find(tollgate: PathBuf, peers: Option<&Path>) -> io::Result<Self> {
        Ok(Self {
            tollgate,
            hotspot: HotSpot::find(peers)?,
            wasmtime: Wasmtime::find(peers)?,
            scratch: TempDir::new()?,
        })
    }

    pub fn peer_versions(&self) -> Vec<&str> {
        let versions = [self.hotspot.as_ref().map(HotSpot::version), self.wasmtime.as_ref().map(Wasmtime::version)];
        versions.into_iter().flatten().collect()
    }

    /// A folder that lasts as long as this does.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn run(&self, system: System, job: &Job) -> io::Result<Result<Run, Miss>> {
        let folder = self.scratch().join(&job.sample.name);
        fs::create_dir_all(&folder)?;
        let stats_file = folder.join("stats.json");
        let command = match (system.host, &self.hotspot, &self.wasmtime) {
            (Host::Tollgate, ..) => Some(self.our_command(system, job, &stats_file)),
            (Host::HotSpot, Some(hotspot), _) => Some(hotspot.command(system, job, &folder)?),
            (Host::Wasmtime, _, Some(wasmtime)) => wasmtime.command(system, job, &folder)?,
            _ => None,
        };
        let Some(mut command) = command else { return Ok(Err(Miss::Absent)) };
        command.arg(job.calls.to_string()).args(job.arguments.split_whitespace());
        let Some(finished) = process::measure(&mut command, job.patience * job.calls as u32)? else {
            return Ok(Err(Miss::TimedOut));
        };
        if !finished.status.success() {
            let is_full = ["out of memory", "OutOfMemoryError"].iter().any(|words| finished.error.contains(words));
            let reason = format!("{}\n{}", finished.status, finished.error.trim_end());
            return Ok(Err(if is_full { Miss::OutOfMemory } else { Miss::Wrong(reason) }));
        }
        let (transcript, stats) = if system.host == Host::Tollgate {
            let stats: Value = serde_json::from_slice(&fs::read(stats_file)?)?;
            let call_ms = serde_json::from_value(stats["run_ms"].clone())?;
            let out = String::from_utf8_lossy(&finished.out).into_owned();
            (Some(Transcript { out, error: finished.error, call_ms }), stats)
        } else {
            (records::decode(&finished.out), Value::Null)
        };
        let (process_ms, peak_mb) = (finished.elapsed.as_secs_f64() * 1e3, finished.peak_mb);
        let transcript = transcript.ok_or_else(|| Miss::Wrong("its output is not records".into()));
        Ok(transcript.map(|transcript| Run { transcript, process_ms, peak_mb, stats }))
    }

    /// Like a peer's command, it still lacks the number of calls and the arguments.
    fn our_command(&self, system: System, job: &Job, stats_file: &Path) -> Command {
        let mut command = Command::new(&self.tollgate);
        command.arg("run").arg(&job.sample.path).arg("--stats").arg(stats_file).args(system.flags);
        command.args(["--gc", system.collector, "--heap", &format!("{}m", job.heap_mb), "--repeat"]);
        command
    }
}
