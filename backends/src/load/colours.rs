//! The colours, in the three bits that alignment leaves free in a reference of either width.
//!
//! ```text
//! | address, or its distance from the base | c | b | a |
//!
//!                      to old   to young   stale bit
//! at some time           a        a b
//! after a young flip     a        a c          b
//! or a whole one         b        b c          a
//! ```
//!
//! Either flip leads to a state like the first, with the bits in other roles. So three are enough, provided that a
//! cycle heals every reachable pointer before the next flip.

use std::sync::atomic::AtomicU8;

/// The bits of a stored reference that are its colour.
pub const COLOUR_BITS: u8 = 7;

/// What the colours mean during one cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Colours {
    old: u8,
    young: u8,
    stale: u8,
}

impl Colours {
    /// Before the first cycle, when nothing is stale.
    pub const FIRST: Self = Self { old: 0b001, young: 0b011, stale: 0 };

    /// The colours of a cycle that makes the pointers to young objects stale.
    #[must_use]
    pub const fn flip_young(self) -> Self {
        Self { old: self.old, young: self.old | (COLOUR_BITS ^ self.young), stale: self.young ^ self.old }
    }

    /// The colours of a cycle that makes every pointer stale.
    #[must_use]
    pub const fn flip_all(self) -> Self {
        Self { old: self.young ^ self.old, young: COLOUR_BITS ^ self.old, stale: self.old }
    }

    /// The colour of a good pointer to an old object.
    pub const fn old(self) -> u8 {
        self.old
    }

    /// The colour of a good pointer to a young object.
    pub const fn young(self) -> u8 {
        self.young
    }

    /// The bit that stale pointers have, and good ones do not.
    pub const fn stale_bit(self) -> u8 {
        self.stale
    }

    /// Whether a pointer with the good colour `colour` leads to a young object.
    #[inline(always)]
    pub const fn is_young(colour: u8) -> bool {
        colour & colour.wrapping_sub(1) != 0
    }
}

/// Where the colour of pointers to each part of the heap is. The collector owns the memory.
///
/// There is a byte for each granule from address zero to the end of the heap. The first is zero, so that null needs no
/// test. A granule's byte does not change while a thread has an object that starts there.
#[derive(Clone, Copy, Debug)]
pub struct ColourTable {
    base: usize,
}

impl ColourTable {
    /// A granule is `1 << GRANULE_SHIFT` bytes.
    pub const GRANULE_SHIFT: u32 = 16;

    /// The table whose byte for address zero is at `colours`. Below 2^31, x86_64 folds that into the load.
    pub fn new(colours: *const AtomicU8) -> Self {
        Self { base: colours.expose_provenance() }
    }

    pub(super) fn base(self) -> usize {
        self.base
    }

    /// The byte for `address`.
    ///
    /// # Safety
    /// The table covers `address`, and outlives the result.
    #[inline(always)]
    pub unsafe fn at<'a>(self, address: usize) -> &'a AtomicU8 {
        // SAFETY: the caller's promise.
        unsafe { &*std::ptr::with_exposed_provenance(self.base + (address >> Self::GRANULE_SHIFT)) }
    }
}

#[cfg(test)]
mod tests {
    use super::Colours;

    #[test]
    fn every_run_of_flips_makes_just_the_condemned_pointers_stale() {
        for run in 0..1 << 8 {
            (0..8).map(|step| run >> step & 1 != 0).fold(Colours::FIRST, |before, whole| {
                let after = if whole { before.flip_all() } else { before.flip_young() };
                let is_stale = |colour| colour & after.stale_bit() != 0;
                let colours = [before.old(), before.young(), after.old(), after.young()];
                assert_eq!(colours.map(is_stale), [whole, true, false, false]);
                assert_eq!(colours.map(Colours::is_young), [false, true, false, true]);
                assert!(whole || after.old() == before.old());
                after
            });
        }
    }
}
