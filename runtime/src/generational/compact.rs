//! The full collection: marks everything, then slides it to the start of the heap in one pass.
//!
//! Every live word has its bit, so an object's new address is its block's, plus the bits before it in that block.
//! Nothing is stored in objects, and no room is needed, whatever their sizes.

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::host::ObjectRef;

use super::mark::mark;
use super::regions::Regions;
use super::space::Space;
use crate::memory::{BLOCK_BYTES, Bitmap, BlockTable, REGION_BYTES, bit_index, pointer};
use crate::object::{ALIGNMENT, Header, object_at};
use crate::steps::Step;
use crate::threads::World;
use crate::trace::{Backlog, Refs, Stride, prefetch, slots, with_bit_instructions, with_refs};

/// The start of the heap stays in place for as long as its garbage is under this share of the room that is gained.
const DEAD_WOOD_SHARE: usize = 32;

/// What a full collection did.
pub(crate) struct Compaction {
    pub live_bytes: usize,
    pub objects_moved: u64,
    pub roots: usize,
    /// Where the last object ends.
    pub top: usize,
}

pub(crate) struct Compactor {
    marks: Bitmap,
    /// Where the first live word of each block goes.
    destinations: BlockTable<AtomicUsize>,
    backlog: Backlog,
}

impl Compactor {
    pub fn new(space: &Space) -> io::Result<Self> {
        let heap = space.range();
        Ok(Self {
            marks: Bitmap::new(heap.clone())?,
            destinations: BlockTable::new(heap.clone())?,
            backlog: Backlog::new(heap)?,
        })
    }

    /// Leaves every live object old, and room for `wanted` bytes after them if that is possible.
    pub fn collect(&mut self, world: &World<'_>, space: &Space, regions: &mut Regions, wanted: usize) -> Compaction {
        with_refs!(world.shared.arena.encoding, |refs| self.collect_with(refs, world, space, regions, wanted))
    }

    /// The same, for slots that `refs` reads and writes.
    pub fn collect_with(
        &mut self,
        refs: impl Refs,
        world: &World<'_>,
        space: &Space,
        regions: &mut Regions,
        wanted: usize,
    ) -> Compaction {
        let used = regions.used();
        with_bit_instructions(
            #[inline(always)]
            || mark(refs, world, &self.marks, &mut self.backlog),
        );
        world.shared.reached(Step::Compacting);
        let compaction = with_bit_instructions(
            #[inline(always)]
            || self.compact(refs, world, space, used.clone(), wanted),
        );
        // SAFETY: the world is stopped, and every reference now points below the top.
        unsafe {
            self.marks.clear(used);
            regions.keep_prefix(space, compaction.top);
        }
        compaction
    }

    #[inline(always)]
    fn compact(
        &self,
        refs: impl Refs,
        world: &World<'_>,
        space: &Space,
        used: Range<usize>,
        wanted: usize,
    ) -> Compaction {
        let live_bytes = self.live_bytes(used.clone());
        let spare = (space.range().len() - live_bytes).saturating_sub(wanted + 2 * REGION_BYTES);
        let dead_wood = if world.shared.config.stress { 0 } else { spare.min(live_bytes) / DEAD_WOOD_SHARE };
        let dense_end = self.dense_end(used.clone(), dead_wood);

        let mut top = dense_end;
        for (word, destination) in
            self.marks.covering(top..used.end).iter().zip(self.destinations.covering(top..used.end))
        {
            destination.store(top, Relaxed);
            top += word.load(Relaxed).count_ones() as usize * ALIGNMENT;
        }

        let slide = Slide { marks: &self.marks, destinations: &self.destinations, dense_end };
        // SAFETY: the world is stopped, and the roots and all that they reach are marked.
        unsafe {
            let roots = world.visit_roots(|object| slide.forward(object));
            world.sweep_interned(|string| slide.forward_weak(string));
            space.reset(used.clone());
            Compaction { live_bytes, objects_moved: slide.move_objects(refs, space, used), roots, top }
        }
    }

    #[inline(always)]
    fn live_bytes(&self, range: Range<usize>) -> usize {
        let mut words = 0;
        for word in self.marks.covering(range) {
            words += word.load(Relaxed).count_ones() as usize;
        }
        words * ALIGNMENT
    }

    /// The end of the first regions, which together have no more than `dead_wood` bytes of garbage.
    #[inline(always)]
    fn dense_end(&self, used: Range<usize>, dead_wood: usize) -> usize {
        let mut dead = 0;
        for region in used.clone().step_by(REGION_BYTES) {
            dead += REGION_BYTES - self.live_bytes(region..region + REGION_BYTES);
            if dead > dead_wood {
                return region;
            }
        }
        used.end
    }
}

/// Where each marked object goes.
#[derive(Clone, Copy)]
struct Slide<'a> {
    marks: &'a Bitmap,
    destinations: &'a BlockTable<AtomicUsize>,
    /// Objects that start below this stay.
    dense_end: usize,
}

impl Slide<'_> {
    /// # Safety
    /// `object` is marked.
    #[inline(always)]
    unsafe fn forward(self, object: ObjectRef) -> ObjectRef {
        let address = object.address();
        if address < self.dense_end {
            return object;
        }
        // SAFETY: a marked object is in the heap, and so is its destination.
        unsafe {
            let before = self.marks.at_unchecked(address).load(Relaxed) & !(u64::MAX << bit_index(address));
            let block = self.destinations.at_unchecked(address).load(Relaxed);
            ObjectRef::from_address(block + before.count_ones() as usize * ALIGNMENT).unwrap_unchecked()
        }
    }

    #[inline(always)]
    fn forward_weak(self, object: ObjectRef) -> Option<ObjectRef> {
        // SAFETY: it is marked.
        self.marks.contains(object.address()).then(|| unsafe { self.forward(object) })
    }

    /// Moves the marked objects, redirects their references and notes where they start. Gives how many moved.
    ///
    /// # Safety
    /// The world is stopped, and `used` holds all that is marked.
    #[inline(always)]
    unsafe fn move_objects<R: Refs>(self, refs: R, space: &Space, used: Range<usize>) -> u64 {
        let (mut moved, mut next, types) = (0, used.start, &space.shared.types);
        while let Some(from) = self.marks.first_in(next..used.end) {
            prefetch(from + 4 * BLOCK_BYTES);
            // SAFETY: a run of marks starts with an object, which no earlier move has reached: they all go down.
            unsafe {
                let header = Header(pointer::<u64>(from).read());
                let shape = types.shape_of(header);
                let (size, object) = (shape.size(header), self.forward(object_at(from)));
                let to = object.address();
                // A small object is moved as one stride, if that overwrites nothing live.
                if size <= size_of::<Stride>() && from - to >= size_of::<Stride>() {
                    pointer::<Stride>(to).write(pointer::<Stride>(from).read());
                } else if from != to {
                    pointer::<u8>(to).copy_from(pointer(from), size);
                }
                moved += u64::from(from != to);
                next = from + size;

                space.starts.insert(to);
                if to % REGION_BYTES + size > REGION_BYTES {
                    space.set_overhangs(to..to + size);
                }
                let strong = slots(object, shape.strong(header, R::BYTES));
                let mut slot = strong.start;
                while slot < strong.end {
                    if let Some(target) =
                        refs.load(slot).filter(|target| R::RECOLOURS || target.address() >= self.dense_end)
                    {
                        refs.store(slot, self.forward(target));
                    }
                    slot += R::BYTES;
                }
                if shape.has_weak_fields() {
                    for slot in slots(object, shape.weak(R::BYTES)).step_by(R::BYTES) {
                        match refs.load(slot).and_then(|target| self.forward_weak(target)) {
                            Some(target) => refs.store(slot, target),
                            None => refs.clear(slot),
                        }
                    }
                }
            }
        }
        moved
    }
}
