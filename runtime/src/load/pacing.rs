//! When a cycle starts, what it copies, and how fast threads may allocate meanwhile.

use super::pool::{AGES, EDEN, OLD, SURVIVOR};
use super::tables::Scope;
use super::tracer::Progress;
use crate::memory::REGION_BYTES;

/// Enough to hide the fixed cost of a cycle.
const MIN_EDEN: usize = 2 << 20;
/// Up to here two edens fit a shared cache. Beyond it allocation slows down, so growth must save more.
const CACHED_EDEN: usize = 8 << 20;
const MAX_EDEN: usize = 256 << 20;
/// Eden leaves the rest of the free space for copies, and for what is allocated during its cycle.
const EDEN_PERCENT: usize = 45;
/// The same while young cycles are skipped. Little is copied then.
const WHOLE_EDEN_PERCENT: usize = 70;
const CRAMPED_EDEN_DIVISOR: usize = 4;
/// A whole cycle starts when old regions have taken this much of the room that the last one left.
const OLD_GROWTH_PERCENT: usize = 60;
/// Regions are chosen for copying in rounds, the sparsest first. One that is expected to be fuller stays in place.
/// The last round is only for a cramped heap.
const SPARSE_PERCENTS: [usize; 5] = [20, 45, 58, 70, FULLEST_PERCENT];
pub(super) const FULLEST_PERCENT: usize = 85;
/// With more live data than this, a program would do little but collect.
const MAX_LIVE_PERCENT: usize = 92;
/// While new objects are promoted at once, one cycle in so many checks that this still pays.
const PROBE_INTERVAL: usize = 8;
/// The cost of an edge or a card, in bytes allocated.
const EDGE_COST: usize = 32;
const CARD_COST: usize = 128;

/// How the small objects of one age fared in a cycle.
#[derive(Clone, Copy, Default)]
pub(super) struct Survival {
    before: usize,
    /// The part of `before` that was in regions where anything survived.
    occupied: usize,
    after: usize,
}

impl Survival {
    pub fn add(&mut self, before: usize, after: usize) {
        self.before += before;
        self.occupied += if after == 0 { 0 } else { before };
        self.after += after;
    }

    fn percent(self) -> usize {
        self.after * 100 / self.before.max(1)
    }

    /// Regions that die whole cost nothing either way, so they have no say in whether to copy.
    fn percent_where_any(self) -> usize {
        self.after * 100 / self.occupied.max(1)
    }
}

/// What a cycle found.
#[derive(Default)]
pub(super) struct Outcome {
    pub progress: Progress,
    pub cards: usize,
    pub ages: [Survival; AGES],
}

/// What a cycle that is about to start expects.
pub(super) struct Forecast {
    /// For each age, the share of a region's contents that is live still.
    pub percents: [usize; AGES],
    pub promotes_eden: bool,
}

pub(super) struct Pacing {
    capacity: usize,
    stress: bool,
    cycles: usize,
    eden_wanted: usize,
    /// The last measurement of each age.
    ages: [Survival; AGES],
    /// What the last young cycle reached, and the last whole one.
    young_live: usize,
    live: usize,
    /// The garbage that the last whole cycle left in regions that could be emptied.
    pub stranded: usize,
    /// The size of the old regions that calls for a whole cycle.
    whole_at: usize,
    /// So much survives that young cycles would only add work, so every cycle is a whole one.
    skips_young: bool,
    /// What may be allocated during this cycle, what it is expected to reach, and the most that it can.
    headroom: usize,
    expected: usize,
    condemned: usize,
}

impl Pacing {
    pub fn new(capacity: usize, stress: bool) -> Self {
        Self {
            capacity,
            stress,
            cycles: 0,
            eden_wanted: if stress { 0 } else { MIN_EDEN },
            ages: Default::default(),
            young_live: 0,
            live: 0,
            stranded: 0,
            whole_at: capacity / 100 * OLD_GROWTH_PERCENT,
            skips_young: false,
            headroom: 0,
            expected: 1,
            condemned: 1,
        }
    }

    /// The most that a thread's buffer holds.
    pub fn buffer_bytes(&self) -> usize {
        if self.stress { self.eden_wanted } else { REGION_BYTES }
    }

    pub fn due(&self, allocated: usize, bytes: usize, free: usize, old: usize) -> Option<Scope> {
        let room = free + allocated;
        let is_cramped = self.is_cramped(room);
        let share = |percent: usize| room / 100 * percent / if is_cramped { CRAMPED_EDEN_DIVISOR } else { 1 };
        let eden = if self.skips_young { share(WHOLE_EDEN_PERCENT) } else { share(EDEN_PERCENT).min(self.eden_wanted) };
        let is_whole = self.skips_young || is_cramped || old > self.whole_at || (self.stress && self.cycles % 3 == 2);
        (allocated > 0 && allocated + bytes > eden).then_some(if is_whole { Scope::Whole } else { Scope::Young })
    }

    /// Whether the live data would be too much with `bytes` more, as far as the last whole cycle knows.
    pub fn is_full(&self, bytes: usize) -> bool {
        (self.live + bytes) * 100 > self.capacity * MAX_LIVE_PERCENT
    }

    /// Garbage among old objects is freed only by copying them. While it outweighs the free space, that goes to copies.
    fn is_cramped(&self, free: usize) -> bool {
        self.stranded > free
    }

    fn favours_copies(&self, scope: Scope, free: usize) -> bool {
        scope == Scope::Whole && self.is_cramped(free)
    }

    fn reserve(&self) -> usize {
        self.capacity / 32
    }

    pub fn can_spare(&self, bytes: usize, free: usize) -> bool {
        !self.is_full(0) && bytes.next_multiple_of(REGION_BYTES) + self.reserve() <= free
    }

    /// The fullest region that each round chooses, and how much a cycle may plan to copy into `free` bytes.
    pub fn appetite(&self, scope: Scope, free: usize) -> (&'static [usize], usize) {
        if self.favours_copies(scope, free) {
            (&SPARSE_PERCENTS, free / 8 * 7)
        } else {
            (&SPARSE_PERCENTS[..4], free / 2)
        }
    }

    pub fn forecast(&self) -> Forecast {
        if self.stress {
            // The periods share no factor with each other or with that of whole cycles, so every mix comes up.
            let percents = [5, 7, 11].map(|period| if self.cycles % period == period - 1 { 100 } else { 0 });
            return Forecast { percents, promotes_eden: self.cycles % 4 == 3 };
        }
        // Ageing pays unless much survives, and nearly all of that survives again.
        let is_lasting = self.ages[EDEN].percent() >= 10 && self.ages[SURVIVOR].percent() >= 75;
        let mut percents = self.ages.map(Survival::percent_where_any);
        if self.ages[OLD].before == 0 {
            percents[OLD] = 50;
        }
        let promotes_eden = self.skips_young || (is_lasting && !self.cycles.is_multiple_of(PROBE_INTERVAL));
        Forecast { percents, promotes_eden }
    }

    /// Shares the free space between a cycle that expects to copy `planned` bytes and the threads, so that neither can
    /// leave the other with none unless the heap is cramped. Gives the cycle's share.
    pub fn start(&mut self, scope: Scope, condemned: usize, planned: usize, free: usize) -> usize {
        let last = if scope == Scope::Whole { self.live } else { self.young_live };
        self.condemned = condemned.max(1);
        self.expected = (last + last / 4).clamp(condemned / 4, condemned).max(1);
        let for_copies = ((planned + planned / 4).max(free / 8) + self.reserve() + 2 * REGION_BYTES).min(free);
        let for_copies = if self.favours_copies(scope, free) { free } else { for_copies };
        self.headroom = free - for_copies;
        if self.stress {
            // Each small buffer takes a region, so a thread does not get far ahead.
            self.headroom = self.headroom.min(16 * self.eden_wanted);
        }
        for_copies
    }

    /// What threads may have allocated since the flip, now that the trace has reached `traced` bytes. Past the first
    /// part they go at its pace, so they wait often and briefly. The last part is for a trace that is longer than expected.
    pub fn allowance(&self, traced: usize) -> usize {
        let part = |percent: usize, of: usize| self.headroom / 100 * percent / 1024 * (traced.min(of) * 1024 / of);
        self.headroom / 2 + part(40, self.expected) + part(10, self.condemned)
    }

    pub fn end(&mut self, scope: Scope, allocated: usize, outcome: &Outcome, old: usize) {
        self.cycles += 1;
        for (known, &new) in self.ages.iter_mut().zip(&outcome.ages).filter(|(_, new)| new.before != 0) {
            *known = new;
        }
        let cost = outcome.progress.edges * EDGE_COST + outcome.cards * CARD_COST;
        match scope {
            Scope::Young => self.young_live = outcome.progress.bytes,
            Scope::Whole => self.after_whole(outcome.progress.bytes, old),
        }
        if self.stress {
            // The interval grows with the cost of a cycle and with their number, so that a long program still ends.
            self.eden_wanted = (self.cycles + (cost + self.live) / 16).next_multiple_of(size_of::<u64>());
        } else if scope == Scope::Young {
            let per_mille = cost * 1000 / allocated.max(1);
            let (shrink_below, grow_from) = if self.eden_wanted < CACHED_EDEN { (2, 10) } else { (10, 80) };
            if per_mille >= grow_from && allocated * 2 > self.eden_wanted {
                self.eden_wanted = (self.eden_wanted * 2).min(MAX_EDEN);
            } else if per_mille < shrink_below {
                self.eden_wanted = (self.eden_wanted - self.eden_wanted / 8).max(MIN_EDEN);
            }
            self.skips_young = allocated * 2 > CACHED_EDEN && self.is_whole_cheaper(cost, allocated, outcome, old);
        } else {
            // Young cycles pay again once the new objects that survive are few, or a small part of the work.
            let eden = outcome.ages[EDEN];
            self.skips_young &= eden.percent() >= 10 && eden.after * 3 >= outcome.progress.bytes;
        }
    }

    /// Compares a young cycle that had this cost with whole cycles alone, for each byte allocated.
    fn is_whole_cheaper(&self, cost: usize, allocated: usize, outcome: &Outcome, old: usize) -> bool {
        let live = (self.live + outcome.progress.bytes).max(old / 2) as f64;
        let cost_of_a_byte = (outcome.progress.edges * EDGE_COST) as f64 / outcome.progress.bytes.max(1) as f64;
        let whole = live * cost_of_a_byte / (self.capacity as f64 - live).max(1.0);
        // What a young cycle promotes brings the next whole one nearer too.
        let survival = outcome.ages[EDEN].percent();
        survival >= 25
            && cost as f64 / allocated as f64
                > whole * (1.0 - survival as f64 / 100.0) * 100.0 / WHOLE_EDEN_PERCENT as f64
    }

    /// Notes that `live` bytes are live, and that the old regions take `old`.
    pub fn after_whole(&mut self, live: usize, old: usize) {
        let grown = |from: usize, percent: usize| from + self.capacity.saturating_sub(from) / 100 * percent;
        // Garbage among the live objects brings the next one forward, since that will copy them out.
        (self.live, self.whole_at) = (live, grown(live, OLD_GROWTH_PERCENT).max(grown(old, OLD_GROWTH_PERCENT / 3)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: usize = 1 << 20;

    #[test]
    fn a_cramped_heap_spends_its_free_space_on_copies() {
        let plan = |stranded| {
            let mut pacing = Pacing { stranded, ..Pacing::new(100 * MB, false) };
            (pacing.due(MB, 8, 3 * MB, 50 * MB), pacing.start(Scope::Whole, 90 * MB, 0, 4 * MB) == 4 * MB)
        };
        assert_eq!([plan(3 * MB), plan(5 * MB)], [(None, false), (Some(Scope::Whole), true)]);
    }
}
