//! Finding a peer's programs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

/// The program called `name` in `first`, or else on `PATH`.
pub fn find(name: &str, first: Option<&Path>) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = first.map(Path::to_owned).into_iter().chain(env::split_paths(&path));
    folders.map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// The second word of what `--version` prints, and the number that it starts with.
pub fn version(program: &Path) -> io::Result<(String, u32)> {
    let unknown =
        |cause: String| io::Error::other(format!("cannot tell the version of {}: {cause}", program.display()));
    let output = Command::new(program).arg("--version").output().map_err(|cause| unknown(cause.to_string()))?;
    let text = String::from_utf8_lossy(&output.stdout);
    let version = text.split_whitespace().nth(1).unwrap_or_default();
    let major = version.split(['.', '-']).next().and_then(|digits| digits.parse().ok());
    Ok((version.to_owned(), major.ok_or_else(|| unknown(format!("it printed {text:?}")))?))
}
