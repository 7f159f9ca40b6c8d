//! A tiny generational heap of pairs: a nursery whose survivors all move to an old space that is never collected.

use std::cell::Cell;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::card::{CARD_SHIFT, CLEAN, CardTable, DIRTY};
use tollgate_backends::host::Word;
use tollgate_backends::ir::Tagging;
use tollgate_backends::{CodeMap, ThreadContext};

/// An odd word is an integer. An even one is a pair, or zero for the empty list.
pub const TAGGING: Tagging = Tagging { mask: 1, pattern: 0, address_bits: !0 };
/// A pair is a header, a head and a tail. Once it has moved, the header is its new address.
pub const PAIR_BYTES: usize = 24;
pub const HEADER: u64 = 1;
pub const HEAD: i32 = 8;
pub const TAIL: i32 = 16;

const NURSERY_PAIRS: usize = 1_000;

#[repr(C)]
pub struct Heap {
    /// First, so that the slow path can find the rest.
    pub context: ThreadContext,
    pub code: CodeMap,
    /// The nursery, then the old space.
    pairs: Box<[[Cell<u64>; 3]]>,
    old_end: Cell<usize>,
    cards: Box<[AtomicU8]>,
}

impl Heap {
    pub fn new(old_pairs: usize) -> Self {
        let pairs = vec![Default::default(); NURSERY_PAIRS + old_pairs].into_boxed_slice();
        let cards = (0..(size_of_val(&*pairs) >> CARD_SHIFT) + 2).map(|_| AtomicU8::new(CLEAN)).collect();
        Self {
            context: ThreadContext::default(),
            code: CodeMap::default(),
            pairs,
            old_end: NURSERY_PAIRS.into(),
            cards,
        }
    }

    pub fn card_table(&self) -> CardTable {
        CardTable::new(self.cards.as_ptr(), self.address(0) >> CARD_SHIFT << CARD_SHIFT)
    }

    pub fn pairs_moved(&self) -> usize {
        self.old_end.get() - NURSERY_PAIRS
    }

    fn address(&self, pair: usize) -> usize {
        self.pairs.as_ptr().expose_provenance() + pair * PAIR_BYTES
    }

    fn card(&self, pair: usize) -> &AtomicU8 {
        &self.cards[(self.address(pair) >> CARD_SHIFT) - (self.address(0) >> CARD_SHIFT)]
    }

    /// Moves what `word` refers to out of the nursery, and gives the word that refers to it there.
    fn promote(&self, word: u64) -> u64 {
        let offset = TAGGING.address(word).and_then(|address| (address as usize).checked_sub(self.address(0)));
        let Some(pair) = offset.and_then(|offset| self.pairs[..NURSERY_PAIRS].get(offset / PAIR_BYTES)) else {
            return word;
        };
        if pair[0].get() == HEADER {
            let copy = self.old_end.replace(self.old_end.get() + 1);
            self.pairs[copy].iter().zip(pair).for_each(|(to, from)| to.set(from.get()));
            pair[0].set(self.address(copy) as u64);
        }
        pair[0].get()
    }

    /// # Safety
    /// Generated code is waiting in a stub.
    unsafe fn collect(&self) {
        let first_copy = self.old_end.get();
        // SAFETY: the caller's promise. With this tagging, a plain reference is a tagged one too.
        unsafe { self.code.visit_roots(&self.context, |root| *root.word = Word(self.promote(root.word.0))) };
        let mut pair = NURSERY_PAIRS;
        while pair < self.old_end.get() {
            if pair >= first_copy || self.card(pair).load(Relaxed) == DIRTY {
                self.pairs[pair][1..].iter().for_each(|field| field.set(self.promote(field.get())));
            }
            pair += 1;
        }
        self.cards.iter().for_each(|card| card.store(CLEAN, Relaxed));
        self.pairs[..NURSERY_PAIRS].iter().flatten().for_each(|word| word.set(0));
    }
}

/// The slow path of allocation.
///
/// # Safety
/// A stub calls it with the context of a [`Heap`].
pub unsafe extern "C" fn allocate(context: &ThreadContext) {
    // SAFETY: the context is the first field of a heap, whose address was exposed, and a stub has called us.
    let heap = unsafe {
        let heap = &*std::ptr::with_exposed_provenance::<Heap>(std::ptr::from_ref(context).addr());
        heap.collect();
        heap
    };
    heap.pairs[0][0].set(HEADER);
    context.set_buffer(heap.address(1)..heap.address(NURSERY_PAIRS));
    context.set_stub_result(heap.address(0));
}
