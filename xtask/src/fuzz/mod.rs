//! `cargo xtask fuzz`: libFuzzer on the source parser or the archive reader.

mod instrument;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{fmt, fs, io};

pub use instrument::compile_if_asked;

use crate::workspace::{build, cargo, root, sample_programs};

/// An input takes milliseconds, so one that takes this long has hung, however busy the machine is.
const HANG_SECONDS: u32 = 120;
const MEMORY_MB: u32 = 2048;
/// Enough to pass each of the limits on nesting.
const MAX_INPUT_BYTES: u64 = 8192;
/// The program that the archive fuzzer loads its inputs into.
const WALK: &str = "fuzz/src/walk.toll";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Target {
    /// The parser, the type checker and their reports
    Source,
    /// The archive verifier, and the loader and collectors on what it accepts
    Archive,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Source) { "source" } else { "archive" })
    }
}

#[derive(clap::Args)]
pub struct Options {
    target: Target,
    /// How long to go on
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// The seed of the mutations; 0 takes a fresh one
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
    /// Only try this input, such as a finding
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seconds", "seed"])]
    input: Option<PathBuf>,
}

/// A fuzzer that is built, and has inputs to start from.
pub struct Fuzzer {
    pub executable: PathBuf,
    /// Has the inputs that reached new code, and the findings.
    folder: PathBuf,
}

impl Fuzzer {
    /// `tollgate` dumps the first archives.
    pub fn new(target: Target, tollgate: &Path) -> io::Result<Self> {
        let fuzzer =
            Self { executable: instrument::fuzzer(target)?, folder: root().join(format!("target/fuzz/{target}")) };
        fs::create_dir_all(fuzzer.corpus())?;
        let mut programs = vec![root().join(WALK), root().join("tests/archive/sample.toll")];
        programs.extend(sample_programs(if matches!(target, Target::Source) { None } else { Some("language") })?);
        for (index, program) in programs.iter().enumerate() {
            let seed = fuzzer.corpus().join(format!("seed-{index}"));
            match target {
                Target::Source => _ = fs::copy(program, seed)?,
                Target::Archive => crate::workspace::dump(tollgate, program, &seed)?,
            }
        }
        Ok(fuzzer)
    }

    fn corpus(&self) -> PathBuf {
        self.folder.join("corpus")
    }

    fn limited(&self) -> Command {
        let mut command = Command::new(&self.executable);
        command.args([format!("-timeout={HANG_SECONDS}"), format!("-rss_limit_mb={MEMORY_MB}")]);
        command.arg(format!("-report_slow_units={HANG_SECONDS}"));
        command.arg(format!("-artifact_prefix={}/", self.folder.display()));
        command
    }

    /// Fuzzes for a time. It fails at the first finding, and says where it has written that.
    pub fn command(&self, seconds: u32, seed: u32) -> Command {
        let mut command = self.limited();
        command.args([
            format!("-max_total_time={seconds}"),
            format!("-seed={seed}"),
            format!("-max_len={MAX_INPUT_BYTES}"),
        ]);
        command.args(["-print_final_stats=1", "-verbosity=0"]).arg(self.corpus());
        command
    }
}

pub fn run(options: &Options) -> io::Result<ExitCode> {
    let [tollgate] = build(&mut cargo(&["build", "--workspace", "--bin", "tollgate"]), ["tollgate"])?;
    let fuzzer = Fuzzer::new(options.target, &tollgate)?;
    let status = match &options.input {
        Some(input) => fuzzer.limited().arg(fs::canonicalize(input)?).status(),
        None => fuzzer.command(options.seconds, options.seed).status(),
    };
    Ok(if status?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
