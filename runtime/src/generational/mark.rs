//! Marking in a pause: sets the bit of every word of every reachable object.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::host::ObjectRef;

use crate::memory::{BLOCK_BYTES, Bitmap, bit_index};
use crate::object::{ALIGNMENT, Header, Types};
use crate::threads::World;
use crate::trace::{Backlog, CACHE_LINE, CHUNK_BYTES, Refs, STACK_LIMIT, prefetch, slots};

/// How many objects wait between being fetched and being scanned.
const QUEUE: usize = 32;

/// Marks all that the roots reach through strong references. `marks` is clear.
#[inline(always)]
pub(super) fn mark<R: Refs>(refs: R, world: &World<'_>, marks: &Bitmap, backlog: &mut Backlog) {
    let mut marker = Marker { refs, types: &world.shared.types, marks, backlog, stack: Vec::new() };
    // SAFETY: the world is stopped, and its roots hold objects.
    unsafe {
        world.visit_roots(|object| {
            marker.reach(object);
            object
        });
        marker.drain();
    }
}

struct Marker<'a, R> {
    refs: R,
    types: &'a Types,
    marks: &'a Bitmap,
    backlog: &'a mut Backlog,
    /// Objects of which only the first word is marked.
    stack: Vec<ObjectRef>,
}

/// Each method takes objects, and their slots, in a heap whose world is stopped.
impl<R: Refs> Marker<'_, R> {
    #[inline(always)]
    unsafe fn reach(&mut self, object: ObjectRef) {
        // SAFETY: the contract of this block.
        if unsafe { self.marks.insert(object.address()) } {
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

    #[inline(always)]
    unsafe fn drain(&mut self) {
        let mut queue = [None; QUEUE];
        let (mut head, mut tail) = (0usize, 0usize);
        loop {
            while tail - head < QUEUE {
                if let Some(object) = self.stack.pop() {
                    prefetch(object.address());
                    prefetch(object.address() + CACHE_LINE / 2);
                    queue[tail % QUEUE] = Some(object);
                    tail += 1;
                } else if self.backlog.is_empty() {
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
            let Some(object) = queue[head % QUEUE].take() else { return };
            head += 1;
            // SAFETY: the contract of this block.
            unsafe { self.scan(object) };
        }
    }

    #[inline(always)]
    unsafe fn scan(&mut self, object: ObjectRef) {
        // SAFETY: the contract of this block.
        unsafe {
            let header = Header(object.pointer::<u64>(0).read());
            let shape = self.types.shape_of(header);
            let (first, words) = (bit_index(object.address()), shape.size(header) / ALIGNMENT);
            if first + words <= 64 {
                let word = self.marks.at_unchecked(object.address());
                word.store(word.load(Relaxed) | u64::MAX >> (64 - words) << first, Relaxed);
            } else {
                mark_blocks(self.marks, slots(object, 0..words * ALIGNMENT));
            }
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
