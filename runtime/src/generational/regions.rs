//! Handing out free regions, the lowest first, so that the same few stay in the cache.

use std::ops::Range;

use super::space::{Space, Use};
use crate::collector::Grant;
use crate::memory::{REGION_BYTES, pointer};
use crate::object::object_at;

/// Under stress, freed memory is filled with this. It is neither a header nor a reference.
const POISON: u8 = 0xfd;

/// Regions that are next to each other.
pub(crate) struct Run {
    pub range: Range<usize>,
    /// They were never used, so they are zero.
    pub fresh: bool,
}

pub(crate) struct Regions {
    heap: Range<usize>,
    free_bytes: usize,
    /// This much of the free space is not handed out.
    withheld: usize,
    /// No region below this is free.
    lowest_free: usize,
    /// Where the last search for several regions ended.
    last_run_end: usize,
    /// Every region from here on is free.
    used_end: usize,
    /// No region from here on was ever used.
    touched_end: usize,
}

impl Regions {
    pub fn new(heap: Range<usize>) -> Self {
        let start = heap.start;
        Self {
            free_bytes: heap.len(),
            withheld: 0,
            lowest_free: start,
            last_run_end: start,
            used_end: start,
            touched_end: start,
            heap,
        }
    }

    pub fn free_bytes(&self) -> usize {
        self.free_bytes
    }

    /// The size of the regions in use.
    pub fn used_bytes(&self) -> usize {
        self.heap.len() - self.free_bytes
    }

    /// Keeps `bytes` bytes free from now on.
    pub fn withhold(&mut self, bytes: usize) {
        self.withheld = bytes;
    }

    /// A range that holds every region in use.
    pub fn used(&self) -> Range<usize> {
        self.heap.start..self.used_end
    }

    /// Takes enough regions for `bytes` bytes.
    pub fn take(&mut self, space: &Space, bytes: usize, new: Use) -> Option<Run> {
        let bytes = bytes.next_multiple_of(REGION_BYTES);
        if bytes + self.withheld > self.free_bytes {
            return None;
        }
        self.lowest_free = self.find(space, self.lowest_free, REGION_BYTES)?;
        let mut start = self.lowest_free;
        if bytes > REGION_BYTES {
            start = self.find(space, start.max(self.last_run_end), bytes).or_else(|| self.find(space, start, bytes))?;
            self.last_run_end = start + bytes;
        }
        let run = Run { range: start..start + bytes, fresh: start >= self.touched_end };
        space.set_use(run.range.clone(), new);
        self.free_bytes -= bytes;
        self.used_end = self.used_end.max(run.range.end);
        // An archive takes its regions all at once, and its loader has work for every core.
        if new != Use::Promoted {
            space.shared.arena.will_touch(self.touched_end..run.range.end);
        }
        self.touched_end = self.touched_end.max(run.range.end);
        Some(run)
    }

    /// What may go straight to the old space. The rest stays free for new objects and their survivors.
    pub fn lasting_budget(&self) -> usize {
        self.free_bytes.saturating_sub(self.heap.len() / 8)
    }

    /// Takes old regions for `Collector::allocate_lasting`. They are laid out as young ones are.
    pub fn take_lasting(&mut self, space: &Space, bytes: usize) -> Option<Grant> {
        let Run { range, fresh } =
            (bytes <= self.lasting_budget()).then(|| self.take(space, bytes, Use::Promoted))??;
        let is_one_object = bytes > REGION_BYTES;
        space.set_overhangs(range.start..range.start + bytes);
        if !fresh {
            let zeroes = if is_one_object { range.start + bytes } else { range.start }..range.end;
            // SAFETY: the regions were free, and are the caller's own.
            unsafe { pointer::<u8>(zeroes.start).write_bytes(0, zeroes.len()) };
        }
        Some(Grant { object: object_at(range.start), zeroed: fresh || !is_one_object })
    }

    fn find(&self, space: &Space, from: usize, bytes: usize) -> Option<usize> {
        let mut start = from;
        for region in (from..self.heap.end).step_by(REGION_BYTES) {
            if space.use_at(region) != Use::Free {
                start = region + REGION_BYTES;
            } else if region + REGION_BYTES - start == bytes {
                return Some(start);
            }
        }
        None
    }

    /// Frees one region.
    ///
    /// # Safety
    /// Nothing refers into the region, and no other thread uses its entries in the tables.
    pub unsafe fn free(&mut self, space: &Space, region: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            space.reset(region..region + REGION_BYTES);
            poison(space, region..region + REGION_BYTES);
        }
        self.free_bytes += REGION_BYTES;
        self.lowest_free = self.lowest_free.min(region);
        self.last_run_end = self.heap.start;
    }

    /// After a compaction has reset every region: makes those up to `top` old, and counts the rest as free.
    ///
    /// # Safety
    /// The world is stopped, and nothing refers to `top` or above.
    pub unsafe fn keep_prefix(&mut self, space: &Space, top: usize) {
        let end = top.next_multiple_of(REGION_BYTES);
        space.set_use(self.heap.start..end, Use::Old);
        // SAFETY: the caller's promise.
        unsafe { poison(space, top..self.used_end) };
        (self.lowest_free, self.last_run_end, self.used_end) = (end, end, end);
        self.free_bytes = self.heap.end - end;
    }
}

/// # Safety
/// The range is in the heap, and holds nothing live.
unsafe fn poison(space: &Space, range: Range<usize>) {
    if space.shared.config.stress {
        // SAFETY: the caller's promise.
        unsafe { pointer::<u8>(range.start).write_bytes(POISON, range.len()) }
    }
}
