//! The marking loop, and its use in a full collection.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::host::ObjectRef;

use crate::memory::{BLOCK_BYTES, Bitmap, bit_index};
use crate::object::{ALIGNMENT, Shape, Types};
use crate::threads::World;
use crate::trace::{Backlog, CACHE_LINE, CHUNK_BYTES, Refs, STACK_LIMIT, prefetch, slots};

/// How many objects wait between being fetched and being scanned.
const QUEUE: usize = 32;

/// Sets the bit of every word of all that the roots reach through strong references. `marks` is clear.
#[inline(always)]
pub(super) fn mark<R: Refs>(refs: R, world: &World<'_>, marks: &Bitmap, backlog: &mut Backlog) {
    let types = &world.shared.types;
    let mut marker = Marker { refs, types, marks, backlog, stack: Vec::new(), scope: EveryWord(marks) };
    // SAFETY: the world is stopped, and its roots hold objects.
    unsafe {
        world.visit_roots(|object| {
            marker.reach(object);
            object
        });
        marker.drain();
    }
}

/// What differs between the users of a [`Marker`].
pub(crate) trait Scope {
    /// Whether the marker should go to `object`.
    ///
    /// # Safety
    /// It is in the heap.
    unsafe fn includes(&self, object: ObjectRef) -> bool;

    /// Hears of each marked object once, before its slots are read.
    ///
    /// # Safety
    /// It is an object of this shape and size.
    unsafe fn note(&mut self, object: ObjectRef, shape: &Shape, bytes: usize);

    /// Whether the marker may do `work` more, counted in objects.
    fn spend(&mut self, work: usize) -> bool;
}

struct EveryWord<'a>(&'a Bitmap);

impl Scope for EveryWord<'_> {
    #[inline(always)]
    unsafe fn includes(&self, _object: ObjectRef) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn note(&mut self, object: ObjectRef, _shape: &Shape, bytes: usize) {
        let (first, words) = (bit_index(object.address()), bytes / ALIGNMENT);
        if first + words <= 64 {
            // SAFETY: an object is in the heap.
            let word = unsafe { self.0.at_unchecked(object.address()) };
            word.store(word.load(Relaxed) | u64::MAX >> (64 - words) << first, Relaxed);
        } else {
            mark_blocks(self.0, slots(object, 0..bytes));
        }
    }

    #[inline(always)]
    fn spend(&mut self, _work: usize) -> bool {
        true
    }
}

/// Sets the first bit of each object that it reaches through strong references.
pub(crate) struct Marker<'a, R, S> {
    pub refs: R,
    pub types: &'a Types,
    pub marks: &'a Bitmap,
    pub backlog: &'a mut Backlog,
    /// Objects that are marked and not yet scanned.
    pub stack: Vec<ObjectRef>,
    pub scope: S,
}

/// Each method takes addresses in the heap. Those that the scope includes are objects, which do not move meanwhile.
impl<R: Refs, S: Scope> Marker<'_, R, S> {
    #[inline(always)]
    pub unsafe fn reach(&mut self, object: ObjectRef) {
        // SAFETY: the contract of this block.
        if unsafe { self.scope.includes(object) && self.marks.insert(object.address()) } {
            self.stack.push(object);
        }
    }

    #[inline(always)]
    unsafe fn scan_slots(&mut self, slots: Range<usize>) {
        let mut slot = slots.start;
        while slot < slots.end {
            // SAFETY: the contract of this block.
            unsafe {
                if let Some(target) = self.refs.load(slot) {
                    self.reach(target);
                }
            }
            slot += R::BYTES;
        }
    }

    /// Moves what is beyond the stack's limit to the backlog.
    #[inline(always)]
    pub unsafe fn shed(&mut self) {
        while self.stack.len() > 2 * STACK_LIMIT
            && let Some(object) = self.stack.pop()
        {
            // SAFETY: the contract of this block. With the stack this deep, scanning puts the object off.
            unsafe { self.scan(object) };
        }
    }

    /// Marks until there is nothing left, and says so, or until the scope allows no more.
    #[inline(always)]
    pub unsafe fn drain(&mut self) -> bool {
        let mut queue = [None; QUEUE];
        let (mut head, mut tail) = (0usize, 0usize);
        loop {
            while tail - head < QUEUE {
                if let Some(object) = self.stack.pop() {
                    prefetch(object.address());
                    prefetch(object.address() + CACHE_LINE / 2);
                    queue[tail % QUEUE] = Some(object);
                    tail += 1;
                } else if self.backlog.is_empty() || !self.scope.spend(CHUNK_BYTES / CACHE_LINE) {
                    break;
                } else {
                    // The backlog keeps the queue full beside a long list, which alone would miss one node at a time.
                    // SAFETY: the contract of this block.
                    unsafe {
                        let chunk = self.backlog.next_chunk::<R>(self.types);
                        self.scan_slots(chunk.unwrap_or_default());
                    }
                }
            }
            if !self.scope.spend(1) {
                self.stack.extend(queue.into_iter().flatten());
                return false;
            }
            let Some(object) = queue[head % QUEUE].take() else { return self.backlog.is_empty() };
            head += 1;
            // SAFETY: the contract of this block.
            unsafe { self.scan(object) };
        }
    }

    #[inline(always)]
    unsafe fn scan(&mut self, object: ObjectRef) {
        // SAFETY: the contract of this block.
        unsafe {
            let (header, shape) = self.types.describe(object);
            self.scope.note(object, shape, shape.size(header));
            let strong = slots(object, shape.strong(header, R::BYTES));
            if strong.end - strong.start > CHUNK_BYTES || self.stack.len() > STACK_LIMIT {
                self.backlog.put_off(object);
            } else {
                self.scan_slots(strong);
            }
        }
    }
}

/// Marks an extent that crosses the end of a block.
#[inline(never)]
fn mark_blocks(marks: &Bitmap, extent: Range<usize>) {
    let [first, middle @ .., last] = marks.covering(extent.clone()) else { unreachable!("there are two blocks") };
    first.store(first.load(Relaxed) | u64::MAX << bit_index(extent.start), Relaxed);
    middle.iter().for_each(|word| word.store(u64::MAX, Relaxed));
    last.store(last.load(Relaxed) | u64::MAX >> (63 - (extent.end - 1) % BLOCK_BYTES / ALIGNMENT), Relaxed);
}
