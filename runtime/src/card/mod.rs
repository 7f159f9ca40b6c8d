//! The generational collector: a copying young space and a compacting old one, both in pauses.

use std::sync::Arc;

use tollgate_backends::Linker;
use tollgate_backends::card::{CardBarriers, HostCardBarriers};
use tollgate_backends::host::{HostBarrierSet, ObjectRef};
use tollgate_backends::ir::BarrierSet;
use tollgate_backends::sync::Mutex;

use crate::collector::{Collector, Grant};
use crate::generational::{Claim, Generations, Kind, Space};
use crate::heap::Shared;
use crate::threads::World;
use crate::{HeapError, Mutator, OutOfMemory};

struct CardCollector {
    barriers: HostCardBarriers,
    space: Space,
    /// Never held across a safepoint, but for the pause of its holder.
    generations: Mutex<Generations>,
}

pub(crate) fn create(shared: Arc<Shared>) -> Result<Box<dyn Collector>, HeapError> {
    let space = Space::new(shared)?;
    let generations = Mutex::new(Generations::new(&space)?);
    Ok(Box::new(CardCollector { barriers: space.host_barriers(), space, generations }))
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
            if let Some(claim) = self.generations.lock().claim(&self.space, bytes) {
                break claim;
            }
            // SAFETY: the mutator is borrowed mutably, so it is running and holds no `Ref`.
            if let Some(world) = unsafe { self.space.shared.try_stop_world() } {
                // The claim is made within the pause, so that no other thread can take the room first.
                break self.collect_and_claim(&world, bytes)?;
            }
        };
        Ok(claim.grant(&mutator.thread().context))
    }

    fn allocate_lasting(&self, bytes: usize) -> Option<Grant> {
        self.generations.lock().regions.take_lasting(&self.space, bytes)
    }

    fn lasting_budget(&self) -> usize {
        self.generations.lock().regions.lasting_budget()
    }

    fn collect(&self, _mutator: &mut Mutator) {
        // SAFETY: as in `allocate`.
        let world = unsafe { self.space.shared.stop_world_in_turn() };
        self.generations.lock().collect(&world, &self.space, Kind::Full, 0);
    }

    fn is_young(&self, object: ObjectRef) -> bool {
        self.space.use_at(object.address()).is_young()
    }

    fn make_up_for_elided_barriers(&self, object: ObjectRef, bytes: usize) {
        self.space.dirty_if_old(object, bytes);
    }
}

impl CardCollector {
    fn collect_and_claim(&self, world: &World<'_>, bytes: usize) -> Result<Claim, OutOfMemory> {
        let mut generations = self.generations.lock();
        let kind = generations.pacing.plan.kind;
        if kind != Kind::Full {
            generations.collect(world, &self.space, kind, bytes);
            if let Some(claim) = generations.claim(&self.space, bytes) {
                return Ok(claim);
            }
        }
        generations.compact_and_claim(world, &self.space, bytes)
    }
}
