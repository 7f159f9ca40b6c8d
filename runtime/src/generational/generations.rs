//! Both generations, and the pauses that collect them.

use std::io;

use super::compact::Compactor;
use super::pacing::{Kind, Pacing, Plan};
use super::regions::Regions;
use super::space::Space;
use super::verify::Verifier;
use super::young::{Claim, YoungSpace};
use crate::OutOfMemory;
use crate::steps::Step;
use crate::threads::World;

/// With more live data than this, a program would do little but collect.
const MAX_LIVE_PERCENT: usize = 95;

pub(crate) struct Generations {
    pub regions: Regions,
    pub young: YoungSpace,
    pub pacing: Pacing,
    compactor: Compactor,
    verifier: Option<Verifier>,
}

impl Generations {
    pub fn new(space: &Space) -> io::Result<Self> {
        let config = &space.shared.config;
        Ok(Self {
            regions: Regions::new(space.range()),
            young: YoungSpace::new(space)?,
            pacing: Pacing::new(space.range().len(), config.stress),
            compactor: Compactor::new(space)?,
            verifier: config.verify.then(|| Verifier::new(space)).transpose()?,
        })
    }

    /// Claims room for an object, unless the plan calls for a collection first or there is none.
    pub fn claim(&mut self, space: &Space, bytes: usize) -> Option<Claim> {
        self.young.claim(space, &mut self.regions, &self.pacing.plan, bytes)
    }

    /// The last way to find room.
    pub fn compact_and_claim(&mut self, world: &World<'_>, space: &Space, bytes: usize) -> Result<Claim, OutOfMemory> {
        self.collect(world, space, Kind::Full, bytes);
        if (self.pacing.live_after_full + bytes) * 100 > space.range().len() * MAX_LIVE_PERCENT {
            return Err(OutOfMemory);
        }
        self.claim(space, bytes).ok_or(OutOfMemory)
    }

    /// A full collection leaves room for `wanted` bytes if it can.
    pub fn collect(&mut self, world: &World<'_>, space: &Space, kind: Kind, wanted: usize) {
        let name = match kind {
            Kind::Young => "young",
            Kind::PromoteAll => "promote",
            Kind::Full => "full",
        };
        self.counted(world, space, name, |Self { regions, young, pacing, compactor, .. }| match kind {
            Kind::Young => {
                let survival = young.collect(world, space, regions, &pacing.plan);
                pacing.after_young(survival, world.threads().len());
                survival.objects
            }
            Kind::PromoteAll => {
                young.promote_all(world, space, regions);
                world.shared.reached(Step::PromotingAll);
                pacing.after_promoting_all();
                0
            }
            Kind::Full => {
                let compaction = compactor.collect(world, space, regions, wanted);
                young.restart(world, compaction.top);
                pacing.after_full(&compaction, regions.free_bytes());
                world.shared.stats.lock().full_collections += 1;
                compaction.objects_moved
            }
        });
    }

    /// A young collection that empties the regions `old` too, and promotes all that survives.
    ///
    /// # Safety
    /// As for [`YoungSpace::adopt`].
    pub unsafe fn evacuate(&mut self, world: &World<'_>, space: &Space, old: &[usize]) {
        self.counted(world, space, "mixed", |Self { regions, young, pacing, .. }| {
            // SAFETY: the caller's promise.
            unsafe { young.adopt(world, space, old) };
            world.shared.reached(Step::Evacuating);
            let survival = young.collect(world, space, regions, &Plan { tenuring_age: 0, ..pacing.plan });
            old.iter().for_each(|&region| space.forget_dead_overhang(region));
            survival.objects
        });
    }

    /// Runs a collection, which gives how many objects it moved, and plans the next.
    fn counted(
        &mut self,
        world: &World<'_>,
        space: &Space,
        name: &'static str,
        collection: impl FnOnce(&mut Self) -> u64,
    ) {
        self.verify(world, space, "before a collection");
        let before = self.regions.used_bytes();
        let moved = collection(self);
        self.pacing.replan(self.regions.free_bytes(), world.threads().len());
        self.verify(world, space, "after a collection");
        world.collected(name, before, self.regions.used_bytes());

        let mut stats = world.shared.stats.lock();
        stats.collections += 1;
        stats.objects_moved += moved;
    }

    /// Checks the heap, if its configuration asks for that.
    pub fn verify(&self, world: &World<'_>, space: &Space, when: &str) {
        if let Some(verifier) = &self.verifier {
            verifier.verify(world, space, &self.regions, when);
        }
    }
}
