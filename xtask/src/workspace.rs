//! The checkout that this task was built from, and building things in it.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

/// The top folder of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is a folder of the checkout")
}

/// Cargo with these arguments, at the top of the checkout.
pub fn cargo(arguments: &[&str]) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).args(arguments);
    cargo
}

/// Runs a `cargo build` or a `cargo test --no-run`, and gives the executables of the binaries or tests called `names`.
pub fn build<const N: usize>(cargo: &mut Command, names: [&str; N]) -> io::Result<[PathBuf; N]> {
    let output = cargo.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!("cannot build {}", names.join(", "))));
    }
    let messages: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<_, _>>()?;
    let find = |name: &str| {
        let mut built = messages.iter().filter(|message| message["target"]["name"] == name);
        let path = built.find_map(|message| message["executable"].as_str());
        path.map(PathBuf::from).ok_or_else(|| io::Error::other(format!("cargo built no executable called {name}")))
    };
    let paths = names.into_iter().map(find).collect::<io::Result<Vec<_>>>()?;
    Ok(paths.try_into().expect("there is a path for each name"))
}

/// The sample programs, or those in one folder of them, in order.
pub fn sample_programs(folder: Option<&str>) -> io::Result<Vec<PathBuf>> {
    let entries = |folder: &Path| folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
    let mut programs = Vec::new();
    for path in entries(&root().join("examples/programs"))? {
        if path.is_dir() && folder.is_none_or(|folder| path.ends_with(folder)) {
            programs.extend(entries(&path)?.into_iter().filter(|file| file.extension() == Some("toll".as_ref())));
        }
    }
    programs.sort();
    Ok(programs)
}

/// Whether the program with this text has anything to dump.
pub fn has_archive(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("archived "))
}

pub fn dump(tollgate: &Path, program: &Path, archive: &Path) -> io::Result<()> {
    let status = Command::new(tollgate).arg("dump").arg(program).arg("-o").arg(archive).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("cannot dump {}", program.display()))) }
}
