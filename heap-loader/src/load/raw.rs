//! Building in the raw phase: with no safepoint and no barrier.
//!
//! One pass fills the table. In a second each room is copied and linked at one go, in the hope that its strings become
//! the canonical ones. If any does not, what may refer to it is linked again before anyone sees it.

use std::ptr::slice_from_raw_parts;

use tollgate_backends::host::ObjectRef;

use super::build::{ArchivedString, Builder, Built, Phase, STRINGS_AT_ONCE};
use super::copy;
use super::placement::WORD;
use super::plan::Piece;
use super::table::{Bits, View};
use crate::Heap;
use crate::cpu::prefetch_after;

impl<H: Heap> Builder<'_, H> {
    /// Gives nothing if the heap declines to reserve the rooms.
    pub fn raw(&self, thread: &mut H::Thread) -> Option<Built> {
        let (plan, rooms) = (&self.plan, self.heap.reserve(thread, &Vec::from_iter(self.plan.sizes()))?);
        self.share(thread, |thread, indices| {
            let table = self.work.table.view(thread);
            // SAFETY: each room was reserved for its objects, which only this thread has in this pass.
            indices.for_each(|index| unsafe { table.enter(plan.pieces(index), rooms[index], plan.size(index)) });
        });

        let shares = self.share(thread, |thread, indices| {
            let (table, mut losers) = (self.work.table.view(thread), 0);
            let (mut pieces, mut scratch, mut whole, mut late) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            for (index, room) in indices.map(|index| (index, rooms[index])) {
                pieces.splice(.., plan.pieces(index));
                // SAFETY: as in the first pass, which has put every object into the table.
                unsafe {
                    copy::room(&pieces, room, plan.size(index));
                    self.link(&pieces, room, plan.size(index), &table, &mut scratch);
                }
                sort_strings(&pieces, room, &mut whole, &mut late);
                if whole.len() >= STRINGS_AT_ONCE {
                    losers += self.intern(thread, &whole);
                    whole.clear();
                }
            }
            (losers + self.intern(thread, &whole), late)
        });
        if shares.iter().map(|(losers, late)| losers + self.intern(thread, late)).sum::<usize>() > 0 {
            self.share(thread, |thread, indices| {
                let (table, mut pieces, mut scratch) = (self.work.table.view(thread), Vec::new(), Vec::new());
                for index in indices {
                    pieces.splice(.., plan.pieces(index).filter(|piece| piece.placement.may_refer_to_strings));
                    // SAFETY: as before. Other threads can reach only strings and their bytes, which are not among these.
                    unsafe { self.link(&pieces, rooms[index], plan.size(index), &table, &mut scratch) };
                }
            });
        }
        Some(self.built(Phase::Raw, 0))
    }

    /// Links pieces that have been copied into a room of `bytes` bytes. `scratch` is kept only for its memory.
    ///
    /// # Safety
    /// All that they refer to is in the table, and no other thread uses them.
    unsafe fn link(
        &self,
        pieces: &[Piece<'_>],
        room: ObjectRef,
        bytes: usize,
        table: &View<'_>,
        scratch: &mut Vec<u64>,
    ) {
        for piece in pieces {
            // SAFETY: the caller's promise.
            unsafe {
                match table.is_narrow() {
                    true => link::<u32>(piece, room, table.elements(), scratch),
                    false => link::<u64>(piece, room, table.elements(), scratch),
                }
            }
        }
        let winners = self.work.winners.bits();
        let suspects = pieces.iter().filter(|piece| piece.placement.may_refer_to_strings && !winners.is_empty());
        if suspects.flat_map(|piece| piece.span.targets()).any(|target| winners.contains(&table.raw_bits(target))) {
            self.heap.make_up_for_barriers(room, bytes);
        }
    }
}

/// Copies the entry of each target into its slot, under the contract of [`Builder::link`]. Entry zero is null.
///
/// The loops are short, so the processor overlaps many of the table's cache misses by itself.
unsafe fn link<B: Bits>(piece: &Piece<'_>, room: ObjectRef, entries: *mut B, scratch: &mut Vec<u64>) {
    let (Piece { span, placement, words }, targets) = (piece, piece.span.element_targets());
    // SAFETY: each object has a slot for each of its references, whose numbers were verified.
    let store = |target: u32, slot: *mut B| unsafe { B::read(entries.add(target as usize)).write(slot) };
    let tail = |word: u16| room.pointer::<B>(0).wrapping_byte_add(placement.layout.tail + usize::from(word) * WORD);
    // Many references lead to objects close by, so the next room is likely to want the entries of its own.
    prefetch_after(slice_from_raw_parts(entries.wrapping_add(span.numbers().start as usize), span.count));
    for (field, column) in span.columns().enumerate() {
        let first = tail(0).wrapping_add(field);
        prefetch_after(column);
        for (&target, &word) in column.iter().zip(*words) {
            store(target, first.wrapping_byte_add(usize::from(word) * WORD));
        }
    }

    let store_elements = |first: *mut B| {
        prefetch_after(targets);
        targets.iter().enumerate().for_each(|(index, &target)| store(target, first.wrapping_add(index)));
    };
    if let [word] = **words {
        store_elements(tail(word));
    } else if !targets.is_empty() {
        // A loop over the elements of each short array would mispredict its end again and again.
        scratch.resize(scratch.len().max(targets.len()), 0);
        store_elements(scratch.as_mut_ptr().cast());
        // SAFETY: the caller's promise.
        unsafe { piece.write_elements(room, &bytemuck::cast_slice(scratch)[..targets.len() * size_of::<B>()]) };
    }
}

/// Adds each interned string of a room to `whole` if its bytes are in that room, and otherwise to `late`.
fn sort_strings(
    pieces: &[Piece<'_>],
    room: ObjectRef,
    whole: &mut Vec<ArchivedString>,
    late: &mut Vec<ArchivedString>,
) {
    let mut near = 0..0;
    for piece in pieces.iter().filter(|piece| piece.span.entry.cluster.is_interned) {
        let objects = piece.objects(room).filter_map(|object| ObjectRef::from_address(object.addr()));
        let strings = piece.span.numbers().zip(objects).map(|(number, object)| ArchivedString { number, object });
        let Some(texts) = piece.span.columns().next() else {
            whole.extend(strings);
            continue;
        };
        for (string, text) in strings.zip(texts) {
            if !near.contains(text) {
                near = pieces.iter().map(|piece| piece.span.numbers()).find(|it| it.contains(text)).unwrap_or_default();
            }
            if near.is_empty() { late.push(string) } else { whole.push(string) }
        }
    }
}
