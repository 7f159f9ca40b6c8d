//! Putting objects into a room: all of each but its references.

use tollgate_backends::host::{ObjectRef, copy_elements};

use super::plan::{Numbers, Placements};
use super::table::{Bits, View};
use crate::cpu::tuned;
use crate::format::{INTERNED, Object, Objects, SLOT, SLOTS_PER_WORD, WORD};

/// By the bits of eight slots, what keeps their plain bytes and clears their references.
static KEEP_PLAIN: [[u32; 8]; 256] = {
    let (mut masks, mut index) = ([[u32::MAX; 8]; 256], 0);
    while index < 256 * 8 {
        if (index / 8) >> (index % 8) & 1 != 0 {
            masks[index / 8][index % 8] = 0;
        }
        index += 1;
    }
    masks
};

/// Some objects, and the room that they go into.
///
/// # Safety of each method
/// The room is as large as [`Placements::cut`] said, is at its present address and is the caller's alone.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub objects: Objects<'a>,
    pub placements: &'a Placements,
    pub numbers: &'a Numbers,
    pub room: ObjectRef,
    pub bytes: usize,
}

impl Piece<'_> {
    /// The word at which each object starts, if the placements are congruent.
    #[inline(always)]
    fn words_as_in_file(&self) -> impl Iterator<Item = u32> {
        let offsets = &self.objects.offsets[self.numbers.start as usize..self.numbers.end as usize];
        let first = offsets[0];
        offsets.iter().map(move |offset| offset.wrapping_sub(first))
    }

    /// Each object, and its offset in the room.
    #[inline(always)]
    pub fn laid_out(&self) -> impl Iterator<Item = (Object<'_>, usize)> {
        self.numbers.clone().scan(0, |end, number| {
            let (object, start) = (self.objects.get(number), *end);
            *end += self.placements.by_type[object.type_number].size(object.length);
            Some((object, start))
        })
    }

    /// See [`View::enter`], whose contract this shares.
    pub unsafe fn enter(&self, table: &View<'_>) {
        let words = self.laid_out().map(|(_, offset)| (offset / WORD) as u32);
        // SAFETY: the caller's promise.
        unsafe {
            match self.placements.ref_bytes {
                _ if self.placements.is_congruent => {
                    table.enter::<u32>(self.numbers, self.room, self.words_as_in_file())
                }
                SLOT => table.enter::<u32>(self.numbers, self.room, words),
                _ => table.enter::<u64>(self.numbers, self.room, words),
            }
        }
    }

    /// The raw copy. It may leave numbers in the reference slots.
    pub unsafe fn copy_raw(&self) {
        if !self.placements.is_congruent {
            // SAFETY: the caller's promise.
            return unsafe { self.copy_one_by_one() };
        }
        let slots = &self.objects.slots[self.objects.extent(self.numbers)];
        // SAFETY: the room is as large as the objects are in the file.
        unsafe {
            copy_elements(self.room.pointer(0), slots.as_ptr().cast(), self.bytes);
            self.replace_tags();
        }
    }

    /// The careful copy. Every reference slot is null, and never held a number.
    pub unsafe fn copy_plain_runs(&self) {
        if !self.placements.is_congruent {
            // SAFETY: the caller's promise.
            return unsafe { self.copy_one_by_one() };
        }
        let Objects { bitmap, slots, .. } = self.objects;
        let extent = self.objects.extent(self.numbers);
        let to = |slot: usize| self.room.pointer::<u32>((slot - extent.start) * SLOT);
        // The slots that share a whole word of the bitmap go eight at a time.
        let whole_start = extent.start.next_multiple_of(64).min(extent.end);
        let whole = whole_start..(extent.end - extent.end % 64).max(whole_start);
        for slot in (extent.start..whole.start).chain(whole.end..extent.end) {
            let keep = KEEP_PLAIN[(bitmap[slot / 64] >> (slot % 64) & 1) as usize][0];
            // SAFETY: the room is as large as the objects are in the file.
            unsafe { to(slot).write(slots[slot] & keep) };
        }
        tuned(
            #[inline(always)]
            || {
                for (group, first) in slots[whole.clone()].as_chunks::<64>().0.iter().zip(whole.step_by(64)) {
                    for (index, (eight, bits)) in
                        group.as_chunks::<8>().0.iter().zip(bitmap[first / 64].to_le_bytes()).enumerate()
                    {
                        let keep = &KEEP_PLAIN[usize::from(bits)];
                        let plain: [u32; 8] = std::array::from_fn(|lane| eight[lane] & keep[lane]);
                        // SAFETY: as above.
                        unsafe { to(first + 8 * index).cast::<[u32; 8]>().write(plain) };
                    }
                }
            },
        );
        // SAFETY: the caller's promise.
        unsafe { self.replace_tags() };
    }

    #[inline]
    unsafe fn replace_tags(&self) {
        let (tags, by_type) = (&self.objects.tags[self.numbers.start as usize..], &self.placements.by_type[..]);
        let room = self.room.pointer::<u32>(0);
        for (word, tag) in self.words_as_in_file().zip(tags) {
            let header = by_type[usize::from(tag & !INTERNED)].layout.header as u32;
            // SAFETY: an object starts there.
            unsafe { header.write(room.add(word as usize * SLOTS_PER_WORD)) };
        }
    }

    unsafe fn copy_one_by_one(&self) {
        // SAFETY: the heap's layouts have room for each part.
        unsafe {
            self.room.pointer::<u8>(0).write_bytes(0, self.bytes);
            for (object, offset) in self.laid_out() {
                let (tail, elements) = (self.write_head(&object, offset), object.plain_elements());
                copy_elements(self.room.pointer(offset + tail), elements.as_ptr(), elements.len());
            }
        }
    }

    /// Writes the header and the body of an object, and gives the offset of its tail within it.
    #[inline(always)]
    pub unsafe fn write_head(&self, object: &Object<'_>, offset: usize) -> usize {
        let (layout, body) = (&self.placements.by_type[object.type_number].layout, object.body());
        // SAFETY: the object starts at `offset`, and its layout has room for each part.
        unsafe {
            layout.header.write(self.room.pointer(offset));
            copy_elements(self.room.pointer(offset + layout.body), body.as_ptr(), body.len());
        }
        layout.tail
    }
}
