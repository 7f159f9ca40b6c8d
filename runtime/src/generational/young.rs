//! The young space: the regions that threads allocate in, and those that hold the survivors of the last collection.

use std::io;
use std::iter::StepBy;
use std::ops::Range;

use tollgate_backends::ThreadContext;

use super::pacing::{Plan, Survival};
use super::regions::{Regions, Run};
use super::scavenge::{Scavenger, Scratch};
use super::space::{Space, Use};
use crate::collector::Grant;
use crate::memory::{REGION_BYTES, pointer};
use crate::object::object_at;
use crate::threads::World;
use crate::trace::with_refs;

/// A larger object has regions of its own, and a young collection leaves it where it is.
pub(crate) const LARGE_BYTES: usize = REGION_BYTES / 2;

pub(crate) struct YoungSpace {
    /// Each region whose use is `Young`.
    members: Vec<usize>,
    /// Since the last collection.
    allocated: usize,
    /// What is left of the old region that receives promoted objects.
    promotion_buffer: Range<usize>,
    scratch: Scratch,
}

/// Young regions for one object and, if that is small, for a buffer after it.
pub(crate) struct Claim {
    run: Run,
    bytes: usize,
    buffer_end: usize,
}

impl Claim {
    /// Takes the regions for an object of `bytes` bytes and a buffer of up to `buffer_bytes`.
    pub fn new(space: &Space, regions: &mut Regions, bytes: usize, buffer_bytes: usize) -> Option<Self> {
        let run = regions.take(space, bytes, Use::Young)?;
        let Range { start, end } = run.range;
        space.set_overhangs(start..start + bytes);
        let buffer_end = if bytes > LARGE_BYTES { start + bytes } else { end.min(start + bytes + buffer_bytes) };
        Some(Self { run, bytes, buffer_end })
    }

    /// Where each of its regions starts.
    pub fn regions(&self) -> StepBy<Range<usize>> {
        self.run.range.clone().step_by(REGION_BYTES)
    }

    /// How much counts as allocated.
    pub fn bytes(&self) -> usize {
        (if self.bytes > LARGE_BYTES { self.run.range.end } else { self.buffer_end }) - self.run.range.start
    }

    /// Zeroes a buffer and gives it to `thread`. This needs no lock, but comes before the thread's next safepoint.
    pub fn grant(self, thread: &ThreadContext) -> Grant {
        let Run { range, fresh } = self.run;
        let (object_end, large) = (range.start + self.bytes, self.bytes > LARGE_BYTES);
        if !fresh {
            // A zero word ends the region's objects.
            let zeroes =
                if large { object_end } else { range.start }..range.end.min(self.buffer_end + size_of::<u64>());
            // SAFETY: the regions are this claim's own.
            unsafe { pointer::<u8>(zeroes.start).write_bytes(0, zeroes.len()) };
        }
        if !large {
            thread.set_buffer(object_end..self.buffer_end);
        }
        Grant { object: object_at(range.start), zeroed: fresh || !large }
    }
}

impl YoungSpace {
    pub fn new(space: &Space) -> io::Result<Self> {
        Ok(Self { members: Vec::new(), allocated: 0, promotion_buffer: 0..0, scratch: Scratch::new(space.range())? })
    }

    /// Claims room for an object, unless the plan calls for a collection first or there is none.
    pub fn claim(&mut self, space: &Space, regions: &mut Regions, plan: &Plan, bytes: usize) -> Option<Claim> {
        if self.allocated > 0 && self.allocated + bytes > plan.eden_bytes {
            return None;
        }
        let claim = Claim::new(space, regions, bytes, plan.buffer_bytes)?;
        self.members.extend(claim.regions());
        self.allocated += claim.bytes();
        Some(claim)
    }

    /// Copies what is reachable out of the young regions, and frees them.
    pub fn collect(&mut self, world: &World<'_>, space: &Space, regions: &mut Regions, plan: &Plan) -> Survival {
        let (from, allocated) = self.take_members(world);
        let promotion_buffer = &mut self.promotion_buffer;
        let (survival, survivors) = with_refs!(world.shared.arena.encoding, |refs| {
            Scavenger::new(refs, world, space, regions, &mut self.scratch, plan.tenuring_age).run(promotion_buffer)
        });
        for region in from {
            if space.use_at(region) == Use::Young {
                // SAFETY: the world is stopped, and every reference into the region was redirected or cleared.
                unsafe { regions.free(space, region) };
            }
        }
        survivors.iter().for_each(|&region| space.set_use(region..region + REGION_BYTES, Use::Young));
        self.members = survivors;
        Survival { allocated, swept: regions.used().len(), ..survival }
    }

    /// Makes every young region old as it stands, without looking at an object. No card is then needed.
    pub fn promote_all(&mut self, world: &World<'_>, space: &Space, regions: &Regions) {
        for region in self.take_members(world).0 {
            space.set_use(region..region + REGION_BYTES, Use::Promoted);
        }
        // SAFETY: the world is stopped.
        unsafe { space.cards.clear(regions.used()) };
        world.sweep_young_interned(|string| Some((string, false)));
    }

    /// Makes `Old` regions young for the collection that follows at once.
    ///
    /// # Safety
    /// Each slot of another old region that refers into them is on a dirty card, and no object lies partly in them.
    pub unsafe fn adopt(&mut self, world: &World<'_>, space: &Space, old: &[usize]) {
        for &region in old {
            // SAFETY: the world is stopped.
            unsafe { space.starts.clear(region..region + REGION_BYTES) };
            space.set_use(region..region + REGION_BYTES, Use::Young);
        }
        self.members.extend(old);
        world.relist_young_interned(|string| space.use_at(string.address()).is_young());
    }

    /// Where each young region starts.
    pub fn regions(&self) -> &[usize] {
        &self.members
    }

    /// How much of the plan's eden is used.
    pub fn allocated(&self) -> usize {
        self.allocated
    }

    /// The size of the young regions.
    pub fn bytes(&self) -> usize {
        self.members.len() * REGION_BYTES
    }

    /// The old region that the next collection adds objects to, beside new ones.
    pub fn promotion_region(&self) -> Option<usize> {
        let Range { start, end } = self.promotion_buffer;
        (start < end).then(|| start - start % REGION_BYTES)
    }

    /// Has the next collection promote into new regions only.
    pub fn close_promotion_region(&mut self) {
        self.promotion_buffer = 0..0;
    }

    /// Forgets the young regions, after a compaction that took them in and ended at `top`.
    pub fn restart(&mut self, world: &World<'_>, top: usize) {
        self.take_members(world);
        self.promotion_buffer = top..top.next_multiple_of(REGION_BYTES);
    }

    fn take_members(&mut self, world: &World<'_>) -> (Vec<usize>, usize) {
        world.threads().for_each(|thread| thread.context.set_buffer(0..0));
        (std::mem::take(&mut self.members), std::mem::take(&mut self.allocated))
    }
}
