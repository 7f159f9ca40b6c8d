//! The kinds of work in a soak, and one round of each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use super::hazards::Hazards;
use crate::fuzz::{Fuzzer, Target};
use crate::watch::{self, Ended, Patience};
use crate::workspace::{build, cargo};

const FUZZ_SECONDS: u32 = 20;

pub type Counts = BTreeMap<String, u64>;

/// Why a soak stops early.
pub enum Stop {
    Failure {
        what: String,
        output: String,
        reproduce: String,
    },
    /// The soak itself could not go on.
    Error(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Error(error)
    }
}

/// Runs `command`, which must succeed. `reproduce` is given what it wrote.
pub fn succeed(command: &mut Command, reproduce: impl FnOnce(&Ended) -> String) -> Result<Ended, Stop> {
    let ended = watch::run(command, Patience::USUAL)?;
    let Some(what) = ended.failure.clone() else { return Ok(ended) };
    Err(Stop::Failure { what, reproduce: reproduce(&ended), output: ended.out + &ended.errors })
}

/// The number that follows `label`, which is not zero: a round that does nothing must not pass for one that went well.
fn number_after(label: &str, text: &str) -> io::Result<u64> {
    let number = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    number.filter(|&number| number > 0).ok_or_else(|| io::Error::other(format!("no count after {label:?} in:\n{text}")))
}

/// Property tests: a test target, the part of their names that picks them out, and the cases in a round if not the usual.
#[derive(Clone, Copy)]
pub struct Suite {
    target: &'static str,
    filters: &'static [&'static str],
    cases: Option<u32>,
}

/// Each with its share of the time.
const SUITES: [(Suite, u32); 5] = [
    (Suite { target: "generated", filters: &[], cases: Some(20) }, 8),
    (Suite { target: "kit", filters: &["sequences::generated"], cases: Some(100) }, 4),
    (Suite { target: "loader", filters: &["properties", "whatever_passes"], cases: None }, 1),
    (Suite { target: "archive", filters: &["graphs"], cases: None }, 1),
    (Suite { target: "heap", filters: &["model::"], cases: None }, 2),
];
const HAZARDS_SHARE: u32 = 8;
const FUZZER_SHARE: u32 = 2;

pub enum Work {
    Properties(Suite, PathBuf),
    Hazards(Hazards),
    Fuzz(Target, Fuzzer),
}

/// Builds all kinds of work, and gives each with its share of the time. They then need only what is in `folder`.
pub fn prepare(folder: &Path) -> io::Result<Vec<(Work, u32)>> {
    let set_aside = |path: &Path, name: &str| fs::copy(path, folder.join(name)).map(|_| folder.join(name));
    let mut tests = cargo(&["test", "--workspace", "--no-run"]);
    let targets = SUITES.map(|(suite, _)| suite.target);
    let built = build(tests.args(targets.iter().flat_map(|target| ["--test", target])), targets)?;
    let mut all = Vec::new();
    for ((suite, share), path) in SUITES.into_iter().zip(built) {
        all.push((Work::Properties(suite, set_aside(&path, suite.target)?), share));
    }
    let [tollgate] = build(&mut tests, ["tollgate"])?;
    let tollgate = set_aside(&tollgate, "tollgate")?;
    all.push((Work::Hazards(Hazards::new(&tollgate, folder)?), HAZARDS_SHARE));
    for target in [Target::Source, Target::Archive] {
        let mut fuzzer = Fuzzer::new(target, &tollgate)?;
        fuzzer.executable = set_aside(&fuzzer.executable, &format!("fuzz-{target}"))?;
        all.push((Work::Fuzz(target, fuzzer), FUZZER_SHARE));
    }
    Ok(all)
}

impl Work {
    /// `seed` is not zero.
    pub fn round(&self, folder: &Path, seed: u32) -> Result<Counts, Stop> {
        match self {
            Self::Properties(suite, executable) => suite.round(executable, folder, seed),
            Self::Hazards(hazards) => hazards.round(seed),
            Self::Fuzz(target, fuzzer) => {
                let reproduce = |ended: &Ended| {
                    let input = ended.errors.lines().find_map(|line| Some(line.split_once("Test unit written to ")?.1));
                    let choice = input.map_or(format!("--seed {seed}"), |input| format!("--input {input}"));
                    format!("cargo xtask fuzz {target} {choice}")
                };
                let ended = succeed(&mut fuzzer.command(FUZZ_SECONDS, seed), reproduce)?;
                Ok([(format!("fuzz inputs ({target})"), number_after("number_of_executed_units:", &ended.errors)?)]
                    .into())
            }
        }
    }
}

impl Suite {
    fn round(self, executable: &Path, folder: &Path, seed: u32) -> Result<Counts, Stop> {
        let settings = [("PROPTEST_RNG_SEED", Some(seed)), ("PROPTEST_CASES", self.cases)];
        let settings = settings.into_iter().filter_map(|(name, value)| Some((name, value?.to_string())));
        let mut command = Command::new(executable);
        command
            .current_dir(folder)
            .env("TOLLGATE_COMMAND", "./tollgate")
            .env_remove("TOLLGATE_GC")
            .env_remove("PROPTEST_CASES")
            .envs(settings.clone());
        let reproduce = |_: &Ended| {
            let settings: String = settings.map(|(name, value)| format!("{name}={value} ")).collect();
            format!("{settings}cargo test --workspace --test {} -- {}", self.target, self.filters.join(" "))
        };
        let Ended { out, .. } =
            succeed(command.args(["--nocapture", "--test-threads=1"]).args(self.filters), reproduce)?;
        number_after("test result: ok.", &out)?;
        let counted = out.lines().filter_map(|line| line.strip_prefix("counted ")?.split_once(' '));
        let counted = counted.filter_map(|(count, what)| Some((what.to_owned(), count.parse().ok()?)));
        Ok(counted.chain([(format!("rounds of the property tests in `{}`", self.target), 1)]).collect())
    }
}
