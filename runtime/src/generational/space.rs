//! The tables that describe a heap of regions.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};

use tollgate_backends::card::{CardTable, DIRTY, HostCardBarriers};
use tollgate_backends::host::ObjectRef;

use crate::heap::Shared;
use crate::memory::{BLOCK_BYTES, Bitmap, BlockTable, REGION_BYTES, REGION_SHIFT, Table};
use crate::object::{Header, object_at};
use crate::trace::prefetch;

/// What a region is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub(crate) enum Use {
    Free,
    Old,
    /// Old, but still laid out as a young region: its start bits are set when they are first needed.
    Promoted,
    /// Receives young objects during a young collection, and is `Young` afterwards.
    Survivor,
    Young,
    /// Was `Young` when this collection began, and is `Old` afterwards: some object stays where it is.
    Kept,
}

impl Use {
    /// Whether a young collection takes objects out of such a region.
    #[inline(always)]
    pub fn is_young(self) -> bool {
        self >= Self::Young
    }

    pub fn is_old(self) -> bool {
        matches!(self, Self::Old | Self::Promoted)
    }
}

/// Every entry of a free region is zero.
pub(crate) struct Space {
    pub shared: Arc<Shared>,
    uses: Table<AtomicU8, REGION_SHIFT>,
    /// The object that starts in an earlier region and reaches into this one.
    overhangs: Table<AtomicUsize, REGION_SHIFT>,
    /// Where the objects of `Old` regions start.
    pub starts: Bitmap,
    pub cards: BlockTable<AtomicU8>,
}

impl Space {
    pub fn new(shared: Arc<Shared>) -> io::Result<Self> {
        let heap = shared.arena.range();
        Ok(Self {
            uses: Table::new(heap.clone())?,
            overhangs: Table::new(heap.clone())?,
            starts: Bitmap::new(heap.clone())?,
            // SAFETY: the arena has this memory for the cards, and `shared` keeps it.
            cards: unsafe { Table::over(shared.arena.cards(), heap) },
            shared,
        })
    }

    pub fn range(&self) -> Range<usize> {
        self.shared.arena.range()
    }

    /// The card mark for these cards.
    pub fn host_barriers(&self) -> HostCardBarriers {
        let cards = CardTable::new(crate::memory::pointer(self.shared.arena.cards()), self.range().start);
        HostCardBarriers { encoding: self.shared.arena.encoding, cards }
    }

    #[inline]
    pub fn use_at(&self, address: usize) -> Use {
        // SAFETY: only `set_use` and zeroing write the table.
        unsafe { std::mem::transmute(self.uses.at(address).load(Relaxed)) }
    }

    /// # Safety
    /// `object` is in the heap.
    #[inline(always)]
    pub unsafe fn use_of(&self, object: ObjectRef) -> Use {
        // SAFETY: the caller's promise, and as in `use_at`.
        unsafe { std::mem::transmute(self.uses.at_unchecked(object.address()).load(Relaxed)) }
    }

    /// Sets the use of each region that `range` touches.
    pub fn set_use(&self, range: Range<usize>, new: Use) {
        self.uses.covering(range).iter().for_each(|entry| entry.store(new as u8, Relaxed));
    }

    pub fn dirty_cards(&self, range: Range<usize>) {
        self.cards.covering(range).iter().for_each(|card| card.store(DIRTY, Relaxed));
    }

    /// Stands in for the card marks of a new object. Only a collection while it was being zeroed makes it old.
    pub fn dirty_if_old(&self, object: ObjectRef, bytes: usize) {
        if !self.use_at(object.address()).is_young() {
            self.dirty_cards(object.address()..object.address() + bytes);
        }
    }

    /// The old regions in a range of whole regions.
    pub fn old_regions(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        range.step_by(REGION_BYTES).filter(|&region| self.use_at(region).is_old())
    }

    /// Makes a `Promoted` region `Old`. No other thread may be using the start bits.
    pub fn note_starts(&self, region: usize) {
        if self.use_at(region) == Use::Promoted {
            // SAFETY: no thread allocates in an old region, and its objects are in the heap.
            unsafe { self.objects_end_to_end(region).for_each(|object| _ = self.starts.insert(object.address())) };
            self.set_use(region..region + REGION_BYTES, Use::Old);
        }
    }

    /// Forgets the object that reached into a region, if it has lost its start bit.
    pub fn forget_dead_overhang(&self, region: usize) {
        if self.overhang(region).is_some_and(|object| !self.starts.contains(object.address())) {
            self.forget_overhang(region);
        }
    }

    pub fn overhang(&self, region: usize) -> Option<ObjectRef> {
        ObjectRef::from_address(self.overhangs.at(region).load(Relaxed))
    }

    /// Notes the object that covers `extent` in each region that it reaches into.
    pub fn set_overhangs(&self, extent: Range<usize>) {
        self.overhangs.covering(extent.clone())[1..].iter().for_each(|entry| entry.store(extent.start, Relaxed));
    }

    pub fn forget_overhang(&self, region: usize) {
        self.overhangs.at(region).store(0, Relaxed);
    }

    /// Zeroes every entry for a range of whole regions, which makes them free.
    ///
    /// # Safety
    /// No other thread uses those entries meanwhile.
    pub unsafe fn reset(&self, regions: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe {
            if regions.len() > REGION_BYTES || self.use_at(regions.start) != Use::Young {
                self.starts.clear(regions.clone());
            }
            self.uses.clear(regions.clone());
            self.overhangs.clear(regions.clone());
            self.cards.clear(regions);
        }
    }

    /// The objects that start in a region that is laid out as a young one. The next is found only when it is asked for.
    ///
    /// # Safety
    /// No thread is allocating there, and each object has a good header by the time that the next is asked for.
    pub unsafe fn objects_end_to_end(&self, region: usize) -> impl Iterator<Item = ObjectRef> {
        let mut previous: Option<ObjectRef> = None;
        let starts_with_object = self.overhang(region).is_none();
        std::iter::from_fn(move || {
            // SAFETY: the caller's promise; after each object comes another, a zero word or the region's end.
            unsafe {
                let address = previous.map_or(region, |object| {
                    let (header, shape) = self.shared.types.describe(object);
                    object.address() + shape.size(header)
                });
                prefetch(address + 2 * BLOCK_BYTES);
                let object = (starts_with_object && address < region + REGION_BYTES).then(|| object_at(address));
                previous = Some(object.filter(|&object| Header::of(object).0 != 0)?);
                previous
            }
        })
    }
}
