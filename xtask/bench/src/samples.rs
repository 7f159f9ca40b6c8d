//! The sample programs, and the ways to run one.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use tollgate_lang::{Checked, Source, check};

/// The folders of `examples/programs` whose programs every peer should agree on.
pub const RUNNABLE: [&str; 3] = ["bench", "micro", "language"];
const DEFAULT_HEAP_MB: u32 = 256;
/// Several times what a call takes on any system that is not thrashing.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Sample {
    pub name: String,
    pub path: PathBuf,
    source: Source,
}

/// What a program is asked to do.
#[derive(Clone)]
pub struct Job<'a> {
    pub sample: &'a Sample,
    pub arguments: &'a str,
    pub heap_mb: u32,
    /// How many times one process calls `main`.
    pub calls: usize,
    /// How long a process may take for each call, before it is killed.
    pub patience: Duration,
    /// What each call prints. Where that is not known, all systems must print the same.
    pub expected: Option<String>,
}

impl Sample {
    pub fn read(path: PathBuf) -> io::Result<Self> {
        let source = Source::read(&path).map_err(io::Error::other)?;
        Ok(Self { name: path.file_stem().unwrap_or_default().display().to_string(), path, source })
    }

    /// The programs in these folders of `examples/programs`.
    pub fn folders(names: &[&str]) -> io::Result<Vec<Self>> {
        let mut paths = Vec::new();
        for name in names {
            for entry in fs::read_dir(crate::root().join("examples/programs").join(name))? {
                paths.push(entry?.path());
            }
        }
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "toll"));
        paths.sort();
        paths.into_iter().map(Self::read).collect()
    }

    pub fn check(&self) -> io::Result<Checked> {
        check(self.source.clone()).map_err(io::Error::other)
    }

    /// The rest of its `// KEY:` line.
    pub fn header(&self, key: &str) -> Option<&str> {
        let prefix = format!("// {key}:");
        self.source.text().lines().find_map(|line| line.strip_prefix(&prefix)).map(str::trim)
    }

    /// A job with arguments of its own, and the program's usual heap.
    pub fn job<'a>(&'a self, arguments: &'a str, calls: usize) -> io::Result<Job<'a>> {
        let heap_mb = match self.header("heap") {
            None => Some(DEFAULT_HEAP_MB),
            Some(size) => size.strip_suffix('m').and_then(|digits| digits.parse().ok()),
        };
        let heap_mb = heap_mb.ok_or_else(|| self.error("its `// heap:` line is not in megabytes, such as 64m"))?;
        Ok(Job { sample: self, arguments, heap_mb, calls, patience: PATIENCE, expected: None })
    }

    /// One call with the input that tests use.
    pub fn small_job(&self) -> io::Result<Job<'_>> {
        Ok(Job { expected: Some(self.output("out")?), ..self.job(self.header("args").unwrap_or(""), 1)? })
    }

    /// Calls with the input that is meant for timing.
    pub fn timed_job(&self, calls: usize) -> io::Result<Job<'_>> {
        let arguments = self.header("bench").ok_or_else(|| self.error("it has no `// bench:` line"))?;
        Ok(Job { expected: Some(self.output("bench.out")?), ..self.job(arguments, calls)? })
    }

    fn output(&self, extension: &str) -> io::Result<String> {
        fs::read_to_string(self.path.with_extension(extension))
            .map_err(|cause| self.error(&format!("cannot read its .{extension} file: {cause}")))
    }

    fn error(&self, what: &str) -> io::Error {
        io::Error::other(format!("{}: {what}", self.path.display()))
    }
}
