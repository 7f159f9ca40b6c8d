//! What is known of each region, beside what the shared [`Space`] knows.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use tollgate_backends::card::{CardTable, DIRTY};
use tollgate_backends::load::{ColourTable, Colours};

use crate::generational::Space;
use crate::heap::Shared;
use crate::memory::{BlockTable, Mapping, REGION_SHIFT, Table, pointer};

/// Below any heap, and low enough for generated code to fold into an instruction.
const COLOURS_HINT: usize = 32 << 20;
const _: () = assert!(ColourTable::GRANULE_SHIFT == REGION_SHIFT);

/// What lasts from one flip to the next.
#[derive(Clone, Copy, Debug)]
pub(super) struct Epoch {
    pub colours: Colours,
    /// Which of the two card tables threads mark.
    marks_second_cards: bool,
}

impl Epoch {
    pub const FIRST: Self = Self { colours: Colours::FIRST, marks_second_cards: false };

    pub fn flipped(self, scope: Scope) -> Self {
        let colours = if scope == Scope::Whole { self.colours.flip_all() } else { self.colours.flip_young() };
        Self { colours, marks_second_cards: !self.marks_second_cards }
    }

    #[inline(always)]
    pub fn colour(self, is_old: bool) -> u8 {
        if is_old { self.colours.old() } else { self.colours.young() }
    }

    #[inline(always)]
    pub fn is_stale(self, pointer: usize) -> bool {
        pointer as u8 & self.colours.stale_bit() != 0
    }
}

/// What a cycle condemns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Young,
    Whole,
}

/// A region's generation, and what the next cycle to condemn it does with its objects. It stays until that one's sweep.
#[derive(Clone, Copy)]
pub(super) struct Fate(u8);

impl Fate {
    pub const fn new(is_old: bool, becomes_old: bool, moves: bool) -> Self {
        Self((is_old as u8) << 2 | (becomes_old as u8) << 1 | moves as u8)
    }

    #[inline(always)]
    pub fn is_old(self) -> bool {
        self.0 & 4 != 0
    }

    #[inline(always)]
    pub fn becomes_old(self) -> bool {
        self.0 & 2 != 0
    }

    /// Whether they are copied, as far as they are small and there is room.
    #[inline(always)]
    pub fn moves(self) -> bool {
        self.0 & 1 != 0
    }
}

/// The bytes of a condemned region that have been reached. It is zero outside a cycle.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally(u64);

impl Tally {
    /// The bytes that stay. Until there are some, the region's start bits and its colour are from before the flip.
    #[inline(always)]
    pub fn kept(self) -> usize {
        self.0 as u32 as usize
    }

    pub fn moved(self) -> usize {
        (self.0 >> 32) as usize
    }
}

pub(super) struct Tables {
    /// Its start bits are the marks too.
    pub space: Space,
    pub colours: ColourTable,
    _colour_memory: Mapping,
    second_cards: BlockTable<AtomicU8>,
    fates: Table<AtomicU8, REGION_SHIFT>,
    tallies: Table<AtomicU64, REGION_SHIFT>,
}

impl Tables {
    pub fn new(shared: Arc<Shared>) -> io::Result<Self> {
        let heap = shared.arena.range();
        let colour_memory = Mapping::near(COLOURS_HINT, (heap.end >> REGION_SHIFT) + 1)?;
        Ok(Self {
            space: Space::new(shared)?,
            colours: ColourTable::new(pointer(colour_memory.start())),
            _colour_memory: colour_memory,
            second_cards: Table::new(heap.clone())?,
            fates: Table::new(heap.clone())?,
            tallies: Table::new(heap)?,
        })
    }

    #[inline(always)]
    pub fn shared(&self) -> &Shared {
        &self.space.shared
    }

    /// The cards that threads mark.
    #[inline(always)]
    pub fn cards(&self, epoch: Epoch) -> &BlockTable<AtomicU8> {
        if epoch.marks_second_cards { &self.second_cards } else { &self.space.cards }
    }

    /// The cards that they marked before the flip.
    pub fn earlier_cards(&self, epoch: Epoch) -> &BlockTable<AtomicU8> {
        if epoch.marks_second_cards { &self.space.cards } else { &self.second_cards }
    }

    pub fn card_table(&self, epoch: Epoch) -> CardTable {
        let heap = self.space.range();
        CardTable::new(self.cards(epoch).covering(heap.clone()).as_ptr(), heap.start)
    }

    pub fn dirty_cards(&self, epoch: Epoch, range: Range<usize>) {
        self.cards(epoch).covering(range).iter().for_each(|card| card.store(DIRTY, Relaxed));
    }

    #[inline]
    fn colour_entry(&self, address: usize) -> &AtomicU8 {
        assert!(address < self.space.range().end, "the address is outside the heap");
        // SAFETY: the table covers all addresses up to the heap's end, and `self` keeps it.
        unsafe { self.colours.at(address) }
    }

    #[inline]
    pub fn colour_at(&self, address: usize) -> u8 {
        self.colour_entry(address).load(Relaxed)
    }

    pub fn set_colour(&self, region: usize, colour: u8) {
        // Every store reads this table, so a line that need not change stays shared.
        if self.colour_at(region) != colour {
            self.colour_entry(region).store(colour, Relaxed);
        }
    }

    /// # Safety
    /// `address` is in the heap.
    #[inline(always)]
    pub unsafe fn fate_unchecked(&self, address: usize) -> Fate {
        // SAFETY: the caller's promise.
        Fate(unsafe { self.fates.at_unchecked(address) }.load(Relaxed))
    }

    pub fn fate(&self, address: usize) -> Fate {
        Fate(self.fates.at(address).load(Relaxed))
    }

    pub fn set_fate(&self, region: usize, fate: Fate) {
        self.fates.at(region).store(fate.0, Relaxed);
    }

    /// # Safety
    /// `address` is in the heap.
    #[inline(always)]
    pub unsafe fn tally(&self, address: usize) -> Tally {
        // SAFETY: the caller's promise.
        Tally(unsafe { self.tallies.at_unchecked(address) }.load(Relaxed))
    }

    /// # Safety
    /// `address` is in the heap, and the caller holds the baton.
    #[inline(always)]
    pub unsafe fn add_to_tally(&self, address: usize, kept: usize, moved: usize) {
        // SAFETY: the caller's promise.
        let tally = unsafe { self.tallies.at_unchecked(address) };
        tally.store(tally.load(Relaxed) + (kept | moved << 32) as u64, Relaxed);
    }

    pub fn take_tally(&self, region: usize) -> Tally {
        let entry = self.tallies.at(region);
        let tally = Tally(entry.load(Relaxed));
        entry.store(0, Relaxed);
        tally
    }
}
