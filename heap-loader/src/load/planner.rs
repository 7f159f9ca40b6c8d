//! Making a [plan](super::plan).
//!
//! The file keeps each type apart, but a program is faster where an object lies beside those that it refers to. So the
//! rooms take the objects in the order in which the writer came to them, depth first.
//!
//! Each object's entry among the places holds its size in words first, or zero if it is not wanted.

use std::io;

use super::placement::{Placements, WORD};
use super::plan::{BandEnd, Part, Places, Plan, ROOM_WORDS};
use crate::cpu::tuned;
use crate::format::{Numbers, Objects, Span};

/// To order some of a root's objects takes a step for each that it owns. Fewer than one in this many go by cluster.
const SPARSEST: usize = 64;
/// A band takes more rooms until it has this many objects for each cluster of their root.
const OBJECTS_PER_CLUSTER: usize = 64;
/// This entry stays zero: the place of every object that has a band to itself.
const ALONE: u32 = 0;

/// Plans rooms of at most `run_bytes` for `ranges`, which rise, and bands of at most `most_rooms`.
pub(super) fn plan<'a>(
    objects: Objects<'a>,
    placements: &'a Placements,
    ranges: &[Numbers],
    run_bytes: usize,
    most_rooms: usize,
) -> io::Result<Plan<'a>> {
    let count = count_of(ranges);
    let places = Places::new(1 + (count * SPARSEST).min(objects.directory.object_count() as usize), count)?;
    let plan = Plan { objects, placements, bands: Vec::new(), parts: Vec::new(), sizes: Vec::new(), places };
    let mut planner = Planner { plan, run_words: (run_bytes / WORD).min(ROOM_WORDS), most_rooms, used: 0 };

    let (mut spans, mut wanted) = (ranges.iter().flat_map(|range| objects.spans(range.clone())).peekable(), Vec::new());
    let mut first_place = ALONE + 1;
    while let Some(root) = spans.peek().map(|span| span.entry.root) {
        let of_root = std::iter::from_fn(|| spans.next_if(|span| span.entry.root == root));
        wanted.splice(.., of_root.map(|span| span.numbers()));
        first_place += planner.add(root, &wanted, first_place);
    }
    planner.end_band();
    Ok(planner.plan)
}

fn count_of(ranges: &[Numbers]) -> usize {
    ranges.iter().map(|range| range.len()).sum()
}

struct Planner<'a> {
    plan: Plan<'a>,
    run_words: usize,
    most_rooms: usize,
    /// The words that are taken in the room being filled.
    used: usize,
}

/// How far the placing of one cluster has come.
struct Progress {
    /// The entry of its first object that is in no part yet.
    unhoused: u32,
    /// The first of the wanted ranges that does not end before that object.
    wanted: usize,
}

impl Planner<'_> {
    /// Places some of a root's objects, each range of them within a cluster. Gives how many entries that has taken.
    fn add(&mut self, root: usize, wanted: &[Numbers], first_place: u32) -> u32 {
        let (steps, Plan { bands, parts, sizes, .. }) = (self.plan.objects.order(root).len(), &self.plan);
        let before = (bands.len(), parts.len(), sizes.len(), self.used);
        let is_dense = steps > 0 && count_of(wanted) * SPARSEST >= steps;
        if !is_dense || self.interleave(root, wanted, first_place).is_none() {
            self.plan.bands.truncate(before.0);
            self.plan.parts.truncate(before.1);
            self.plan.sizes.truncate(before.2);
            self.used = before.3;
            wanted.iter().fold(first_place, |first_place, numbers| {
                self.line_up(numbers.clone(), first_place);
                first_place + numbers.len() as u32
            });
        }
        (if is_dense { steps } else { count_of(wanted) }) as u32
    }

    /// Places objects of one cluster one after another.
    fn line_up(&mut self, mut numbers: Numbers, mut first_place: u32) {
        let objects = self.plan.objects;
        let are_alike = !objects.first_of(numbers.clone()).ty.shape.is_array();
        if !are_alike {
            self.write_sizes(objects.first_of(numbers.clone()), first_place);
        }
        while !numbers.is_empty() {
            if are_alike {
                self.write_sizes(objects.first_of(numbers.clone()).part(0..self.run_words + 1), first_place);
            }
            let (start, limit, was_empty) =
                (self.room_start(), self.room_start() + self.run_words, self.is_band_empty());
            let (entries, mut next) =
                (&mut self.plan.places[first_place as usize..][..numbers.len()], start + self.used);
            let count = entries.iter_mut().map_while(|entry| place(entry, &mut next, limit)).count() as u32;
            if count == 0 && was_empty {
                self.add_alone(numbers.start);
                (numbers.start, first_place) = (numbers.start + 1, first_place + 1);
                continue;
            }
            let bands = if are_alike && was_empty { numbers.len() as u32 / count } else { 1 };
            for _ in 0..bands {
                let part = Part { numbers: numbers.start..numbers.start + count, first_place };
                self.plan.parts.extend((count > 0).then_some(part));
                (numbers.start, self.used) = (numbers.start + count, next - start);
                if !numbers.is_empty() {
                    self.end_band();
                }
            }
            first_place += count;
        }
    }

    /// Places objects in the writer's order. It gives up if that does not fit their root's clusters.
    fn interleave(&mut self, root: usize, wanted: &[Numbers], first_place: u32) -> Option<()> {
        let (objects, order) = (self.plan.objects, self.plan.objects.order(root));
        let (entries, first) = (objects.directory.owned_entries(root), objects.directory.owned(root).start);
        let (entry_of, number_of) = (|number| number - first + first_place, |entry| entry - first_place + first);
        wanted.iter().for_each(|numbers| self.write_sizes(objects.first_of(numbers.clone()), entry_of(numbers.start)));

        // By cluster, the entry of its first object that has no place.
        let mut unplaced: Vec<u32> = entries.iter().map(|entry| entry_of(entry.first)).collect();
        let start =
            |unhoused| Progress { unhoused, wanted: wanted.partition_point(|it| it.end <= number_of(unhoused)) };
        let mut progress: Vec<Progress> = unplaced.iter().copied().map(start).collect();
        let (mut housed_steps, mut steps) = (0, 0);
        while steps < order.len() {
            let (room_start, places) = (self.room_start(), first_place as usize + order.len());
            let (next, limit) = (room_start + self.used, room_start + self.run_words);
            let (more, next) = fill_room(&order[steps..], &mut unplaced, &mut self.plan.places[..places], next, limit)?;
            (steps, self.used) = (steps + more, next - room_start);
            let waiting = order.get(steps).map(|&cluster| usize::from(cluster));
            let large = waiting.filter(|&it| usize::from(self.plan.places[unplaced[it] as usize]) > self.run_words);
            let is_band_full = room_start / ROOM_WORDS + 1 == self.most_rooms
                || steps - housed_steps >= OBJECTS_PER_CLUSTER * entries.len();
            if waiting.is_some() && large.is_none() && !is_band_full {
                self.end_room();
                continue;
            }

            let mut house = |cluster: usize| {
                let (Progress { unhoused, wanted: next }, end) = (&mut progress[cluster], number_of(unplaced[cluster]));
                let start = number_of(std::mem::replace(unhoused, unplaced[cluster]));
                while let Some(range) = wanted.get(*next).filter(|range| range.start.max(start) < end) {
                    let numbers = range.start.max(start)..range.end.min(end);
                    self.plan.parts.push(Part { first_place: entry_of(numbers.start), numbers });
                    if range.end > end {
                        break;
                    }
                    *next += 1;
                }
                (end <= entries[cluster].numbers().end).then_some(())
            };
            match &order[std::mem::replace(&mut housed_steps, steps)..steps] {
                taken if taken.len() < entries.len() => taken.iter().try_for_each(|&cluster| house(cluster.into()))?,
                _ => (0..entries.len()).try_for_each(house)?,
            }
            if waiting.is_some() {
                self.end_band();
            }
            if let Some(cluster) = large {
                let number = Some(number_of(unplaced[cluster])).filter(|it| entries[cluster].numbers().contains(it))?;
                self.add_alone(number);
                unplaced[cluster] += 1;
                progress[cluster] = start(unplaced[cluster]);
                (housed_steps, steps) = (steps + 1, steps + 1);
            }
        }
        Some(())
    }

    fn write_sizes(&mut self, span: Span<'_>, first_place: u32) {
        let (placement, entries) = (*self.plan.placements.of(&span), &mut self.plan.places[first_place as usize..]);
        let size = move |length| (placement.size(length) / WORD).min(u16::MAX.into()) as u16;
        if !span.ty.shape.is_array() {
            return entries[..span.count].fill(size(0));
        }
        tuned(
            #[inline(always)]
            |_| entries.iter_mut().zip(span.lengths()).for_each(|(entry, length)| *entry = size(length)),
        );
    }

    /// Gives a band to an object that is too large to share a room. The band before it has been ended.
    fn add_alone(&mut self, number: u32) {
        let object = self.plan.objects.get(number);
        self.used = self.plan.placements.of(&object).size(object.elements().len() as u32) / WORD;
        self.plan.parts.push(Part { numbers: object.numbers(), first_place: ALONE });
        self.end_band();
    }

    /// The first place of the room being filled.
    fn room_start(&self) -> usize {
        (self.plan.sizes.len() - self.plan.start_of(self.plan.bands.len()).room) * ROOM_WORDS
    }

    fn is_band_empty(&self) -> bool {
        self.room_start() + self.used == 0
    }

    fn end_room(&mut self) {
        self.plan.sizes.extend((self.used > 0).then_some(std::mem::take(&mut self.used) * WORD));
    }

    fn end_band(&mut self) {
        if !self.is_band_empty() {
            self.end_room();
            self.plan.bands.push(BandEnd { part: self.plan.parts.len(), room: self.plan.sizes.len() });
        }
    }
}

/// Turns an object's size into the `next` place, unless it would end past `limit`.
#[inline(always)]
fn place(entry: &mut u16, next: &mut usize, limit: usize) -> Option<()> {
    let end = *next + usize::from(*entry);
    (end <= limit).then(|| *entry = std::mem::replace(next, end) as u16)
}

/// Places the first objects in `order`. Gives how many, and the next place.
#[inline(never)]
fn fill_room(
    order: &[u16],
    unplaced: &mut [u32],
    places: &mut [u16],
    mut next: usize,
    limit: usize,
) -> Option<(usize, usize)> {
    for (step, &cluster) in order.iter().enumerate() {
        let entry = unplaced.get_mut(usize::from(cluster))?;
        if place(places.get_mut(*entry as usize)?, &mut next, limit).is_none() {
            return Some((step, next));
        }
        *entry += 1;
    }
    Some((order.len(), next))
}
