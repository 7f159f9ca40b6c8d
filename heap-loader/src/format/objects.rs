//! The objects of an archive, and the tables beside them.
//!
//! ```text
//! struct  | tag: 4 | plain part, padded to 4 | strong references | weak references | padded to 8
//! array   | tag: 4 | length: 4               | elements                            | padded to 8
//! ```

use std::ops::Range;

use super::{INTERNED, SLOT, SLOTS_PER_WORD, Sections, WORD};
use crate::cpu::prefetch;
use crate::{Shape, Type};

/// Gives an object's size and references by one formula for structs and arrays, with no branch. The `length` that its
/// methods take is the object's second slot, whatever that holds in a struct.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Form {
    /// The size without elements or the last padding.
    pub fixed_bytes: usize,
    pub element_bytes: usize,
    /// A struct's plain part, or an array's length.
    pub body_bytes: usize,
    /// The slot at which references or elements start.
    pub tail: usize,
    pub strong_fields: usize,
    pub fields: usize,
    pub references_per_element: usize,
}

impl Form {
    pub fn of(shape: &Shape) -> Self {
        let array = Self { fixed_bytes: WORD, body_bytes: SLOT, tail: SLOTS_PER_WORD, ..Self::default() };
        match *shape {
            Shape::Struct { plain_bytes, ref strong, ref weak } => {
                let (body_bytes, fields) = (plain_bytes as usize, strong.len() + weak.len());
                let (tail, strong_fields) = (1 + body_bytes.div_ceil(SLOT), strong.len());
                Self { fixed_bytes: (tail + fields) * SLOT, body_bytes, tail, strong_fields, fields, ..Self::default() }
            }
            Shape::Plain(element_bytes) => Self { element_bytes: element_bytes.into(), ..array },
            Shape::References(_) => Self { element_bytes: SLOT, references_per_element: 1, ..array },
        }
    }

    /// The forms of `types` by type number. No object fits the form of number zero.
    pub fn table(types: &[Type]) -> Vec<Self> {
        [Self::default()].into_iter().chain(types.iter().map(|ty| Self::of(&ty.shape))).collect()
    }

    #[inline(always)]
    pub fn words(&self, length: u32) -> usize {
        (self.fixed_bytes + length as usize * self.element_bytes + (WORD - 1)) >> WORD.ilog2()
    }

    #[inline(always)]
    pub fn references(&self, length: u32) -> usize {
        self.fields + length as usize * self.references_per_element
    }

    /// The size of a plain array's elements.
    #[inline(always)]
    pub fn plain_element_bytes(&self, length: u32) -> usize {
        length as usize * self.element_bytes * (1 - self.references_per_element)
    }
}

/// A view of the sections. Its methods panic, at worst, on an archive that has not been verified.
#[derive(Clone, Copy)]
pub(crate) struct Objects<'a> {
    /// By object number, the word at which it starts. One more entry ends the last.
    pub offsets: &'a [u32],
    /// By object number, a copy of its tag.
    pub tags: &'a [u16],
    /// A bit for each slot that is a reference, null or not.
    pub bitmap: &'a [u64],
    pub slots: &'a [u32],
    pub forms: &'a [Form],
}

/// One object.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a> {
    pub type_number: usize,
    pub is_interned: bool,
    pub form: &'a Form,
    pub length: u32,
    /// From its tag to the end of all objects.
    pub slots: &'a [u32],
}

impl<'a> Object<'a> {
    /// The numbers of its targets: the strong, then the weak.
    #[inline(always)]
    pub fn targets(&self) -> &'a [u32] {
        &self.slots[self.form.tail..][..self.form.references(self.length)]
    }

    /// The elements of a plain array, and nothing for any other object.
    #[inline(always)]
    pub fn plain_elements(&self) -> &'a [u8] {
        &bytemuck::cast_slice(&self.slots[SLOTS_PER_WORD..])[..self.form.plain_element_bytes(self.length)]
    }

    /// A struct's plain part, or an array's length.
    #[inline(always)]
    pub fn body(&self) -> &'a [u8] {
        &bytemuck::cast_slice(&self.slots[1..])[..self.form.body_bytes]
    }
}

impl<'a> Objects<'a> {
    /// `file` is aligned to a word.
    pub fn new(file: &'a [u8], sections: &Sections, forms: &'a [Form]) -> Self {
        Self {
            offsets: bytemuck::cast_slice(&file[sections.offsets.clone()]),
            tags: bytemuck::cast_slice(&file[sections.tags.clone()]),
            bitmap: bytemuck::cast_slice(&file[sections.bitmap.clone()]),
            slots: bytemuck::cast_slice(&file[sections.objects.clone()]),
            forms,
        }
    }

    #[inline(always)]
    pub fn get(&self, number: u32) -> Object<'a> {
        let (tag, start) = (self.tags[number as usize], self.offsets[number as usize] as usize);
        let (type_number, slots) = (usize::from(tag & !INTERNED), &self.slots[start * SLOTS_PER_WORD..]);
        Object {
            type_number,
            is_interned: tag & INTERNED != 0,
            form: &self.forms[type_number],
            length: slots[1],
            slots,
        }
    }

    /// The slots that some objects cover.
    #[inline]
    pub fn extent(&self, numbers: &Range<u32>) -> Range<usize> {
        let slot = |number: u32| self.offsets[number as usize] as usize * SLOTS_PER_WORD;
        slot(numbers.start)..slot(numbers.end)
    }

    /// The bytes that some objects take in the file.
    #[inline]
    pub fn bytes(&self, numbers: &Range<u32>) -> usize {
        self.extent(numbers).len() * SLOT
    }

    /// The interned strings among some objects. It branches on each string, and not on each object.
    #[inline]
    pub fn interned(&self, numbers: Range<u32>) -> impl Iterator<Item = u32> + use<'a> {
        let groups = self.tags[numbers.start as usize..numbers.end as usize].chunks(64);
        groups.zip(numbers.step_by(64)).flat_map(|(tags, first)| {
            let (quads, rest) = tags.as_chunks::<4>();
            let mut bits = rest.iter().rev().fold(0, |bits, tag| bits << 1 | u64::from(tag & INTERNED != 0));
            for &quad in quads.iter().rev() {
                // The product gathers the top bit of each of four tags.
                let tops = bytemuck::cast::<_, u64>(quad) & 0x8000_8000_8000_8000;
                bits = bits << 4 | tops.wrapping_mul(0x2000_4000_8001) >> 60;
            }
            std::iter::from_fn(move || {
                let index = (bits != 0).then(|| bits.trailing_zeros())?;
                bits &= bits - 1;
                Some(first + index)
            })
        })
    }

    /// Whether a sample of the references of some objects finds targets in several places far from them. A few such
    /// places would stay in the cache.
    #[inline(always)]
    fn refer_far(&self, numbers: &Range<u32>) -> bool {
        const SAMPLES: usize = 32;
        const NEAR: u32 = 1 << 14;
        const FEW_PLACES: u32 = 2;
        let extent = self.extent(numbers);
        let words = extent.start / 64..extent.end / 64;
        let places = words.clone().step_by(words.len() / SAMPLES + 1).fold(0u64, |places, word| {
            let bits = self.bitmap[word];
            let target = self.slots[word * 64 + bits.trailing_zeros() as usize % 64];
            let is_far = (bits != 0) & (target != 0) & (target.abs_diff(numbers.start) > NEAR);
            places | u64::from(is_far) << (target / 1024 % 64)
        });
        places.count_ones() > FEW_PLACES
    }

    /// Visits each reference of some objects, with its number, which `visit` looks up in `table`. Where some targets are
    /// far away, many entries are asked for first: the processor by itself would overlap few of those cache misses.
    /// `each_line` hears of one slot in each cache line on the way.
    #[inline(always)]
    pub fn for_each_lookup<T>(
        self,
        numbers: &Range<u32>,
        table: *const T,
        mut each_line: impl FnMut(usize),
        mut visit: impl FnMut(usize, u32),
    ) {
        const BLOCK: usize = 1024;
        let (extent, slots) = (self.extent(numbers), self.slots);
        if !self.refer_far(numbers) {
            return self.for_each_reference(
                extent,
                each_line,
                #[inline(always)]
                |slot| visit(slot, slots[slot]),
            );
        }
        let mut found = [0u16; BLOCK];
        for first in extent.clone().step_by(BLOCK) {
            let (block, mut count) = (first..extent.end.min(first + BLOCK), 0);
            self.for_each_reference(
                block,
                &mut each_line,
                #[inline(always)]
                |slot| {
                    prefetch(table.wrapping_add(slots[slot] as usize));
                    found[count % BLOCK] = (slot - first) as u16;
                    count += 1;
                },
            );
            for slot in found[..count].iter().map(|&offset| first + usize::from(offset)) {
                visit(slot, slots[slot]);
            }
        }
    }

    /// Visits the references among `slots`, whichever objects they belong to.
    #[inline(always)]
    pub fn for_each_reference(
        self,
        slots: Range<usize>,
        mut each_line: impl FnMut(usize),
        mut visit: impl FnMut(usize),
    ) {
        const LINE_SLOTS: usize = 64 / SLOT;
        let mut mask = u64::MAX << (slots.start % 64);
        for index in slots.start / 64..slots.end.div_ceil(64) {
            let first = index * 64;
            if slots.end - first < 64 {
                mask &= !(u64::MAX << (slots.end - first));
            }
            (0..64 / LINE_SLOTS).for_each(|line| each_line(first + line * LINE_SLOTS));
            let mut bits = self.bitmap[index] & std::mem::replace(&mut mask, u64::MAX);
            while bits != 0 {
                visit(first + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
    }
}
