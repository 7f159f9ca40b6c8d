//! Dividing objects among rooms, and finding each its place in one.
//!
//! The file keeps each type apart, but a program is faster where an object lies beside those that it refers to. So the
//! rooms take the objects in the order in which the writer came to them, depth first.

use std::io;
use std::ops::Range;

use memmap2::MmapMut;

use super::placement::{Placement, Placements, WORD};
use crate::cpu::tuned;
use crate::format::{Numbers, Objects, Span};

/// To order some of a root's objects takes a step for each that it owns. Fewer than one in this many go by cluster.
const SPARSEST: usize = 64;
/// A size in words that stands for any larger one too. No room of several objects is so large.
const HUGE: u16 = u16::MAX;
/// Linux aligns a mapping to this if its size is a multiple.
const HUGE_PAGE: usize = 2 << 20;

/// What goes into one room.
struct Cut {
    parts: Range<usize>,
    bytes: usize,
}

/// Objects of one cluster that share a room.
struct Part {
    numbers: Numbers,
    /// The number whose word is that of its first object. Rooms that are alike share their words.
    first_word: u32,
}

pub(super) struct Plan<'a> {
    objects: Objects<'a>,
    placements: &'a Placements,
    cuts: Vec<Cut>,
    parts: Vec<Part>,
    /// By number, the word of its room at which an object starts, as a `u16`. Pages that are not touched cost nothing.
    words: MmapMut,
}

/// Objects of one cluster, and their places in a room.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub span: Span<'a>,
    pub placement: &'a Placement,
    /// The word at which each starts.
    pub words: &'a [u16],
}

impl<'a> Plan<'a> {
    /// The ranges are in rising order.
    pub fn new(
        objects: Objects<'a>,
        placements: &'a Placements,
        ranges: &[Numbers],
        run_bytes: usize,
    ) -> io::Result<Self> {
        let bytes = (objects.directory.object_count() as usize + 1) * size_of::<u16>();
        let mut words = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE))?;
        #[cfg(target_os = "linux")]
        if ranges.iter().map(|range| range.len()).sum::<usize>() * size_of::<u16>() > HUGE_PAGE / 8 {
            // A failure only costs time.
            let _ = words.advise(memmap2::Advice::HugePage);
        }
        let mut planner = Planner {
            objects,
            placements,
            run_words: (run_bytes / WORD).min(usize::from(HUGE) - 1),
            cuts: Vec::new(),
            parts: Vec::new(),
            words: bytemuck::cast_slice_mut(&mut words),
        };
        let mut spans = ranges.iter().flat_map(|range| objects.spans(range.clone())).peekable();
        while let Some(root) = spans.peek().map(|span| span.entry.root) {
            let of_root = std::iter::from_fn(|| spans.next_if(|span| span.entry.root == root));
            planner.add(root, &Vec::from_iter(of_root.map(|span| span.numbers())));
        }
        Ok(Self { objects, placements, cuts: planner.cuts, parts: planner.parts, words })
    }

    /// The size of each room.
    pub fn sizes(&self) -> impl ExactSizeIterator<Item = usize> {
        self.cuts.iter().map(|cut| cut.bytes)
    }

    pub fn size(&self, room: usize) -> usize {
        self.cuts[room].bytes
    }

    pub fn object_count(&self) -> usize {
        self.parts.iter().map(|part| part.numbers.len()).sum()
    }

    pub fn has_interned(&self) -> bool {
        self.parts.iter().any(|part| self.objects.get(part.numbers.start).entry.cluster.is_interned)
    }

    /// What goes into a room.
    #[inline]
    pub fn pieces(&self, room: usize) -> impl Iterator<Item = Piece<'_>> {
        let words: &[u16] = bytemuck::cast_slice(&self.words);
        self.parts[self.cuts[room].parts.clone()].iter().map(|part| {
            let span = self.objects.first_of(part.numbers.clone());
            Piece {
                span,
                placement: self.placements.of(&span),
                words: &words[part.first_word as usize..][..span.count],
            }
        })
    }
}

/// A plan in the making.
struct Planner<'a> {
    objects: Objects<'a>,
    placements: &'a Placements,
    run_words: usize,
    cuts: Vec<Cut>,
    parts: Vec<Part>,
    /// Each is zero, then its object's size if that is wanted, and then its place.
    words: &'a mut [u16],
}

impl Planner<'_> {
    /// Places some of a root's objects. Each range is within a cluster.
    fn add(&mut self, root: usize, wanted: &[Numbers]) {
        let (cuts, parts) = (self.cuts.len(), self.parts.len());
        if self.interleave(root, wanted).is_none() {
            self.cuts.truncate(cuts);
            self.parts.truncate(parts);
            wanted.iter().for_each(|numbers| self.line_up(numbers.clone()));
        }
    }

    fn write_sizes(&mut self, span: Span<'_>) {
        let (placement, words) = (*self.placements.of(&span), &mut self.words[span.numbers().start as usize..]);
        let size = move |length| (placement.size(length) / WORD).min(HUGE.into()) as u16;
        if !span.ty.shape.is_array() {
            return words[..span.count].fill(size(0));
        }
        tuned(
            #[inline(always)]
            |_| words.iter_mut().zip(span.lengths()).for_each(|(word, length)| *word = size(length)),
        );
    }

    /// Makes a room of the parts that are in none yet, which take `words` words unless they are one huge object.
    fn cut(&mut self, words: usize) {
        let parts = self.cuts.last().map_or(0, |last| last.parts.end)..self.parts.len();
        let Some(first) = self.parts.get(parts.start) else { return };
        let huge = (words >= HUGE.into()).then(|| self.objects.get(first.numbers.start));
        let bytes = huge.map_or(words * WORD, |it| self.placements.of(&it).size(it.elements().len() as u32));
        self.cuts.push(Cut { parts, bytes });
    }

    /// Places objects of one cluster one after another.
    fn line_up(&mut self, mut numbers: Numbers) {
        let span = self.objects.first_of(numbers.clone());
        let are_alike = !span.ty.shape.is_array();
        self.write_sizes(if are_alike { span.part(0..self.run_words + 1) } else { span });
        while !numbers.is_empty() {
            let (first_word, mut used) = (numbers.start, 0);
            let words = self.words[first_word as usize..numbers.end as usize].iter_mut();
            let count = words.map_while(|word| place(word, &mut used, self.run_words)).count();
            for _ in 0..if are_alike { numbers.len() / count } else { 1 } {
                self.parts.push(Part { numbers: numbers.start..numbers.start + count as u32, first_word });
                self.cut(used);
                numbers.start += count as u32;
            }
            if are_alike && !numbers.is_empty() {
                return self.line_up(numbers);
            }
        }
    }

    /// Places objects in the writer's order. It gives up if they are too few, or their root has no order that fits its
    /// clusters.
    fn interleave(&mut self, root: usize, wanted: &[Numbers]) -> Option<()> {
        let (entries, mut order) = (self.objects.directory.owned_entries(root), self.objects.order(root));
        if order.is_empty() || wanted.iter().map(|range| range.len()).sum::<usize>() * SPARSEST < order.len() {
            return None;
        }
        wanted.iter().for_each(|numbers| self.write_sizes(self.objects.first_of(numbers.clone())));
        // By cluster, its first object that is in no room yet, and the first that has no place.
        let mut unhoused: Vec<u32> = entries.iter().map(|entry| entry.first).collect();
        let (mut unplaced, end_of_root) = (unhoused.clone(), entries.last()?.numbers().end as usize);
        while !order.is_empty() {
            let (steps, used) = fill_room(order, &mut unplaced, &mut self.words[..end_of_root], self.run_words)?;
            let taken = order.split_off(..steps)?;
            let mut house = |cluster: usize| {
                let (start, end) = (std::mem::replace(&mut unhoused[cluster], unplaced[cluster]), unplaced[cluster]);
                let from_start = &wanted[wanted.partition_point(|range| range.end <= start)..];
                for range in from_start.iter().take_while(|range| range.start.max(start) < end) {
                    let numbers = range.start.max(start)..range.end.min(end);
                    self.parts.push(Part { first_word: numbers.start, numbers });
                }
                (end <= entries[cluster].numbers().end).then_some(())
            };
            match entries.len() <= steps {
                true => (0..entries.len()).try_for_each(house)?,
                false => taken.iter().try_for_each(|&cluster| house(cluster.into()))?,
            }
            self.cut(used);
        }
        Some(())
    }
}

/// Turns an object's size into its place in a room that has `used` words taken, unless the room is full.
#[inline(always)]
fn place(word: &mut u16, used: &mut usize, run_words: usize) -> Option<()> {
    let end = *used + usize::from(*word);
    if end > run_words {
        std::hint::cold_path();
        if *used > 0 {
            return None;
        }
    }
    *word = std::mem::replace(used, end) as u16;
    Some(())
}

/// Places the next objects in `order`. Gives how many, and the words that they take.
#[inline(never)]
fn fill_room(order: &[u16], unplaced: &mut [u32], words: &mut [u16], run_words: usize) -> Option<(usize, usize)> {
    let mut used = 0;
    for (step, &cluster) in order.iter().enumerate() {
        let next = unplaced.get_mut(usize::from(cluster))?;
        if place(words.get_mut(*next as usize)?, &mut used, run_words).is_none() {
            return Some((step, used));
        }
        *next += 1;
    }
    Some((order.len(), used))
}
