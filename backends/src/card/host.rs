//! The card table as host code sees it.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_barrier_ir::Location;

use super::{CARD_SHIFT, DIRTY};
use crate::ThreadContext;
use crate::host::{Encoding, HostModRefBarrierSet, Slot};

/// Where a heap's cards are. The collector owns the memory.
#[derive(Clone, Copy, Debug)]
pub struct CardTable {
    biased_base: usize,
}

impl CardTable {
    /// The table whose first card, at `cards`, covers the address `heap_start`. That address starts a card.
    pub fn new(cards: *const AtomicU8, heap_start: usize) -> Self {
        assert!(heap_start.is_multiple_of(1 << CARD_SHIFT), "the heap must start on a card boundary");
        Self { biased_base: cards.expose_provenance().wrapping_sub(heap_start >> CARD_SHIFT) }
    }

    pub(crate) fn from_biased_base(biased_base: usize) -> Self {
        Self { biased_base }
    }

    /// Where the card of address zero would be. Below 2^31, x86_64 folds it into the store.
    pub fn biased_base(self) -> usize {
        self.biased_base
    }

    /// Dirties the cards that the barrier would for `bytes` bytes of slots, from `first` on. `bytes` is not zero.
    ///
    /// # Safety
    /// The table is alive, and covers the slots unless they are roots.
    #[inline]
    pub unsafe fn mark(self, first: Slot, bytes: usize) {
        let Some(holder) = first.holder() else { return };
        let (low, high) = match first.location() {
            Location::Element => (first.address(), first.address() + bytes - 1),
            _ => (holder.address(), holder.address()),
        };
        for card in low >> CARD_SHIFT..=high >> CARD_SHIFT {
            let card = std::ptr::with_exposed_provenance::<AtomicU8>(self.biased_base.wrapping_add(card));
            // SAFETY: the caller promises that the table covers this card.
            unsafe { &*card }.store(DIRTY, Relaxed);
        }
    }
}

/// The twin of the card-table set. Every heap slot that it is given lies in the heap that `cards` covers.
#[derive(Clone, Copy, Debug)]
pub struct HostCardBarriers {
    /// How references are stored.
    pub encoding: Encoding,
    /// The cards to dirty.
    pub cards: CardTable,
}

impl HostModRefBarrierSet for HostCardBarriers {
    #[inline]
    fn encoding(&self) -> Encoding {
        self.encoding
    }

    #[inline]
    unsafe fn post_barrier(&self, _thread: &ThreadContext, first: Slot, count: usize) {
        // SAFETY: the slots are in the heap that the table covers.
        unsafe { self.cards.mark(first, count * self.encoding.slot_bytes(first)) }
    }
}
