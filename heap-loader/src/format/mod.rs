//! Format 1. `docs/archive.md` is its specification.
//!
//! ```text
//! | header | catalogue | offsets | tags | bitmap | objects |
//! ```

mod catalogue;
mod objects;

use std::ops::Range;

pub(crate) use catalogue::{Catalogue, Root};
pub(crate) use objects::{Form, Object, Objects};

use crate::Refusal;

/// The format that this release writes.
pub const VERSION: u32 = 1;
/// The most types that the objects of one archive may have.
pub const MAX_TYPES: usize = 32_000;

const MAGIC: &[u8; 8] = b"TOLLHEAP";
const HEADER_BYTES: usize = 64;
const SECTION_ALIGNMENT: usize = 64;
/// The checksum covers the file from here on. What comes before is compared exactly.
pub(crate) const CHECKED_FROM: usize = 16;

/// Objects are measured in words, and references in slots.
pub(crate) const WORD: usize = 8;
pub(crate) const SLOT: usize = 4;
pub(crate) const SLOTS_PER_WORD: usize = WORD / SLOT;

/// The bit of a tag that marks an interned string. The others are the number of the type, from 1.
pub(crate) const INTERNED: u16 = 1 << 15;

const _: () = assert!(cfg!(target_endian = "little"), "the tables are read in place");

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub checksum: u32,
    pub fingerprint: [u8; 32],
    pub objects: u32,
    pub words: u32,
    pub interned: u32,
    pub catalogue_bytes: u32,
}

/// Where each section is in the file.
#[derive(Clone, Debug)]
pub(crate) struct Sections {
    pub catalogue: Range<usize>,
    pub offsets: Range<usize>,
    pub tags: Range<usize>,
    pub bitmap: Range<usize>,
    pub objects: Range<usize>,
}

impl Header {
    /// Reads the header of a file whose length agrees with it.
    pub fn read(file: &[u8]) -> Result<Self, Refusal> {
        if !file.starts_with(MAGIC) {
            return Err(Refusal::Foreign);
        }
        let wrong_length = |expected| Refusal::Length { expected, actual: file.len() };
        let bytes = file.first_chunk::<HEADER_BYTES>().ok_or(wrong_length(HEADER_BYTES))?;
        let field = |at: usize| bytemuck::pod_read_unaligned::<u32>(&bytes[at..at + 4]);
        if field(8) != VERSION {
            return Err(Refusal::Version(field(8)));
        }
        let header = Self {
            checksum: field(12),
            fingerprint: bytemuck::pod_read_unaligned(&bytes[16..48]),
            objects: field(48),
            words: field(52),
            interned: field(56),
            catalogue_bytes: field(60),
        };
        let expected = header.sections().objects.end;
        if expected == file.len() { Ok(header) } else { Err(wrong_length(expected)) }
    }

    pub fn write(&self, file: &mut [u8]) {
        let (first, last) = ([VERSION, self.checksum], [self.objects, self.words, self.interned, self.catalogue_bytes]);
        let parts: [&[u8]; 4] = [MAGIC, bytemuck::bytes_of(&first), &self.fingerprint, bytemuck::bytes_of(&last)];
        file[..HEADER_BYTES].copy_from_slice(&parts.concat());
    }

    pub fn sections(&self) -> Sections {
        let (objects, words) = (self.objects as usize, self.words as usize);
        let mut end = HEADER_BYTES;
        let mut next = |bytes: usize| {
            let start = end.next_multiple_of(SECTION_ALIGNMENT);
            end = start + bytes;
            start..end
        };
        Sections {
            catalogue: next(self.catalogue_bytes as usize),
            offsets: next((objects + 2) * size_of::<u32>()),
            tags: next((objects + 1) * size_of::<u16>()),
            bitmap: next((words * SLOTS_PER_WORD).div_ceil(64) * size_of::<u64>()),
            objects: next(words * WORD),
        }
    }
}
