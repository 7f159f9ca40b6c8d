//! Converting a file in format 1, where objects lie end to end in the order of their numbers.
//!
//! ```text
//! | header | catalogue | offsets | tags | bitmap | objects |
//!
//! struct  | tag: 4 | plain part, padded to 4 | strong references | weak references | padded to 8
//! array   | tag: 4 | length: 4               | elements                            | padded to 8
//! ```
//!
//! This checks only what it takes to read the objects. What they hold is verified in the file that comes out.

use std::ops::Range;

use super::{CHECKED_FROM, Catalogue, HEADER_BYTES, Header, SECTION_ALIGNMENT, SLOT, field};
use crate::write::{Numbered, NumberedRoot, Outline, encode};
use crate::{Refusal, Shape, Type};

pub(crate) const VERSION: u32 = 1;

/// Objects are measured in words.
const WORD: usize = 8;
/// The bit of a tag that marks an interned string. The others are the number of the type.
const INTERNED: u32 = 1 << 15;

/// The sections after the header.
fn sections(header: &[u8]) -> [Range<usize>; 5] {
    let ([objects, words, catalogue], mut end) = ([48, 52, 60].map(|at| field(header, at) as usize), HEADER_BYTES);
    [catalogue, (objects + 2) * SLOT, (objects + 1) * 2, words.div_ceil(32) * WORD, words * WORD].map(|bytes| {
        let start = end.next_multiple_of(SECTION_ALIGNMENT);
        end = start + bytes;
        start..end
    })
}

pub(super) fn file_bytes(header: &[u8]) -> usize {
    sections(header)[4].end
}

/// The same archive in the present format. `file` is aligned to a slot, and as long as its header says.
pub(crate) fn convert(file: &[u8], header: &Header) -> Result<Vec<u8>, Refusal> {
    if crc32fast::hash(&file[CHECKED_FROM..]) != header.checksum {
        return Err(Refusal::Checksum);
    }
    let malformed = |what: &str| Refusal::Malformed(what.into());
    let [catalogue, offsets, _, _, slots] = sections(file).map(|section| &file[section]);
    let catalogue = Catalogue::<NumberedRoot>::decode(catalogue);
    let catalogue = catalogue.ok_or_else(|| malformed("the catalogue cannot be decoded"))?;
    let (offsets, slots) = (bytemuck::cast_slice(offsets), bytemuck::cast_slice(slots));
    let (objects, count) = (Objects { offsets, slots, types: catalogue.types.clone() }, field(file, 48));

    let highest = || catalogue.roots.iter().map(|root| root.highest);
    let is_in_range = |root: &NumberedRoot| root.declared.reference.is_none() || root.value <= count.into();
    if !highest().is_sorted() || highest().next_back().unwrap_or(0) != count || !catalogue.roots.iter().all(is_in_range)
    {
        return Err(malformed("a root has a number that is out of range"));
    }
    if let Some(number) = (1..=count).find(|&number| !objects.is_readable(number, count)) {
        return Err(malformed(&format!("object {number} has a type, a size or a reference that is out of range")));
    }
    encode(header.fingerprint, catalogue, &objects).map_err(|error| malformed(&error.to_string()))
}

struct Objects<'a> {
    /// By number, the word at which each object starts. One more ends the last.
    offsets: &'a [u32],
    slots: &'a [u32],
    types: Vec<Type>,
}

/// An object whose size agrees with its type.
struct Object<'a> {
    outline: Outline,
    plain: &'a [u8],
    targets: &'a [u32],
}

impl Objects<'_> {
    fn read(&self, number: u32) -> Option<Object<'_>> {
        let [start, end] = [0, 1].map(|next| self.offsets[number as usize + next] as usize * (WORD / SLOT));
        let slots @ &[tag, length, ..] = self.slots.get(start..end)? else { return None };
        let shape = &self.types.get(((tag & !INTERNED) as usize).checked_sub(1)?)?.shape;
        let (head, length) = if let Shape::Struct { .. } = shape { (1, 0) } else { (2, length) };
        let plain_bytes = shape.plain_bytes(1, length as usize);
        let (plain, rest) = slots[head..].split_at_checked(plain_bytes.div_ceil(SLOT))?;
        let (targets, padding) = rest.split_at_checked(shape.references(length as usize))?;
        let outline = Outline { type_number: (tag & !INTERNED) as u16, is_interned: tag & INTERNED != 0, length };
        (padding.len() <= 1).then(|| Object { outline, plain: &bytemuck::cast_slice(plain)[..plain_bytes], targets })
    }

    fn is_readable(&self, number: u32, count: u32) -> bool {
        self.read(number).is_some_and(|object| object.targets.iter().all(|&target| target <= count))
    }

    fn get(&self, number: u32) -> Object<'_> {
        self.read(number).expect("every object has been found readable")
    }
}

impl Numbered for Objects<'_> {
    fn outline(&self, number: u32) -> Outline {
        self.get(number).outline
    }

    fn read_plain(&self, number: u32, bytes: &mut [u8]) {
        bytes.copy_from_slice(self.get(number).plain);
    }

    fn targets(&self, number: u32) -> &[u32] {
        self.get(number).targets
    }
}
