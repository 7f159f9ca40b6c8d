//! Weak fields and interned strings, once a young collection knows what survives.

use std::iter::StepBy;
use std::ops::Range;

use tollgate_backends::host::ObjectRef;

use super::{Scavenger, TRANSIENT_BITS};
use crate::object::Header;
use crate::trace::{Refs, slots};

/// Each method takes objects, and slots of live or old objects, in a heap whose world is stopped.
impl<R: Refs> Scavenger<'_, R> {
    unsafe fn weak_slots(&self, holder: ObjectRef) -> StepBy<Range<usize>> {
        // SAFETY: the contract of this block.
        slots(holder, unsafe { self.types.shape_of(Header::of(holder)) }.weak(R::BYTES)).step_by(R::BYTES)
    }

    #[inline(never)]
    pub(super) unsafe fn note_weak_holder(&mut self, holder: ObjectRef) {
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

    pub(super) unsafe fn sweep_weak_references(&mut self) {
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
