//! Passing a window of ordinary objects quickly. What does not pass here is left to the exact check.
//!
//! A loop over each object's references would mispredict its end again and again. So one loop goes over the objects and
//! notes what each slot may hold, a second goes over the bitmap and notes what each does hold, and a third compares the
//! two in vectors.

use std::ops::Range;

use super::rules::{Expected, Rule, TEMPLATE_SLOTS};
use crate::cpu;
use crate::format::{INTERNED, Objects, SLOTS_PER_WORD, WORD};

const WINDOW_WORDS: usize = 2048;
const WINDOW_SLOTS: usize = WINDOW_WORDS * SLOTS_PER_WORD;

pub(super) struct Window {
    /// With room for what the last object writes past its end.
    expected: [Expected; 2 * WINDOW_SLOTS],
    found: [u16; WINDOW_SLOTS],
}

impl Window {
    pub fn new() -> Self {
        Self { expected: [Expected::PLAIN; _], found: [0; _] }
    }

    /// Looks at the first of `numbers`, as many as fit. Gives where it stopped, and whether all before that is right.
    pub fn pass(&mut self, objects: &Objects<'_>, rules: &[Rule], numbers: Range<u32>, highest: u32) -> (u32, bool) {
        cpu::tuned(
            #[inline(always)]
            || {
                let end = numbers.start + self.expect(objects, rules, numbers.clone()) as u32;
                (end, end > numbers.start && self.find(objects, numbers.start..end, highest))
            },
        )
    }

    /// Gives the number of objects in a row that fit the window, and whose tags and sizes are right.
    #[inline(always)]
    fn expect(&mut self, objects: &Objects<'_>, rules: &[Rule], numbers: Range<u32>) -> usize {
        let (first, end) = (numbers.start as usize, numbers.end as usize);
        let base = objects.offsets[first] as usize;
        let words = objects.slots.as_chunks::<SLOTS_PER_WORD>().0.get(base..).unwrap_or_default();
        let words = &words[..words.len().min(WINDOW_WORDS)];
        let (mut start, mut count) = (0, 0);
        for (&tag, &next) in objects.tags[first..end].iter().zip(&objects.offsets[first + 1..=end]) {
            let (Some(rule), Some(&[own_tag, length])) = (rules.get(usize::from(tag & !INTERNED)), words.get(start))
            else {
                break;
            };
            cpu::prefetch(words.as_ptr().wrapping_add(start + WINDOW_WORDS));
            let size = (rule.rounded_bytes + length as usize * rule.form.element_bytes) / WORD;
            let next = (next as usize).wrapping_sub(base);
            if own_tag != u32::from(tag) || start + size != next || next > words.len() {
                break;
            }
            // What this writes past the object's end, the next object overwrites.
            let from = start * SLOTS_PER_WORD;
            self.expected[from..][..TEMPLATE_SLOTS].copy_from_slice(&rule.template);
            if size > TEMPLATE_SLOTS / SLOTS_PER_WORD {
                rule.spell_out(&mut self.expected[from..next * SLOTS_PER_WORD]);
            }
            // The address waits for one load only, since later loads may have to wait for it.
            self.expected[(next * SLOTS_PER_WORD - 1) % (2 * WINDOW_SLOTS)] = rule.last_slot(length);
            (start, count) = (next, count + 1);
        }
        count
    }

    #[inline(always)]
    fn find(&mut self, objects: &Objects<'_>, numbers: Range<u32>, highest: u32) -> bool {
        let extent = objects.extent(&numbers);
        let (tags, base, length) = (&objects.tags[..=highest as usize], extent.start, extent.len());
        let found = &mut self.found;
        found[..length].fill(Expected::NO_REFERENCE);
        objects.for_each_lookup(
            &numbers,
            tags.as_ptr(),
            drop,
            #[inline(always)]
            |slot, number| {
                found[(slot - base) % WINDOW_SLOTS] = tags.get(number as usize).copied().unwrap_or(Expected::NO_OBJECT);
            },
        );
        let pairs = self.expected[..length].iter().zip(&found[..length]);
        pairs.fold(0, |faults, (expected, &found)| faults | u16::from(!expected.is_plainly_met(found))) == 0
    }
}
