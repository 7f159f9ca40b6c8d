//! Runs every sample program through the real command, on every engine and every collector.
//!
//! The comment lines at the top of a program say how it runs and how it must end.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::{Arguments, Failed, Trial};
use tollgate_lang::ENGINES;
use tollgate_runtime::collector_names;

/// Enough for any sample when nothing is ever freed. Only what is used is touched.
const UNCOLLECTED_HEAP: &str = "16g";
/// How much smaller the hazards are made for the interpreter.
const INTERPRETED_HAZARD_DIVISOR: u64 = 8;

#[derive(Clone)]
struct Sample {
    path: PathBuf,
    folder: String,
    text: String,
}

impl Sample {
    fn header(&self, key: &str) -> Option<&str> {
        let prefix = format!("// {key}:");
        self.text.lines().find_map(|line| line.trim_start_matches('\u{feff}').strip_prefix(&prefix)).map(str::trim)
    }

    /// The sets of options to run with. `turn` alternates, so that the large programs share out the widths.
    fn modes(&self, gc: &str, turn: usize) -> Vec<Vec<&'static str>> {
        let (width, other_width) = if turn.is_multiple_of(2) { ("32", "64") } else { ("64", "32") };
        let (plain, verified) = (vec!["--refs", width], vec!["--refs", other_width, "--verify"]);
        match self.folder.as_str() {
            _ if gc == "none" && self.header("needs").is_some() => vec![],
            "errors" => vec![plain],
            "hazards" | "archive" => vec![verified],
            // A heap that fills or a stack that overflows would take a collection for each step.
            _ if gc == "none" || self.header("trap").is_some() => vec![plain, verified],
            _ => vec![plain, [verified, vec!["--stress"]].concat()],
        }
    }

    fn run(&self, engine: &str, gc: &str, mode: &[&str]) -> Result<(), Failed> {
        let mut arguments = self.header("args").unwrap_or("").to_owned();
        let expected = if self.header("error").is_some() {
            String::new()
        } else if self.folder == "hazards" && engine == "interp" {
            // Each takes seconds at full size. The judge of a smaller run is the engine that does pass at full size.
            arguments = (arguments.parse::<u64>()? / INTERPRETED_HAZARD_DIVISOR).to_string();
            self.output(&arguments, "jit", gc, &[])?
        } else {
            fs::read_to_string(self.path.with_extension("out"))?
        };
        let actual = self.output(&arguments, engine, gc, mode)?;
        if actual == expected { Ok(()) } else { Err(format!("wanted:\n{expected}\ngot:\n{actual}").into()) }
    }

    /// What the program prints, if it ends as its header says.
    fn output(&self, arguments: &str, engine: &str, gc: &str, mode: &[&str]) -> Result<String, Failed> {
        let unlimited = gc == "none" && self.header("trap") != Some("out of memory");
        let heap = if unlimited { UNCOLLECTED_HEAP } else { self.header("heap").unwrap_or("256m") };
        let output = Command::new(env!("CARGO_BIN_EXE_tollgate"))
            .arg("run")
            .arg(&self.path)
            .args(arguments.split_whitespace())
            .args(["--engine", engine, "--gc", gc, "--heap", heap])
            .args(mode)
            .output()?;
        let (status, message) = match (self.header("trap"), self.header("error")) {
            (Some(kind), _) => (1, format!("trap: {kind}\n  at ")),
            (_, Some(line)) => (2, format!(".toll:{line}:")),
            _ => (0, String::new()),
        };
        let stderr = String::from_utf8_lossy(&output.stderr);
        if output.status.code() != Some(status) || !stderr.contains(&message) {
            return Err(format!("wanted status {status} and {message:?}, got {} and:\n{stderr}", output.status).into());
        }
        Ok(String::from_utf8(output.stdout)?)
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn samples() -> Vec<Sample> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/programs");
    let files = entries(&root).into_iter().filter(|path| path.is_dir()).flat_map(|folder| entries(&folder));
    let sample = |path: PathBuf| {
        let folder = path.parent().unwrap().file_name().unwrap().display().to_string();
        Sample { text: fs::read_to_string(&path).unwrap(), folder, path }
    };
    files.filter(|path| path.extension().is_some_and(|extension| extension == "toll")).map(sample).collect()
}

fn main() {
    let mut trials = Vec::new();
    for (index, sample) in samples().into_iter().enumerate() {
        for (turn, engine) in (index..).zip(ENGINES) {
            for gc in collector_names() {
                for mode in sample.modes(gc, turn) {
                    let stem = sample.path.file_stem().unwrap().display();
                    let name = format!("{}/{stem} {} {gc} {}", sample.folder, engine.name, mode.join(" "));
                    let sample = sample.clone();
                    trials.push(Trial::test(name, move || sample.run(engine.name, gc, &mode)));
                }
            }
        }
    }
    assert!(!trials.is_empty(), "there are no sample programs");
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
