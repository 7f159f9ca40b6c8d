//! Checking objects against their types.
//!
//! A loop over each object's references would mispredict its end again and again. So one loop goes over the objects
//! of a window and notes what each slot may hold, and another goes over the bitmap.

use std::ops::Range;

use super::rules::{Expected, Rules, TEMPLATE_SLOTS};
use crate::format::{INTERNED, Objects, Root, SLOTS_PER_WORD};

const WINDOW_SLOTS: usize = 4096;

pub(super) struct Checker<'a> {
    objects: Objects<'a>,
    rules: &'a Rules<'a>,
    roots: &'a [Root],
    window: [Expected; WINDOW_SLOTS + TEMPLATE_SLOTS],
}

/// Objects in a row whose tags and sizes are right.
struct Stretch {
    numbers: Range<u32>,
    references: usize,
}

#[cold]
fn fault(number: u32, what: &str) -> String {
    format!("object {number} {what}")
}

impl<'a> Checker<'a> {
    /// The roots have been checked.
    pub fn new(objects: Objects<'a>, rules: &'a Rules<'a>, roots: &'a [Root]) -> Self {
        Self { objects, rules, roots, window: [Expected::PLAIN; _] }
    }

    /// Checks some objects, and gives how many of them are interned.
    pub fn check(&mut self, numbers: Range<u32>) -> Result<usize, String> {
        let mut next = numbers.start;
        while next < numbers.end {
            let highest = self.roots[self.roots.partition_point(|root| root.highest < next)].highest;
            let stretch = self.fill_window(next..numbers.end.min(highest + 1))?;
            let slots = self.objects.extent(&stretch.numbers);
            if slots.len() <= WINDOW_SLOTS {
                self.check_references(&stretch, highest, |slot| self.window[slot % WINDOW_SLOTS])?;
            } else {
                let rule = &self.rules.by_type[self.objects.get(next).type_number];
                self.check_references(&stretch, highest, |slot| rule.slot(slot, stretch.references))?;
            }
            next = stretch.numbers.end;
        }
        self.check_interned(numbers)
    }

    /// Takes the objects that fit the window, or one that does not.
    fn fill_window(&mut self, numbers: Range<u32>) -> Result<Stretch, String> {
        let Objects { offsets, tags, slots, .. } = self.objects;
        let (words, rules) = (slots.as_chunks::<SLOTS_PER_WORD>().0, &self.rules.by_type[..]);
        let (first, end) = (numbers.start as usize, numbers.end as usize);
        let base = offsets[first] as usize;
        let (mut start, mut references) = (base, 0);
        for (index, (&tag, &next)) in tags[first..end].iter().zip(&offsets[first + 1..=end]).enumerate() {
            let (number, next) = (numbers.start + index as u32, next as usize);
            let (Some(rule), Some(&[own_tag, length])) = (rules.get(usize::from(tag & !INTERNED)), words.get(start))
            else {
                return Err(fault(number, "has a type or an offset that is out of range"));
            };
            if own_tag != u32::from(tag) || tag & !INTERNED == 0 {
                return Err(fault(number, "has a bad tag"));
            }
            if start + rule.form.words(length) != next || next > words.len() {
                return Err(fault(number, "has a length that disagrees with its offsets"));
            }
            let count = rule.form.references(length);
            let (from, to) = ((start - base) * SLOTS_PER_WORD, (next - base) * SLOTS_PER_WORD);
            if to > WINDOW_SLOTS {
                let (end, references) = if index == 0 { (number + 1, count) } else { (number, references) };
                return Ok(Stretch { numbers: numbers.start..end, references });
            }
            // What this writes past the object's end, the next object overwrites.
            self.window[from..][..TEMPLATE_SLOTS].copy_from_slice(&rule.template);
            if to - from > TEMPLATE_SLOTS {
                rule.spell_out(&mut self.window[from..to]);
            }
            self.window[from + rule.form.tail + count] = Expected::PLAIN;
            (start, references) = (next, references + count);
        }
        Ok(Stretch { numbers, references })
    }

    /// If every bit is on a reference and their counts agree, the bitmap is exact.
    #[inline(always)]
    fn check_references(
        &self,
        stretch: &Stretch,
        highest: u32,
        expected: impl Fn(usize) -> Expected,
    ) -> Result<(), String> {
        let (extent, tags) = (self.objects.extent(&stretch.numbers), &self.objects.tags[..=highest as usize]);
        let (base, slots) = (extent.start, self.objects.slots);
        let (mut count, mut bad_slot) = (0, None);
        self.objects.for_each_reference(extent, |slot| {
            count += 1;
            if !tags.get(slots[slot] as usize).is_some_and(|&tag| expected(slot - base).admits(tag)) {
                std::hint::cold_path();
                bad_slot = Some(slot);
            }
        });
        let Some(slot) = bad_slot else {
            let missing = || fault(stretch.numbers.start, "or one soon after has a reference that the bitmap lacks");
            return if count == stretch.references { Ok(()) } else { Err(missing()) };
        };
        let holder = stretch.numbers.clone().find(|&number| slot < self.objects.extent(&(number..number + 1)).end);
        let what = match slots[slot] {
            _ if expected(slot - base) == Expected::PLAIN => "has a plain slot that the bitmap calls a reference",
            0 => "has a null where there must be an object",
            target if target > highest => "refers to a number that is out of range",
            _ => "refers to an object of the wrong type",
        };
        Err(fault(holder.unwrap_or(stretch.numbers.start), what))
    }

    /// An interned string is an array, or its bytes are the next object.
    fn check_interned(&self, numbers: Range<u32>) -> Result<usize, String> {
        let mut count = 0;
        self.objects.interned(numbers).try_for_each(|number| {
            let string = self.objects.get(number);
            let is_string = self.rules.by_type[string.type_number].is_string;
            count += 1;
            if is_string && string.targets().iter().all(|&text| text == number + 1) {
                Ok(())
            } else {
                Err(fault(number, "is interned, and is not a string followed by its own bytes"))
            }
        })?;
        Ok(count)
    }
}
