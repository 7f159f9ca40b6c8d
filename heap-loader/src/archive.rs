//! An archive that has been verified.

use std::fs::{self, File};
use std::path::Path;
use std::{fmt, io};

use memmap2::{Mmap, MmapMut};

use crate::format::{Catalogue, Directory, Header, Objects, first};
use crate::{Refusal, verify};

/// An archive in memory. Its checksum is right, and every object, reference and table agrees with its own types.
pub struct Archive {
    file: Mmap,
    /// As it was stored. A file in an earlier format has been converted since.
    pub(crate) header: Header,
    pub(crate) catalogue: Catalogue,
    pub(crate) directory: Directory,
}

impl Archive {
    /// Maps a file and verifies all of it, on several threads if it is large. A file in an earlier
    /// [format](crate::VERSION) is converted in memory.
    ///
    /// # Safety
    /// Nobody writes to the file or truncates it while the archive lives. Renaming another file over it is fine.
    pub unsafe fn open(path: &Path) -> Result<Self, Refusal> {
        // Opening a pipe would wait for a writer.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file").into());
        }
        // SAFETY: the caller's promise.
        Self::verified(unsafe { Mmap::map(&File::open(path)?) }?)
    }

    /// Verifies a copy of `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Refusal> {
        let mut copy = MmapMut::map_anon(bytes.len())?;
        copy.copy_from_slice(bytes);
        Self::verified(copy.make_read_only()?)
    }

    fn verified(file: Mmap) -> Result<Self, Refusal> {
        let header = Header::read(&file)?;
        if header.version == first::VERSION {
            return Ok(Self { header, ..Self::from_bytes(&first::convert(&file, &header)?)? });
        }
        let (catalogue, directory) = verify::file(&file, &header)?;
        Ok(Self { file, header, catalogue, directory })
    }

    /// How many objects it holds.
    pub fn object_count(&self) -> usize {
        self.directory.object_count() as usize
    }

    pub(crate) fn objects(&self) -> Objects<'_> {
        Objects::new(&self.file, &self.catalogue.types, &self.directory)
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Archive").field("header", &self.header).finish_non_exhaustive()
    }
}
