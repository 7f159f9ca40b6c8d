//! Putting objects into a band: all of each but its references.
//!
//! A band stays in the cache, so it is written in several short loops: one for each part of each type.

use tollgate_backends::host::prefetch;

use super::plan::{Band, Piece};
use crate::cpu::{prefetch_after, tuned};

/// Writes the objects of a band, with null in every reference.
///
/// # Safety
/// Its rooms are as large as the plan says, are at their present addresses and are the caller's alone.
pub(super) unsafe fn band(pieces: &[Piece<'_>], band: &Band<'_>) {
    let elements = match pieces {
        // The elements of one long array would otherwise go to memory twice.
        [Piece { span, placement, places: [_] }] if span.ty.shape.is_array() => {
            placement.layout.tail..placement.layout.tail + span.plain().len()
        }
        _ => 0..0,
    };
    // SAFETY: the caller's promise, and the layout of an array has room for its elements.
    unsafe {
        for (room, &bytes) in band.rooms.iter().zip(band.sizes) {
            room.pointer::<u8>(0).write_bytes(0, elements.start);
            room.pointer::<u8>(elements.end).write_bytes(0, bytes - elements.end);
        }
        for piece in pieces {
            // Each loop fetches ahead by its own length: the next band is likely to have about as many of these.
            prefetch_after(piece.places);
            if piece.span.ty.shape.is_array() {
                prefetch_after(piece.span.starts());
                piece.write_lengths(band);
                piece.write_elements(band, piece.span.plain());
            } else {
                piece.write_structs(band);
            }
        }
    }
}

/// # Safety of each method
/// `band` is that of the piece, and as for [`band`].
impl Piece<'_> {
    /// Where each object starts.
    #[inline(always)]
    pub fn objects(&self, band: &Band<'_>) -> impl Iterator<Item = *mut u8> {
        self.places.iter().map(|&place| band.object(place))
    }

    /// Writes the header and the length of each array.
    pub unsafe fn write_lengths(&self, band: &Band<'_>) {
        let layout = self.placement.layout;
        for (array, length) in self.objects(band).zip(self.span.lengths()) {
            // SAFETY: an array starts there, and its layout has room for each part.
            unsafe {
                array.cast::<u64>().write(layout.header);
                array.add(layout.body).cast::<u32>().write_unaligned(length);
            }
        }
    }

    /// Writes the elements of each array, if there are any. They are given as the heap stores them, end to end.
    pub unsafe fn write_elements(&self, band: &Band<'_>, mut elements: &[u8]) {
        let (piece, placement, ahead) = (*self, *self.placement, elements.len());
        if elements.is_empty() {
            return;
        }
        tuned(
            #[inline(always)]
            move |cpu| {
                for (array, length) in piece.objects(band).zip(piece.span.lengths()) {
                    prefetch(elements.as_ptr().addr() + ahead);
                    let (own, later) = elements.split_at(length as usize * placement.element_bytes);
                    // SAFETY: an array of that length starts there.
                    unsafe { cpu.copy(array.add(placement.layout.tail), own) };
                    elements = later;
                }
            },
        );
    }

    /// Writes the header and the plain part of each struct.
    unsafe fn write_structs(&self, band: &Band<'_>) {
        // SAFETY: the caller's promise, and each unit fits the plain part.
        unsafe {
            match self.span.ty.shape.plain_bytes(1, 0) {
                0 => self.write_structs_by::<()>(band, 0),
                bytes @ 1..4 => self.write_structs_by::<u8>(band, bytes),
                bytes @ 4..8 => self.write_structs_by::<u32>(band, bytes),
                bytes @ 8..16 => self.write_structs_by::<u64>(band, bytes),
                bytes => self.write_structs_by::<u128>(band, bytes),
            }
        }
    }

    /// Copies each plain part, of `bytes` bytes, as a first `Unit`, a last one and those between.
    #[inline(always)]
    unsafe fn write_structs_by<Unit>(&self, band: &Band<'_>, bytes: usize) {
        let (layout, plain, last) = (self.placement.layout, self.span.plain(), bytes - size_of::<Unit>());
        let with_parts = || {
            self.objects(band).enumerate().map(|(index, object)| (object, plain.as_ptr().wrapping_add(index * bytes)))
        };
        // SAFETY: the unit is within the part, and a struct that has room for the part starts at `object`.
        let copy = |object: *mut u8, part: *const u8, offset: usize| unsafe {
            object
                .add(layout.body + offset)
                .cast::<Unit>()
                .write_unaligned(part.add(offset).cast::<Unit>().read_unaligned());
        };
        for (object, part) in with_parts() {
            prefetch(part.addr() + plain.len());
            // SAFETY: a struct starts there.
            unsafe { object.cast::<u64>().write(layout.header) };
            copy(object, part, 0);
            copy(object, part, last);
        }
        for offset in (size_of::<Unit>()..last).step_by(size_of::<Unit>().max(1)) {
            with_parts().for_each(|(object, part)| copy(object, part, offset));
        }
    }
}
