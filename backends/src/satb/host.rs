//! The snapshot barriers in Rust.

use tollgate_barrier_ir::{Decorators, Ordering, RefKind, Tagging};

use super::{Log, may_be_strong};
use crate::card::HostCardBarriers;
use crate::host::{Encoding, HostModRefBarrierSet, Slot, Word};
use crate::{Helper, ThreadContext};

/// The twin of the SATB set.
#[derive(Clone, Copy, Debug)]
pub struct HostSatbBarriers {
    /// The post barrier, and how references are stored.
    pub cards: HostCardBarriers,
    /// How maybe-references are encoded, if there are any.
    pub tagging: Option<Tagging>,
    /// As for [`SatbBarriers::new`](super::SatbBarriers::new).
    pub flush: Helper,
}

impl HostSatbBarriers {
    /// The thread is the caller's own, and its log is open.
    #[cold]
    unsafe fn log_value(&self, thread: &ThreadContext, kind: RefKind, value: Word) {
        let address = match kind {
            RefKind::Ref => Some(value.0),
            RefKind::MaybeRef => self.tagging.expect("a maybe-reference needs a `Tagging`").address(value.0),
        };
        if let Some(object) = address.and_then(|address| Word(address).object()) {
            // SAFETY: the caller's promise, and the contract of `flush`.
            unsafe { Log::of(thread).push(object, self.flush) }
        }
    }

    /// As for `log_value`, and the slots are live.
    #[cold]
    unsafe fn log_slots(&self, thread: &ThreadContext, first: Slot, count: usize) {
        let encoding = self.cards.encoding;
        for slot in (0..count).map(|index| first.advanced(index * encoding.slot_bytes(first))) {
            // SAFETY: the caller's promise.
            unsafe { self.log_value(thread, slot.kind(), encoding.load(slot, Ordering::Unordered)) }
        }
    }
}

impl HostModRefBarrierSet for HostSatbBarriers {
    #[inline]
    fn encoding(&self) -> Encoding {
        self.cards.encoding
    }

    #[inline]
    unsafe fn pre_barrier(&self, thread: &ThreadContext, first: Slot, count: usize, decorators: Decorators) {
        if may_be_strong(decorators) && !decorators.uninitialised && Log::of(thread).is_open() {
            // SAFETY: the caller's promise, and the log is open.
            unsafe { self.log_slots(thread, first, count) }
        }
    }

    #[inline]
    unsafe fn replaced_barrier(&self, thread: &ThreadContext, old: Word, slot: Slot, _decorators: Decorators) {
        // SAFETY: the caller's promise.
        unsafe { self.keep_alive_barrier(thread, old, slot) }
    }

    #[inline]
    unsafe fn post_barrier(&self, thread: &ThreadContext, first: Slot, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.cards.post_barrier(thread, first, count) }
    }

    #[inline]
    unsafe fn keep_alive_barrier(&self, thread: &ThreadContext, value: Word, slot: Slot) {
        if Log::of(thread).is_open() {
            // SAFETY: the caller's promise, and the log is open.
            unsafe { self.log_value(thread, slot.kind(), value) }
        }
    }
}
