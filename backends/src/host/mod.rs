//! The Rust twins of the barrier sets, for host code that touches references.
//!
//! The traits mirror the emitting ones: [`HostBarrierSet`] has the raw behaviour as its defaults, and
//! [`HostModRefBarrierSet`] puts a barrier on each side of a write.

mod copy;
mod mod_ref;
mod prefetch;
mod slot;

pub use copy::copy_elements;
pub use mod_ref::HostModRefBarrierSet;
pub use prefetch::prefetch;
pub use slot::{Encoding, ObjectRef, Slot, Word, atomic_ordering};
use tollgate_barrier_ir::{Decorators, RefKind, Treatment};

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
    /// itself, and relies on each word within an allocation adding the same to the bits, in every allocation.
    #[inline]
    unsafe fn stored_bits(&self, _thread: &ThreadContext, object: ObjectRef) -> u64 {
        self.encoding().compress(Some(object))
    }

    /// The copy of `holder` to read or to write, under a set with no to-space invariant. The other methods go through
    /// this. Host code that touches a number in an object must do so itself.
    #[inline]
    unsafe fn resolve(&self, _thread: &ThreadContext, holder: ObjectRef, _writes: bool) -> ObjectRef {
        holder
    }

    /// Whether two values are the same object, or the same word.
    #[inline]
    unsafe fn ref_eq(&self, _thread: &ThreadContext, _kind: RefKind, left: Word, right: Word) -> bool {
        left == right
    }

    /// Reads a slot.
    #[inline]
    unsafe fn load_at(&self, thread: &ThreadContext, slot: Slot, decorators: Decorators) -> Word {
        // SAFETY: the caller's promise.
        unsafe { self.encoding().load(resolved(self, thread, slot, decorators, false), decorators.ordering) }
    }

    /// Writes a slot.
    #[inline]
    unsafe fn store_at(&self, thread: &ThreadContext, slot: Slot, value: Word, decorators: Decorators) {
        // SAFETY: the caller's promise.
        unsafe { self.encoding().store(resolved(self, thread, slot, decorators, true), value, decorators.ordering) }
    }

    /// Writes `new` if the slot holds `expected`. Gives the old value: `Ok` if it was replaced.
    #[inline]
    unsafe fn atomic_cmpxchg_at(
        &self,
        thread: &ThreadContext,
        slot: Slot,
        mut expected: Word,
        new: Word,
        decorators: Decorators,
    ) -> Result<Word, Word> {
        let is_raw = decorators.treatment == Treatment::Raw;
        // SAFETY: the caller's promise.
        unsafe {
            let slot = resolved(self, thread, slot, decorators, true);
            loop {
                match self.encoding().compare_exchange(slot, expected, new) {
                    Err(copy) if !is_raw && self.ref_eq(thread, slot.kind(), copy, expected) => expected = copy,
                    outcome => return outcome,
                }
            }
        }
    }

    /// Writes a slot and gives its old value.
    #[inline]
    unsafe fn atomic_xchg_at(&self, thread: &ThreadContext, slot: Slot, new: Word, decorators: Decorators) -> Word {
        // SAFETY: the caller's promise.
        unsafe { self.encoding().swap(resolved(self, thread, slot, decorators, true), new) }
    }

    /// Copies `count` strong elements, which may overlap. It does not poll: split a long copy.
    #[inline]
    unsafe fn array_copy(&self, thread: &ThreadContext, from: Slot, to: Slot, count: usize, decorators: Decorators) {
        // SAFETY: the caller's promise.
        unsafe {
            let to = resolved(self, thread, to, decorators, true);
            self.encoding().copy(resolved(self, thread, from, decorators, false), to, count);
        }
    }

    /// Writes `value` to `count` elements. It does not poll: split a long fill.
    #[inline]
    unsafe fn array_fill(&self, thread: &ThreadContext, to: Slot, count: usize, value: Word, decorators: Decorators) {
        // SAFETY: the caller's promise.
        unsafe { self.encoding().fill(resolved(self, thread, to, decorators, true), count, value) }
    }
}

#[inline]
unsafe fn resolved(
    set: &(impl HostBarrierSet + ?Sized),
    thread: &ThreadContext,
    slot: Slot,
    decorators: Decorators,
    writes: bool,
) -> Slot {
    let holder = slot.holder().filter(|_| decorators.treatment != Treatment::Raw);
    // SAFETY: the caller is under the contract of the trait.
    holder.map_or(slot, |holder| slot.through(unsafe { set.resolve(thread, holder, writes) }))
}
