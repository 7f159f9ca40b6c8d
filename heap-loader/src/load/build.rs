//! Building a set of objects whose references lead only to each other and to objects that are already built.
//!
//! The first pass allocates and fills the table; the second links. Each is split among threads.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use tollgate_backends::host::{ObjectRef, copy_elements};
use tollgate_backends::sync::fence;

use super::copy::Piece;
use super::link::{self, Links};
use super::plan::Numbers;
use super::start::Work;
use super::stubs::Stubs;
use super::table::View;
use crate::format::Objects;
use crate::share::Dealer;
use crate::{Heap, LoadError};

const PIECES_PER_THREAD: usize = 16;
/// Enough for the heap to order its work on a large table, and few enough not to hold up a pause.
const STRINGS_AT_ONCE: usize = 4096;
/// The careful copy of a long array polls after this many bytes.
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Raw,
    Careful,
}

pub(super) struct Built {
    pub phase: Phase,
    pub objects: usize,
    pub bytes: usize,
    /// By the stubs.
    pub stores: usize,
}

/// The caller has a claim on the objects, so no other thread builds them.
pub(super) struct Builder<'a, H: Heap> {
    heap: &'a H,
    work: &'a Work<H>,
    objects: Objects<'a>,
    pieces: Vec<Numbers>,
    sizes: Vec<usize>,
}

/// The least and the greatest stored bits of the strings that won over archived ones in the raw phase.
pub(super) struct Winners(AtomicU64, AtomicU64);

impl Winners {
    pub fn none() -> Self {
        Self(u64::MAX.into(), 0.into())
    }
}

impl<'a, H: Heap> Builder<'a, H> {
    pub fn new(heap: &'a H, work: &'a Work<H>, ranges: &[Numbers]) -> Self {
        let objects = work.archive.objects();
        let (pieces, sizes) = work.placements.cut(&objects, ranges, heap.model().run_bytes);
        Self { heap, work, objects, pieces, sizes }
    }

    pub fn bytes(&self) -> usize {
        self.sizes.iter().sum()
    }

    /// Builds with no safepoint and no barrier, unless the heap declines to reserve the rooms.
    ///
    /// Each piece is copied and linked at one go, in the hope that its strings become the canonical ones. If any does
    /// not, all is linked again before anyone sees it.
    pub fn raw(&self, thread: &mut H::Thread) -> Option<Built> {
        let rooms = self.heap.reserve(thread, &self.sizes)?;
        let piece = |index: usize| self.piece(index, rooms[index]);
        self.share(thread, |thread, indices| {
            let table = self.work.table.view(thread);
            // SAFETY: each room was reserved for its piece, which only this thread has in this pass.
            indices.for_each(|index| unsafe { piece(index).enter(&table) });
        });

        let link = |piece: Piece<'_>, table: &View<'_>| {
            let winners = self.work.winners.0.load(Relaxed)..=self.work.winners.1.load(Relaxed);
            // SAFETY: the piece has been copied, and the first pass has put every object into the table.
            if unsafe { link::raw(&piece, table, &winners) } {
                self.heap.make_up_for_barriers(piece.room, piece.bytes);
            }
        };
        let losers = self.share(thread, |thread, indices| {
            let (table, mut strings, mut losers) = (self.work.table.view(thread), Vec::new(), 0);
            for piece in indices.map(piece) {
                // SAFETY: as in the first pass.
                unsafe { piece.copy_raw() };
                link(piece, &table);
                self.gather_strings(piece.numbers, &mut strings, |strings| losers += self.intern(thread, strings));
            }
            losers + self.intern(thread, &strings)
        });
        if self.intern(thread, &self.strings_at_ends()) + losers.iter().sum::<usize>() > 0 {
            self.share(thread, |thread, indices| {
                let table = self.work.table.view(thread);
                indices.for_each(|index| link(piece(index), &table));
            });
        }
        Some(self.built(Phase::Raw, 0))
    }

    /// Builds while collections come and go. At every safepoint each object is whole and in the table, and each of its
    /// references is null or right.
    pub fn careful(&self, thread: &mut H::Thread) -> Result<Built, LoadError> {
        let compile = || Stubs::new(self.heap).map_err(|error| LoadError::Stubs(error.to_string()));
        let stubs =
            self.heap.blocking(thread, || self.work.stubs.get_or_init(compile)).as_ref().map_err(Clone::clone)?;
        let stores = AtomicUsize::new(0);
        let new_links = || Links::new(stubs, &self.work.placements);
        let intern = |thread: &H::Thread, links: &mut Links<'_>, strings: &[u32]| {
            let table = self.work.table.view(thread);
            // SAFETY: the strings and their bytes have been copied and entered.
            let mut store = |links: &mut Links<'_>| unsafe { links.store(&table) };
            strings.iter().for_each(|&number| links.add(number, &self.objects.get(number), &mut store));
            store(links);
            self.intern(thread, strings);
            stores.fetch_add(std::mem::take(&mut links.stored), Relaxed);
        };
        let allocations = self.share(thread, |thread, indices| {
            let (mut links, mut strings) = (new_links(), Vec::new());
            for index in indices {
                self.allocate_and_copy(thread, index)?;
                self.gather_strings(&self.pieces[index], &mut strings, |strings| intern(thread, &mut links, strings));
            }
            intern(thread, &mut links, &strings);
            Ok(())
        });
        allocations.into_iter().collect::<Result<(), LoadError>>()?;
        intern(thread, &mut new_links(), &self.strings_at_ends());

        self.share(thread, |thread, indices| {
            let mut links = new_links();
            let mut store = |links: &mut Links<'_>| {
                // SAFETY: the first pass has copied and entered every object.
                unsafe { links.store(&self.work.table.view(thread)) };
                self.heap.poll(thread);
            };
            for index in indices {
                links.add_all(&self.objects, &self.pieces[index], &mut store);
                store(&mut links);
            }
            stores.fetch_add(links.stored, Relaxed);
        });
        Ok(self.built(Phase::Careful, stores.into_inner()))
    }

    fn allocate_and_copy(&self, thread: &mut H::Thread, index: usize) -> Result<(), LoadError> {
        self.heap.poll(thread);
        let piece = self.piece(index, self.heap.allocate(thread, self.sizes[index]).ok_or(LoadError::OutOfMemory)?);
        let (number, table) = (piece.numbers.start, self.work.table.view(thread));
        if piece.bytes <= self.heap.model().run_bytes {
            // SAFETY: the room is new, and no safepoint comes before the barriers.
            unsafe {
                piece.copy_plain_runs();
                piece.enter(&table);
            }
            table.run_barriers(piece.numbers);
            return Ok(());
        }
        let object = self.objects.get(number);
        // SAFETY: the room is new and zeroed, and holds this one object.
        let tail = unsafe { piece.write_head(&object, 0) };
        fence(Release);
        table.set(number, Some(piece.room));
        for (chunk, offset) in object.plain_elements().chunks(CHUNK_BYTES).zip((tail..).step_by(CHUNK_BYTES)) {
            self.heap.poll(thread);
            let array = self.work.table.view(thread).object(number);
            // SAFETY: the chunk lies within the array, which nobody else can reach yet.
            unsafe { copy_elements(array.pointer(offset), chunk.as_ptr(), chunk.len()) };
        }
        Ok(())
    }

    /// Adds the interned strings of a piece to `strings`, and passes those on when they are many. It leaves out the last
    /// object, whose bytes may be in the next piece.
    fn gather_strings(&self, piece: &Numbers, strings: &mut Vec<u32>, intern: impl FnOnce(&[u32])) {
        self.objects.interned(piece.start..piece.end - 1).for_each(|number| strings.push(number));
        if strings.len() >= STRINGS_AT_ONCE {
            intern(strings);
            strings.clear();
        }
    }

    fn strings_at_ends(&self) -> Vec<u32> {
        self.pieces.iter().flat_map(|piece| self.objects.interned(piece.end - 1..piece.end)).collect()
    }

    /// Interns strings that have their bytes. An equal one that is already there takes a string's place in the table.
    /// Gives how many lost theirs.
    fn intern(&self, thread: &H::Thread, numbers: &[u32]) -> usize {
        if numbers.is_empty() {
            return 0;
        }
        let (table, mut losers) = (self.work.table.view(thread), 0);
        let archived: Vec<ObjectRef> = numbers.iter().map(|&number| table.object(number)).collect();
        let mut canonical = archived.clone();
        fence(Release);
        // SAFETY: each was verified to be of a string type, and is whole.
        unsafe { self.heap.intern(thread, &mut canonical) };
        for ((&number, archived), winner) in numbers.iter().zip(archived).zip(canonical) {
            if winner != archived {
                table.set(number, Some(winner));
                self.work.winners.0.fetch_min(table.bits(winner), Relaxed);
                self.work.winners.1.fetch_max(table.bits(winner), Relaxed);
                losers += 1;
            }
        }
        losers
    }

    fn piece(&self, index: usize, room: ObjectRef) -> Piece<'_> {
        let (numbers, bytes) = (&self.pieces[index], self.sizes[index]);
        Piece { objects: self.objects, placements: &self.work.placements, numbers, room, bytes }
    }

    /// Runs a pass on each of some threads, with the indices of the pieces that fall to it.
    fn share<T: Send>(
        &self,
        thread: &mut H::Thread,
        pass: impl Fn(&mut H::Thread, &mut dyn Iterator<Item = usize>) -> T + Sync,
    ) -> Vec<T> {
        let dealer = Dealer::new(self.pieces.len(), PIECES_PER_THREAD, self.work.options.threads);
        let run = |thread: &mut H::Thread| pass(thread, &mut dealer.stretches().flatten());
        dealer.with_helpers(
            || run(&mut self.heap.attach()),
            |join| [run(thread)].into_iter().chain(self.heap.blocking(thread, join)).collect(),
        )
    }

    fn built(&self, phase: Phase, stores: usize) -> Built {
        // Whoever gets one of these objects through a race must see all of it.
        fence(Release);
        Built { phase, objects: self.pieces.iter().map(|piece| piece.len()).sum(), bytes: self.bytes(), stores }
    }
}
