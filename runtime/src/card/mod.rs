//! The generational collector: a copying young space and a compacting old one, both in pauses.

use std::sync::Arc;

use parking_lot::Mutex;
use tollgate_backends::Linker;
use tollgate_backends::card::{CardBarriers, HostCardBarriers};
use tollgate_backends::host::{HostBarrierSet, ObjectRef};
use tollgate_backends::ir::BarrierSet;

use crate::collector::{Collector, Grant};
use crate::generational::{Claim, Compactor, Kind, Pacing, Regions, Space, Verifier, YoungSpace};
use crate::heap::Shared;
use crate::threads::World;
use crate::trace::slots;
use crate::{HeapError, Mutator, OutOfMemory};

/// With more live data than this, a program would do little but collect.
const MAX_LIVE_PERCENT: usize = 95;

struct CardCollector {
    barriers: HostCardBarriers,
    space: Space,
    /// Never held across a safepoint, but for the pause of its holder.
    state: Mutex<State>,
}

struct State {
    regions: Regions,
    young: YoungSpace,
    compactor: Compactor,
    pacing: Pacing,
    verifier: Option<Verifier>,
}

pub(crate) fn create(shared: Arc<Shared>) -> Result<Box<dyn Collector>, HeapError> {
    let space = Space::new(shared)?;
    let config = &space.shared.config;
    let state = State {
        regions: Regions::new(space.range()),
        young: YoungSpace::new(&space)?,
        compactor: Compactor::new(&space)?,
        pacing: Pacing::new(space.range().len(), config.stress),
        verifier: config.verify.then(|| Verifier::new(&space)).transpose()?,
    };
    let barriers = HostCardBarriers { encoding: space.shared.arena.encoding, cards: space.card_table() };
    Ok(Box::new(CardCollector { barriers, space, state: Mutex::new(state) }))
}

impl Collector for CardCollector {
    fn host_barriers(&self) -> &dyn HostBarrierSet {
        &self.barriers
    }

    fn barrier_set(&self, linker: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, tollgate_backends::Error> {
        Ok(Box::new(CardBarriers::new(linker, self.barriers.cards)))
    }

    fn allocate(&self, mutator: &mut Mutator, bytes: usize) -> Result<Grant, OutOfMemory> {
        if bytes > self.space.range().len() {
            return Err(OutOfMemory);
        }
        let claim = loop {
            if let Some(claim) = self.state.lock().claim(&self.space, bytes) {
                break claim;
            }
            // SAFETY: the mutator is borrowed mutably, so it is running and holds no `Ref`.
            if let Some(world) = unsafe { self.space.shared.try_stop_world() } {
                // The claim is made within the pause, so that no other thread can take the room first.
                break self.state.lock().collect_and_claim(&world, &self.space, bytes)?;
            }
        };
        Ok(claim.grant(&mutator.thread().context))
    }

    fn allocate_lasting(&self, bytes: usize) -> Option<Grant> {
        self.state.lock().regions.take_lasting(&self.space, bytes)
    }

    fn lasting_budget(&self) -> usize {
        self.state.lock().regions.lasting_budget()
    }

    fn collect(&self, _mutator: &mut Mutator) {
        loop {
            // SAFETY: as in `allocate`.
            if let Some(world) = unsafe { self.space.shared.try_stop_world() } {
                return self.state.lock().collect(&world, &self.space, Kind::Full, 0);
            }
        }
    }

    fn is_young(&self, object: ObjectRef) -> bool {
        self.space.use_at(object.address()).is_young()
    }

    fn make_up_for_elided_barriers(&self, object: ObjectRef, bytes: usize) {
        // Only a collection while it was being zeroed makes a new object old.
        if !self.is_young(object) {
            self.space.dirty_cards(slots(object, 0..bytes));
        }
    }
}

impl State {
    fn claim(&mut self, space: &Space, bytes: usize) -> Option<Claim> {
        self.young.claim(space, &mut self.regions, &self.pacing.plan, bytes)
    }

    fn collect_and_claim(&mut self, world: &World<'_>, space: &Space, bytes: usize) -> Result<Claim, OutOfMemory> {
        let kind = self.pacing.plan.kind;
        if kind != Kind::Full {
            self.collect(world, space, kind, bytes);
            if let Some(claim) = self.claim(space, bytes) {
                return Ok(claim);
            }
        }
        self.collect(world, space, Kind::Full, bytes);
        if (self.pacing.live_after_full + bytes) * 100 > space.range().len() * MAX_LIVE_PERCENT {
            return Err(OutOfMemory);
        }
        self.claim(space, bytes).ok_or(OutOfMemory)
    }

    fn collect(&mut self, world: &World<'_>, space: &Space, kind: Kind, wanted: usize) {
        self.verify(world, space, "before a collection");
        let (regions, threads) = (&mut self.regions, world.threads().len());
        let moved = match kind {
            Kind::Young => {
                let survival = self.young.collect(world, space, regions, &self.pacing.plan);
                self.pacing.after_young(survival, threads);
                survival.objects
            }
            Kind::PromoteAll => {
                self.young.promote_all(world, space, regions);
                self.pacing.after_promoting_all();
                0
            }
            Kind::Full => {
                let compaction = self.compactor.collect(world, space, regions, wanted);
                self.young.restart(world, compaction.top);
                self.pacing.after_full(&compaction, regions.free_bytes());
                compaction.objects_moved
            }
        };
        self.pacing.replan(regions.free_bytes(), threads);
        self.verify(world, space, "after a collection");

        let mut stats = world.shared.stats.lock();
        stats.collections += 1;
        stats.full_collections += u64::from(kind == Kind::Full);
        stats.objects_moved += moved;
    }

    fn verify(&self, world: &World<'_>, space: &Space, when: &str) {
        if let Some(verifier) = &self.verifier {
            verifier.verify(world, space, &self.regions, when);
        }
    }
}
