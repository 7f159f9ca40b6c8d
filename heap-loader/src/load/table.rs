//! The table from numbers to objects.
//!
//! It is an array in the heap. In the raw phase its elements are raw bits, which the loader writes directly and copies
//! into slots as they are. Afterwards they are handles: the collector finds and updates them as it would any array's,
//! so they lengthen no pause that an array of that size would not.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use tollgate_backends::ThreadContext;
use tollgate_backends::host::{HostBarrierSet, ObjectRef, Slot};
use tollgate_backends::ir::Decorators;
use tollgate_backends::sync::fence;

use super::placement::WORD;
use super::plan::{Band, MOST_ROOMS, Piece, ROOM_WORDS};
use crate::Heap;
use crate::cpu::tuned;
use crate::format::Numbers;

pub(super) struct Table<H: Heap> {
    heap: Arc<H>,
    array: H::Table,
    length: usize,
}

impl<H: Heap> Table<H> {
    pub fn new(heap: &Arc<H>, thread: &mut H::Thread, length: usize) -> Option<Self> {
        Some(Self { array: heap.new_table(thread, length)?, heap: Arc::clone(heap), length })
    }

    /// The table until the thread's next safepoint.
    pub fn view<'a>(&'a self, thread: &'a H::Thread) -> View<'a> {
        let (heap, barriers) = (&*self.heap, self.heap.host_barriers());
        View {
            array: heap.locate(thread, &self.array),
            first: heap.model().elements_offset,
            ref_bytes: barriers.encoding().ref_bytes(),
            length: self.length,
            barriers,
            context: heap.context(thread),
        }
    }

    pub fn free(self, thread: &mut H::Thread) {
        self.heap.free_table(thread, self.array);
    }
}

/// A table, and the thread that is using it. Objects that pass through it are at their present addresses.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub array: ObjectRef,
    pub context: &'a ThreadContext,
    first: usize,
    ref_bytes: usize,
    length: usize,
    barriers: &'a dyn HostBarrierSet,
}

impl View<'_> {
    #[inline]
    fn slot(&self, index: u32) -> Slot {
        assert!((index as usize) < self.length);
        Slot::element(self.array, self.first + index as usize * self.ref_bytes)
    }

    #[inline]
    pub fn get(&self, index: u32) -> Option<ObjectRef> {
        // SAFETY: the slot is an element, and the view borrows the thread, so no safepoint has passed.
        unsafe { self.barriers.load_at(self.context, self.slot(index), Decorators::PLAIN) }.object()
    }

    /// An object that has been built.
    #[inline]
    pub fn object(&self, number: u32) -> ObjectRef {
        self.get(number).expect("the object has been allocated")
    }

    pub fn set(&self, index: u32, object: Option<ObjectRef>) {
        // SAFETY: as in `get`.
        unsafe { self.barriers.store_at(self.context, self.slot(index), object.into(), Decorators::PLAIN) }
    }

    /// What a slot in the heap holds for `object`.
    #[inline]
    pub fn bits(&self, object: ObjectRef) -> u64 {
        // SAFETY: the address is in the heap, and as in `get`.
        unsafe { self.barriers.stored_bits(self.context, object) }
    }

    /// Whether references have 32 bits.
    #[inline]
    pub fn is_narrow(&self) -> bool {
        self.ref_bytes == size_of::<u32>()
    }

    /// What an entry holds, with no barrier.
    #[inline]
    pub fn raw_bits(&self, index: u32) -> u64 {
        assert!((index as usize) < self.length);
        // SAFETY: the entry is in the table, and as in `get`.
        unsafe {
            match self.is_narrow() {
                true => u32::read(self.elements::<u32>().add(index as usize)).into(),
                false => u64::read(self.elements::<u64>().add(index as usize)),
            }
        }
    }

    /// The elements as raw bits of the heap's width.
    #[inline]
    pub fn elements<B: Bits>(&self) -> *mut B {
        assert_eq!(size_of::<B>(), self.ref_bytes);
        self.array.pointer(self.first)
    }

    /// Enters the objects of a band with no barrier.
    ///
    /// # Safety
    /// No other thread of the loader uses these entries meanwhile. Outside the raw phase the objects are whole, and
    /// [`run_barriers`](Self::run_barriers) follows before a safepoint.
    pub unsafe fn enter<'p>(&self, pieces: impl Iterator<Item = Piece<'p>>, band: &Band<'_>) {
        // What a word adds to the bits of an address. It does not matter if no room has two.
        let with_two = band.rooms.iter().zip(band.sizes).find(|&(_, &bytes)| bytes > WORD);
        let second_word = |room: ObjectRef| Some((room, ObjectRef::from_address(room.address() + WORD)?));
        let step = with_two.and_then(|(&room, _)| second_word(room));
        let step = step.map_or(0, |(first, second)| self.bits(second).wrapping_sub(self.bits(first)));
        let mut origins = [0; MOST_ROOMS];
        for (index, &room) in band.rooms.iter().enumerate() {
            origins[index] = self.bits(room).wrapping_sub(step.wrapping_mul((index * ROOM_WORDS) as u64));
        }
        let (origins, only) = (&origins, origins[0]);
        let above = move |origin: u64, place: u16| origin.wrapping_add(step.wrapping_mul(place.into()));
        // A concurrent marker that finds an entry must find the object's header.
        fence(Release);
        for piece in pieces {
            // SAFETY: the caller's promise.
            unsafe {
                match band.rooms {
                    [_] => self.fill(&piece, move |place| above(only, place)),
                    _ => self.fill(&piece, move |place| above(origins[usize::from(place) / ROOM_WORDS], place)),
                }
            }
        }
    }

    /// Writes the entries of a piece, which are the caller's own. Like an array copy, it writes many at once and tears none.
    #[inline(always)]
    unsafe fn fill(&self, piece: &Piece<'_>, bits: impl Fn(u16) -> u64) {
        let (numbers, places) = (piece.span.numbers(), piece.places);
        assert!(numbers.end as usize <= self.length);
        let (first, is_narrow) =
            (self.array.pointer::<u8>(self.first + numbers.start as usize * self.ref_bytes), self.is_narrow());
        tuned(
            #[inline(always)]
            move |_| {
                let each = places.iter().map(|&place| bits(place)).enumerate();
                // SAFETY: the entries are in the table.
                unsafe {
                    match is_narrow {
                        true => each.for_each(|(index, bits)| first.cast::<u32>().add(index).write(bits as u32)),
                        false => each.for_each(|(index, bits)| first.cast::<u64>().add(index).write(bits)),
                    }
                }
            },
        );
    }

    /// Tells the collector about entries that were written directly, by copying them onto themselves.
    pub fn run_barriers(&self, numbers: Numbers) {
        assert!(numbers.end as usize <= self.length);
        let (first, how) = (self.slot(numbers.start), Decorators::PLAIN.uninitialised());
        // SAFETY: the run is within the table, and as in `get`.
        unsafe { self.barriers.array_copy(self.context, first, first, numbers.len(), how) }
    }
}

/// A reference as the heap stores it.
pub(super) trait Bits: Copy {
    /// Reads a slot that another thread may be writing, under the contract of [`write`](Self::write).
    unsafe fn read(slot: *mut Self) -> Self;

    /// Writes a slot that another thread may be reading.
    ///
    /// # Safety
    /// The slot is live and aligned.
    unsafe fn write(self, slot: *mut Self);
}

macro_rules! bits {
    ($($bits:ty: $atomic:ident),*) => {$(
        impl Bits for $bits {
            #[inline(always)]
            unsafe fn read(slot: *mut Self) -> Self {
                // SAFETY: the caller's promise.
                unsafe { $atomic::from_ptr(slot) }.load(Relaxed)
            }

            #[inline(always)]
            unsafe fn write(self, slot: *mut Self) {
                // SAFETY: the caller's promise.
                unsafe { $atomic::from_ptr(slot) }.store(self, Relaxed);
            }
        }
    )*};
}
bits!(u32: AtomicU32, u64: AtomicU64);
