//! Our values and our memory. Tollgate asks nothing of either.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use tollgate_backends::card::{CARD_SHIFT, CLEAN, CardTable};
use tollgate_backends::ir::Tagging;

/// An odd word is an integer. An even one is a pair, or zero for the empty list.
pub const TAGGING: Tagging = Tagging { mask: 1, pattern: 0, address_bits: !0 };
/// A pair is a header, a head and a tail.
pub type Pair = [AtomicU64; 3];
pub const HEADER: u64 = 1;
pub const HEAD: i32 = 8;
pub const TAIL: i32 = 16;

pub struct Pairs {
    pub all: Box<[Pair]>,
    pub cards: Box<[AtomicU8]>,
}

impl Pairs {
    pub fn new(count: usize) -> Self {
        let cards = (0..((count * size_of::<Pair>()) >> CARD_SHIFT) + 2).map(|_| AtomicU8::new(CLEAN)).collect();
        Self { all: (0..count).map(|_| Pair::default()).collect(), cards }
    }

    pub fn address(&self, index: usize) -> usize {
        self.all.as_ptr().expose_provenance() + index * size_of::<Pair>()
    }

    /// The index of the pair that `word` refers to.
    pub fn index(&self, word: u64) -> Option<usize> {
        let address = TAGGING.address(word).filter(|&address| address != 0)?;
        Some((address as usize - self.address(0)) / size_of::<Pair>())
    }

    pub fn zero(&self, pairs: Range<usize>) {
        self.all[pairs].iter().flatten().for_each(|word| word.store(0, Relaxed));
    }

    pub fn card_table(&self) -> CardTable {
        CardTable::new(self.cards.as_ptr(), self.address(0) >> CARD_SHIFT << CARD_SHIFT)
    }

    pub fn card(&self, index: usize) -> &AtomicU8 {
        &self.cards[(self.address(index) >> CARD_SHIFT) - (self.address(0) >> CARD_SHIFT)]
    }
}
