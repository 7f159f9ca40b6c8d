//! The tracing loader's walk: what must be built for one root?
//!
//! It follows the references in the file, in the order in which they were numbered. So what it finds comes in long
//! ranges, which are built as a batch is, and their size is known before the first is allocated.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::plan::Numbers;
use super::start::Work;
use super::zones::Borders;
use crate::Heap;

/// A set of object numbers. Only the thread that is tracing changes it, and a batch reads its own range meanwhile.
pub(super) struct Marks(Box<[AtomicU64]>);

impl Marks {
    pub fn new(numbers: usize) -> Self {
        Self((0..numbers.div_ceil(64)).map(|_| AtomicU64::new(0)).collect())
    }

    fn contains(&self, number: u32) -> bool {
        self.0[number as usize / 64].load(Relaxed) >> (number % 64) & 1 != 0
    }

    fn toggle(&self, number: u32) {
        let word = &self.0[number as usize / 64];
        word.store(word.load(Relaxed) ^ 1 << (number % 64), Relaxed);
    }

    /// Takes out ranges that are in the set.
    pub fn remove(&self, ranges: &[Numbers]) {
        ranges.iter().cloned().flatten().for_each(|number| self.toggle(number));
    }

    /// The ranges within `numbers` that are not in the set.
    pub fn gaps(&self, numbers: Numbers) -> Vec<Numbers> {
        let (mut gaps, mut next, end) = (Vec::new(), numbers.start, numbers.end);
        while next < end {
            let start = self.first_from(next, end, false);
            next = self.first_from(start, end, true);
            gaps.extend((start < next).then_some(start..next));
        }
        gaps
    }

    /// The first number that is, or is not, in the set; or `end`.
    fn first_from(&self, start: u32, end: u32, is_member: bool) -> u32 {
        let mut number = start as usize;
        while number < end as usize {
            let word = self.0[number / 64].load(Relaxed);
            let matches = if is_member { word } else { !word } >> (number % 64);
            if matches != 0 {
                return (number + matches.trailing_zeros() as usize).min(end as usize) as u32;
            }
            number = (number + 1).next_multiple_of(64);
        }
        end
    }
}

/// Marks the untouched objects that `root` reaches, and gives them in order. If it reaches an object of the running
/// batch, this marks nothing and gives nothing.
pub(super) fn untouched_from<H: Heap>(work: &Work<H>, root: usize, borders: Borders) -> Option<Vec<Numbers>> {
    let (objects, marks) = (work.archive.objects(), &work.traced);
    let mut found: Vec<Numbers> = Vec::new();
    // Holders with references left to follow, and how many they have had followed.
    let mut holders: Vec<(u32, u32)> = Vec::new();
    let (mut holder, mut followed) = (0, 0);
    let mut targets = &[work.archive.catalogue.roots[root].value as u32][..];
    loop {
        let Some(&number) = targets.get(followed) else {
            let Some(outer) = holders.pop() else { break };
            (holder, followed, targets) = (outer.0, outer.1 as usize, objects.get(outer.0).targets());
            continue;
        };
        followed += 1;
        if number <= borders.done || marks.contains(number) {
            continue;
        }
        if number <= borders.batch_end {
            marks.remove(&found);
            return None;
        }
        marks.toggle(number);
        match found.last_mut() {
            Some(last) if last.end == number => last.end += 1,
            _ => found.push(number..number + 1),
        }
        if followed < targets.len() {
            holders.push((holder, followed as u32));
        }
        (holder, followed, targets) = (number, 0, objects.get(number).targets());
    }
    found.sort_unstable_by_key(|range| range.start);
    found.dedup_by(|next, last| {
        let adjoins = last.end == next.start;
        last.end = if adjoins { next.end } else { last.end };
        adjoins
    });
    Some(found)
}
