//! Building while collections come and go.
//!
//! One pass allocates, copies and fills the table, a second links and interns the strings, and a third links the rest.
//! At every safepoint each object is whole and in the table, and each of its references is null or right.

use std::sync::atomic::Ordering::Release;

use tollgate_backends::host::copy_elements;
use tollgate_backends::sync::fence;

use super::build::{ArchivedString, Builder, Built, Phase, STRINGS_AT_ONCE};
use super::copy;
use super::links::Links;
use super::plan::Band;
use super::stubs::Stubs;
use crate::{Heap, LoadError};

/// The copy of a long array polls after this many bytes.
const CHUNK_BYTES: usize = 64 << 10;

impl<H: Heap> Builder<'_, H> {
    pub fn careful(&self, thread: &mut H::Thread) -> Result<Built, LoadError> {
        let compile = || Stubs::new(self.heap).map_err(|error| LoadError::Stubs(error.to_string()));
        let stubs =
            self.heap.blocking(thread, || self.work.stubs.get_or_init(compile)).as_ref().map_err(Clone::clone)?;
        let allocations = self.share(thread, |thread, mut indices| {
            (&mut indices).try_for_each(|index| self.allocate_and_copy(thread, index))
        });
        allocations.into_iter().collect::<Result<(), LoadError>>()?;

        let passes = self.plan.has_interned().then_some(true).into_iter().chain([false]);
        let stores = passes.flat_map(|are_interned| {
            self.share(thread, |thread, indices| self.link_through(stubs, thread, indices, are_interned))
        });
        Ok(self.built(Phase::Careful, stores.sum()))
    }

    fn allocate_and_copy(&self, thread: &mut H::Thread, index: usize) -> Result<(), LoadError> {
        self.heap.poll(thread);
        let (pieces, sizes) = (Vec::from_iter(self.plan.pieces(index)), &self.plan.sizes[self.plan.rooms(index)]);
        let &[bytes] = sizes else { unreachable!("outside the raw phase a band is one room") };
        let room = self.heap.allocate(thread, bytes).ok_or(LoadError::OutOfMemory)?;
        let band = Band::new(std::slice::from_ref(&room), sizes);
        let (table, array) = (self.work.table.view(thread), pieces[0]);
        if bytes <= self.heap.model().run_bytes || !array.span.ty.shape.is_array() {
            // SAFETY: the room is new, and no safepoint comes before the barriers.
            unsafe {
                copy::band(&pieces, &band);
                table.enter(pieces.iter().copied(), &band);
            }
            pieces.iter().for_each(|piece| table.run_barriers(piece.span.numbers()));
            return Ok(());
        }
        // SAFETY: the room is new and zeroed, and holds this one array.
        unsafe { array.write_lengths(&band) };
        fence(Release);
        let (number, offsets) = (array.span.numbers().start, (array.placement.layout.tail..).step_by(CHUNK_BYTES));
        table.set(number, Some(room));
        for (chunk, offset) in array.span.plain().chunks(CHUNK_BYTES).zip(offsets) {
            self.heap.poll(thread);
            let array = self.work.table.view(thread).object(number);
            // SAFETY: the chunk lies within the array, which nobody else can reach yet.
            unsafe { copy_elements(array.pointer(offset), chunk.as_ptr(), chunk.len()) };
        }
        Ok(())
    }

    /// Links and interns the interned strings of some bands, or links their other objects. Gives how many references
    /// the stubs stored.
    fn link_through(
        &self,
        stubs: &Stubs,
        thread: &mut H::Thread,
        bands: &mut dyn Iterator<Item = usize>,
        are_interned: bool,
    ) -> usize {
        let (mut links, mut strings) = (Links::new(stubs, &self.work.placements), Vec::new());
        let store = |thread: &mut H::Thread, links: &mut Links<'_>| {
            // SAFETY: the first pass has copied and entered every object.
            unsafe { links.store(&self.work.table.view(thread)) };
            self.heap.poll(thread);
        };
        let intern = |thread: &H::Thread, numbers: &mut Vec<u32>| {
            let table = self.work.table.view(thread);
            let strings = numbers.drain(..).map(|number| ArchivedString { number, object: table.object(number) });
            self.intern(thread, &Vec::from_iter(strings));
        };
        for index in bands {
            for piece in self.plan.pieces(index).filter(|piece| piece.span.entry.cluster.is_interned == are_interned) {
                links.add(&piece.span, &mut |links| store(thread, links));
                strings.extend(if are_interned { piece.span.numbers() } else { 0..0 });
            }
            store(thread, &mut links);
            if strings.len() >= STRINGS_AT_ONCE {
                intern(thread, &mut strings);
            }
        }
        intern(thread, &mut strings);
        links.stored
    }
}
