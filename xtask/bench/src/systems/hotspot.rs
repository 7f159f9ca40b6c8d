//! Runs a program on OpenJDK.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use super::{System, tools};
use crate::samples::{Job, Sample};
use crate::translate::java::{self, Counters};

/// The oldest release that runs a translation, and the oldest that runs it at its best.
const LEAST_RELEASE: u32 = 17;
const FAIR_RELEASE: u32 = 25;
const INSTALL: &str = "try `micromamba create -p FOLDER -c conda-forge openjdk=25`, and then `--peers FOLDER/bin`";

const FLAGS: [&str; 7] = [
    "-XX:+UnlockExperimentalVMOptions",
    "-XX:+UseTransparentHugePages",
    "-XX:-DontCompileHugeMethods",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    // Standard output is for records alone.
    "-XX:+DisplayVMOutputToStderr",
    "-Xlog:disable",
];

pub struct HotSpot {
    java: PathBuf,
    javac: PathBuf,
    version: String,
    release: u32,
}

impl HotSpot {
    pub fn find(peers: Option<&Path>) -> io::Result<Option<Self>> {
        let (Some(java), Some(javac)) = (tools::find("java", peers), tools::find("javac", peers)) else {
            eprintln!("note: HotSpot is left out, for want of java and javac: {INSTALL}");
            return Ok(None);
        };
        let (version, release) = tools::version(&java)?;
        if release < FAIR_RELEASE {
            let effect = if release < LEAST_RELEASE { "is left out" } else { "lacks compact headers and today's ZGC" };
            eprintln!("note: OpenJDK {version} {effect}: {INSTALL}");
        }
        Ok((release >= LEAST_RELEASE).then(|| Self { java, javac, version: format!("OpenJDK {version}"), release }))
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    /// The program is compiled into `folder` the first time.
    pub fn command(&self, system: System, job: &Job, folder: &Path) -> io::Result<Command> {
        if !folder.join("Main.class").exists() {
            self.compile(job.sample, folder)?;
        }
        let mut command = Command::new(&self.java);
        command.args(FLAGS).arg(format!("-XX:+Use{}", system.collector)).args(system.flags);
        command.args((self.release >= FAIR_RELEASE).then_some("-XX:+UseCompactObjectHeaders"));
        command.args(["-Xms", "-Xmx"].map(|flag| format!("{flag}{}m", job.heap_mb)));
        command.arg("-cp").arg(folder).arg("Main");
        Ok(command)
    }

    fn compile(&self, sample: &Sample, folder: &Path) -> io::Result<()> {
        let counters = if sample.header("bench").is_some() { Counters::Int } else { Counters::Long };
        let (main, support) = (folder.join("Main.java"), folder.join("Support.java"));
        fs::write(&main, java::translate(&*sample.check()?, counters))?;
        fs::write(&support, java::SUPPORT)?;
        let quick_start = ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"];
        let output = Command::new(&self.javac).args(quick_start).args([main, support]).output()?;
        if output.status.success() {
            return Ok(());
        }
        Err(io::Error::other(format!("javac refuses {}:\n{}", sample.name, String::from_utf8_lossy(&output.stderr))))
    }
}
