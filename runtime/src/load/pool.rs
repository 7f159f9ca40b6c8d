//! The regions by age, and the course of the cycles over them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::pacing::{Forecast, Outcome, Pacing, Survival};
use super::packing::Packing;
use super::tables::{Epoch, Fate, Scope, Tables};
use crate::collector::Grant;
use crate::generational::{Claim, LARGE_BYTES, Regions, Use};
use crate::memory::{REGION_BYTES, pointer};

// The ages, as indices.
pub(super) const EDEN: usize = 0;
pub(super) const SURVIVOR: usize = 1;
pub(super) const OLD: usize = 2;
pub(super) const AGES: usize = 3;

/// A region that is in use.
#[derive(Clone, Copy)]
pub(super) struct Region {
    start: usize,
    /// How much was live when it was last traced or filled.
    live: usize,
    /// It holds a part of a large object, so it says nothing of how small ones fare.
    is_large: bool,
    /// The last cycle tried to empty it, and could not.
    is_stuck: bool,
}

impl Region {
    fn full(start: usize) -> Self {
        Self { start, live: REGION_BYTES, is_large: false, is_stuck: false }
    }
}

/// What the pause hands to the collector's thread.
pub(super) struct Cycle {
    pub scope: Scope,
    pub epoch: Epoch,
    pub condemned: [Vec<Region>; AGES],
    /// A range that holds every region that was in use.
    pub used: Range<usize>,
    /// What was allocated since the flip before.
    pub allocated: usize,
    /// The bytes that the trace has reached.
    pub traced: Arc<AtomicUsize>,
}

pub(super) struct Pool {
    pub regions: Regions,
    pub epoch: Epoch,
    pub pacing: Pacing,
    /// Those that are not condemned.
    by_age: [Vec<Region>; AGES],
    /// Since the last flip.
    allocated: usize,
    traced: Arc<AtomicUsize>,
    /// What the next cycle is expected to copy, and what the running one may still take for that.
    planned: usize,
    for_copies: usize,
    copies: Packing,
    /// A cycle that the collector's thread has yet to take.
    pub started: Option<Cycle>,
    pub cycles_ended: u64,
    pub wholes_started: u64,
    pub wholes_ended: u64,
    /// A thread waits for a whole cycle, so the next is one.
    pub wants_whole: bool,
    /// A large object found no run of free regions, so the next whole cycle empties the top of the heap.
    pub wants_run: bool,
    /// The heap is being dropped.
    pub is_closed: bool,
}

impl Pool {
    pub fn new(heap: Range<usize>, stress: bool) -> Self {
        Self {
            pacing: Pacing::new(heap.len(), stress),
            regions: Regions::new(heap),
            epoch: Epoch::FIRST,
            by_age: Default::default(),
            allocated: 0,
            traced: Arc::default(),
            planned: 0,
            for_copies: 0,
            copies: Packing::default(),
            started: None,
            cycles_ended: 0,
            wholes_started: 0,
            wholes_ended: 0,
            wants_whole: false,
            wants_run: false,
            is_closed: false,
        }
    }

    /// The cycle to start before `bytes` more are allocated, if it is time for one. None is running.
    pub fn due(&self, bytes: usize) -> Option<Scope> {
        let scope = self.pacing.due(self.allocated, bytes, self.regions.free_bytes(), self.bytes_of(OLD))?;
        Some(if self.wants_whole { Scope::Whole } else { scope })
    }

    fn bytes_of(&self, age: usize) -> usize {
        self.by_age[age].len() * REGION_BYTES
    }

    /// Whether the running cycle has come far enough for `bytes` more to be allocated.
    pub fn keeps_pace(&self, bytes: usize) -> bool {
        !self.pacing.is_full(0) && self.allocated + bytes <= self.pacing.allowance(self.traced.load(Relaxed))
    }

    /// Whether `bytes` more would leave the collector room to work in.
    pub fn can_spare(&self, bytes: usize) -> bool {
        self.pacing.can_spare(bytes, self.regions.free_bytes())
    }

    /// Claims new regions for an object.
    pub fn claim(&mut self, tables: &Tables, bytes: usize) -> Option<Claim> {
        let claim = Claim::new(&tables.space, &mut self.regions, bytes, self.pacing.buffer_bytes())?;
        self.allocated += claim.bytes();
        claim
            .regions()
            .for_each(|start| self.add(tables, EDEN, Region { is_large: bytes > LARGE_BYTES, ..Region::full(start) }));
        Some(claim)
    }

    /// The same, if the collector can spare them.
    pub fn claim_spare(&mut self, tables: &Tables, bytes: usize) -> Option<Claim> {
        self.can_spare(bytes).then(|| self.claim(tables, bytes))?
    }

    /// Claims old regions for an archive's objects.
    pub fn claim_lasting(&mut self, tables: &Tables, bytes: usize) -> Option<Grant> {
        let grant = self.regions.take_lasting(&tables.space, bytes)?;
        for start in (grant.object.address()..).step_by(REGION_BYTES).take(bytes.div_ceil(REGION_BYTES)) {
            self.add(tables, OLD, Region { is_large: bytes > REGION_BYTES, ..Region::full(start) });
        }
        Some(grant)
    }

    /// Takes a region for the copies that a trace makes.
    pub fn take_for_copies(&mut self, tables: &Tables, is_old: bool) -> Option<usize> {
        self.for_copies = self.for_copies.checked_sub(REGION_BYTES)?;
        let (age, new) = if is_old { (OLD, Use::Old) } else { (SURVIVOR, Use::Young) };
        let start = self.regions.take(&tables.space, REGION_BYTES, new)?.range.start;
        self.add(tables, age, Region::full(start));
        self.copies.regions += 1;
        Some(start)
    }

    fn add(&mut self, tables: &Tables, age: usize, region: Region) {
        tables.set_colour(region.start, self.epoch.colour(age == OLD));
        tables.set_fate(region.start, Fate::new(age == OLD, age != EDEN, true));
        self.by_age[age].push(region);
    }

    /// Chooses the fates for a cycle that is about to start, and does what else can be done before its pause.
    pub fn plan(&mut self, tables: &Tables, scope: Scope) {
        let (Forecast { percents, promotes_eden }, free) = (self.pacing.forecast(), self.regions.free_bytes());
        // What lies above this fits the free regions below it, and copies go to the lowest.
        let packed_end = tables.space.range().end - free;
        self.planned = 0;
        let (rounds, most) = self.pacing.appetite(scope, free);
        for (round, sparse) in rounds.iter().enumerate() {
            for (age, regions) in self.by_age[..if scope == Scope::Whole { AGES } else { OLD }].iter().enumerate() {
                for region in regions.iter().filter(|region| round == 0 || !tables.fate(region.start).moves()) {
                    let expected = region.live * percents[age] / 100;
                    let is_worth_it = expected * 100 < REGION_BYTES * sparse && self.planned + expected <= most;
                    let moves = !region.is_large && (is_worth_it || (self.wants_run && region.start >= packed_end));
                    self.planned += if moves { expected } else { 0 };
                    tables.set_fate(region.start, Fate::new(age == OLD, age != EDEN || promotes_eden, moves));
                }
            }
        }
        if self.wants_run {
            self.planned = free;
        }
        // The roots' copies go to the lowest free regions, and the first touch of a huge page is slow.
        let runs = [(); 2].map(|()| self.regions.take(&tables.space, REGION_BYTES, Use::Young));
        for start in runs.into_iter().flatten().map(|run| run.range.start) {
            // SAFETY: the region was free, and nothing else has seen it since.
            unsafe {
                pointer::<u8>(start).write_volatile(0);
                self.regions.free(&tables.space, start);
            }
        }
    }

    /// Starts a cycle, in its pause.
    pub fn condemn(&mut self, scope: Scope) -> Epoch {
        let is_whole = scope == Scope::Whole;
        let take = |age: usize| if is_whole || age != OLD { std::mem::take(&mut self.by_age[age]) } else { Vec::new() };
        let condemned: [_; AGES] = std::array::from_fn(take);
        let condemned_bytes = condemned.iter().map(Vec::len).sum::<usize>() * REGION_BYTES;
        self.for_copies = self.pacing.start(scope, condemned_bytes, self.planned, self.regions.free_bytes());
        self.epoch = self.epoch.flipped(scope);
        self.wholes_started += u64::from(is_whole);
        self.wants_whole &= !is_whole;
        self.wants_run &= !is_whole;
        self.traced.store(0, Relaxed);
        let (allocated, traced) = (std::mem::take(&mut self.allocated), Arc::clone(&self.traced));
        self.started =
            Some(Cycle { scope, epoch: self.epoch, condemned, used: self.regions.used(), allocated, traced });
        self.epoch
    }

    /// Frees the condemned regions in which nothing stayed, and gives the others their new age.
    ///
    /// # Safety
    /// No reachable slot is stale, and no thread is still looking at one that was.
    pub unsafe fn sweep(&mut self, tables: &Tables, condemned: &[Region], survival: &mut Survival) {
        for &region in condemned {
            let (tally, extent) = (tables.take_tally(region.start), region.start..region.start + REGION_BYTES);
            self.copies.bytes += tally.moved();
            if !region.is_large {
                survival.add(region.live, tally.kept() + tally.moved());
            }
            // SAFETY: no barrier marks the earlier cards.
            unsafe { tables.earlier_cards(self.epoch).clear(extent) };
            if tally.kept() == 0 {
                tables.set_fate(region.start, Fate::new(false, false, false));
                // SAFETY: the caller's promise.
                unsafe { self.regions.free(&tables.space, region.start) };
            } else {
                let fate = tables.fate(region.start);
                let age = if fate.becomes_old() { OLD } else { SURVIVOR };
                self.add(tables, age, Region { live: tally.kept(), is_stuck: fate.moves(), ..region });
            }
        }
    }

    pub fn end_cycle(&mut self, cycle: &Cycle, outcome: &Outcome) {
        self.cycles_ended += 1;
        self.wholes_ended += u64::from(cycle.scope == Scope::Whole);
        if cycle.scope == Scope::Whole {
            let movable = self.by_age[OLD].iter().filter(|region| !region.is_large && !region.is_stuck);
            self.pacing.stranded = self.copies.gain(movable.map(|region| region.live));
        }
        self.pacing.end(cycle.scope, cycle.allocated, outcome, self.bytes_of(OLD));
    }

    /// Makes all that a compaction left below `top` old, and forgets the rest.
    pub fn restart(&mut self, tables: &Tables, used_before: Range<usize>, top: usize, live_bytes: usize) {
        (self.by_age, self.allocated, self.pacing.stranded) = Default::default();
        for start in used_before.step_by(REGION_BYTES) {
            if start < top {
                self.add(tables, OLD, Region::full(start));
            } else {
                tables.set_fate(start, Fate::new(false, false, false));
            }
        }
        self.pacing.after_whole(live_bytes, self.bytes_of(OLD));
    }
}
