//! The Rust twins of the barrier sets, for host code that touches references.
//!
//! The traits mirror the emitting ones: [`HostBarrierSet`] has the raw behaviour as its defaults, and
//! [`HostModRefBarrierSet`] puts a barrier on each side of a write.

mod copy;
mod mod_ref;
mod slot;

pub use copy::copy_elements;
pub use mod_ref::HostModRefBarrierSet;
pub use slot::{Encoding, ObjectRef, Slot, Word, atomic_ordering};
use tollgate_barrier_ir::Decorators;

use crate::ThreadContext;

/// Heap accesses from Rust, with the barriers that generated code would run.
///
/// # Safety of each method
/// `thread` is the caller's own, and no safepoint comes between making the arguments and the end of the call.
/// A slot, or a run of `count` slots, is live, aligned and of the kind that it claims. A word that is stored is
/// a valid value of that kind.
#[allow(clippy::missing_safety_doc, reason = "one contract, stated on the trait")]
pub trait HostBarrierSet: Send + Sync {
    /// How references are stored in the heap.
    fn encoding(&self) -> Encoding;

    /// The bits that a store of `object` would leave in a field now, colours included. A heap loader writes them
    /// itself, and relies on equal steps in the address giving equal steps in the bits within one allocation.
    #[inline]
    unsafe fn stored_bits(&self, _thread: &ThreadContext, object: ObjectRef) -> u64 {
        self.encoding().compress(Some(object))
    }

    /// Reads a slot.
    #[inline]
    unsafe fn load_at(&self, _thread: &ThreadContext, slot: Slot, decorators: Decorators) -> Word {
        // SAFETY: the caller's promise.
        unsafe { self.encoding().load(slot, decorators.ordering) }
    }

    /// Writes a slot.
    #[inline]
    unsafe fn store_at(&self, _thread: &ThreadContext, slot: Slot, value: Word, decorators: Decorators) {
        // SAFETY: the caller's promise.
        unsafe { self.encoding().store(slot, value, decorators.ordering) }
    }

    /// Writes `new` if the slot holds `expected`. Gives the old value: `Ok` if it was replaced.
    #[inline]
    unsafe fn atomic_cmpxchg_at(
        &self,
        _thread: &ThreadContext,
        slot: Slot,
        expected: Word,
        new: Word,
        _decorators: Decorators,
    ) -> Result<Word, Word> {
        // SAFETY: the caller's promise.
        unsafe { self.encoding().compare_exchange(slot, expected, new) }
    }

    /// Writes a slot and gives its old value.
    #[inline]
    unsafe fn atomic_xchg_at(&self, _thread: &ThreadContext, slot: Slot, new: Word, _decorators: Decorators) -> Word {
        // SAFETY: the caller's promise.
        unsafe { self.encoding().swap(slot, new) }
    }

    /// Copies `count` strong elements, which may overlap. It does not poll: split a long copy.
    #[inline]
    unsafe fn array_copy(&self, _thread: &ThreadContext, from: Slot, to: Slot, count: usize, _decorators: Decorators) {
        // SAFETY: the caller's promise.
        unsafe { self.encoding().copy(from, to, count) }
    }

    /// Writes `value` to `count` elements. It does not poll: split a long fill.
    #[inline]
    unsafe fn array_fill(&self, _thread: &ThreadContext, to: Slot, count: usize, value: Word, _decorators: Decorators) {
        // SAFETY: the caller's promise.
        unsafe { self.encoding().fill(to, count, value) }
    }
}
