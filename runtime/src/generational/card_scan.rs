//! Finding the old slots that may hold young objects.
//!
//! A dirty card stands for every slot that lies on it, and for the whole of each struct that starts on it.

use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::card::CLEAN;
use tollgate_backends::host::ObjectRef;

use super::space::Space;
use crate::memory::{BLOCK_BYTES, BlockTable, REGION_BYTES, addresses_in};
use crate::object::{Class, object_at};
use crate::threads::World;
use crate::trace::{CACHE_LINE, Refs, prefetch, slots};

const CARDS_PER_REGION: usize = REGION_BYTES / BLOCK_BYTES;
/// How many dirty cards ahead of the scan their memory is fetched.
const LOOK_AHEAD: usize = 4;

pub(crate) enum Found {
    Strong(Range<usize>),
    WeakHolder(ObjectRef),
}

/// Cleans the dirty cards of the old regions in `used`, reports what they stand for, and gives their number. A slot may
/// be reported twice. `report` may add old objects, and dirty cards again.
#[inline(always)]
pub(super) fn scan_dirty_cards<R: Refs>(
    _stopped: &World<'_>,
    space: &Space,
    used: Range<usize>,
    mut report: impl FnMut(Found),
) -> usize {
    let mut dirty = Vec::new();
    let mut count = 0;
    let mut regions = space.old_regions(used);
    loop {
        for region in regions.by_ref() {
            // SAFETY: the world is stopped.
            if unsafe { take_dirty_cards(&space.cards, region, &mut dirty) } {
                space.note_starts(region);
            }
            if dirty.len() >= CARDS_PER_REGION {
                break;
            }
        }
        if dirty.is_empty() {
            return count;
        }
        scan_cards::<R>(space, &dirty, &mut report);
        count += dirty.len();
        dirty.clear();
    }
}

/// Reports what the cards at these addresses stand for. Their regions have start bits.
#[inline(always)]
pub(crate) fn scan_cards<R: Refs>(space: &Space, dirty: &[usize], report: &mut impl FnMut(Found)) {
    for (index, &card) in dirty.iter().enumerate() {
        if let Some(&ahead) = dirty.get(index + LOOK_AHEAD) {
            prefetch(std::ptr::from_ref(space.starts.at(ahead)).addr());
            (ahead - CACHE_LINE..ahead + BLOCK_BYTES).step_by(CACHE_LINE).for_each(prefetch);
        }
        scan_card::<R>(space, card, report);
    }
}

/// Cleans a region's cards, and adds the address that each dirty one covers. Says whether there was one.
///
/// # Safety
/// No other thread uses these cards meanwhile.
pub(crate) unsafe fn take_dirty_cards(cards: &BlockTable<AtomicU8>, region: usize, dirty: &mut Vec<usize>) -> bool {
    const { assert!(CLEAN == 0) };
    let cards = cards.covering(region..region + REGION_BYTES);
    // SAFETY: the caller's promise, and a region's cards are whole aligned words.
    let words = unsafe { &mut *cards.as_ptr().cast_mut().cast::<[u64; CARDS_PER_REGION / 8]>() };
    if words.iter().fold(0, |any, word| any | word) == 0 {
        return false;
    }
    for (index, word) in words.iter_mut().enumerate() {
        let mut bits = u64::from_le(std::mem::take(word));
        while bits != 0 {
            let byte = bits.trailing_zeros() as usize / 8;
            dirty.push(region + (index * 8 + byte) * BLOCK_BYTES);
            bits &= !(0xff << (byte * 8));
        }
    }
    true
}

#[inline(always)]
fn scan_card<R: Refs>(space: &Space, card: usize, report: &mut impl FnMut(Found)) {
    let starts = space.starts.at(card).load(Relaxed);
    let region = card - card % REGION_BYTES;
    let from_before = match starts & 1 {
        0 => space.starts.last_in(region..card).map(object_at).or_else(|| space.overhang(region)),
        _ => None,
    };
    let mut objects = addresses_in(card, starts).map(object_at);
    let mut next = from_before.or_else(|| objects.next());
    while let Some(object) = next {
        // SAFETY: start bits and overhangs name objects.
        let (header, shape) = unsafe { space.shared.types.describe(object) };
        let strong = slots(object, shape.strong(header, R::BYTES));
        let whole = shape.class == Class::Struct && object.address() >= card;
        report(Found::Strong(
            strong.start.max(card)..if whole { strong.end } else { strong.end.min(card + BLOCK_BYTES) },
        ));
        if shape.has_weak_fields() {
            report(Found::WeakHolder(object));
        }
        next = objects.next();
    }
}
