//! Runs a command, and tells a hang from a busy machine by the processor time that it gets.
//!
//! A slow command goes on using the processor, and ends once it has had enough. One that hangs either all but stops
//! using it, or never has enough.

use std::fs;
use std::io::{self, Read, Seek};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rustix::param::clock_ticks_per_second;
use rustix::process::{Pid, Signal, kill_process};

const NAP: Duration = Duration::from_millis(10);

/// When a command has hung.
#[derive(Clone, Copy)]
pub struct Patience {
    /// How many naps go between two looks. On a busy machine they take longer too.
    pub naps: u32,
    /// The least processor time between two looks.
    pub least: Duration,
    /// The most processor time in all.
    pub most: Duration,
}

impl Patience {
    /// A command takes some seconds of processor time, and gets a thousandth of a core on the busiest machine.
    pub const USUAL: Self = Self { naps: 12_000, least: Duration::from_millis(120), most: Duration::from_secs(600) };
}

/// What a command wrote, and why it failed if it did.
pub struct Ended {
    pub out: String,
    pub errors: String,
    pub failure: Option<String>,
}

#[derive(Clone, Copy)]
struct Process {
    id: i32,
    parent: i32,
    /// Its own, and those of the children that it has waited for.
    ticks: u64,
}

impl Process {
    fn read(entry: io::Result<fs::DirEntry>) -> Option<Self> {
        let entry = entry.ok()?;
        let (id, stat) =
            (entry.file_name().to_str()?.parse().ok()?, fs::read_to_string(entry.path().join("stat")).ok()?);
        // The name, in parentheses, may hold anything.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let ticks = fields.get(11..15)?.iter().map(|field| field.parse::<u64>().ok()).sum::<Option<_>>()?;
        Some(Self { id, parent: fields[1].parse().ok()?, ticks })
    }
}

/// A process and all that descend from it.
fn family(id: i32) -> io::Result<Vec<Process>> {
    let all: Vec<_> = fs::read_dir("/proc")?.filter_map(Process::read).collect();
    let (mut family, mut next) = (Vec::from_iter(all.iter().copied().find(|process| process.id == id)), 0);
    while let Some(parent) = family.get(next).map(|process| process.id) {
        family.extend(all.iter().filter(|process| process.parent == parent));
        next += 1;
    }
    Ok(family)
}

pub fn run(command: &mut Command, patience: Patience) -> io::Result<Ended> {
    let (out, errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = command.stdin(Stdio::null()).stdout(out.try_clone()?).stderr(errors.try_clone()?).spawn()?;
    let (mut naps, mut used) = (0, Duration::ZERO);
    let failure = loop {
        if let Some(status) = child.try_wait()? {
            break (!status.success()).then(|| status.to_string());
        }
        sleep(NAP);
        naps += 1;
        if naps % patience.naps != 0 {
            continue;
        }
        let family = family(child.id() as i32)?;
        let ticks: u64 = family.iter().map(|process| process.ticks).sum();
        let before = std::mem::replace(&mut used, Duration::from_millis(ticks * 1000 / clock_ticks_per_second()));
        if (used < before + patience.least || used > patience.most) && child.try_wait()?.is_none() {
            // One that has just ended needs no signal.
            family
                .iter()
                .filter_map(|process| Pid::from_raw(process.id))
                .for_each(|id| _ = kill_process(id, Signal::KILL));
            child.wait()?;
            let how = if used > patience.most { "is still running" } else { "has stopped running" };
            break Some(format!("a hang: it {how} after {used:.1?} of processor time"));
        }
    };
    let text = |mut file: fs::File| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Ended { out: text(out)?, errors: text(errors)?, failure })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(script: &str, patience: Patience) -> Option<String> {
        run(Command::new("sh").args(["-c", script]), patience).unwrap().failure
    }

    #[test]
    fn a_status_a_deadlock_and_an_endless_loop_are_failures() {
        assert_eq!(failure("true", Patience::USUAL), None);
        assert_eq!(failure("exit 3", Patience::USUAL).unwrap(), "exit status: 3");
        let hasty = Patience { naps: 5, ..Patience::USUAL };
        assert!(failure("sleep 1000; true", hasty).unwrap().contains("has stopped running"));
        let brief = Patience { least: Duration::ZERO, most: Duration::from_millis(50), ..hasty };
        assert!(failure("(while true; do true; done); true", brief).unwrap().contains("is still running"));
    }
}
