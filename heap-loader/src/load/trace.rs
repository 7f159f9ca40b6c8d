//! The tracing loader's walk: what must be built for one root?
//!
//! All that the root owns, and what that reaches among the objects of earlier roots. Those are found in the file, so
//! they are built as a batch is, and their size is known before the first is allocated.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::start::Work;
use super::zones::Borders;
use crate::Heap;
use crate::format::{Numbers, Objects};

/// A set of object numbers. Only the thread that is tracing changes it, and a batch reads its own range meanwhile.
pub(super) struct Marks(Box<[AtomicU64]>);

impl Marks {
    pub fn new(numbers: usize) -> Self {
        Self((0..numbers.div_ceil(64)).map(|_| AtomicU64::new(0)).collect())
    }

    #[inline]
    fn contains(&self, number: u32) -> bool {
        self.0[number as usize / 64].load(Relaxed) >> (number % 64) & 1 != 0
    }

    /// Adds ranges that are not in the set, or takes out ranges that are.
    pub fn toggle(&self, ranges: &[Numbers]) {
        for range in ranges {
            let (start, end) = (range.start as usize, range.end as usize);
            for (word, first) in self.0[start / 64..end.div_ceil(64)].iter().zip((start / 64 * 64..).step_by(64)) {
                let bits = u64::MAX << start.saturating_sub(first) & u64::MAX >> (first + 64).saturating_sub(end);
                word.store(word.load(Relaxed) ^ bits, Relaxed);
            }
        }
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
    let (objects, marks, owned) = (work.archive.objects(), &work.traced, work.archive.directory.owned(root));
    let own = marks.gaps(owned.start.max(borders.done + 1)..owned.end);
    if own.first().is_some_and(|range| range.start <= borders.batch_end) {
        return None;
    }
    let mut walk = Walk {
        marks,
        earlier: borders.done + 1..owned.start,
        words: &mut work.walked.0.lock(),
        touched: Vec::new(),
        queue: VecDeque::new(),
    };
    walk.visit(&[work.archive.catalogue.roots[root].value as u32]);
    if !walk.earlier.is_empty() {
        own.iter().for_each(|range| walk.follow(objects, range.clone()));
    }
    while let Some(index) = walk.queue.pop_front() {
        for range in ranges(index, std::mem::take(&mut walk.words[index as usize].unfollowed)) {
            if range.start <= borders.batch_end {
                return None;
            }
            walk.follow(objects, range);
        }
    }
    walk.touched.sort_unstable();
    let found = walk.touched.iter().flat_map(|&index| ranges(index, walk.words[index as usize].found));
    let mut untouched: Vec<Numbers> = found.chain(own).collect();
    untouched.dedup_by(|next, last| (last.end == next.start).then(|| last.end = next.end).is_some());
    marks.toggle(&untouched);
    Some(untouched)
}

/// The numbers that the bits of the word at `index` stand for.
fn ranges(index: u32, mut bits: u64) -> impl Iterator<Item = Numbers> {
    std::iter::from_fn(move || {
        let start = (bits != 0).then(|| bits.trailing_zeros())?;
        let end = start + (bits >> start).trailing_ones();
        bits &= u64::MAX.unbounded_shl(end);
        Some(index * 64 + start..index * 64 + end)
    })
}

/// A search among the objects of earlier roots. It goes breadth first and by 64 numbers at a time, since the objects
/// that it finds then come in rows.
struct Walk<'a> {
    marks: &'a Marks,
    /// Those that are not done.
    earlier: Numbers,
    /// Empty until some trace finds something.
    words: &'a mut Vec<Word>,
    /// The words that have a bit of `found`, and those that have one of `unfollowed`.
    touched: Vec<u32>,
    queue: VecDeque<u32>,
}

#[derive(Clone, Copy, Default)]
struct Word {
    found: u64,
    unfollowed: u64,
}

/// The words of a walk. All are clear between traces, and are kept so that a short trace need not make them.
#[derive(Default)]
pub(super) struct Walked(Mutex<Vec<Word>>);

impl Drop for Walk<'_> {
    fn drop(&mut self) {
        self.touched.iter().for_each(|&index| self.words[index as usize] = Word::default());
    }
}

impl Walk<'_> {
    fn follow(&mut self, objects: Objects<'_>, holders: Numbers) {
        for span in objects.spans(holders) {
            span.columns().for_each(|column| self.visit(column));
            self.visit(span.element_targets());
        }
    }

    #[inline]
    fn visit(&mut self, numbers: &[u32]) {
        let (first, count) = (self.earlier.start, self.earlier.len());
        for &number in numbers.iter().filter(|number| (number.wrapping_sub(first) as usize) < count) {
            if self.marks.contains(number) {
                continue;
            }
            if self.words.is_empty() {
                self.words.resize(self.marks.0.len(), Word::default());
            }
            let word = &mut self.words[number as usize / 64];
            let new = 1 << (number % 64) & !word.found;
            if word.unfollowed == 0 && new != 0 {
                self.touched.extend((word.found == 0).then_some(number / 64));
                self.queue.push_back(number / 64);
            }
            *word = Word { found: word.found | new, unfollowed: word.unfollowed | new };
        }
    }
}
