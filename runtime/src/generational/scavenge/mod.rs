//! The young collection: a depth-first copy of what the roots and the dirty cards reach.
//!
//! It never fails. An object that is large, or for which there is no room, stays where it is, and its region becomes
//! old with only the start bits of such objects.

mod evacuate;
mod weak;

use std::hint::select_unpredictable;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::card::DIRTY;
use tollgate_backends::host::ObjectRef;

use self::evacuate::AGE_ONE;
pub(super) use self::evacuate::TRANSIENT_BITS;
use super::card_scan::{Found, scan_dirty_cards};
use super::pacing::Survival;
use super::regions::Regions;
use super::space::{Space, Use};
use super::young::LARGE_BYTES;
use crate::memory::REGION_BYTES;
use crate::object::{Header, Shape, Types};
use crate::steps::Step;
use crate::threads::World;
use crate::trace::{Backlog, CACHE_LINE, CHUNK_BYTES, ObjectSet, Refs, STACK_LIMIT, prefetch, slots};

/// How many distant objects wait between being fetched and being copied, so that their cache misses overlap.
const QUEUE: usize = 32;
/// An object this close to its holder was made with it. It is copied next, so that the two stay together.
const NEAR_BYTES: usize = 256;

/// Memory that one collection hands to the next.
pub(super) struct Scratch {
    stack: Box<[Edge]>,
    backlog: Backlog,
    weak_holders: ObjectSet,
}

/// A slot and the young object that it held. A slot may be met twice, so it is not read again.
type Edge = (usize, usize);

impl Scratch {
    pub fn new(heap: Range<usize>) -> io::Result<Self> {
        let stack = vec![(0, 0); STACK_LIMIT + LARGE_BYTES / size_of::<u32>()].into();
        Ok(Self { stack, backlog: Backlog::new(heap.clone())?, weak_holders: ObjectSet::new(heap)? })
    }
}

pub(super) struct Scavenger<'a, R> {
    refs: R,
    world: &'a World<'a>,
    types: &'a Types,
    space: &'a Space,
    regions: &'a mut Regions,
    stack: &'a mut [Edge],
    depth: usize,
    queue: [Edge; QUEUE],
    /// The positions in the ring `queue` that are in use.
    waiting: Range<usize>,
    backlog: &'a mut Backlog,
    /// Those with a weak reference to a young object.
    weak_holders: &'a mut ObjectSet,
    /// In a header's position.
    tenuring_age: u64,
    survivor_buffer: Range<usize>,
    promotion_buffer: Range<usize>,
    survivors: Vec<usize>,
    kept: Vec<usize>,
    survival: Survival,
}

impl<'a, R: Refs> Scavenger<'a, R> {
    pub fn new(
        refs: R,
        world: &'a World<'a>,
        space: &'a Space,
        regions: &'a mut Regions,
        Scratch { stack, backlog, weak_holders }: &'a mut Scratch,
        tenuring_age: u8,
    ) -> Self {
        Self {
            refs,
            world,
            types: &world.shared.types,
            space,
            regions,
            stack,
            depth: 0,
            queue: [(0, 0); QUEUE],
            waiting: 0..0,
            backlog,
            weak_holders,
            tenuring_age: u64::from(tenuring_age) * AGE_ONE,
            survivor_buffer: 0..0,
            promotion_buffer: 0..0,
            survivors: Vec::new(),
            kept: Vec::new(),
            survival: Survival::default(),
        }
    }

    /// Gives what survived, and the survivors' regions.
    pub fn run(mut self, promotion_buffer: &mut Range<usize>) -> (Survival, Vec<usize>) {
        let (world, space) = (self.world, self.space);
        self.promotion_buffer = promotion_buffer.clone();
        // SAFETY: the world is stopped, so roots and cards name objects and their slots, and nothing else uses them.
        unsafe {
            self.survival.cards = scan_dirty_cards::<R>(world, space, self.regions.used(), |found| match found {
                Found::Strong(slots) => self.trace_old_slots(slots),
                Found::WeakHolder(holder) => self.note_weak_holder(holder),
            });
            self.survival.roots = world.visit_roots(|object| self.trace_root(object));
            world.shared.reached(Step::Scavenging);
            loop {
                self.drain(true);
                let Some(chunk) = self.backlog.next_chunk::<R>(self.types) else { break };
                self.trace_old_slots(chunk);
            }
            self.sweep_weak_references();
            self.release_kept();
            self.end_survivor_region();
        }
        *promotion_buffer = self.promotion_buffer;
        self.survival.still_young = (self.survivors.len() * REGION_BYTES).saturating_sub(self.survivor_buffer.len());
        (self.survival, self.survivors)
    }
}

/// Each method takes objects, and slots of live or old objects, in a heap whose world is stopped.
impl<R: Refs> Scavenger<'_, R> {
    unsafe fn trace_root(&mut self, object: ObjectRef) -> ObjectRef {
        // SAFETY: the contract of this block.
        unsafe {
            if !self.space.use_of(object).is_young() {
                return object;
            }
            let (new, _) = self.evacuate(object);
            self.drain(false);
            new
        }
    }

    /// Traces any number of slots, some of which may have been traced before.
    #[inline(always)]
    unsafe fn trace_old_slots(&mut self, slots: Range<usize>) {
        for start in slots.clone().step_by(CHUNK_BYTES) {
            // SAFETY: the contract of this block.
            unsafe {
                self.enqueue_young_targets(start..slots.end.min(start + CHUNK_BYTES));
                if self.depth >= QUEUE {
                    self.drain(false);
                }
            }
        }
    }

    /// Null, old and young targets alternate at random, so this tells them apart without a branch.
    #[inline(always)]
    unsafe fn enqueue_young_targets(&mut self, slots: Range<usize>) {
        let mut start = slots.start;
        while start < slots.end {
            let count = ((slots.end - start) / R::BYTES).min(u64::BITS as usize);
            let mut young = 0u64;
            // SAFETY: the contract of this block. A slot's address is in the heap, so it is not zero.
            unsafe {
                for index in 0..count {
                    let slot = start + index * R::BYTES;
                    let target = self.refs.load(slot);
                    let probe = select_unpredictable(target.is_some(), target, ObjectRef::from_address(slot));
                    let is_young = self.space.use_of(probe.unwrap_unchecked()) >= Use::Survivor;
                    young |= u64::from(is_young & target.is_some()) << index;
                }
                while young != 0 {
                    let slot = start + young.trailing_zeros() as usize * R::BYTES;
                    young &= young - 1;
                    if let Some(target) = self.young_target(slot) {
                        self.enqueue(slot, target);
                    }
                }
            }
            start += count * R::BYTES;
        }
    }

    /// What a slot holds, if that is still to be evacuated. One that holds a survivor gets its card back.
    #[inline(always)]
    unsafe fn young_target(&self, slot: usize) -> Option<ObjectRef> {
        // SAFETY: the contract of this block.
        unsafe {
            let target = self.refs.load(slot)?;
            let target_use = self.space.use_of(target);
            if target_use == Use::Survivor {
                self.dirty(slot);
            }
            target_use.is_young().then_some(target)
        }
    }

    /// The stack has room: it passes its limit by at most the slots of an object that is not large.
    #[inline(always)]
    unsafe fn push(&mut self, edge: Edge) {
        debug_assert!(self.depth < self.stack.len());
        // SAFETY: the caller's promise.
        *unsafe { self.stack.get_unchecked_mut(self.depth) } = edge;
        self.depth += 1;
    }

    /// Starts to fetch a target, and pushes the one that has waited longest if the queue is full.
    #[inline(always)]
    unsafe fn enqueue(&mut self, slot: usize, target: ObjectRef) {
        // The line before usually holds what was made for the target to refer to.
        [0, CACHE_LINE, CACHE_LINE.wrapping_neg()]
            .into_iter()
            .for_each(|by| prefetch(target.address().wrapping_add(by)));
        if self.waiting.end - self.waiting.start == QUEUE {
            // SAFETY: the contract of this block.
            unsafe { self.dequeue() };
        }
        self.queue[self.waiting.end % QUEUE] = (slot, target.address());
        self.waiting.end += 1;
    }

    /// Pushes the target that has waited longest, if there is one.
    #[inline(always)]
    unsafe fn dequeue(&mut self) -> bool {
        let Some(index) = self.waiting.next() else { return false };
        // SAFETY: the contract of this block.
        unsafe { self.push(self.queue[index % QUEUE]) };
        true
    }

    /// A young slot's card is dirtied too: that is cheaper than asking, and does no harm.
    #[inline(always)]
    unsafe fn dirty(&self, slot: usize) {
        // SAFETY: a slot is in the heap.
        unsafe { self.space.cards.at_unchecked(slot) }.store(DIRTY, Relaxed);
    }

    #[inline(always)]
    unsafe fn redirect(&self, slot: usize, (new, still_young): (ObjectRef, bool)) {
        // SAFETY: the contract of this block.
        unsafe {
            self.refs.store(slot, new);
            if still_young {
                self.dirty(slot);
            }
        }
    }

    /// Follows all that is on the stack, and if asked all that is in the queue.
    #[inline(never)]
    unsafe fn drain(&mut self, queue_too: bool) {
        // SAFETY: the contract of this block.
        while self.depth > 0 || (queue_too && unsafe { self.dequeue() }) {
            self.depth -= 1;
            // SAFETY: the contract of this block, and `push` wrote the entry.
            unsafe {
                let (slot, target) = *self.stack.get_unchecked(self.depth);
                let evacuated = self.evacuate(ObjectRef::from_address(target).unwrap_unchecked());
                self.redirect(slot, evacuated);
            }
        }
    }

    /// Lines up the young targets of an evacuated object.
    #[inline(always)]
    unsafe fn scan(&mut self, original: ObjectRef, copy: ObjectRef, header: Header, shape: &Shape) {
        let strong = slots(copy, shape.strong(header, R::BYTES));
        // SAFETY: the contract of this block.
        unsafe {
            if strong.end - strong.start > CACHE_LINE || self.depth > STACK_LIMIT {
                self.scan_many(copy, strong);
            } else {
                let mut slot = strong.end;
                while slot > strong.start {
                    slot -= R::BYTES;
                    if let Some(target) = self.refs.load(slot).filter(|&target| self.space.use_of(target).is_young()) {
                        let distance = target.address().wrapping_sub(original.address()) as isize;
                        if distance.unsigned_abs() < NEAR_BYTES {
                            for ahead in [0, 2 * CACHE_LINE, 2 * NEAR_BYTES] {
                                prefetch(target.address().wrapping_add_signed(distance.signum() * ahead as isize));
                            }
                            self.push((slot, target.address()));
                        } else {
                            self.enqueue(slot, target);
                        }
                    }
                }
            }
            if shape.has_weak_fields() {
                self.note_weak_holder(copy);
            }
        }
    }

    /// A copy is scanned at once if the stack has room, because it is in the cache now.
    #[inline(never)]
    unsafe fn scan_many(&mut self, copy: ObjectRef, strong: Range<usize>) {
        if strong.len() > LARGE_BYTES || self.depth > STACK_LIMIT {
            self.backlog.put_off(copy);
        } else {
            // SAFETY: the contract of this block.
            unsafe { self.enqueue_young_targets(strong) };
        }
    }
}
