//! `tollgate dump`.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tollgate_lang::machine::{Machine, Output};

use crate::options::{EngineOption, HeapOptions};
use crate::{Failure, load};

#[derive(clap::Args)]
pub struct Options {
    /// The program's source
    file: PathBuf,
    /// The archive to write, or to replace
    #[arg(short, long, value_name = "ARCHIVE")]
    output: PathBuf,
    #[command(flatten)]
    heap: HeapOptions,
    #[command(flatten)]
    engine: EngineOption,
}

pub fn dump(options: &Options) -> Result<(), Failure> {
    let machine = Machine::new(Arc::new(load(&options.file)?), &options.heap.config(), Output::standard())?;
    let unwritable = |cause| Failure::Unwritable(options.output.clone(), cause);
    let path = destination(options).map_err(unwritable)?;
    replace(&path, &machine.dump(&options.engine.engine)?).map_err(unwritable)
}

/// The file to replace. A rename would destroy a link, a device or the source, where a write would not or should not.
fn destination(Options { file, output, .. }: &Options) -> io::Result<PathBuf> {
    match fs::canonicalize(output) {
        Ok(path) if !path.is_file() => Err(io::Error::other("it is not a regular file")),
        Ok(path) if fs::canonicalize(file).is_ok_and(|source| source == path) => {
            Err(io::Error::other("it is the program's source"))
        }
        Ok(path) => Ok(path),
        Err(_) => std::path::absolute(output),
    }
}

/// Whatever stops this, `path` is the old file or the new one, whole. A run that has the old one mapped keeps it.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".tollgate-dump-").permissions(Permissions::from_mode(0o666));
    let mut temporary = builder.tempfile_in(path.parent().unwrap_or(path))?;
    temporary.as_file_mut().write_all(bytes)?;
    temporary.as_file().sync_all()?;
    temporary.persist(path)?;
    Ok(())
}
