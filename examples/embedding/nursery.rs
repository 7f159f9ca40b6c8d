//! A moving collector. The survivors of a nursery go to an old space, which is never collected.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::Linker;
use tollgate_backends::card::{CLEAN, CardBarriers, DIRTY};
use tollgate_backends::ir::BarrierSet;

use crate::pairs::{HEADER, Pairs};
use crate::thread::{Collector, Roots, Thread};

pub const YOUNG: usize = 1_000;

pub fn card_marks(linker: &mut dyn Linker, pairs: &Pairs) -> Box<dyn BarrierSet> {
    Box::new(CardBarriers::new(linker, pairs.card_table()))
}

#[derive(Default)]
pub struct Nursery {
    /// Whether to scan only the old pairs on dirty cards.
    pub trusts_cards: bool,
    pub moved: usize,
}

impl Nursery {
    /// Gives the word that refers to the same pair in the old space. A pair that has moved has that as its header.
    fn promote(&mut self, pairs: &Pairs, word: u64) -> u64 {
        let Some(pair) = pairs.index(word).and_then(|index| pairs.all[..YOUNG].get(index)) else { return word };
        if pair[0].load(Relaxed) == HEADER {
            pairs.all[YOUNG + self.moved].iter().zip(pair).for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
            pair[0].store(pairs.address(YOUNG + self.moved) as u64, Relaxed);
            self.moved += 1;
        }
        pair[0].load(Relaxed)
    }
}

impl Collector for Nursery {
    fn find_room(&mut self, Thread { pairs, .. }: &Thread, roots: Roots<'_>) -> Range<usize> {
        let (first_copy, mut index) = (YOUNG + self.moved, YOUNG);
        roots(&mut |word| self.promote(pairs, word));
        while index < YOUNG + self.moved {
            if index >= first_copy || !self.trusts_cards || pairs.card(index).load(Relaxed) == DIRTY {
                for field in &pairs.all[index][1..] {
                    field.store(self.promote(pairs, field.load(Relaxed)), Relaxed);
                }
            }
            index += 1;
        }
        pairs.cards.iter().for_each(|card| card.store(CLEAN, Relaxed));
        0..YOUNG
    }
}
