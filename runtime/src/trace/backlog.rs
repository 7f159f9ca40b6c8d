//! The objects that a tracing loop has put off: the long ones, and all that it meets while its stack is full.
//!
//! They are bits in a bitmap, so no shape of heap can make a trace take more than a small share of its size.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use tollgate_backends::host::ObjectRef;
use tollgate_backends::sync::fence;

use super::{Refs, slots};
use crate::memory::{BLOCK_BYTES, Bitmap};
use crate::object::{ALIGNMENT, Types, object_at};

/// A loop scans no more than this many bytes of slots before it goes back to its stack.
pub(crate) const CHUNK_BYTES: usize = 1024;
/// A loop scans no object while its stack has more entries than this.
pub(crate) const STACK_LIMIT: usize = 1 << 14;

/// Objects that wait for their turn.
pub(crate) struct ObjectSet {
    objects: Bitmap,
    /// The blocks that have a bit set.
    blocks: Vec<usize>,
}

impl ObjectSet {
    pub fn new(heap: Range<usize>) -> io::Result<Self> {
        Ok(Self { objects: Bitmap::new(heap)?, blocks: Vec::new() })
    }

    pub fn insert(&mut self, object: ObjectRef) {
        let address = object.address();
        if self.objects.at(address).load(Relaxed) == 0 {
            self.blocks.push(address - address % BLOCK_BYTES);
        }
        // SAFETY: `at` has checked the address.
        unsafe { self.objects.insert(address) };
    }

    pub fn clear(&mut self) {
        self.blocks.drain(..).for_each(|block| self.objects.at(block).store(0, Relaxed));
    }

    pub fn pop(&mut self) -> Option<ObjectRef> {
        let block = *self.blocks.last()?;
        let word = self.objects.at(block);
        let bits = word.load(Relaxed);
        word.store(bits & (bits - 1), Relaxed);
        if bits.is_power_of_two() {
            self.blocks.pop();
        }
        Some(object_at(block + bits.trailing_zeros() as usize * ALIGNMENT))
    }
}

pub(crate) struct Backlog {
    objects: ObjectSet,
    /// What is left of the object that is being handed out.
    slots: Range<usize>,
}

impl Backlog {
    pub fn new(heap: Range<usize>) -> io::Result<Self> {
        Ok(Self { objects: ObjectSet::new(heap)?, slots: 0..0 })
    }

    #[cold]
    pub fn put_off(&mut self, object: ObjectRef) {
        self.objects.insert(object);
    }

    pub fn clear(&mut self) {
        self.objects.clear();
        self.slots = 0..0;
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.objects.blocks.is_empty()
    }

    /// The next chunk of strong slots of the objects that were put off.
    ///
    /// # Safety
    /// They are still objects, of these types.
    pub unsafe fn next_chunk<R: Refs>(&mut self, types: &Types) -> Option<Range<usize>> {
        while self.slots.is_empty() {
            let object = self.objects.pop()?;
            // SAFETY: the caller's promise.
            let (header, shape) = unsafe { types.describe(object) };
            // A large object may have been zeroed, and been given its type, since it was put off.
            fence(Acquire);
            self.slots = slots(object, shape.strong(header, R::BYTES));
        }
        let chunk = self.slots.start..self.slots.end.min(self.slots.start + CHUNK_BYTES);
        self.slots.start = chunk.end;
        Some(chunk)
    }
}
