//! Checking objects against their types.

use std::ops::Range;

use super::quick::Window;
use super::rules::{Expected, Rules};
use crate::format::{INTERNED, Objects, Root, SLOTS_PER_WORD};

pub(super) struct Checker<'a> {
    objects: Objects<'a>,
    rules: &'a Rules<'a>,
    roots: &'a [Root],
    window: Window,
}

impl<'a> Checker<'a> {
    /// The roots have been checked.
    pub fn new(objects: Objects<'a>, rules: &'a Rules<'a>, roots: &'a [Root]) -> Self {
        Self { objects, rules, roots, window: Window::new() }
    }

    /// Checks some objects, and gives how many of them are interned.
    pub fn check(&mut self, numbers: Range<u32>) -> Result<usize, String> {
        let fault = |number: u32, what: &str| format!("object {number} {what}");
        let mut next = numbers.start;
        while next < numbers.end {
            let highest = self.roots[self.roots.partition_point(|root| root.highest < next)].highest;
            let of_one_root = next..numbers.end.min(highest + 1);
            let (end, has_passed) = self.window.pass(&self.objects, &self.rules.by_type, of_one_root, highest);
            let end = end.max(next + 1);
            for number in if has_passed { end..end } else { next..end } {
                self.check_exactly(number, highest).map_err(|what| fault(number, what))?;
            }
            next = end;
        }
        self.objects.interned(numbers).try_fold(0, |count, number| {
            let string = self.objects.get(number);
            if self.rules.by_type[string.type_number].is_string && string.targets().iter().all(|&to| to == number + 1) {
                Ok(count + 1)
            } else {
                Err(fault(number, "is interned, and is not a string followed by its own bytes"))
            }
        })
    }

    /// `highest` is that of the first root that reaches the object.
    fn check_exactly(&self, number: u32, highest: u32) -> Result<(), &'static str> {
        let (tag, extent) = (self.objects.tags[number as usize], self.objects.extent(&(number..number + 1)));
        let rule = self.rules.by_type.get(usize::from(tag & !INTERNED)).filter(|_| tag & !INTERNED != 0);
        let rule = rule.ok_or("has a type that does not exist")?;
        let Some(slots @ &[own_tag, length, ..]) = self.objects.slots.get(extent.clone()) else {
            return Err("has an offset that is out of range");
        };
        if own_tag != u32::from(tag) {
            return Err("has a tag that disagrees with the table");
        }
        if rule.form.words(length) * SLOTS_PER_WORD != slots.len() {
            return Err("has a length that disagrees with its offsets");
        }
        // If every bit is on a reference and their counts agree, the bitmap is exact.
        let (references, tags) = (rule.form.references(length), &self.objects.tags[..=highest as usize]);
        let (mut bits, mut result) = (0, Ok(()));
        self.objects.for_each_reference(extent.clone(), drop, |slot| {
            let (expected, target) = (rule.slot(slot - extent.start, references), slots[slot - extent.start]);
            bits += 1;
            result = Err(match tags.get(target as usize) {
                _ if expected == Expected::PLAIN => "has a plain slot that the bitmap calls a reference",
                Some(&tag) if expected.admits(tag) => return,
                Some(_) if target == 0 => "has a null where there must be an object",
                Some(_) => "refers to an object of the wrong type",
                None => "refers to a number that is out of range",
            });
        });
        result.and(if bits == references { Ok(()) } else { Err("has a reference that the bitmap lacks") })
    }
}
