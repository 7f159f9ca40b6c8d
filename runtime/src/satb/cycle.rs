//! What each pause does, according to where the cycle stands.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use super::Core;
use super::remembered::Remembered;
use super::schedule::{EDEN_BEFORE_EVACUATION, Schedule};
use super::sweep::sweep;
use crate::OutOfMemory;
use crate::generational::{Claim, Generations, Kind, Regions, Space};
use crate::memory::REGION_BYTES;
use crate::steps::Step;
use crate::threads::World;

/// A pause does this much of the worker's scanning itself, so as not to miss an evacuation by a hair.
const CATCH_UP_BYTES: usize = 2 << 20;
/// If marking finds this much of the last eden alive, promoting the young space unseen is still right.
const BLIND_SURVIVAL_PERCENT: usize = 75;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Idle,
    Marking,
    /// With the worker's backlog, in bytes, at the end of the last pause.
    Evacuating(usize),
}

/// The number of a cycle. They count from one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CycleNumber(u64);

pub(super) struct Cycle {
    generations: Generations,
    schedule: Schedule,
    phase: Phase,
    /// The last to begin.
    number: CycleNumber,
    /// What the last marking found.
    live_bytes: usize,
    /// The regions that the last collection before the snapshot promoted unseen.
    unseen: Vec<usize>,
    /// Whether marking found that they were still mostly alive.
    unseen_survived: bool,
}

impl Cycle {
    pub fn new(space: &Space) -> io::Result<Self> {
        let schedule = Schedule::new(space.range().len(), space.shared.config.stress);
        let mut generations = Generations::new(space)?;
        generations.regions.withhold(schedule.reserve());
        Ok(Self {
            generations,
            schedule,
            phase: Phase::Idle,
            number: CycleNumber(0),
            live_bytes: 0,
            unseen: Vec::new(),
            unseen_survived: false,
        })
    }

    /// An old region that is taken between pauses is no part of a snapshot under way, and its references have cards.
    pub fn regions(&mut self) -> &mut Regions {
        &mut self.generations.regions
    }

    /// Claims room for an object, unless the plan calls for a collection first or only the reserve is left.
    pub fn claim(&mut self, space: &Space, bytes: usize) -> Option<Claim> {
        self.generations.claim(space, bytes)
    }

    /// Gives no claim if the caller should wait for the worker and try again. `last_hope` is the first cycle to begin
    /// after the caller's first try: if that ends without making room, the heap is compacted.
    pub fn collect_and_claim(
        &mut self,
        world: &World<'_>,
        core: &Core,
        bytes: usize,
        last_hope: &mut Option<CycleNumber>,
    ) -> Result<Option<Claim>, OutOfMemory> {
        let last_hope = *last_hope.get_or_insert(CycleNumber(self.number.0 + 1));
        if self.generations.pacing.plan.kind != Kind::Full {
            self.collect_young(world, core);
            let claim = self.claim_after_collection(world, core, bytes, last_hope);
            if claim.is_some() || self.is_under_way(last_hope) {
                return Ok(claim);
            }
        }
        world.shared.stats.lock().fallbacks += 1;
        self.compacting(world, core, |generations| generations.compact_and_claim(world, &core.space, bytes)).map(Some)
    }

    /// Whether a cycle no later than `last` is under way.
    fn is_under_way(&self, last: CycleNumber) -> bool {
        self.phase != Phase::Idle && self.number <= last
    }

    fn claim_after_collection(
        &mut self,
        world: &World<'_>,
        core: &Core,
        bytes: usize,
        last_hope: CycleNumber,
    ) -> Option<Claim> {
        if self.phase == Phase::Idle && self.schedule.wants_cycle(&self.generations.pacing, self.room()) {
            self.begin(world, core);
        }
        self.amend_plan();
        let claim = self.claim(&core.space, bytes);
        if claim.is_none() && self.phase == Phase::Idle && self.number < last_hope && !self.schedule.is_crowded() {
            self.begin(world, core);
        }
        claim
    }

    /// A full collection that the program asked for.
    pub fn collect_all(&mut self, world: &World<'_>, core: &Core) {
        self.compacting(world, core, |generations| generations.collect(world, &core.space, Kind::Full, 0));
    }

    /// Abandons the cycle for a full collection.
    fn compacting<T>(&mut self, world: &World<'_>, core: &Core, compact: impl FnOnce(&mut Generations) -> T) -> T {
        match std::mem::replace(&mut self.phase, Phase::Idle) {
            Phase::Idle => {}
            Phase::Marking => {
                core.close_logs(world);
                core.marking.lock().end();
            }
            Phase::Evacuating(_) => core.remembered.lock().end(),
        }
        self.generations.regions.withhold(0);
        let result = compact(&mut self.generations);
        self.schedule.compacted(self.room());
        self.amend_plan();
        result
    }

    fn collect_young(&mut self, world: &World<'_>, core: &Core) {
        let (space, kind) = (&core.space, self.generations.pacing.plan.kind);
        self.schedule.count_allocation(self.generations.young.allocated());
        if space.shared.config.stress {
            // The worker may not be given a processor between two pauses this close.
            self.try_to_finish_marking(world, core);
        }
        if self.phase == Phase::Idle {
            self.unseen.clear();
            self.unseen.extend(if kind == Kind::PromoteAll { self.generations.young.regions() } else { &[] });
        }
        if !matches!(self.phase, Phase::Evacuating(_)) {
            return self.generations.collect(world, space, kind, 0);
        }
        let remembered = &mut *core.remembered.lock();
        let evacuates = self.may_evacuate(kind, remembered) && remembered.advance(space, CATCH_UP_BYTES);
        remembered.before_collection(world, space, self.generations.young.promotion_region());
        if evacuates {
            self.evacuate(world, space, remembered);
        } else {
            self.generations.collect(world, space, kind, 0);
        }
        if remembered.next_group().is_some() {
            remembered.queue_new_regions(space, self.generations.regions.used());
            self.phase = Phase::Evacuating(remembered.backlog_bytes());
            core.signal.wake_worker();
        } else {
            remembered.end();
            self.end(world);
        }
    }

    fn may_evacuate(&self, kind: Kind, remembered: &Remembered) -> bool {
        let (young, free) = (self.generations.young.bytes(), self.generations.regions.free_bytes());
        // What finds no room stays where it is, and the reserve would be spent for nothing.
        let fits = young == 0 || remembered.next_group().is_some_and(|group| young + group.live <= free);
        let is_cheap = kind != Kind::PromoteAll || young <= 2 * EDEN_BEFORE_EVACUATION;
        fits && is_cheap && remembered.backlog_bytes() <= CATCH_UP_BYTES
    }

    fn evacuate(&mut self, world: &World<'_>, space: &Space, remembered: &mut Remembered) {
        let group = remembered.take_group(world, space).expect("the phase ends with the last group");
        self.generations.regions.withhold(0);
        // SAFETY: the cards are dirty, and a group is made of whole chains.
        unsafe { self.generations.evacuate(world, space, &group.regions) };
        let freed = group.regions.iter().filter(|&&region| !space.use_at(region).is_old()).count();
        self.schedule.gain((freed * REGION_BYTES).saturating_sub(group.live));
    }

    /// Takes the snapshot, at the end of a young pause.
    fn begin(&mut self, world: &World<'_>, core: &Core) {
        let Generations { regions, young, .. } = &mut self.generations;
        young.promote_all(world, &core.space, regions);
        young.close_promotion_region();
        core.marking.lock().begin(world, &core.space, regions.used());
        world.shared.reached(Step::TakingSnapshot);
        core.open_logs(world);
        (self.phase, self.number) = (Phase::Marking, CycleNumber(self.number.0 + 1));
        self.schedule.cycle_began(self.room());
        core.signal.wake_worker();
    }

    /// Ends marking if the threads' logs leave no more than a slice of it to do. If they do, the pause stays short.
    pub fn try_to_finish_marking(&mut self, world: &World<'_>, core: &Core) {
        if self.phase != Phase::Marking {
            return;
        }
        core.flush_logs(world);
        let (space, marking) = (&core.space, &mut *core.marking.lock());
        if !marking.advance(core, marking.slice(space)) {
            return;
        }
        core.close_logs(world);
        world.shared.reached(Step::FinishingMarking);
        marking.clear_weak_references(world);
        let (room_before, used_before) = (self.room(), self.generations.regions.used_bytes());
        let census = sweep(world, space, &mut self.generations.regions, &marking.snapshot);
        let unseen_live: usize = self.unseen.iter().map(|&region| marking.snapshot.live.at(region).load(Relaxed)).sum();
        self.unseen_survived = unseen_live * 100 > self.unseen.len() * REGION_BYTES * BLIND_SURVIVAL_PERCENT;
        marking.end();
        self.generations.verify(world, space, "after marking");
        world.shared.stats.lock().concurrent_cycles += 1;
        world.collected("end of marking", used_before, self.generations.regions.used_bytes());

        self.schedule.gain(self.room() - room_before);
        self.live_bytes = census.live_bytes();
        let groups = census.choose(&self.schedule.appetite(self.live_bytes));
        if groups.is_empty() {
            self.end(world);
        } else {
            let remembered = &mut *core.remembered.lock();
            remembered.begin(space, self.generations.regions.used(), groups);
            self.phase = Phase::Evacuating(remembered.backlog_bytes());
        }
        self.amend_plan();
    }

    fn end(&mut self, world: &World<'_>) {
        let room = self.room();
        self.phase = Phase::Idle;
        self.schedule.cycle_ended(room, self.live_bytes);
        let Generations { pacing, regions, young, .. } = &mut self.generations;
        pacing.after_reclaiming_old(self.live_bytes, room);
        if self.unseen_survived {
            pacing.stay_blind();
        }
        pacing.replan(regions.free_bytes() + young.allocated(), world.threads().len());
    }

    fn amend_plan(&mut self) {
        let room = self.room();
        let backlog = if let Phase::Evacuating(backlog) = self.phase { Some(backlog) } else { None };
        self.generations.regions.withhold(self.schedule.reserve());
        self.schedule.amend(&mut self.generations.pacing, room, backlog);
    }

    fn room(&self) -> usize {
        self.generations.regions.free_bytes() + self.generations.young.bytes()
    }
}
