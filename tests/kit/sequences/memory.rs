//! The memory of the heap that sequences run on: objects, roots and cards.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use tollgate_backends::card::{CARD_SHIFT, CLEAN, CardTable};
use tollgate_backends::host::{Encoding, ObjectRef, Slot, Word};
use tollgate_backends::ir::{Location, Ordering, RefKind};

use super::program::{ELEMENTS, LENGTH, OWNER, SIZE, WEAK};
use crate::front_end::{NAN_BOXING, NEXT, WORD};

const CARD_BYTES: usize = 1 << CARD_SHIFT;
/// Each object has two cards to itself.
const STRIDE: usize = 2 * CARD_BYTES;
/// An address is used again only after this many others.
pub const PLACES: usize = 4096;
const WORDS: usize = SIZE as usize / 8;
const POISON: u64 = 0xdead_dead_dead_dead;

/// An object, or none for the roots.
pub type Holder = Option<ObjectRef>;

#[derive(Clone, Copy)]
pub struct Link {
    pub slot: Slot,
    pub is_weak: bool,
}

pub struct Memory {
    pub encoding: Encoding,
    start: usize,
    _words: Vec<u64>,
    roots: Box<[AtomicU64; WORDS]>,
    cards: Box<[AtomicU8]>,
}

fn words<'a>(object: ObjectRef) -> &'a [AtomicU64; WORDS] {
    // SAFETY: the heap passes only objects that it has made, while its memory lives.
    unsafe { &*object.pointer(0) }
}

impl Memory {
    /// References are narrow if there is a `shift`.
    pub fn new(shift: Option<u8>) -> Self {
        let mut words = vec![0u64; (PLACES + 1) * STRIDE / 8];
        let start = words.as_mut_ptr().expose_provenance().next_multiple_of(STRIDE);
        let encoding = shift.map_or(Encoding::Wide, |shift| Encoding::Narrow { base: start, shift });
        let cards = (0..PLACES * STRIDE / CARD_BYTES).map(|_| AtomicU8::new(CLEAN)).collect();
        Self { encoding, start, _words: words, roots: Box::default(), cards }
    }

    pub fn range(&self) -> std::ops::Range<usize> {
        self.start..self.start + PLACES * STRIDE
    }

    pub fn roots_address(&self) -> usize {
        self.roots.as_ptr().expose_provenance()
    }

    pub fn clear_roots(&self) {
        self.roots.iter().for_each(|word| word.store(0, Relaxed));
    }

    pub fn card_table(&self) -> CardTable {
        CardTable::new(self.cards.as_ptr(), self.start)
    }

    fn card(&self, address: usize) -> &AtomicU8 {
        &self.cards[(address - self.start) / CARD_BYTES]
    }

    /// Whether the card is dirty that a collector would find `slot` by.
    pub fn is_remembered(&self, holder: ObjectRef, slot: Slot) -> bool {
        let address = if slot.location() == Location::Element { slot.address() } else { holder.address() };
        self.card(address).load(Relaxed) != CLEAN
    }

    /// Makes a clean copy of `original`, or a zeroed object, in place number `place`. Its last two elements are on
    /// another card than the rest.
    pub fn make(&self, place: usize, original: Option<ObjectRef>) -> ObjectRef {
        let boundary = self.start + place % PLACES * STRIDE + CARD_BYTES;
        let object = ObjectRef::from_address(boundary - ELEMENTS as usize - 2 * self.encoding.ref_bytes()).unwrap();
        for (index, word) in words(object).iter().enumerate() {
            word.store(original.map_or(0, |original| words(original)[index].load(Relaxed)), Relaxed);
        }
        [boundary - 1, boundary].into_iter().for_each(|address| self.card(address).store(CLEAN, Relaxed));
        object
    }

    pub fn poison(&self, object: ObjectRef) {
        words(object).iter().for_each(|word| word.store(POISON, Relaxed));
    }

    pub fn links(&self, holder: Holder) -> Vec<Link> {
        let strong = |slot| Link { slot, is_weak: false };
        let Some(object) = holder else {
            let root = |offset: i32| Slot::root(&self.roots[offset as usize / 8]);
            return vec![strong(root(NEXT)), Link { slot: root(WEAK), is_weak: true }];
        };
        let field = |offset: i32| Slot::field(object, offset as usize);
        let elements =
            (0..LENGTH).map(|index| Slot::element(object, ELEMENTS as usize + index * self.encoding.ref_bytes()));
        let slots = [field(OWNER), field(NEXT), field(WORD).maybe_ref()].into_iter().chain(elements);
        slots.map(strong).chain([Link { slot: field(WEAK), is_weak: true }]).collect()
    }

    fn word(&self, slot: Slot) -> Word {
        // SAFETY: the slot is one of `links`.
        unsafe { self.encoding.load(slot, Ordering::Relaxed) }
    }

    /// The address in `slot`, with any colour.
    pub fn pointer(&self, slot: Slot) -> Option<ObjectRef> {
        pointer_in(self.word(slot), slot.kind())
    }

    pub fn repoint(&self, slot: Slot, pointer: usize) {
        // SAFETY: the slot is one of `links`.
        unsafe { self.encoding.store(slot, with_pointer(self.word(slot), slot.kind(), pointer), Ordering::Relaxed) }
    }
}

pub fn pointer_in(word: Word, kind: RefKind) -> Option<ObjectRef> {
    if kind == RefKind::Ref { word.object() } else { Word(NAN_BOXING.address(word.0)?).object() }
}

pub fn with_pointer(word: Word, kind: RefKind, pointer: usize) -> Word {
    Word(if kind == RefKind::Ref { pointer as u64 } else { NAN_BOXING.with_address(word.0, pointer as u64) })
}
