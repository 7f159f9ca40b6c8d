//! One bit for each word of the heap.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Table;
use crate::object::ALIGNMENT;

const BLOCK_SHIFT: u32 = 9;
/// The bytes that one word of a bitmap covers: the same as a card.
pub(crate) const BLOCK_BYTES: usize = 1 << BLOCK_SHIFT;
const _: () = assert!(BLOCK_BYTES == 64 * ALIGNMENT && BLOCK_SHIFT == tollgate_backends::card::CARD_SHIFT);

/// An entry for each word of a bitmap.
pub(crate) type BlockTable<T> = Table<T, BLOCK_SHIFT>;
/// A word has one writer at a time.
pub(crate) type Bitmap = BlockTable<AtomicU64>;

/// The position of an address's bit in its word.
#[inline(always)]
pub(crate) fn bit_index(address: usize) -> usize {
    address % BLOCK_BYTES / ALIGNMENT
}

/// The addresses whose bits are set in `bits`, the word of the block at `block`.
#[inline(always)]
pub(crate) fn addresses_in(block: usize, mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let address = (bits != 0).then(|| block + bits.trailing_zeros() as usize * ALIGNMENT);
        bits &= bits.wrapping_sub(1);
        address
    })
}

impl Bitmap {
    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        self.at(address).load(Relaxed) >> bit_index(address) & 1 != 0
    }

    /// Sets a bit, and says whether it was clear.
    ///
    /// # Safety
    /// `address` is in the heap.
    #[inline(always)]
    pub unsafe fn insert(&self, address: usize) -> bool {
        // SAFETY: the caller's promise.
        let word = unsafe { self.at_unchecked(address) };
        let (bits, bit) = (word.load(Relaxed), 1 << bit_index(address));
        word.store(bits | bit, Relaxed);
        bits & bit == 0
    }

    /// The set addresses in a range of whole blocks.
    pub fn addresses(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let words = range.clone().step_by(BLOCK_BYTES).zip(self.covering(range));
        words.flat_map(|(block, word)| addresses_in(block, word.load(Relaxed)))
    }

    /// The lowest set address in `range`, whose end is that of a block.
    #[inline(always)]
    pub fn first_in(&self, range: Range<usize>) -> Option<usize> {
        let mut address = range.start;
        while address < range.end {
            let bits = self.at(address).load(Relaxed) >> bit_index(address);
            if bits != 0 {
                return Some(address + bits.trailing_zeros() as usize * ALIGNMENT);
            }
            address = (address + 1).next_multiple_of(BLOCK_BYTES);
        }
        None
    }

    /// The highest set address in a range of whole blocks.
    #[inline]
    pub fn last_in(&self, range: Range<usize>) -> Option<usize> {
        let words = self.covering(range.clone()).iter().map(|word| word.load(Relaxed));
        let (index, bits) = words.enumerate().rfind(|&(_, bits)| bits != 0)?;
        Some(range.start + index * BLOCK_BYTES + bits.ilog2() as usize * ALIGNMENT)
    }
}
