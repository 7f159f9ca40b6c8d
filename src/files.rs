//! The files that options ask for.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::Failure;

/// Creates a command's files, and keeps them from destroying its inputs or each other.
pub struct Files {
    /// The device and the inode of each.
    taken: Vec<(u64, u64)>,
    made: Vec<Sink>,
}

impl Files {
    pub fn beside<'a>(inputs: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        Self { taken: inputs.into_iter().filter_map(|path| identity(fs::metadata(path))).collect(), made: Vec::new() }
    }

    /// Creates or empties the file at `path`. `-` is standard error.
    pub fn create(&mut self, path: &Path) -> Result<Sink, Failure> {
        let file = if path == "-" {
            io::stderr().as_fd().try_clone_to_owned().map(File::from)
        } else if identity(fs::metadata(path)).is_some_and(|file| self.taken.contains(&file)) {
            Err(io::Error::other("the command already uses that file"))
        } else {
            File::create(path)
        };
        self.add(path, file)
    }

    /// Makes a file in a folder that others can write to, so it follows no link. Writes go to its end.
    pub fn create_shared(&mut self, path: &Path) -> Result<Sink, Failure> {
        // If what is there cannot be removed, the next step says so.
        let _ = fs::remove_file(path);
        self.add(path, OpenOptions::new().append(true).create_new(true).open(path))
    }

    fn add(&mut self, path: &Path, file: io::Result<File>) -> Result<Sink, Failure> {
        let file = file.map_err(|cause| Failure::Unwritable(path.into(), cause))?;
        self.taken.extend(identity(file.metadata()));
        let sink = Sink { path: path.into(), state: Arc::new(Mutex::new(State::Open(BufWriter::new(file)))) };
        self.made.push(sink.clone());
        Ok(sink)
    }

    /// Closes them all, and gives the first failure of any write.
    pub fn close(self) -> Result<(), Failure> {
        self.made.iter().map(Sink::close).fold(Ok(()), Result::and)
    }
}

fn identity(metadata: io::Result<Metadata>) -> Option<(u64, u64)> {
    metadata.ok().filter(Metadata::is_file).map(|metadata| (metadata.dev(), metadata.ino()))
}

/// A file that any thread can write to. A failure is kept until it is closed, and what comes after either is dropped.
#[derive(Clone)]
pub struct Sink {
    path: PathBuf,
    state: Arc<Mutex<State>>,
}

enum State {
    Open(BufWriter<File>),
    Failed(io::Error),
    Closed,
}

impl Sink {
    pub fn write(&self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let State::Open(file) = &mut *state
            && let Err(cause) = write(file)
        {
            *state = State::Failed(cause);
        }
    }

    /// Writes `text` through to the file.
    pub fn print(&self, text: &str) {
        self.write(|file| file.write_all(text.as_bytes()).and_then(|()| file.flush()));
    }

    fn close(&self) -> Result<(), Failure> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        match std::mem::replace(&mut *state, State::Closed) {
            State::Open(mut file) => file.flush(),
            State::Failed(cause) => Err(cause),
            State::Closed => Ok(()),
        }
        .map_err(|cause| Failure::Unwritable(self.path.clone(), cause))
    }
}
