//! Copying one young object, or keeping it where it is.

use tollgate_backends::host::ObjectRef;

use super::Scavenger;
use crate::generational::space::Use;
use crate::generational::young::LARGE_BYTES;
use crate::memory::{REGION_BYTES, pointer};
use crate::object::{Header, object_at};
use crate::trace::{Refs, Stride, copy_object, slots};

// The collector's bits of a header.
/// The rest of the word is the address of the object's copy.
const FORWARDED: u64 = 1;
/// The object stays where it is.
const KEPT: u64 = 2;
/// Counts the young collections that the object has survived.
pub(super) const AGE_ONE: u64 = 4;
const AGE_MASK: u64 = 15 * AGE_ONE;
/// The bits that are clear outside a young collection.
pub(crate) const TRANSIENT_BITS: u64 = FORWARDED | KEPT;

/// Each method takes objects, and slots of live or old objects, in a heap whose world is stopped.
impl<R: Refs> Scavenger<'_, R> {
    /// Gives a young object's new address, and whether it is still young there.
    #[inline(always)]
    pub(super) unsafe fn evacuate(&mut self, object: ObjectRef) -> (ObjectRef, bool) {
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
            copy_object(object, copy, size);
            object.pointer::<u64>(0).write(top as u64 | FORWARDED);
            if stays_young {
                copy.pointer::<u64>(0).write(header.0 + AGE_ONE);
            } else {
                self.space.starts.insert(top);
            }
            self.survival.objects += 1;
            self.survival.bytes += size;
            self.scan(object, copy, header, shape);
            (copy, stays_young)
        }
    }

    /// As `evacuate`, for an object whose header says that it was met before.
    #[inline(always)]
    pub(super) unsafe fn evacuated(&self, object: ObjectRef, header: Header) -> (ObjectRef, bool) {
        if header.0 & FORWARDED == 0 {
            return (object, false);
        }
        let copy = object_at((header.0 - FORWARDED) as usize);
        // SAFETY: a copy is in the heap.
        (copy, unsafe { self.space.use_of(copy) } == Use::Survivor)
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

    pub(super) unsafe fn end_survivor_region(&self) {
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
            for region in (extent.start - extent.start % REGION_BYTES..extent.end).step_by(REGION_BYTES) {
                if self.space.use_at(region) != Use::Kept {
                    self.kept.push(region);
                    self.space.set_use(region..region + REGION_BYTES, Use::Kept);
                }
            }
            if extent.len() <= LARGE_BYTES {
                self.survival.bytes += extent.len();
            }
            object.pointer::<u64>(0).write(header.0 | KEPT);
            self.space.starts.insert(object.address());
            self.scan(object, object, header, shape);
        }
    }

    pub(super) unsafe fn release_kept(&self) {
        for &region in &self.kept {
            for address in self.space.starts.addresses(region..region + REGION_BYTES) {
                // SAFETY: only kept objects have start bits here.
                unsafe { *pointer::<u64>(address) &= !KEPT };
            }
            self.space.set_use(region..region + REGION_BYTES, Use::Old);
        }
    }
}
