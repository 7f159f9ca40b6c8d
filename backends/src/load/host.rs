//! The load barrier in host code.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_barrier_ir::{Decorators, RefKind, Tagging, Treatment};

use super::heal::Request;
use super::{CARDS_WORD, COLOUR_BITS, ColourTable, Colours, Healer, STALE_WORD, TWIN_WORD, is_coloured, only_peeks};
use crate::ThreadContext;
use crate::card::CardTable;
use crate::host::{Encoding, HostBarrierSet, ObjectRef, Slot, Word};

/// The twin of the load-barrier set. Every thread that uses either is [armed](Self::arm) first.
#[derive(Clone)]
pub struct HostLoadBarriers {
    /// How references are stored. It has no shift, which would drop the colour.
    pub encoding: Encoding,
    /// How maybe-references are encoded, if there are any. The low three bits of a reference belong to its address.
    pub tagging: Option<Tagging>,
    /// The colour of each object.
    pub colours: ColourTable,
    /// The collector.
    pub healer: Arc<dyn Healer>,
}

#[inline]
pub(super) fn stale_bit(thread: &ThreadContext) -> u64 {
    thread.barrier_word(STALE_WORD).load(Relaxed) as u64
}

#[inline]
pub(super) fn cards_of(thread: &ThreadContext) -> CardTable {
    CardTable::from_biased_base(thread.barrier_word(CARDS_WORD).load(Relaxed))
}

impl HostLoadBarriers {
    /// Tells a thread which pointers are stale, and which cards to mark.
    ///
    /// # Safety
    /// The thread is at a safepoint, or has made no access yet. `self` stays where it is, and both tables stay alive
    /// and cover the heap, for as long as the thread makes accesses.
    pub unsafe fn arm(&self, thread: &ThreadContext, colours: Colours, cards: CardTable) {
        thread.barrier_word(STALE_WORD).store(colours.stale_bit().into(), Relaxed);
        thread.barrier_word(CARDS_WORD).store(cards.biased_base(), Relaxed);
        thread.barrier_word(TWIN_WORD).store(std::ptr::from_ref(self).expose_provenance(), Relaxed);
    }

    /// Tells a thread that nothing is stale until it is armed again. Its loops and copies then skip their checks.
    ///
    /// # Safety
    /// The thread is at a safepoint, and every pointer that it can reach is good.
    pub unsafe fn rest(thread: &ThreadContext) {
        thread.barrier_word(STALE_WORD).store(0, Relaxed);
    }

    #[inline]
    fn tagging_of(&self, slot: Slot) -> Option<Tagging> {
        (slot.kind() == RefKind::MaybeRef).then(|| self.tagging.expect("a maybe-reference needs a tagging"))
    }

    /// The address in `word`, with its colour if it has one.
    #[inline]
    pub(super) fn target(&self, slot: Slot, word: Word) -> Option<ObjectRef> {
        self.tagging_of(slot).map_or(Some(word.0), |tagging| tagging.address(word.0)).and_then(|to| Word(to).object())
    }

    #[inline]
    pub(super) fn retargeted(&self, slot: Slot, word: Word, target: Option<ObjectRef>) -> Word {
        let address = Word::from(target);
        self.tagging_of(slot).map_or(address, |tagging| Word(tagging.with_address(word.0, address.0)))
    }

    #[inline]
    pub(super) fn is_stale(&self, thread: &ThreadContext, slot: Slot, word: Word) -> bool {
        word.0 & stale_bit(thread) != 0 && self.target(slot, word).is_some()
    }

    #[inline]
    pub(super) fn uncoloured(&self, slot: Slot, word: Word) -> Word {
        if self.target(slot, word).is_some() { Word(word.0 & !u64::from(COLOUR_BITS)) } else { word }
    }

    /// # Safety
    /// `value` is valid for the slot.
    #[inline]
    pub(super) unsafe fn coloured(&self, slot: Slot, value: Word) -> Word {
        // SAFETY: the table covers every object.
        let colour = |target: ObjectRef| unsafe { self.colours.at(target.address()) }.load(Relaxed);
        Word(value.0 | u64::from(self.target(slot, value).map_or(0, colour)))
    }

    /// Makes a strong slot good until the next safepoint.
    #[inline]
    unsafe fn heal_before_update(&self, thread: &ThreadContext, slot: Slot, how: Decorators) {
        if how.treatment != Treatment::Raw {
            // SAFETY: the caller passes on the contract of `HostBarrierSet`.
            unsafe { self.load_at(thread, slot, Decorators::PLAIN) };
        }
    }

    #[inline]
    unsafe fn mark_cards(&self, thread: &ThreadContext, first: Slot, count: usize, how: Decorators) {
        if how.treatment != Treatment::Raw && count != 0 {
            // SAFETY: the thread is armed with cards that cover the heap.
            unsafe { cards_of(thread).mark(first, count * self.encoding.slot_bytes(first)) }
        }
    }

    /// What the slot holds for `value`.
    #[inline]
    unsafe fn stored(&self, slot: Slot, value: Word, how: Decorators) -> Word {
        // SAFETY: the caller passes on the contract of `HostBarrierSet`.
        if is_coloured(slot.location(), how) { unsafe { self.coloured(slot, value) } } else { value }
    }
}

impl HostBarrierSet for HostLoadBarriers {
    #[inline]
    fn encoding(&self) -> Encoding {
        self.encoding
    }

    #[inline]
    unsafe fn stored_bits(&self, _thread: &ThreadContext, object: ObjectRef) -> u64 {
        // SAFETY: the caller's promise.
        self.encoding.compress(unsafe { self.coloured(Slot::field(object, 0), object.into()) }.object())
    }

    #[inline]
    unsafe fn load_at(&self, thread: &ThreadContext, slot: Slot, how: Decorators) -> Word {
        // SAFETY: the caller's promise.
        unsafe {
            let word = self.encoding.load(slot, how.ordering);
            if self.is_stale(thread, slot, word) && how.treatment != Treatment::Raw {
                return self.heal(thread, slot.address(), Request::for_slots(slot, only_peeks(how), 1));
            }
            self.uncoloured(slot, word)
        }
    }

    #[inline]
    unsafe fn store_at(&self, thread: &ThreadContext, slot: Slot, value: Word, how: Decorators) {
        // SAFETY: the caller's promise.
        unsafe {
            self.encoding.store(slot, self.stored(slot, value, how), how.ordering);
            self.mark_cards(thread, slot, 1, how);
        }
    }

    #[inline]
    unsafe fn atomic_cmpxchg_at(
        &self,
        thread: &ThreadContext,
        slot: Slot,
        expected: Word,
        new: Word,
        how: Decorators,
    ) -> Result<Word, Word> {
        // SAFETY: the caller's promise.
        unsafe {
            self.heal_before_update(thread, slot, how);
            let exchange =
                self.encoding.compare_exchange(slot, self.stored(slot, expected, how), self.stored(slot, new, how));
            exchange.map_err(|old| self.uncoloured(slot, old))?;
            self.mark_cards(thread, slot, 1, how);
            Ok(expected)
        }
    }

    #[inline]
    unsafe fn atomic_xchg_at(&self, thread: &ThreadContext, slot: Slot, new: Word, how: Decorators) -> Word {
        // SAFETY: the caller's promise.
        unsafe {
            self.heal_before_update(thread, slot, how);
            let old = self.encoding.swap(slot, self.stored(slot, new, how));
            self.mark_cards(thread, slot, 1, how);
            self.uncoloured(slot, old)
        }
    }

    #[inline]
    unsafe fn array_copy(&self, thread: &ThreadContext, from: Slot, to: Slot, count: usize, how: Decorators) {
        // SAFETY: the caller's promise.
        unsafe {
            if stale_bit(thread) != 0 && how.treatment != Treatment::Raw && count != 0 {
                self.heal(thread, from.address(), Request::for_slots(from, false, count));
            }
            self.encoding.copy(from, to, count);
            self.mark_cards(thread, to, count, how);
        }
    }

    #[inline]
    unsafe fn array_fill(&self, thread: &ThreadContext, to: Slot, count: usize, value: Word, how: Decorators) {
        // SAFETY: the caller's promise.
        unsafe {
            self.encoding.fill(to, count, self.stored(to, value, how));
            self.mark_cards(thread, to, count, how);
        }
    }
}
