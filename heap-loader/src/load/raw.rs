//! Building in the raw phase: with no safepoint and no barrier.
//!
//! One pass fills the table. In a second each band is copied and linked at one go, in the hope that its strings become
//! the canonical ones. If any does not, what may refer to it is linked again before anyone sees it.

use std::ptr::slice_from_raw_parts;

use tollgate_backends::host::ObjectRef;

use super::build::{ArchivedString, Builder, Built, Phase, STRINGS_AT_ONCE};
use super::copy;
use super::plan::{Band, Piece};
use super::table::{Bits, View};
use crate::Heap;
use crate::cpu::prefetch_after;
use crate::format::Numbers;

impl<H: Heap> Builder<'_, H> {
    /// Gives nothing if the heap declines to reserve the rooms.
    pub fn raw(&self, thread: &mut H::Thread) -> Option<Built> {
        let (plan, rooms) = (&self.plan, self.heap.reserve(thread, &self.plan.sizes)?);
        let band = |index: usize| Band::new(&rooms[plan.rooms(index)], &plan.sizes[plan.rooms(index)]);
        self.share(thread, |thread, indices| {
            let table = self.work.table.view(thread);
            // SAFETY: each room was reserved for its objects, which only this thread has in this pass.
            indices.for_each(|index| unsafe { table.enter(plan.pieces(index), &band(index)) });
        });

        let shares = self.share(thread, |thread, indices| {
            let (table, mut losers) = (self.work.table.view(thread), 0);
            let (mut pieces, mut scratch, mut whole, mut late) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            for (index, band) in indices.map(|index| (index, band(index))) {
                pieces.splice(.., plan.pieces(index));
                // SAFETY: as in the first pass, which has put every object into the table.
                unsafe {
                    copy::band(&pieces, &band);
                    self.link(&pieces, &band, &table, &mut scratch);
                }
                sort_strings(&pieces, &band, &mut whole, &mut late);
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
                    unsafe { self.link(&pieces, &band(index), &table, &mut scratch) };
                }
            });
        }
        Some(self.built(Phase::Raw, 0))
    }

    /// Links pieces that have been copied into their band. `scratch` is kept only for its memory.
    ///
    /// # Safety
    /// All that they refer to is in the table, and no other thread uses them.
    unsafe fn link(&self, pieces: &[Piece<'_>], band: &Band<'_>, table: &View<'_>, scratch: &mut Vec<u64>) {
        for piece in pieces {
            // SAFETY: the caller's promise.
            unsafe {
                match table.is_narrow() {
                    true => link::<u32>(piece, band, table.elements(), scratch),
                    false => link::<u64>(piece, band, table.elements(), scratch),
                }
            }
        }
        let winners = self.work.winners.bits();
        let suspects = pieces.iter().filter(|piece| piece.placement.may_refer_to_strings && !winners.is_empty());
        if suspects.flat_map(|piece| piece.span.targets()).any(|target| winners.contains(&table.raw_bits(target))) {
            band.rooms.iter().zip(band.sizes).for_each(|(&room, &bytes)| self.heap.make_up_for_barriers(room, bytes));
        }
    }
}

/// Copies the entry of each target into its slot, under the contract of [`Builder::link`]. Entry zero is null.
///
/// The loops are short, so the processor overlaps many of the table's cache misses by itself.
unsafe fn link<B: Bits>(piece: &Piece<'_>, band: &Band<'_>, entries: *mut B, scratch: &mut Vec<u64>) {
    let (Piece { span, placement, places }, targets) = (piece, piece.span.element_targets());
    // SAFETY: each object has a slot for each of its references, whose numbers were verified.
    let store = |target: u32, slot: *mut B| unsafe { B::read(entries.add(target as usize)).write(slot) };
    let slot = |place: u16, offset: usize| band.object(place).wrapping_add(offset).cast::<B>();
    // Many references lead to objects close by, so the next band is likely to want the entries of its own.
    prefetch_after(slice_from_raw_parts(entries.wrapping_add(span.numbers().start as usize), span.count));
    for (field, column) in span.columns().enumerate() {
        let offset = placement.layout.tail + field * size_of::<B>();
        prefetch_after(column);
        column.iter().zip(*places).for_each(|(&target, &place)| store(target, slot(place, offset)));
    }

    let store_elements = |first: *mut B| {
        prefetch_after(targets);
        targets.iter().enumerate().for_each(|(index, &target)| store(target, first.wrapping_add(index)));
    };
    if let [place] = **places {
        store_elements(slot(place, placement.layout.tail));
    } else if !targets.is_empty() {
        // A loop over the elements of each short array would mispredict its end again and again.
        scratch.resize(scratch.len().max(targets.len()), 0);
        store_elements(scratch.as_mut_ptr().cast());
        // SAFETY: the caller's promise.
        unsafe { piece.write_elements(band, &bytemuck::cast_slice(scratch)[..targets.len() * size_of::<B>()]) };
    }
}

/// Adds each interned string of a band to `whole` if its bytes are in that band, and otherwise to `late`.
fn sort_strings(
    pieces: &[Piece<'_>],
    band: &Band<'_>,
    whole: &mut Vec<ArchivedString>,
    late: &mut Vec<ArchivedString>,
) {
    let (mut near, mut texts_here) = (0..0, Vec::new());
    for piece in pieces.iter().filter(|piece| piece.span.entry.cluster.is_interned) {
        let objects = piece.objects(band).filter_map(|object| ObjectRef::from_address(object.addr()));
        let strings = piece.span.numbers().zip(objects).map(|(number, object)| ArchivedString { number, object });
        let Some(texts) = piece.span.columns().next() else {
            whole.extend(strings);
            continue;
        };
        for (string, text) in strings.zip(texts) {
            if !near.contains(text) {
                if texts_here.is_empty() {
                    let arrays = pieces.iter().filter(|piece| piece.span.ty.shape.is_array());
                    texts_here.extend(arrays.map(|piece| piece.span.numbers()));
                    texts_here.sort_unstable_by_key(|numbers: &Numbers| numbers.start);
                }
                let found = texts_here.get(texts_here.partition_point(|numbers| numbers.end <= *text));
                near = found.filter(|numbers| numbers.contains(text)).cloned().unwrap_or_default();
            }
            if near.is_empty() { late.push(string) } else { whole.push(string) }
        }
    }
}
