//! Which cards refer into the regions that wait to be evacuated.
//!
//! Those regions are in groups, and each card has a bit for each group. The worker first scans the whole old space.
//! After that a reference into a group can appear only on a dirty card or in a promoted object, so each pause hands
//! the worker those. A group is evacuated only when the worker has caught up.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU32};

use tollgate_backends::host::ObjectRef;
use tollgate_backends::sync::fence;

use crate::generational::{Found, Space, scan_cards, take_dirty_cards};
use crate::memory::{BLOCK_BYTES, BlockTable, REGION_BYTES, REGION_SHIFT, Table};
use crate::object::{Class, object_at};
use crate::steps::Step;
use crate::threads::World;
use crate::trace::{Refs, prefetch, slots, with_bit_instructions, with_refs};

pub(super) const MAX_GROUPS: usize = 31;
/// The bit of a card that is in `stale_cards`.
const STALE: u32 = 1 << MAX_GROUPS;
const CARDS_PER_REGION: usize = REGION_BYTES / BLOCK_BYTES;

// How far a region has come.
const UNSEEN: u8 = 0;
const QUEUED: u8 = 1;
const SCANNED: u8 = 2;

/// Old regions that one pause empties.
#[derive(Default)]
pub(super) struct Group {
    pub regions: Vec<usize>,
    pub live: usize,
}

/// Every table is zero while no group waits.
pub(super) struct Remembered {
    groups: VecDeque<Group>,
    /// The bit of each region's group.
    group_bits: Table<AtomicU32, REGION_SHIFT>,
    /// For each card, the groups that a slot on it may refer into.
    cards: BlockTable<AtomicU32>,
    progress: Table<AtomicU8, REGION_SHIFT>,
    queued_regions: Vec<usize>,
    stale_cards: Vec<usize>,
    /// It holds every entry that is not zero.
    used: Range<usize>,
}

impl Remembered {
    pub fn new(space: &Space) -> io::Result<Self> {
        let heap = || space.range();
        Ok(Self {
            groups: VecDeque::new(),
            group_bits: Table::new(heap())?,
            cards: Table::new(heap())?,
            progress: Table::new(heap())?,
            queued_regions: Vec::new(),
            stale_cards: Vec::new(),
            used: heap().start..heap().start,
        })
    }

    pub fn next_group(&self) -> Option<&Group> {
        self.groups.front()
    }

    /// How much is queued or stale.
    pub fn backlog_bytes(&self) -> usize {
        self.queued_regions.len() * REGION_BYTES + self.stale_cards.len() * BLOCK_BYTES
    }

    /// Starts to look for references into `groups`, of which there is at least one.
    pub fn begin(&mut self, space: &Space, used: Range<usize>, groups: Vec<Group>) {
        for (index, group) in groups.iter().enumerate() {
            group.regions.iter().for_each(|&region| self.group_bits.at(region).store(1 << index, Relaxed));
        }
        self.groups = groups.into();
        self.queue_new_regions(space, used);
    }

    /// Forgets all groups.
    pub fn end(&mut self) {
        // SAFETY: the tables are this set's own, which is borrowed mutably.
        unsafe {
            self.group_bits.clear(self.used.clone());
            self.cards.clear(self.used.clone());
            self.progress.clear(self.used.clone());
        }
        self.used.end = self.used.start;
        self.groups.clear();
        self.queued_regions.clear();
        self.stale_cards.clear();
    }

    /// Before a collection cleans the cards: notes the dirty ones, and the region that it may add objects to.
    pub fn before_collection(&mut self, _stopped: &World<'_>, space: &Space, promotion_region: Option<usize>) {
        promotion_region.inspect(|&region| self.forget_scan(region));
        let mut dirty = Vec::new();
        for region in self.used.clone().step_by(REGION_BYTES) {
            if self.progress.at(region).load(Relaxed) == SCANNED {
                // SAFETY: the world is stopped.
                unsafe { take_dirty_cards(&space.cards, region, &mut dirty) };
            }
        }
        for card in dirty {
            space.dirty_cards(card..card + BLOCK_BYTES);
            if self.add_bits(card, STALE) & STALE == 0 {
                self.stale_cards.push(card);
            }
        }
    }

    /// After a collection: queues the old regions that it has made or added to.
    pub fn queue_new_regions(&mut self, space: &Space, used: Range<usize>) {
        for region in space.old_regions(used.clone()) {
            if self.progress.at(region).load(Relaxed) == UNSEEN {
                self.progress.at(region).store(QUEUED, Relaxed);
                self.queued_regions.push(region);
            }
        }
        self.used = used;
    }

    /// Gives the next group, with the card of every reference into it dirty. The set had caught up when this pause began.
    pub fn take_group(&mut self, _stopped: &World<'_>, space: &Space) -> Option<Group> {
        let group = self.groups.pop_front()?;
        let bit = self.group_bits.at(group.regions[0]).load(Relaxed);
        for region in space.old_regions(self.used.clone()) {
            let cards = self.cards.covering(region..region + REGION_BYTES);
            // SAFETY: the entries are this set's own, which is borrowed mutably.
            let cards = unsafe { &*cards.as_ptr().cast::<[u32; CARDS_PER_REGION]>() };
            if cards.iter().fold(0, |any, bits| any | bits) & bit != 0 {
                let marked = (region..).step_by(BLOCK_BYTES).zip(cards).filter(|&(_, bits)| bits & bit != 0);
                marked.for_each(|(card, _)| space.dirty_cards(card..card + BLOCK_BYTES));
            }
        }
        for &region in &group.regions {
            self.group_bits.at(region).store(0, Relaxed);
            self.forget_scan(region);
        }
        Some(group)
    }

    fn forget_scan(&self, region: usize) {
        if self.progress.at(region).load(Relaxed) == SCANNED {
            self.progress.at(region).store(UNSEEN, Relaxed);
        }
    }

    /// Scans up to `bytes` bytes of what is queued or stale. Says whether it has caught up.
    pub fn advance(&mut self, space: &Space, bytes: usize) -> bool {
        with_refs!(space.shared.arena.encoding, |refs| with_bit_instructions(
            #[inline(always)]
            || self.advance_with(refs, space, bytes / BLOCK_BYTES)
        ));
        self.backlog_bytes() == 0
    }

    #[inline(always)]
    fn advance_with<R: Refs>(&mut self, refs: R, space: &Space, mut budget: usize) {
        while budget >= CARDS_PER_REGION
            && let Some(region) = self.queued_regions.pop()
        {
            self.scan_region(refs, space, region);
            space.shared.reached(Step::Remembering);
            budget -= CARDS_PER_REGION;
        }
        let mut cards = self.stale_cards.split_off(self.stale_cards.len().saturating_sub(budget));
        cards.retain(|&card| {
            let bits = self.cards.at(card);
            bits.store(bits.load(Relaxed) & !STALE, Relaxed);
            // Otherwise its region has been evacuated since, or is about to be scanned as a whole.
            self.progress.at(card).load(Relaxed) == SCANNED
        });
        scan_cards::<R>(space, &cards, &mut |found| match found {
            // SAFETY: these are slots of an old object, and no pause is under way but the caller's.
            Found::Strong(slots) => unsafe { self.scan_slots(refs, slots) },
            // SAFETY: the same.
            Found::WeakHolder(holder) => unsafe { self.scan_object(refs, space, holder, 0..usize::MAX) },
        });
    }

    #[inline(always)]
    fn scan_region(&self, refs: impl Refs, space: &Space, region: usize) {
        let extent = region..region + REGION_BYTES;
        space.note_starts(region);
        // SAFETY: start bits and overhangs name objects, and no pause is under way but the caller's.
        unsafe {
            space.overhang(region).inspect(|&object| self.scan_object(refs, space, object, extent.clone()));
            for address in space.starts.addresses(extent.clone()) {
                prefetch(address + 4 * BLOCK_BYTES);
                self.scan_object(refs, space, object_at(address), extent.clone());
            }
        }
        self.progress.at(region).store(SCANNED, Relaxed);
    }

    /// Scans those of an object's slots, of either strength, that lie `within` a range, and all of a struct that starts
    /// there. A store to that dirties only its first card, which no pause notes until that card's region is scanned.
    #[inline(always)]
    unsafe fn scan_object<R: Refs>(&self, refs: R, space: &Space, object: ObjectRef, within: Range<usize>) {
        // SAFETY: the caller gives an object.
        unsafe {
            let (header, shape) = space.shared.types.describe(object);
            let strong = slots(object, shape.strong(header, R::BYTES));
            let end = strong.end + shape.weak(R::BYTES).len();
            let is_whole = shape.class == Class::Struct && object.address() >= within.start;
            self.scan_slots(refs, strong.start.max(within.start)..if is_whole { end } else { end.min(within.end) });
        }
    }

    #[inline(always)]
    unsafe fn scan_slots<R: Refs>(&self, refs: R, slots: Range<usize>) {
        // A large object may have been zeroed since the last pause.
        fence(Acquire);
        let mut slot = slots.start;
        while slot < slots.end {
            // SAFETY: the caller gives slots, and they hold addresses in the heap.
            let bit = unsafe {
                refs.load(slot).map_or(0, |target| self.group_bits.at_unchecked(target.address()).load(Relaxed))
            };
            if bit != 0 {
                self.add_bits(slot, bit);
            }
            slot += R::BYTES;
        }
    }

    /// Gives the card's bits as they were.
    #[inline(always)]
    fn add_bits(&self, address: usize, bits: u32) -> u32 {
        let card = self.cards.at(address);
        let old = card.load(Relaxed);
        card.store(old | bits, Relaxed);
        old
    }
}

#[cfg(all(test, not(feature = "model-check")))]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::generational::Use;
    use crate::{Decorators, FieldKind, Heap, HeapConfig};

    /// The card of a struct's field is its header's, and the worker may stop between that region and the field's.
    #[test]
    fn a_store_to_a_struct_that_is_half_scanned_is_remembered() {
        let heap = Heap::new(&HeapConfig { collector: "satb".into(), ..HeapConfig::default() }).unwrap();
        let fields = REGION_BYTES / heap.encoding().ref_bytes() + 1;
        let (wide, mut mutator) = (heap.define_struct(&vec![FieldKind::Ref; fields]).unwrap(), heap.attach());
        let target = mutator.new_string(b"in a group").unwrap().root();
        let holder = mutator.new_struct(&wide).unwrap().root();
        let [target_at, holder_at] = [target, holder].map(|local| mutator.get(local).unwrap().object().address());
        let group = target_at - target_at % REGION_BYTES;
        let (last, used) = (wide.field(fields - 1), group..holder_at + 2 * REGION_BYTES);

        // These tables share only their cards with the heap's own.
        let space = Space::new(Arc::clone(&heap.shared)).unwrap();
        space.set_use(used.clone(), Use::Promoted);
        space.set_overhangs(holder_at..holder_at + wide.size());
        let mut remembered = Remembered::new(&space).unwrap();
        remembered.begin(&space, used.clone(), vec![Group { regions: vec![group], live: 0 }]);
        assert!(!remembered.advance(&space, REGION_BYTES));
        mutator.get(holder).unwrap().field(last).store_ref(mutator.get(target), Decorators::PLAIN);
        drop(mutator);

        let world = heap.shared.stop_world();
        remembered.before_collection(&world, &space, None);
        // SAFETY: the world is stopped.
        unsafe { space.cards.clear(used) };
        assert!(remembered.advance(&space, usize::MAX));
        remembered.take_group(&world, &space);
        assert_eq!(space.cards.at(holder_at + last.offset()).load(Relaxed), tollgate_backends::card::DIRTY);
    }
}
