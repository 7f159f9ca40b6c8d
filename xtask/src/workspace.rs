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
