//! `tollgate inspect`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use tollgate_lang::machine::RunError;
use tollgate_runtime::archive::Archive;

use crate::Failure;

#[derive(clap::Args)]
pub struct Options {
    /// A file that `dump` wrote
    archive: PathBuf,
    /// Also list each object, with its references
    #[arg(long)]
    objects: bool,
}

pub fn inspect(options: &Options) -> Result<(), Failure> {
    // SAFETY: a dump replaces an archive by renaming, and the manual asks the same of anything else.
    let archive = unsafe { Archive::open(&options.archive) };
    let archive = archive.map_err(|refusal| Failure::Archive(options.archive.clone(), refusal))?;
    let write = |out: &mut BufWriter<_>| {
        write!(out, "{}", archive.summary())?;
        if options.objects {
            write!(out, "\n{}", archive.listing())?;
        }
        out.flush()
    };
    Ok(write(&mut BufWriter::new(io::stdout().lock())).map_err(RunError::Output)?)
}
