//! Writing references: directly in the raw phase, and through the barrier set's code afterwards.

use std::ops::RangeInclusive;

use tollgate_backends::host::ObjectRef;

use super::copy::Piece;
use super::plan::{Numbers, Placements};
use super::stubs::{Link, SlotKind, Stubs};
use super::table::{Bits, View};
use crate::cpu::{prefetch, tuned};
use crate::format::{INTERNED, Object, Objects, SLOT, SLOTS_PER_WORD};

/// How many slots ahead of a loop its memory is fetched: about one piece.
const AHEAD: usize = 4096;

/// Links a piece with raw stores, and says whether any stored bits were among the `watched`.
///
/// # Safety
/// This is the raw phase, the piece has been copied, and all that it refers to is in the table.
pub(super) unsafe fn raw(piece: &Piece<'_>, table: &View<'_>, watched: &RangeInclusive<u64>) -> bool {
    let (low, span) = (*watched.start(), watched.end().wrapping_sub(*watched.start()));
    let mut nearest = u64::MAX;
    if piece.placements.is_congruent {
        // SAFETY: the caller's promise.
        nearest = unsafe { raw_congruent(piece, table, low) };
    } else {
        let mut note = |bits: u64| nearest = nearest.min(bits.wrapping_sub(low));
        for (object, offset) in piece.laid_out() {
            // SAFETY: the object is at that offset, and the caller's promise.
            unsafe { raw_object(piece.placements, table, &object, piece.room, offset, &mut note) };
        }
    }
    !watched.is_empty() && nearest <= span
}

/// Links a piece that is laid out as in the file, under the contract of [`raw`]. Gives the least distance of any stored
/// bits above `low`.
unsafe fn raw_congruent(piece: &Piece<'_>, table: &View<'_>, low: u64) -> u64 {
    let (objects, range) = (piece.objects, piece.numbers);
    let (entries, room) = (table.elements::<u32>(), piece.room.pointer::<u32>(0));
    tuned(
        #[inline(always)]
        move || {
            // These are local, or each raw store would make the compiler load them again.
            let (numbers, slots) = (objects.slots.as_ptr(), room.wrapping_sub(objects.extent(range).start));
            let (entries, low, mut nearest) = (entries, low, u64::MAX);
            objects.for_each_lookup(
                range,
                entries,
                // The copy of the next piece then finds its memory at hand.
                #[inline(always)]
                |line| {
                    [numbers, slots.cast_const()]
                        .into_iter()
                        .for_each(|start| prefetch(start.wrapping_add(line + AHEAD)))
                },
                #[inline(always)]
                |slot, number| {
                    // SAFETY: the slot is within the piece, and its number was verified. Entry zero is null.
                    unsafe {
                        let bits = <u32 as Bits>::read(entries.add(number as usize));
                        bits.write(slots.wrapping_add(slot));
                        nearest = nearest.min(u64::from(bits).wrapping_sub(low));
                    }
                },
            );
            nearest
        },
    )
}

/// Links the object that is `offset` bytes into `room`, under the contract of [`raw`].
#[inline(always)]
unsafe fn raw_object(
    placements: &Placements,
    table: &View<'_>,
    object: &Object<'_>,
    room: ObjectRef,
    offset: usize,
    note: impl FnMut(u64),
) {
    #[inline(always)]
    unsafe fn link<B: Bits>(entries: *mut B, targets: &[u32], slots: *mut B, mut note: impl FnMut(u64)) {
        for (index, &target) in targets.iter().enumerate() {
            // SAFETY: the object has a slot for each target, and their numbers were verified.
            unsafe {
                let bits = B::read(entries.add(target as usize));
                bits.write(slots.add(index));
                note(bits.into());
            }
        }
    }
    let tail = offset + placements.by_type[object.type_number].layout.tail;
    // SAFETY: the caller's promise.
    unsafe {
        if placements.ref_bytes == SLOT {
            link::<u32>(table.elements(), object.targets(), room.pointer(tail), note);
        } else {
            link::<u64>(table.elements(), object.targets(), room.pointer(tail), note);
        }
    }
}

/// When this many references of a kind wait, they are stored.
pub(super) const LINKS_AT_ONCE: usize = 1024;

/// References that wait for a stub. They are kept by number, so a safepoint does them no harm.
pub(super) struct Links<'a> {
    stubs: &'a Stubs,
    placements: &'a Placements,
    lists: [List; SlotKind::ALL.len()],
    /// How many references the stubs have stored.
    pub stored: usize,
}

type Buffer = [Link; 2 * LINKS_AT_ONCE];

struct List {
    links: Box<Buffer>,
    length: usize,
}

/// Gives the new length. Nulls are dropped without a branch: they come in no pattern.
#[inline(always)]
fn append(links: &mut Buffer, mut length: usize, holder: u32, targets: &[u32], mut position: u32, step: u32) -> usize {
    for &target in targets {
        links[length % links.len()] = Link { holder, position, target };
        length += usize::from(target != 0);
        position = position.wrapping_add(step);
    }
    length
}

impl<'a> Links<'a> {
    pub fn new(stubs: &'a Stubs, placements: &'a Placements) -> Self {
        let list = |_| List { links: Box::new([Link::default(); _]), length: 0 };
        Self { stubs, placements, lists: SlotKind::ALL.map(list), stored: 0 }
    }

    /// As [`add`](Self::add), for each of some objects but the interned strings, which have theirs.
    #[inline(never)]
    pub fn add_all(&mut self, objects: &Objects<'_>, numbers: &Numbers, make_room: &mut impl FnMut(&mut Self)) {
        let (by_type, step, slots) = (&self.placements.by_type[..], self.placements.ref_bytes as u32, objects.slots);
        let range = numbers.start as usize..numbers.end as usize;
        let mut each = objects.tags[range.clone()].iter().zip(&objects.offsets[range]).zip(numbers.clone());
        loop {
            let List { links, length: stored_length } = &mut self.lists[SlotKind::Field as usize];
            let (links, mut length) = (&mut **links, *stored_length);
            // This loop makes no call, so all that it needs stays in registers.
            let other = each.find(|&((&tag, &word), holder)| {
                let placement = &by_type[usize::from(tag & !INTERNED)];
                let Some((first, count)) = placement.simple_fields.filter(|_| length < LINKS_AT_ONCE) else {
                    return true;
                };
                let (first, count) =
                    (word as usize * SLOTS_PER_WORD + first as usize, if tag & INTERNED == 0 { count } else { 0 });
                prefetch(slots.as_ptr().wrapping_add(first + AHEAD));
                length = append(
                    links,
                    length,
                    holder,
                    &slots[first..first + count as usize],
                    placement.layout.tail as u32,
                    step,
                );
                false
            });
            *stored_length = length;
            if length >= LINKS_AT_ONCE {
                make_room(self);
            }
            let Some((_, holder)) = other else { return };
            if let object @ Object { is_interned: false, .. } = objects.get(holder) {
                self.add(holder, &object, make_room);
            }
        }
    }

    /// Adds the references of an object, and calls `make_room`, which must [`store`](Self::store), whenever many wait.
    #[inline(always)]
    pub fn add(&mut self, holder: u32, object: &Object<'_>, make_room: &mut impl FnMut(&mut Self)) {
        let (targets, form, step) = (object.targets(), object.form, self.placements.ref_bytes);
        let tail = self.placements.by_type[object.type_number].layout.tail;
        let mut add = |kind: SlotKind, targets: &[u32], first: usize, step: usize| {
            for (index, part) in targets.chunks(LINKS_AT_ONCE).enumerate() {
                let list = &mut self.lists[kind as usize];
                let position = (first + index * LINKS_AT_ONCE * step) as u32;
                list.length = append(&mut list.links, list.length, holder, part, position, step as u32);
                if list.length >= LINKS_AT_ONCE {
                    make_room(self);
                }
            }
        };
        if form.references_per_element != 0 {
            add(SlotKind::Element, targets, 0, 1);
        } else {
            let (strong, weak) = targets.split_at(form.strong_fields);
            add(SlotKind::Field, strong, tail, step);
            add(SlotKind::WeakField, weak, tail + strong.len() * step, step);
        }
    }

    /// Stores the references that wait.
    ///
    /// # Safety
    /// Their holders have been copied, and they and the targets are in the table.
    pub unsafe fn store(&mut self, table: &View<'_>) {
        for (kind, list) in SlotKind::ALL.into_iter().zip(&mut self.lists) {
            let links = &list.links[..std::mem::take(&mut list.length)];
            // SAFETY: the caller's promise, and each position is a slot of this kind in its holder.
            unsafe { self.stubs.store(kind, table, links) };
            self.stored += links.len();
        }
    }
}
