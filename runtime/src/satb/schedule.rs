//! When a cycle starts, how much it evacuates, and when a heap is too full for cycles to pay.
//!
//! *Room* is what the old space leaves of the heap.

use super::sweep::Appetite;
use crate::generational::{Kind, Pacing};
use crate::memory::REGION_BYTES;

/// A pause copies no more than this out of old regions, unless the heap is very large.
const GROUP_BYTES: usize = 8 << 20;
/// A fuller region is not worth emptying.
const MOST_LIVE_PERCENT: usize = 85;
/// Where the young space is promoted unseen, an evacuation must copy it after all. So it waits for an eden this small.
pub(super) const EDEN_BEFORE_EVACUATION: usize = 1 << 20;
/// A cycle that is not yet needed still runs once the program has allocated this many times what it may have to mark,
/// if the old space has grown. So a large limit does not mean that garbage and dead weak targets stay for long.
const AMORTISATION: usize = 16;
const LEAST_GROWTH: usize = 512 << 10;
/// Under stress, a full collection breaks into the cycle that follows this many.
const CYCLES_BETWEEN_STRESS_COLLECTIONS: u64 = 4;

#[derive(Default)]
pub(super) struct Schedule {
    heap: usize,
    stress: bool,
    /// A cycle starts when the room is less than this.
    threshold: usize,
    /// What the last cycle or compaction found, and the room that it left.
    live: usize,
    room_at_end: usize,
    /// Since then.
    allocated: usize,
    /// The heap is so full that it is left to fill up, and is then compacted.
    is_crowded: bool,
    cycles_since_compaction: u64,
    room_at_start: usize,
    /// By this cycle.
    gained: usize,
}

impl Schedule {
    pub fn new(heap: usize, stress: bool) -> Self {
        Self { heap, stress, threshold: heap / 2, room_at_end: heap, ..Self::default() }
    }

    pub fn is_crowded(&self) -> bool {
        self.is_crowded
    }

    /// The free bytes that are kept back for an evacuation to copy into.
    pub fn reserve(&self) -> usize {
        if self.is_crowded { 0 } else { self.heap / 32 }
    }

    /// Whether an idle collector should start a cycle, after a collection that made `pacing`'s plan.
    pub fn wants_cycle(&self, pacing: &Pacing, room: usize) -> bool {
        let growth = self.room_at_end.saturating_sub(room);
        let is_needed = room < self.threshold || pacing.plan.kind == Kind::Full;
        let would_widen_eden = pacing.is_cramped() && growth > (2 * self.live).max(self.heap / 8);
        let is_cheap =
            growth >= LEAST_GROWTH.max(self.live / 8) && self.allocated >= AMORTISATION * (self.live + growth);
        !self.is_crowded && (self.stress || is_needed || would_widen_eden || is_cheap)
    }

    pub fn count_allocation(&mut self, bytes: usize) {
        self.allocated += bytes;
    }

    pub fn cycle_began(&mut self, room: usize) {
        (self.room_at_start, self.gained) = (room, 0);
    }

    pub fn gain(&mut self, bytes: usize) {
        self.gained += bytes;
    }

    /// Sparse regions go on emptying by themselves, so only as many are evacuated as give the next cycle enough room.
    pub fn appetite(&self, live: usize) -> Appetite {
        let worthwhile_bytes = self.heap / 16;
        if self.stress {
            let group_bytes = REGION_BYTES.max(live / 4);
            return Appetite { wanted_bytes: usize::MAX, most_percent: 100, worthwhile_bytes, group_bytes };
        }
        let wanted_room = (self.heap - live) / 4 * 3;
        Appetite {
            wanted_bytes: wanted_room.saturating_sub(self.room_at_start + self.gained),
            most_percent: MOST_LIVE_PERCENT,
            worthwhile_bytes,
            group_bytes: GROUP_BYTES.max(self.heap / 256).min(self.reserve()),
        }
    }

    pub fn cycle_ended(&mut self, room: usize, live: usize) {
        let room_but_for_growth = self.room_at_start + self.gained;
        let growth = room_but_for_growth.saturating_sub(room);
        self.threshold = (growth / 2 * 3 + self.heap / 16).clamp(room / 3, room - room / 16);
        (self.live, self.room_at_end, self.allocated) = (live, room, 0);
        self.is_crowded = room_but_for_growth < self.heap / 8;
        self.cycles_since_compaction += 1;
    }

    pub fn compacted(&mut self, room: usize) {
        (self.live, self.room_at_end, self.allocated) = (self.heap - room, room, 0);
        (self.threshold, self.is_crowded, self.cycles_since_compaction) = (room / 2, room < self.heap / 5, 0);
    }

    /// Fits a new plan, which was made for a collector with only full collections, to the cycle. While groups wait,
    /// `backlog` is how much the worker has to scan, and eden is small enough for all of it to be copied with a group.
    pub fn amend(&self, pacing: &mut Pacing, room: usize, backlog: Option<usize>) {
        if pacing.plan.kind == Kind::Full {
            if self.is_crowded || (self.stress && self.cycles_since_compaction >= CYCLES_BETWEEN_STRESS_COLLECTIONS) {
                return;
            }
            pacing.plan.kind = pacing.young_kind();
            pacing.plan.eden_bytes = pacing.plan.eden_bytes.min(room / 2);
        }
        let Some(backlog) = backlog else { return };
        let plan = &mut pacing.plan;
        plan.eden_bytes = plan.eden_bytes.min(room.saturating_sub(self.reserve()) / 5 * 2);
        if plan.kind == Kind::PromoteAll {
            plan.eden_bytes = plan.eden_bytes.min((backlog / 8).max(EDEN_BEFORE_EVACUATION));
        }
    }
}
