//! When to collect, and how. It counts work and never reads a clock, so one thread's collections always fall alike.

use super::compact::Compaction;
use crate::memory::REGION_BYTES;

/// Eden starts within a core's own cache.
const MIN_EDEN: usize = 512 << 10;
/// Up to here eden fits a shared cache. Beyond it allocation slows down, so growth must save more.
const CACHED_EDEN: usize = 16 << 20;
const MAX_EDEN: usize = 256 << 20;
const MAX_TENURING_AGE: u8 = 3;
const MAX_BLIND_RUN: usize = 128;

// Costs, in bytes copied.
const CARD_COST: usize = 128;
const ROOT_COST: usize = 16;
/// Reading the cards of this many bytes costs one.
const SWEPT_FOR_ONE: usize = 16 << 10;
const OTHER_THREAD_COST: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Young,
    /// Nearly all survives, so the young regions become old unseen.
    PromoteAll,
    Full,
}

/// How much to allocate, and what to do then.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub eden_bytes: usize,
    /// The most that a thread's buffer holds.
    pub buffer_bytes: usize,
    pub kind: Kind,
    /// An object that has survived this many young collections is promoted by the next.
    pub tenuring_age: u8,
}

/// What a young collection found.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Survival {
    /// Since the collection before.
    pub allocated: usize,
    /// Of the objects that survived, but for large ones.
    pub bytes: usize,
    pub still_young: usize,
    /// How many were copied.
    pub objects: u64,
    pub cards: usize,
    /// The bytes of heap whose cards were read to find the dirty ones.
    pub swept: usize,
    pub roots: usize,
}

pub(crate) struct Pacing {
    pub plan: Plan,
    stress: bool,
    collections: usize,
    eden_wanted: usize,
    last: Survival,
    /// How many more times to promote all before survival is measured again, and how many times the last run had.
    blind_left: usize,
    blind_run: usize,
    /// How many young collections in a row were cheap enough for a smaller eden.
    cheap_run: usize,
    pub live_after_full: usize,
    free_after_full: usize,
}

impl Pacing {
    pub fn new(heap_bytes: usize, stress: bool) -> Self {
        let mut pacing = Self {
            plan: Plan { eden_bytes: 0, buffer_bytes: REGION_BYTES, kind: Kind::Young, tenuring_age: 1 },
            stress,
            collections: 0,
            eden_wanted: MIN_EDEN,
            last: Survival::default(),
            blind_left: 0,
            blind_run: 0,
            cheap_run: 0,
            live_after_full: 0,
            free_after_full: heap_bytes,
        };
        pacing.replan(heap_bytes, 1);
        pacing
    }

    pub fn after_young(&mut self, survival: Survival, threads: usize) {
        self.last = survival;
        let cost =
            survival.bytes + survival.cards * CARD_COST + survival.roots * ROOT_COST + survival.swept / SWEPT_FOR_ONE;
        let percent_of_eden = |bytes: usize| bytes * 100 / survival.allocated.max(1);
        let percent = percent_of_eden(cost + threads.saturating_sub(1) * OTHER_THREAD_COST);

        let grow_from = if self.eden_wanted < CACHED_EDEN { 2 } else { 10 };
        let cheap =
            if self.eden_wanted <= CACHED_EDEN { cost * 400 < survival.allocated && percent == 0 } else { percent < 2 };
        self.cheap_run = if cheap { self.cheap_run + 1 } else { 0 };
        // Promoting all saves this cost, and leaves the garbage to full collections.
        let garbage = survival.allocated.saturating_sub(survival.bytes);
        let blind_cost = garbage / 2 * 3 / 100 * (self.live_after_full * 100 / self.free_after_full.max(1));
        let go_blind = percent_of_eden(cost) >= 60 && cost > blind_cost && self.eden_wanted >= CACHED_EDEN / 2;
        self.blind_run = if go_blind { (self.blind_run * 4).clamp(2, MAX_BLIND_RUN) } else { 0 };
        self.blind_left = self.blind_run;
        if go_blind {
            self.eden_wanted = CACHED_EDEN / 2;
        } else if percent >= grow_from && self.plan.eden_bytes == self.eden_wanted {
            let factor = if percent >= 25 && self.eden_wanted < CACHED_EDEN / 2 { 4 } else { 2 };
            self.eden_wanted = (self.eden_wanted * factor).min(MAX_EDEN);
        } else if self.cheap_run >= 2 {
            // A phase in which nothing survives may be short, so eden hurries back into the cache.
            let factor = if cost * 1000 < survival.allocated { 32 } else { 2 };
            self.eden_wanted = (self.eden_wanted / factor).max(MIN_EDEN);
            self.cheap_run = 0;
        }

        // Ageing pays while few survive. When many do, copying them again costs more than promoting some garbage.
        self.plan.tenuring_age = match percent_of_eden(survival.bytes) {
            50.. => 0,
            _ if percent_of_eden(survival.still_young) >= 3 => 1,
            _ => (self.plan.tenuring_age + 1).min(MAX_TENURING_AGE),
        };
    }

    pub fn after_promoting_all(&mut self) {
        self.blind_left = self.blind_left.saturating_sub(1);
    }

    pub fn after_full(&mut self, compaction: &Compaction, free_bytes: usize) {
        self.last.roots = compaction.roots;
        self.after_reclaiming_old(compaction.live_bytes, free_bytes);
    }

    pub fn after_reclaiming_old(&mut self, live_bytes: usize, free_bytes: usize) {
        (self.live_after_full, self.free_after_full) = (live_bytes, free_bytes);
        self.blind_left = 0;
    }

    /// Goes on promoting all: something other than a young collection has shown that nearly all survives.
    pub fn stay_blind(&mut self) {
        (self.blind_run, self.blind_left) = (MAX_BLIND_RUN, MAX_BLIND_RUN);
    }

    /// Whether more free space would give a larger eden.
    pub fn is_cramped(&self) -> bool {
        self.plan.eden_bytes < self.eden_wanted
    }

    /// What to do with the young space, if a full collection is not wanted.
    pub fn young_kind(&self) -> Kind {
        if self.blind_left > 0 { Kind::PromoteAll } else { Kind::Young }
    }

    /// Makes the next plan, after any collection.
    pub fn replan(&mut self, free_bytes: usize, threads: usize) {
        self.collections += 1;
        if self.stress {
            return self.plan_stress(threads);
        }
        // Leave room for somewhat more survivors than last time. If that is too little, some stay in place.
        let survivors_percent = (self.last.bytes * 125 / self.last.allocated.max(1)).min(100) + 6;
        let affordable = free_bytes * 100 / (100 + survivors_percent);
        (self.plan.kind, self.plan.eden_bytes) = if self.blind_left > 0 && free_bytes > self.eden_wanted {
            (Kind::PromoteAll, self.eden_wanted)
        } else if self.blind_left > 0 || affordable < self.eden_wanted.min(self.free_after_full / 4) {
            (Kind::Full, free_bytes)
        } else {
            (Kind::Young, affordable.min(self.eden_wanted))
        };
    }

    /// Collects after a few objects at first. The interval grows with the cost of a collection and with their number,
    /// so that a long program still ends.
    fn plan_stress(&mut self, threads: usize) {
        let cost = self.live_after_full + self.last.bytes + self.last.roots * ROOT_COST;
        let buffer_bytes = (self.collections / 128 + cost / 256).next_multiple_of(size_of::<u64>());
        self.plan = Plan {
            eden_bytes: buffer_bytes * 2 * threads,
            buffer_bytes,
            kind: match self.collections % 11 {
                0 | 4 => Kind::Full,
                7 => Kind::PromoteAll,
                _ => Kind::Young,
            },
            tenuring_age: (self.collections % usize::from(MAX_TENURING_AGE + 1)) as u8,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eden_grows_with_survival_and_returns_at_once_when_nothing_survives() {
        let mut pacing = Pacing::new(1 << 30, false);
        let mut eden_after = |per_mille: usize, collections| {
            for _ in 0..collections {
                let allocated = pacing.plan.eden_bytes;
                pacing
                    .after_young(Survival { allocated, bytes: allocated / 1000 * per_mille, ..Survival::default() }, 1);
                pacing.replan(1 << 30, 1);
            }
            pacing.plan.eden_bytes
        };
        let sizes = [eden_after(50, 9), eden_after(2, 2), eden_after(0, 1), eden_after(0, 1)];
        assert_eq!(sizes, [CACHED_EDEN, CACHED_EDEN / 2, CACHED_EDEN / 2, MIN_EDEN]);
    }
}
