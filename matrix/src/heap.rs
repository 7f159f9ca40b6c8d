//! A mock heap: one holder, room for its clone, cards and a thread.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::card::{CARD_SHIFT, CLEAN, CardTable, DIRTY};
use tollgate_backends::host::ObjectRef;
use tollgate_backends::satb::Log;
use tollgate_backends::{BARRIER_WORDS, ThreadContext};

use crate::case::Case;
use crate::subject::{Effects, Width};

const BYTES: usize = 80 << 10;
const CARD_BYTES: usize = 1 << CARD_SHIFT;
/// The holder starts at the end of a card, so its slots are on later ones.
const HOLDER: usize = 2 * CARD_BYTES - 8;
const CLONE: usize = HOLDER + 8 * CARD_BYTES;
pub const CLONE_BYTES: usize = 4 * CARD_BYTES;
/// The size of the log. It is short, so that ranges overflow it again and again.
pub const LOG_ENTRIES: usize = 4;

#[repr(C, align(512))]
struct Memory([Cell<u8>; BYTES]);

/// The memory, the cards, the log and the thread that cases run on.
#[repr(C)]
pub struct Heap {
    /// The thread.
    pub context: ThreadContext,
    /// How references are stored.
    pub width: Width,
    memory: Box<Memory>,
    cards: Box<[AtomicU8]>,
    log_buffer: Cell<[usize; LOG_ENTRIES]>,
    log_entries: Cell<usize>,
    /// What has left the thread's log. A set's own stubs may add to it.
    pub logged: RefCell<Vec<u64>>,
}

/// How far into the holder its first slot is.
pub fn first_slot(case: &Case) -> usize {
    16 + usize::from(case.how.unaligned)
}

/// The slow path for a full SATB log: empties it into [`Heap::logged`].
///
/// # Safety
/// As for [`Heap::of`].
pub unsafe extern "C" fn flush_log(context: &ThreadContext) {
    // SAFETY: the caller's promise.
    let heap = unsafe { Heap::of(context) };
    let take = |entries: &[ObjectRef]| {
        assert!(entries.len() <= heap.log_entries.get(), "the log ran past its buffer");
        heap.logged.borrow_mut().extend(entries.iter().map(|entry| entry.address() as u64));
    };
    // SAFETY: the thread is this one, and `take` runs no barrier.
    unsafe { Log::of(context).drain(take) }
}

impl Heap {
    /// A heap with clean cards and no log.
    pub fn new(width: Width) -> Box<Self> {
        let heap = Box::new(Self {
            context: ThreadContext::default(),
            width,
            memory: Box::new(Memory([const { Cell::new(0) }; BYTES])),
            cards: (0..BYTES / CARD_BYTES).map(|_| AtomicU8::new(CLEAN)).collect(),
            log_buffer: Cell::default(),
            log_entries: Cell::default(),
            logged: RefCell::default(),
        });
        heap.context.expose_owner(&*heap);
        heap
    }

    /// The heap of a stub's context.
    ///
    /// # Safety
    /// `context` is that of a heap, as it is in every stub and twin that the matrix runs.
    pub unsafe fn of(context: &ThreadContext) -> &Self {
        // SAFETY: the context is the first field of a heap, whose address was exposed.
        unsafe { context.owner() }
    }

    fn start(&self) -> usize {
        self.memory.0.as_ptr().expose_provenance()
    }

    /// The object that is accessed. Its first sixteen bytes are left to the set.
    pub fn holder(&self) -> usize {
        self.start() + HOLDER
    }

    /// Where the next object is allocated.
    pub fn clone_address(&self) -> usize {
        self.start() + CLONE
    }

    /// The cards, whose marks become [`Effects::cards`].
    pub fn card_table(&self) -> CardTable {
        CardTable::new(self.cards.as_ptr(), self.start())
    }

    /// Turns on the SATB log, with room for at most [`LOG_ENTRIES`].
    pub fn open_log(&self, entries: usize) {
        assert!(entries <= LOG_ENTRIES, "the log has room for {LOG_ENTRIES} entries");
        self.log_entries.set(entries);
        let start = NonNull::from(&self.log_buffer).cast();
        // SAFETY: the thread is not running, and the buffer is used for nothing else.
        unsafe { Log::of(&self.context).open(NonNull::slice_from_raw_parts(start, entries)) }
    }

    /// Zeroes the allocation buffer and gives it to the thread.
    pub(crate) fn prepare_allocation(&self) {
        self.memory.0[CLONE..][..CLONE_BYTES].iter().for_each(|byte| byte.set(0));
        self.context.set_buffer(self.clone_address()..self.clone_address() + CLONE_BYTES);
    }

    /// The addresses of `object`, up to the end of its first `count` slots.
    pub(crate) fn extent(&self, object: usize, case: &Case, count: usize) -> Range<usize> {
        object..object + first_slot(case) + count * self.width.slot_bytes(case)
    }

    fn slots(&self, object: usize, case: &Case) -> impl Iterator<Item = &[Cell<u8>]> {
        self.memory.0[object - self.start() + first_slot(case)..].chunks(self.width.slot_bytes(case))
    }

    pub(crate) fn write_slots(&self, object: usize, case: &Case, bits: impl Iterator<Item = u64>) {
        for (slot, bits) in self.slots(object, case).zip(bits) {
            slot.iter().zip(bits.to_le_bytes()).for_each(|(byte, new)| byte.set(new));
        }
    }

    pub(crate) fn read_slots(&self, object: usize, case: &Case, count: usize) -> Vec<u64> {
        let read = |slot: &[Cell<u8>]| slot.iter().rfold(0, |bits, byte| bits << 8 | u64::from(byte.get()));
        self.slots(object, case).take(count).map(read).collect()
    }

    /// Gives what barriers have done, and leaves the thread and the cards as new.
    pub(crate) fn take_effects(&self) -> Effects {
        let flushed = self.logged.borrow().len();
        // Without a log, the barrier words mean something else.
        if self.log_entries.get() != 0 {
            // SAFETY: the context is that of this heap.
            unsafe { flush_log(&self.context) };
        }
        let left = self.logged.borrow().len() - flushed;
        assert!(left == 0 || left < self.log_entries.get(), "a full log was not flushed");
        (0..BARRIER_WORDS).for_each(|word| self.context.barrier_word(word).store(0, Relaxed));
        let marked = (self.start() >> CARD_SHIFT..).zip(&self.cards).filter(|(_, card)| card.load(Relaxed) != CLEAN);
        let cards = marked.map(|(number, card)| {
            assert_eq!(card.swap(CLEAN, Relaxed), DIRTY);
            number
        });
        Effects { cards: cards.collect(), log: self.logged.take() }
    }
}
