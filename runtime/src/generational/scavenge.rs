//! The young collection: a depth-first copy of what the roots and the dirty cards reach.
//!
//! It never fails. An object that is large, or for which there is no room, stays where it is, and its region becomes
//! old with only the start bits of such objects.

use std::io;
use std::iter::StepBy;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::card::DIRTY;
use tollgate_backends::host::ObjectRef;

use super::card_scan::{Found, scan_dirty_cards};
use super::pacing::Survival;
use super::regions::Regions;
use super::space::{Space, Use};
use super::young::LARGE_BYTES;
use crate::memory::{REGION_BYTES, pointer};
use crate::object::{Header, Shape, Types, object_at};
use crate::threads::World;
use crate::trace::{Backlog, CHUNK_BYTES, ObjectSet, Refs, STACK_LIMIT, prefetch, slots};

// The collector's bits of a header.
/// The rest of the word is the address of the object's copy.
const FORWARDED: u64 = 1;
/// The object stays where it is.
const KEPT: u64 = 2;
/// Counts the young collections that the object has survived.
const AGE_ONE: u64 = 4;
const AGE_MASK: u64 = 15 * AGE_ONE;
/// The bits that are clear outside a young collection.
pub(super) const TRANSIENT_BITS: u64 = FORWARDED | KEPT;

/// The unit of copying. A copy may write up to this much past its object.
type Stride = [u64; 4];
/// Roots and cards gather this many references before any is followed, so that their cache misses overlap.
const BATCH: usize = 32;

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
        let stack = vec![(0, 0); STACK_LIMIT + CHUNK_BYTES].into();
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
            self.drain();
            while let Some(chunk) = self.backlog.next_chunk::<R>(self.types) {
                self.trace_old_slots(chunk);
                self.drain();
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
            self.drain();
            new
        }
    }

    /// Traces any number of slots, some of which may have been traced before.
    #[inline(always)]
    unsafe fn trace_old_slots(&mut self, slots: Range<usize>) {
        for slot in slots.step_by(R::BYTES) {
            // SAFETY: the contract of this block.
            unsafe {
                if let Some(target) = self.young_target(slot) {
                    self.push(slot, target);
                    if self.depth >= BATCH {
                        self.drain();
                    }
                }
            }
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

    /// The stack has room: it passes its limit by at most one chunk.
    #[inline(always)]
    unsafe fn push(&mut self, slot: usize, target: ObjectRef) {
        prefetch(target.address());
        debug_assert!(self.depth < self.stack.len());
        // SAFETY: the caller's promise.
        *unsafe { self.stack.get_unchecked_mut(self.depth) } = (slot, target.address());
        self.depth += 1;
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

    #[inline(never)]
    unsafe fn drain(&mut self) {
        while self.depth > 0 {
            self.depth -= 1;
            // SAFETY: the contract of this block, and `push` wrote the entry.
            unsafe {
                let (slot, target) = *self.stack.get_unchecked(self.depth);
                let evacuated = self.evacuate(ObjectRef::from_address(target).unwrap_unchecked());
                self.redirect(slot, evacuated);
            }
        }
    }

    /// Gives a young object's new address, and whether it is still young there.
    #[inline(always)]
    unsafe fn evacuate(&mut self, object: ObjectRef) -> (ObjectRef, bool) {
        // SAFETY: the contract of this block. A buffer has a stride to spare, as the arena has after its last object.
        unsafe {
            let header = Header(object.pointer::<u64>(0).read());
            if header.0 & TRANSIENT_BITS != 0 {
                return self.evacuated(object, header);
            }
            let shape = self.types.shape_of(header);
            let (size, stays_young) = (shape.size(header), header.0 & AGE_MASK < self.tenuring_age);
            let buffer = if stays_young { &mut self.survivor_buffer } else { &mut self.promotion_buffer };
            let mut top = buffer.start;
            if top + size + size_of::<Stride>() <= buffer.end {
                buffer.start = top + size;
            } else if let Some(start) = self.refill(stays_young, size) {
                top = start;
            } else {
                self.keep(object, header);
                return (object, false);
            }
            let copy = ObjectRef::from_address(top).unwrap_unchecked();
            let mut offset = 0;
            loop {
                copy.pointer::<Stride>(offset).write(object.pointer::<Stride>(offset).read());
                offset += size_of::<Stride>();
                if offset >= size {
                    break;
                }
            }
            object.pointer::<u64>(0).write(top as u64 | FORWARDED);
            if stays_young {
                copy.pointer::<u64>(0).write(header.0 + AGE_ONE);
            } else {
                self.space.starts.insert(top);
            }
            self.survival.objects += 1;
            self.survival.bytes += size;
            self.scan(copy, header, shape);
            (copy, stays_young)
        }
    }

    /// As `evacuate`, for an object whose header says that it was met before.
    #[inline(always)]
    unsafe fn evacuated(&self, object: ObjectRef, header: Header) -> (ObjectRef, bool) {
        if header.0 & FORWARDED == 0 {
            return (object, false);
        }
        let copy = object_at((header.0 - FORWARDED) as usize);
        // SAFETY: a copy is in the heap.
        (copy, unsafe { self.space.use_of(copy) } == Use::Survivor)
    }

    /// Pushes the young targets of an evacuated object, so that the first is copied next, right behind it.
    #[inline(always)]
    unsafe fn scan(&mut self, copy: ObjectRef, header: Header, shape: &Shape) {
        let strong = slots(copy, shape.strong(header, R::BYTES));
        // SAFETY: the contract of this block.
        unsafe {
            if strong.end - strong.start > CHUNK_BYTES || self.depth > STACK_LIMIT {
                self.backlog.put_off(copy);
            } else {
                let mut slot = strong.end;
                while slot > strong.start {
                    slot -= R::BYTES;
                    if let Some(target) = self.refs.load(slot).filter(|&target| self.space.use_of(target).is_young()) {
                        self.push(slot, target);
                    }
                }
            }
            if shape.has_weak_fields() {
                self.note_weak_holder(copy);
            }
        }
    }

    /// Starts a new buffer with an object of `size` bytes, and gives its address.
    #[cold]
    unsafe fn refill(&mut self, stays_young: bool, size: usize) -> Option<usize> {
        if size > LARGE_BYTES {
            return None;
        }
        let region = self.regions.take(self.space, size, if stays_young { Use::Survivor } else { Use::Old })?.range;
        if stays_young {
            // SAFETY: the contract of this block.
            unsafe { self.end_survivor_region() };
            self.survivors.push(region.start);
            self.survivor_buffer = region.start + size..region.end;
        } else {
            self.promotion_buffer = region.start + size..region.end;
        }
        Some(region.start)
    }

    unsafe fn end_survivor_region(&self) {
        if !self.survivor_buffer.is_empty() {
            // SAFETY: the word is free, and in the buffer.
            unsafe { pointer::<u64>(self.survivor_buffer.start).write(0) };
        }
    }

    #[cold]
    unsafe fn keep(&mut self, object: ObjectRef, header: Header) {
        // SAFETY: the contract of this block.
        unsafe {
            let shape = self.types.shape_of(header);
            let extent = slots(object, 0..shape.size(header));
            if self.space.use_of(object) != Use::Kept {
                let first = extent.start - extent.start % REGION_BYTES;
                self.kept.extend((first..extent.end).step_by(REGION_BYTES));
                self.space.set_use(extent.clone(), Use::Kept);
            }
            if extent.len() <= LARGE_BYTES {
                self.survival.bytes += extent.len();
            }
            object.pointer::<u64>(0).write(header.0 | KEPT);
            self.space.starts.insert(object.address());
            self.scan(object, header, shape);
        }
    }

    unsafe fn release_kept(&self) {
        for &region in &self.kept {
            for address in self.space.starts.addresses(region..region + REGION_BYTES) {
                // SAFETY: only kept objects have start bits here.
                unsafe { *pointer::<u64>(address) &= !KEPT };
            }
            self.space.set_use(region..region + REGION_BYTES, Use::Old);
        }
    }

    unsafe fn weak_slots(&self, holder: ObjectRef) -> StepBy<Range<usize>> {
        // SAFETY: the contract of this block.
        slots(holder, unsafe { self.types.shape_of(Header::of(holder)) }.weak(R::BYTES)).step_by(R::BYTES)
    }

    #[inline(never)]
    unsafe fn note_weak_holder(&mut self, holder: ObjectRef) {
        // SAFETY: the contract of this block.
        if unsafe { self.weak_slots(holder).any(|slot| self.young_target(slot).is_some()) } {
            self.weak_holders.insert(holder);
        }
    }

    /// Where a young object is now, and whether it is still young, if it survived.
    unsafe fn fate(&self, object: ObjectRef) -> Option<(ObjectRef, bool)> {
        // SAFETY: the contract of this block; a dead object's header is still there.
        unsafe {
            let header = Header::of(object);
            (header.0 & TRANSIENT_BITS != 0).then(|| self.evacuated(object, header))
        }
    }

    unsafe fn sweep_weak_references(&mut self) {
        // SAFETY: the contract of this block.
        unsafe {
            while let Some(holder) = self.weak_holders.pop() {
                for slot in self.weak_slots(holder) {
                    match self.young_target(slot).map(|target| self.fate(target)) {
                        Some(Some(evacuated)) => self.redirect(slot, evacuated),
                        Some(None) => self.refs.clear(slot),
                        None => {}
                    }
                }
            }
            self.world.sweep_young_interned(|string| self.fate(string));
        }
    }
}
