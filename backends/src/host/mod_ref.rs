//! The twin of a barrier set that watches writes.

use tollgate_barrier_ir::{Decorators, Treatment};

use super::{Encoding, HostBarrierSet, Slot, Word};
use crate::ThreadContext;

/// Barriers around raw accesses. Implementing this gives a [`HostBarrierSet`], whose safety contract each method
/// here shares. None is called for a raw access.
#[allow(clippy::missing_safety_doc, reason = "one contract, stated on `HostBarrierSet`")]
pub trait HostModRefBarrierSet: Send + Sync {
    /// How references are stored in the heap.
    fn encoding(&self) -> Encoding;

    /// Runs before `count` slots, from `first` on, are overwritten.
    #[inline]
    unsafe fn pre_barrier(&self, _thread: &ThreadContext, _first: Slot, _count: usize, _decorators: Decorators) {}

    /// Runs after an atomic operation has taken `old` out of a slot, in place of the pre barrier.
    #[inline]
    unsafe fn replaced_barrier(&self, _thread: &ThreadContext, _old: Word, _slot: Slot, _decorators: Decorators) {}

    /// Runs after `count` slots, from `first` on, were written.
    #[inline]
    unsafe fn post_barrier(&self, _thread: &ThreadContext, _first: Slot, _count: usize) {}

    /// Runs after `value` was read from a slot that may not keep it alive.
    #[inline]
    unsafe fn keep_alive_barrier(&self, _thread: &ThreadContext, _value: Word, _slot: Slot) {}
}

/// Runs `write` between the two barriers.
#[inline]
unsafe fn around(
    set: &impl HostModRefBarrierSet,
    thread: &ThreadContext,
    (first, count): (Slot, usize),
    decorators: Decorators,
    write: impl FnOnce(),
) {
    if decorators.treatment == Treatment::Raw || count == 0 {
        return write();
    }
    // SAFETY: the caller passes on the contract of `HostBarrierSet`.
    unsafe {
        set.pre_barrier(thread, first, count, decorators);
        write();
        set.post_barrier(thread, first, count);
    }
}

#[inline]
unsafe fn after_exchange(
    set: &impl HostModRefBarrierSet,
    thread: &ThreadContext,
    slot: Slot,
    old: Word,
    d: Decorators,
) {
    if d.treatment != Treatment::Raw {
        // SAFETY: the caller passes on the contract of `HostBarrierSet`.
        unsafe {
            set.replaced_barrier(thread, old, slot, d);
            set.post_barrier(thread, slot, 1);
        }
    }
}

impl<T: HostModRefBarrierSet> HostBarrierSet for T {
    #[inline]
    fn encoding(&self) -> Encoding {
        HostModRefBarrierSet::encoding(self)
    }

    #[inline]
    unsafe fn load_at(&self, thread: &ThreadContext, slot: Slot, decorators: Decorators) -> Word {
        // SAFETY: the caller's promise.
        unsafe {
            let value = HostModRefBarrierSet::encoding(self).load(slot, decorators.ordering);
            if decorators.keeps_weak_target_alive() {
                self.keep_alive_barrier(thread, value, slot);
            }
            value
        }
    }

    #[inline]
    unsafe fn store_at(&self, thread: &ThreadContext, slot: Slot, value: Word, decorators: Decorators) {
        let encoding = HostModRefBarrierSet::encoding(self);
        // SAFETY: the caller's promise.
        unsafe { around(self, thread, (slot, 1), decorators, || encoding.store(slot, value, decorators.ordering)) }
    }

    #[inline]
    unsafe fn atomic_cmpxchg_at(
        &self,
        thread: &ThreadContext,
        slot: Slot,
        expected: Word,
        new: Word,
        decorators: Decorators,
    ) -> Result<Word, Word> {
        // SAFETY: the caller's promise.
        unsafe {
            let old = HostModRefBarrierSet::encoding(self).compare_exchange(slot, expected, new)?;
            after_exchange(self, thread, slot, old, decorators);
            Ok(old)
        }
    }

    #[inline]
    unsafe fn atomic_xchg_at(&self, thread: &ThreadContext, slot: Slot, new: Word, decorators: Decorators) -> Word {
        // SAFETY: the caller's promise.
        unsafe {
            let old = HostModRefBarrierSet::encoding(self).swap(slot, new);
            after_exchange(self, thread, slot, old, decorators);
            old
        }
    }

    #[inline]
    unsafe fn array_copy(&self, thread: &ThreadContext, from: Slot, to: Slot, count: usize, decorators: Decorators) {
        let encoding = HostModRefBarrierSet::encoding(self);
        // SAFETY: the caller's promise.
        unsafe { around(self, thread, (to, count), decorators, || encoding.copy(from, to, count)) }
    }

    #[inline]
    unsafe fn array_fill(&self, thread: &ThreadContext, to: Slot, count: usize, value: Word, decorators: Decorators) {
        let encoding = HostModRefBarrierSet::encoding(self);
        // SAFETY: the caller's promise.
        unsafe { around(self, thread, (to, count), decorators, || encoding.fill(to, count, value)) }
    }
}
