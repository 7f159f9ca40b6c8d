//! The hazard programs under `--stress --verify`, on each collector, engine and width in turn.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use tempfile::NamedTempFile;

use super::work::{Counts, Stop, succeed};
use crate::workspace::sample_programs;

const COLLECTORS: [&str; 3] = ["card", "satb", "load"];
const ENGINES: [&str; 3] = ["jit", "interp", "jit-unoptimised"];
const WIDTHS: [&str; 2] = ["32", "64"];
const LOADS: [Option<&str>; 4] = [None, Some("streamed"), Some("eager"), Some("lazy")];
/// A run's argument is between this and twice it, doubled a few times. At full size, a run would take many minutes.
const LEAST_SIZE: u32 = 2000;
const DOUBLINGS: u32 = 4;

struct Hazard {
    original: PathBuf,
    copy: PathBuf,
    heap: String,
    archive: Option<PathBuf>,
}

pub struct Hazards {
    tollgate: PathBuf,
    programs: Vec<Hazard>,
    turn: AtomicUsize,
}

impl Hazards {
    /// Copies the programs to `folder`, and dumps the archives of those that have any.
    pub fn new(tollgate: &Path, folder: &Path) -> io::Result<Self> {
        let hazard = |original: PathBuf| -> io::Result<_> {
            let (text, copy) = (fs::read_to_string(&original)?, folder.join(original.file_name().unwrap_or_default()));
            fs::write(&copy, &text)?;
            let heap = text.lines().find_map(|line| line.strip_prefix("// heap:")).unwrap_or("64m").trim().to_owned();
            let archive = crate::workspace::has_archive(&text).then(|| copy.with_extension("heap"));
            archive.iter().try_for_each(|archive| crate::workspace::dump(tollgate, &copy, archive))?;
            Ok(Hazard { original, copy, heap, archive })
        };
        let programs = sample_programs(Some("hazards"))?.into_iter().map(hazard).collect::<Result<_, _>>()?;
        Ok(Self { tollgate: tollgate.into(), programs, turn: AtomicUsize::new(0) })
    }

    /// One run, of a size that the seed chooses. It must print what a run without stress prints.
    pub fn round(&self, seed: u32) -> Result<Counts, Stop> {
        let mut turn = self.turn.fetch_add(1, Relaxed);
        let digit = |base: usize| {
            let digit = turn % base;
            turn /= base;
            digit
        };
        let [collector, program, engine, width] =
            [COLLECTORS.len(), self.programs.len(), ENGINES.len(), WIDTHS.len()].map(digit);
        let (hazard, size) = (&self.programs[program], (LEAST_SIZE + seed % LEAST_SIZE) << ((seed >> 24) % DOUBLINGS));
        // So that a soak that is too short for every combination still mixes them.
        let (engine, width) = ((engine + program) % ENGINES.len(), (width + program + collector) % WIDTHS.len());
        let plain = format!("{size} --heap {}", hazard.heap);
        let stressed = format!(
            "{plain} --gc {} --engine {} --refs {} --stress --verify",
            COLLECTORS[collector], ENGINES[engine], WIDTHS[width]
        );
        let archive = hazard.archive.as_deref().zip(LOADS[(seed / LEAST_SIZE) as usize % LOADS.len()]);
        let stats = NamedTempFile::new()?;
        let run = |options: &str, archive: Option<(&Path, &str)>| {
            let (mut command, program) = (Command::new(&self.tollgate), hazard.original.display());
            command.arg("run").arg(&hazard.copy).args(options.split(' ')).arg("--stats").arg(stats.path());
            let mut reproduce = format!("cargo run -- run {program} {options}");
            if let Some((archive, load)) = archive {
                command.arg("--archive").arg(archive).args(["--load", load]);
                reproduce = format!(
                    "cargo run -- dump {program} -o target/p.heap && {reproduce} --archive target/p.heap --load {load}"
                );
            }
            succeed(&mut command, |_| reproduce.clone()).map(|ended| (ended.out + &ended.errors, reproduce))
        };
        let ((expected, _), (output, reproduce)) = (run(&plain, None)?, run(&stressed, archive)?);
        if output != expected {
            return Err(Stop::Failure {
                what: format!("wrong output; without stress it is:\n{expected}"),
                output,
                reproduce,
            });
        }
        let stats: serde_json::Value = serde_json::from_slice(&fs::read(stats.path())?).map_err(io::Error::from)?;
        if stats["archive"]["used"] == false {
            return Err(Stop::Failure { what: "the archive was refused".into(), output, reproduce });
        }
        let collections =
            stats["collections"].as_u64().ok_or_else(|| io::Error::other("the statistics have no collections"))?;
        Ok([("hazard runs".into(), 1), ("collections".into(), collections)].into())
    }
}
