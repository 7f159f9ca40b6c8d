//! Gathering references for the barrier set's code to store.

use super::placement::Placements;
use super::stubs::{Link, SlotKind, Stubs};
use super::table::View;
use crate::format::Span;

/// When this many references of a kind wait, they are stored.
const LINKS_AT_ONCE: usize = 1024;

/// References that wait for a stub. They are kept by number, so a safepoint does them no harm.
pub(super) struct Links<'a> {
    stubs: &'a Stubs,
    placements: &'a Placements,
    lists: [List; SlotKind::ALL.len()],
    /// How many references the stubs have stored.
    pub stored: usize,
}

#[derive(Default)]
struct List {
    /// Only the first `length` count.
    links: Vec<Link>,
    length: usize,
}

impl<'a> Links<'a> {
    pub fn new(stubs: &'a Stubs, placements: &'a Placements) -> Self {
        Self { stubs, placements, lists: Default::default(), stored: 0 }
    }

    /// Adds the references of some objects, and calls `make_room`, which must [`store`](Self::store), whenever many wait.
    pub fn add(&mut self, span: &Span<'_>, make_room: &mut impl FnMut(&mut Self)) {
        let (first, (strong, _)) = (span.numbers().start, span.ty.shape.field_counts());
        for (field, column) in span.columns().enumerate() {
            let kind = if field < strong { SlotKind::Field } else { SlotKind::WeakField };
            let position = (self.placements.of(span).layout.tail + field * self.placements.ref_bytes) as u32;
            self.append(kind, column, |index| (first + index, position), make_room);
        }
        let mut rest = span.element_targets();
        for (holder, length) in span.numbers().zip(span.lengths()) {
            let Some(elements) = rest.split_off(..length as usize) else { break };
            self.append(SlotKind::Element, elements, |index| (holder, index), make_room);
        }
    }

    /// `place` gives the holder and the position of each of `targets`.
    #[inline(always)]
    fn append(
        &mut self,
        kind: SlotKind,
        targets: &[u32],
        place: impl Fn(u32) -> (u32, u32),
        make_room: &mut impl FnMut(&mut Self),
    ) {
        for (part, first) in targets.chunks(LINKS_AT_ONCE).zip((0..=u32::MAX).step_by(LINKS_AT_ONCE)) {
            let List { links, length: kept_length } = &mut self.lists[kind as usize];
            let mut length = *kept_length;
            links.resize(links.len().max(length + part.len()), Link::default());
            let links = &mut links[..];
            for (index, &target) in part.iter().enumerate() {
                let (holder, position) = place(first + index as u32);
                // Nulls are dropped without a branch: they come in no pattern.
                links[length] = Link { holder, position, target };
                length += usize::from(target != 0);
            }
            *kept_length = length;
            if length >= LINKS_AT_ONCE {
                make_room(self);
            }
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
