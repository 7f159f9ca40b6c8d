//! Format 2. `docs/archive-format.md` is its specification.
//!
//! ```text
//! | header | catalogue | slots | order | plain bytes |
//! ```
//!
//! Objects of one type are stored together, field by field. So each loop that verifies or builds them knows their shape
//! beforehand, and has no branch that depends on an object.

mod catalogue;
mod directory;
pub(crate) mod first;
mod objects;

use std::ops::Range;

pub(crate) use catalogue::{Catalogue, Cluster, Root};
pub(crate) use directory::{Directory, Entry};
pub(crate) use objects::{Objects, Span};

use crate::Refusal;

/// The format that this release writes. It reads the earlier ones too.
pub const VERSION: u32 = 2;
/// The most types that the objects of one archive may have.
pub const MAX_TYPES: usize = 32_000;

const MAGIC: &[u8; 8] = b"TOLLHEAP";
pub(crate) const HEADER_BYTES: usize = 64;
const SECTION_ALIGNMENT: usize = 64;
/// The checksum covers the file from here on. What comes before is compared exactly.
pub(crate) const CHECKED_FROM: usize = 16;

/// A slot holds a reference, or says where an array starts.
pub(crate) const SLOT: usize = 4;

/// Objects in a row.
pub(crate) type Numbers = Range<u32>;

const _: () = assert!(cfg!(target_endian = "little"), "the slots are read in place");

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub version: u32,
    pub checksum: u32,
    pub fingerprint: [u8; 32],
    pub file_bytes: usize,
    pub catalogue_bytes: u32,
}

/// The `u32` at this offset of a header.
fn field(header: &[u8], at: usize) -> u32 {
    bytemuck::pod_read_unaligned(&header[at..at + 4])
}

impl Header {
    /// Reads the header of a file, in any format, whose length agrees with it.
    pub fn read(file: &[u8]) -> Result<Self, Refusal> {
        if !file.starts_with(MAGIC) {
            return Err(Refusal::Foreign);
        }
        let wrong_length = |expected| Refusal::Length { expected, actual: file.len() };
        let bytes = file.get(..HEADER_BYTES).ok_or(wrong_length(HEADER_BYTES))?;
        let file_bytes = match field(bytes, 8) {
            first::VERSION => first::file_bytes(bytes),
            VERSION => bytemuck::pod_read_unaligned::<u64>(&bytes[48..56]) as usize,
            unknown => return Err(Refusal::Version(unknown)),
        };
        let [version, checksum, catalogue_bytes] = [8, 12, 60].map(|at| field(bytes, at));
        let fingerprint = bytemuck::pod_read_unaligned(&bytes[16..48]);
        let header = Self { version, checksum, fingerprint, file_bytes, catalogue_bytes };
        if file_bytes == file.len() { Ok(header) } else { Err(wrong_length(file_bytes)) }
    }

    pub fn write(&self, file: &mut [u8]) {
        let (first, last) = ([self.version, self.checksum], [0, self.catalogue_bytes]);
        let file_bytes = (self.file_bytes as u64).to_le_bytes();
        let parts = [MAGIC, bytemuck::bytes_of(&first), &self.fingerprint, &file_bytes, bytemuck::bytes_of(&last)];
        file[..HEADER_BYTES].copy_from_slice(&parts.concat());
    }

    pub fn catalogue(&self) -> Range<usize> {
        HEADER_BYTES..HEADER_BYTES + self.catalogue_bytes as usize
    }

    /// Says whether it is damage or a fault of the writer, when `file` has been found to be wrong.
    pub fn explain(&self, file: &[u8], fault: String) -> Refusal {
        if crc32fast::hash(&file[CHECKED_FROM..]) == self.checksum {
            Refusal::Malformed(fault)
        } else {
            Refusal::Checksum
        }
    }
}
