//! The last resort, when the live data fits but whole cycles leave no room: a compaction in a pause.
//!
//! Cycles never move a large object, nor let a small one cross the end of a region. This does both.

use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::host::ObjectRef;

use super::LoadCollector;
use super::tracer::Coloured;
use crate::generational::Claim;
use crate::trace::{Refs, SharedRefs};
use crate::{Mutator, OutOfMemory};

/// Reads slots without their colour, and writes them with this one.
#[derive(Clone, Copy)]
struct Recolouring<R>(R, u8);

impl<R: Refs> Refs for Recolouring<R> {
    const BYTES: usize = R::BYTES;
    const RECOLOURS: bool = true;

    #[inline(always)]
    unsafe fn load(self, slot: usize) -> Option<ObjectRef> {
        // SAFETY: the caller's promise.
        unsafe { self.0.load(slot) }.map(|pointer| Coloured(pointer).object())
    }

    #[inline(always)]
    unsafe fn store(self, slot: usize, target: ObjectRef) {
        // SAFETY: the caller's promise.
        unsafe { self.0.store(slot, Coloured::new(target, self.1).0) }
    }
}

impl<R: SharedRefs> LoadCollector<R> {
    pub(super) fn compact_and_claim(&self, _mutator: &mut Mutator, bytes: usize) -> Result<Claim, OutOfMemory> {
        let (core, tables) = (&*self.core, &self.core.tables);
        let world = loop {
            // SAFETY: the mutator is borrowed mutably, so it is running and holds no `Ref`.
            if let Some(world) = unsafe { tables.shared().try_stop_world() } {
                break world;
            }
            // Threads run short together, and the first one's compaction makes room for the others.
            if let Some(claim) = core.pool.lock().claim_spare(tables, bytes) {
                return Ok(claim);
            }
        };
        // Another thread may have started a cycle, which needs none of them to end.
        core.cycle_ended.wait_while(&mut core.pool.lock(), |_| core.is_cycling.load(Relaxed));
        self.verify_heap(&world, "before a compaction");
        world.threads().for_each(|thread| thread.context.set_buffer(0..0));
        core.tracer.take().drop_buffers();

        let mut pool = core.pool.lock();
        let (used, used_bytes, epoch) = (pool.regions.used(), pool.regions.used_bytes(), pool.epoch);
        let refs = Recolouring(core.refs, epoch.colours.old());
        let compaction = self.compactor.lock().collect_with(refs, &world, &tables.space, &mut pool.regions, bytes);
        tables.shared().interned.sweep_concurrently(|cell| {
            cell.fetch_or(epoch.colours.old().into(), Relaxed);
            true
        });
        // SAFETY: the world is stopped.
        unsafe { tables.cards(epoch).clear(used.clone()) };
        pool.restart(tables, used, compaction.top, compaction.live_bytes);
        world.collected("full", used_bytes, pool.regions.used_bytes());
        // The claim is made within the pause, so that no other thread can take the room first.
        let claim = (!pool.pacing.is_full(bytes)).then(|| pool.claim(tables, bytes)).flatten();
        drop(pool);
        self.verify_heap(&world, "after a compaction");

        let mut stats = tables.shared().stats.lock();
        stats.collections += 1;
        stats.full_collections += 1;
        stats.fallbacks += 1;
        stats.objects_moved += compaction.objects_moved;
        claim.ok_or(OutOfMemory)
    }
}
