//! The runs that may expose a mutant.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;
use std::{fmt, fs, io};

use super::switch;
use crate::watch::{self, Ended, Patience};
use crate::workspace;

/// The hazards run at this fraction of their usual size.
const HAZARD_DIVISOR: u64 = 20;
const PROPERTY_CASES: &str = "10";
/// Mutants hang often, and no trial takes more than some seconds of processor time.
const PATIENCE: Patience = Patience { naps: 2_000, least: Duration::from_millis(20), most: Duration::from_secs(60) };

/// Code that was not compiled has not run.
const REFUSALS: [&str; 5] = ["Cranelift refused", "Codegen(", "Misuse {", "cannot compile", "panicked at barrier-ir/"];

/// A column of the table. The checker is on only for its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detector {
    Checker,
    Matrix,
    Programs,
    Verify,
    Properties,
}

impl Detector {
    pub const ALL: [Self; 5] = [Self::Checker, Self::Matrix, Self::Programs, Self::Verify, Self::Properties];

    pub fn name(self) -> &'static str {
        match self {
            Self::Checker => "checker",
            Self::Matrix => "matrix, kit",
            Self::Programs => "programs",
            Self::Verify => "--verify",
            Self::Properties => "properties",
        }
    }

    /// What the standard error of a failed run must have, for the failure to count.
    fn sign(self) -> &'static str {
        match self {
            Self::Checker => switch::OBJECTION,
            Self::Verify => "heap verification failed",
            _ => "",
        }
    }
}

/// One command.
pub struct Trial {
    pub detector: Detector,
    pub set: &'static str,
    executable: PathBuf,
    arguments: Vec<String>,
    /// Whether what it prints is the same in every run.
    is_program: bool,
    baseline: OnceLock<Result<Baseline, String>>,
}

/// What a trial does with no mutant on.
struct Baseline {
    printed: String,
    reached: BTreeSet<String>,
}

/// Builds the mutated copy in `tree`, and lists the trials for `sets`.
pub fn build(tree: &Path, scratch: &Path, sets: &[&'static str]) -> io::Result<Vec<Trial>> {
    let mut cargo = workspace::cargo(&["test", "--no-run", "--lib"]);
    cargo.args(["tollgate", "tollgate-heap-loader", "tollgate-runtime"].map(|name| format!("--package={name}")));
    let names = ["tollgate", "tollgate_runtime", "matrix", "kit", "generated", "archive", "loader"];
    cargo.args(names[2..].iter().map(|name| format!("--test={name}")));
    cargo.current_dir(tree).env("CARGO_TARGET_DIR", tree.join("target"));
    let [tollgate, runtime, matrix, kit, generated, archive, loader] = workspace::build(&mut cargo, names)?;

    let mut trials = Vec::new();
    let mut add = |detectors: &[Detector], set, executable: &PathBuf, arguments: &[&[&str]]| {
        for &detector in detectors {
            let arguments = arguments.concat().into_iter().map(String::from).collect();
            trials.push(Trial {
                detector,
                set,
                executable: executable.clone(),
                arguments,
                is_program: *executable == tollgate,
                baseline: OnceLock::new(),
            });
        }
    };
    for &set in sets {
        for tests in ["narrow", "pairs"] {
            let name = format!("{set}::{tests}");
            add(&[Detector::Checker, Detector::Matrix], set, &matrix, &[&["--exact", &name]]);
        }
        add(&[Detector::Checker, Detector::Matrix], set, &kit, &[&["safepoints::", "escape::", "--skip", "stack_map"]]);
        add(&[Detector::Checker, Detector::Matrix], set, &kit, &[&["sequences::loops::"]]);
        add(&[Detector::Matrix], set, &kit, &[&["ranges::", "reusable_bits::", "selects::"]]);
        add(&[Detector::Verify], set, &runtime, &[&["--nocapture", &format!("faults::old_at_birth::{set}")]]);
        add(&[Detector::Properties], set, &kit, &[&["sequences::", "--skip", "loops::"]]);
        add(&[Detector::Properties], set, &generated, &[]);
        add(&[Detector::Properties], set, &archive, &[&["graphs::"]]);
        add(&[Detector::Properties], set, &loader, &[&["properties::"]]);
    }
    for Sample { path, arguments, is_hazard, has_archive } in samples()? {
        let (path, archive) = (path.display().to_string(), scratch.join(path.file_name().unwrap_or_default()));
        let archive = archive.with_extension("heap").display().to_string();
        if has_archive {
            workspace::dump(&tollgate, path.as_ref(), archive.as_ref())?;
        }
        let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
        for &set in sets {
            add(&[Detector::Checker], set, &tollgate, &[&["disasm", &path, "--gc", set, "--target", "aarch64"]]);
            let lazy = ["--archive", &archive, "--load", "lazy"];
            // The interpreter would take seconds for a hazard.
            let modes: [(&[&str], _); 3] = [(&[], true), (&["--engine", "interp"], !is_hazard), (&lazy, has_archive)];
            for (mode, _) in modes.into_iter().filter(|mode| mode.1) {
                let run = [&["run", &path][..], &arguments, &["--gc", set, "--heap", "64m"], mode].concat();
                add(&[Detector::Programs], set, &tollgate, &[&run, &["--stress"]]);
                // So would verifying its heap at each of so many collections.
                let stress: &[&str] = if is_hazard { &[] } else { &["--stress"] };
                add(&[Detector::Verify], set, &tollgate, &[&run, stress, &["--verify"]]);
            }
        }
    }
    Ok(trials)
}

/// A program that tests the language or a hazard.
struct Sample {
    path: PathBuf,
    arguments: Vec<String>,
    is_hazard: bool,
    has_archive: bool,
}

fn samples() -> io::Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for (folder, is_hazard) in [("language", false), ("hazards", true)] {
        let divisor = if is_hazard { HAZARD_DIVISOR } else { 1 };
        let smaller = |word: &str| word.parse().map_or(word.to_owned(), |size: u64| (size / divisor).to_string());
        for path in workspace::sample_programs(Some(folder))? {
            let text = fs::read_to_string(&path)?;
            let arguments = text.lines().find_map(|line| line.strip_prefix("// args:")).unwrap_or_default();
            let arguments = arguments.split_whitespace().map(smaller).collect();
            samples.push(Sample { path, arguments, is_hazard, has_archive: workspace::has_archive(&text) });
        }
    }
    Ok(samples)
}

impl Trial {
    fn run(&self, patience: Patience, variable: &str, value: &str) -> io::Result<Ended> {
        let mut command = Command::new(&self.executable);
        command.args(&self.arguments).env(variable, value).env("TOLLGATE_GC", self.set);
        command.envs([("PROPTEST_CASES", PROPERTY_CASES), ("PROPTEST_MAX_SHRINK_ITERS", "0"), ("RUST_BACKTRACE", "0")]);
        command.envs((self.detector == Detector::Checker).then_some((switch::CHECKER, "on")));
        watch::run(&mut command, patience)
    }

    /// Runs it with no mutant on, which must succeed.
    fn baseline(&self) -> io::Result<Baseline> {
        let list = tempfile::NamedTempFile::new()?;
        let Ended { out, errors, failure } =
            self.run(Patience::USUAL, switch::REACHED, &list.path().to_string_lossy())?;
        if let Some(failure) = failure {
            return Err(io::Error::other(format!("`{self}` fails with no mutant on: {failure}\n{out}{errors}")));
        }
        Ok(Baseline { printed: out, reached: fs::read_to_string(list.path())?.lines().map(String::from).collect() })
    }

    /// How it exposes `mutant`, if it does. It is not run again if it never comes to the mutated code.
    pub fn exposes(&self, mutant: &str) -> io::Result<Option<String>> {
        let baseline = self.baseline.get_or_init(|| self.baseline().map_err(|error| error.to_string()));
        let baseline = baseline.as_ref().map_err(|error| io::Error::other(error.clone()))?;
        if !baseline.reached.contains(mutant) {
            return Ok(None);
        }
        let Ended { out, errors, failure } = self.run(PATIENCE, switch::MUTANT, mutant)?;
        let failure = failure.or_else(|| (self.is_program && out != baseline.printed).then(|| "other output".into()));
        let is_refused = REFUSALS.iter().any(|refusal| out.contains(refusal) || errors.contains(refusal));
        let failure = failure.filter(|_| !is_refused && errors.contains(self.detector.sign()));
        Ok(failure.map(|failure| format!("$ {self}\n{failure}\n{out:.2000}{errors:.2000}\n")))
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.executable.file_name().unwrap_or_default().display(), self.arguments.join(" "))
    }
}
