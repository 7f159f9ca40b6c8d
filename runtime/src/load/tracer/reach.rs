//! Reaching one condemned object: copying it, or marking it where it is.

use std::ops::Range;

use tollgate_backends::host::ObjectRef;

use super::{Coloured, Tracer};
use crate::generational::{LARGE_BYTES, Use};
use crate::load::Core;
use crate::load::tables::Epoch;
use crate::memory::REGION_BYTES;
use crate::object::{ALIGNMENT, Header, object_at};
use crate::steps::Step;
use crate::trace::{SharedRefs, Stride, copy_object, slots};

// The collector's bits in the first word of an object that was copied. The rest is a good pointer to the copy.
const FORWARDED: u64 = 1;
/// The copy was made only to fix its address, and is garbage unless it is reached.
const UNREACHED: u64 = 2;
const POINTER_SHIFT: u32 = 8;

fn forwarding_word(copy: Coloured) -> u64 {
    (copy.0.address() as u64) << POINTER_SHIFT | FORWARDED
}

#[inline(always)]
fn forwarded_to(word: u64) -> Coloured {
    Coloured(object_at((word >> POINTER_SHIFT) as usize))
}

fn region_of(address: usize) -> usize {
    address - address % REGION_BYTES
}

/// The contract is that of the block in the parent module.
impl<R: SharedRefs> Core<R> {
    /// Makes an object survive, and gives the good pointer to it.
    #[inline(always)]
    pub(in crate::load) unsafe fn reach(&self, tracer: &mut Tracer, object: ObjectRef) -> Coloured {
        // SAFETY: the contract of this block. Until an object is reached, no other thread uses it.
        unsafe {
            let (tables, types) = (&self.tables, &self.tables.shared().types);
            let fate = tables.fate_unchecked(object.address());
            let mut good = Coloured::new(object, tracer.epoch.colour(fate.becomes_old()));
            if fate.moves() {
                let header = Header::of(object);
                if header.0 & FORWARDED != 0 {
                    if header.0 & UNREACHED != 0 {
                        self.revive(tracer, object, forwarded_to(header.0));
                    }
                    return forwarded_to(header.0);
                }
                let shape = types.shape_of(header);
                let size = shape.size(header);
                if let Some(copy) = self.copy(tracer, object, size, fate.becomes_old()) {
                    good = Coloured::new(copy, good.colour());
                    object.pointer::<u64>(0).write(forwarding_word(good));
                    self.count_copy(tracer, object, copy, size, fate.becomes_old());
                    self.scan(tracer, copy, header, shape);
                    return good;
                }
            }
            if tables.tally(object.address()).kept() == 0 {
                self.keep_region(tracer.epoch, region_of(object.address()));
            }
            if tables.space.starts.insert(object.address()) {
                let header = Header::of(object);
                let shape = types.shape_of(header);
                let (size, room) = (shape.size(header), REGION_BYTES - object.address() % REGION_BYTES);
                if size > room {
                    tracer.spanning.push(slots(object, 0..size));
                }
                tables.add_to_tally(object.address(), size.min(room), 0);
                tracer.progress.bytes += size;
                self.scan(tracer, object, header, shape);
            }
            good
        }
    }

    /// Gives the address that an object has if it survives, and that no other object gets before the next flip.
    #[cold]
    pub(super) unsafe fn settle(&self, tracer: &mut Tracer, object: ObjectRef) -> ObjectRef {
        // SAFETY: the contract of this block.
        unsafe {
            let (fate, header) = (self.tables.fate(object.address()), Header::of(object));
            if header.0 & FORWARDED != 0 {
                return forwarded_to(header.0).object();
            }
            let size = self.tables.shared().types.shape_of(header).size(header);
            if fate.moves()
                && let Some(copy) = self.copy(tracer, object, size, fate.becomes_old())
            {
                let good = Coloured::new(copy, tracer.epoch.colour(fate.becomes_old()));
                object.pointer::<u64>(0).write(forwarding_word(good) | UNREACHED);
                return copy;
            }
            if self.tables.tally(object.address()).kept() == 0 {
                self.keep_region(tracer.epoch, region_of(object.address()));
                self.tables.add_to_tally(object.address(), ALIGNMENT, 0);
            }
            object
        }
    }

    /// Reaches an object that was copied when it was settled.
    #[cold]
    unsafe fn revive(&self, tracer: &mut Tracer, object: ObjectRef, copy: Coloured) {
        // SAFETY: the contract of this block. Other threads may have compared the copy's address, but not followed it.
        unsafe {
            object.pointer::<u64>(0).write(forwarding_word(copy));
            let (copy, becomes_old) = (copy.object(), self.tables.fate(object.address()).becomes_old());
            let (header, shape) = (Header::of(copy), self.tables.shared().types.shape_of(Header::of(copy)));
            self.count_copy(tracer, object, copy, shape.size(header), becomes_old);
            self.scan(tracer, copy, header, shape);
        }
    }

    #[inline(always)]
    unsafe fn copy(&self, tracer: &mut Tracer, object: ObjectRef, size: usize, is_old: bool) -> Option<ObjectRef> {
        let buffer = &mut tracer.buffers[usize::from(is_old)];
        let mut top = buffer.start;
        if top + size + size_of::<Stride>() <= buffer.end && size <= LARGE_BYTES {
            buffer.start = top + size;
        } else {
            top = self.refill(tracer, size, is_old)?;
        }
        // SAFETY: a buffer has a stride to spare, as the arena has after its last object.
        unsafe {
            let copy = ObjectRef::from_address(top).unwrap_unchecked();
            copy_object(object, copy, size);
            self.tables.shared().reached(Step::Copying { from: object, to: copy, bytes: size });
            Some(copy)
        }
    }

    #[inline(always)]
    unsafe fn count_copy(&self, tracer: &mut Tracer, object: ObjectRef, copy: ObjectRef, size: usize, is_old: bool) {
        // SAFETY: both are in the heap.
        unsafe {
            if is_old {
                self.tables.space.starts.insert(copy.address());
            }
            self.tables.add_to_tally(object.address(), 0, size);
        }
        tracer.progress.bytes += size;
        tracer.progress.objects_moved += 1;
    }

    /// Starts a new buffer with an object of `size` bytes, and gives its address.
    #[cold]
    fn refill(&self, tracer: &mut Tracer, size: usize, is_old: bool) -> Option<usize> {
        if size > LARGE_BYTES || !tracer.has_room {
            return None;
        }
        let Some(region) = self.pool.lock().take_for_copies(&self.tables, is_old) else {
            tracer.has_room = false;
            tracer.drop_buffers();
            return None;
        };
        tracer.buffers[usize::from(is_old)] = region + size..region + REGION_BYTES;
        Some(region)
    }

    /// Prepares a region for the first object that stays in it. Doing this late keeps it out of the pause.
    #[cold]
    unsafe fn keep_region(&self, epoch: Epoch, region: usize) {
        let (space, extent) = (&self.tables.space, region..region + REGION_BYTES);
        // SAFETY: the start bits of a condemned region are used only under the baton until the trace is closed.
        unsafe { space.starts.clear(extent.clone()) };
        space.set_use(extent, Use::Old);
        space.forget_overhang(region);
        self.tables.set_colour(region, epoch.colour(self.tables.fate(region).becomes_old()));
    }

    /// Ends a trace that has no work left.
    pub(in crate::load) unsafe fn close(&self, tracer: &mut Tracer) {
        tracer.is_open = false;
        for Range { start, end } in tracer.spanning.drain(..) {
            for region in (region_of(start) + REGION_BYTES..end).step_by(REGION_BYTES) {
                // SAFETY: the contract of this block.
                unsafe {
                    if self.tables.tally(region).kept() == 0 {
                        self.keep_region(tracer.epoch, region);
                    }
                    self.tables.add_to_tally(region, REGION_BYTES.min(end - region), 0);
                }
            }
            self.tables.space.set_overhangs(start..end);
        }
    }

    /// The good pointer to a condemned object, if it survived. This only reads, so it needs no baton.
    ///
    /// # Safety
    /// The trace is closed, and the sweep has not begun.
    pub(in crate::load) unsafe fn survivor(&self, epoch: Epoch, object: ObjectRef) -> Option<Coloured> {
        // SAFETY: the caller's promise: a dead object's first word is still there.
        let (word, tally) = unsafe { (Header::of(object).0, self.tables.tally(object.address())) };
        if word & FORWARDED != 0 {
            return (word & UNREACHED == 0).then(|| forwarded_to(word));
        }
        let is_marked = tally.kept() != 0 && self.tables.space.starts.contains(object.address());
        is_marked.then(|| Coloured::new(object, epoch.colour(self.tables.fate(object.address()).becomes_old())))
    }
}
