//! References and slots as host code sees them, and raw access to them.

use std::num::NonZeroUsize;
use std::sync::atomic::{self, AtomicU64};

use tollgate_barrier_ir::{Location, Ordering, RefKind};

use super::copy_elements;
use crate::sync;

/// The address of an object. It is good until the next safepoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct ObjectRef(NonZeroUsize);

impl ObjectRef {
    /// The object at `address`; zero is null.
    #[inline]
    pub const fn from_address(address: usize) -> Option<Self> {
        match NonZeroUsize::new(address) {
            Some(address) => Some(Self(address)),
            None => None,
        }
    }

    /// Where the object starts.
    #[inline]
    pub const fn address(self) -> usize {
        self.0.get()
    }

    /// A pointer `offset` bytes into the object.
    #[inline]
    pub fn pointer<T>(self, offset: usize) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.address() + offset)
    }
}

/// A reference or a maybe-reference as generated code holds it in a register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Word(pub u64);

impl Word {
    /// The null reference.
    pub const NULL: Self = Self(0);

    /// The object, for a word of the kind [`RefKind::Ref`].
    #[inline]
    pub const fn object(self) -> Option<ObjectRef> {
        ObjectRef::from_address(self.0 as usize)
    }
}

impl From<ObjectRef> for Word {
    #[inline]
    fn from(object: ObjectRef) -> Self {
        Self(object.address() as u64)
    }
}

impl From<Option<ObjectRef>> for Word {
    #[inline]
    fn from(object: Option<ObjectRef>) -> Self {
        object.map_or(Self::NULL, Self::from)
    }
}

/// A place that holds a reference: a holder and an offset, or an address outside the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    base: usize,
    offset: usize,
    location: Location,
    kind: RefKind,
}

impl Slot {
    /// The field `offset` bytes into `holder`.
    #[inline]
    pub const fn field(holder: ObjectRef, offset: usize) -> Self {
        Self { base: holder.address(), offset, location: Location::Field, kind: RefKind::Ref }
    }

    /// The element `offset` bytes into the array `holder`.
    #[inline]
    pub const fn element(holder: ObjectRef, offset: usize) -> Self {
        Self { location: Location::Element, ..Self::field(holder, offset) }
    }

    /// A 64-bit root outside the heap.
    #[inline]
    pub fn root(cell: &AtomicU64) -> Self {
        Self { base: cell.as_ptr().expose_provenance(), offset: 0, location: Location::Root, kind: RefKind::Ref }
    }

    /// The same slot, holding a maybe-reference.
    #[must_use]
    #[inline]
    pub const fn maybe_ref(self) -> Self {
        Self { kind: RefKind::MaybeRef, ..self }
    }

    /// The slot `bytes` further into the same holder.
    #[must_use]
    #[inline]
    pub const fn advanced(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    /// The same slot, in another copy of its holder.
    #[inline]
    pub(super) const fn through(self, holder: ObjectRef) -> Self {
        Self { base: holder.address(), ..self }
    }

    /// The object that the slot is in.
    #[inline]
    pub const fn holder(self) -> Option<ObjectRef> {
        match self.location {
            Location::Root => None,
            Location::Field | Location::Element => ObjectRef::from_address(self.base),
        }
    }

    /// The slot's own address.
    #[inline]
    pub const fn address(self) -> usize {
        self.base + self.offset
    }

    /// What sort of place it is.
    #[inline]
    pub const fn location(self) -> Location {
        self.location
    }

    /// What it holds.
    #[inline]
    pub const fn kind(self) -> RefKind {
        self.kind
    }

    #[inline]
    fn pointer<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.address())
    }
}

/// The Rust ordering for an access.
#[inline]
pub const fn atomic_ordering(ordering: Ordering) -> atomic::Ordering {
    match ordering {
        Ordering::Unordered | Ordering::Relaxed => atomic::Ordering::Relaxed,
        Ordering::Acquire => atomic::Ordering::Acquire,
        Ordering::Release => atomic::Ordering::Release,
        Ordering::SeqCst => atomic::Ordering::SeqCst,
    }
}

/// How a reference is stored in the heap. Roots and maybe-references are never compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// As its 64-bit address.
    Wide,
    /// In 32 bits, as `(address - base) >> shift`. Zero is null, so no object is at `base`.
    Narrow {
        /// Zero spares generated code an addition and a null test.
        base: usize,
        /// The logarithm of an alignment that all objects have.
        shift: u8,
    },
}

/// Runs `$body` on the slot as an atomic of its width, with `$pack` and `$unpack` between words and stored bits.
macro_rules! with_cell {
    ($encoding:expr, $slot:expr, |$cell:ident, $pack:pat_param, $unpack:pat_param| $body:expr) => {
        if $encoding.is_narrow($slot) {
            // SAFETY: the caller promises a live, aligned slot of this width.
            let $cell = unsafe { sync::AtomicU32::from_ptr($slot.pointer()) };
            let $pack = |word: Word| $encoding.compress(word.object()) as u32;
            let $unpack = |bits: u32| Word::from($encoding.decompress(bits.into()));
            $body
        } else {
            // SAFETY: the caller promises a live, aligned slot of this width.
            let $cell = unsafe { sync::AtomicU64::from_ptr($slot.pointer()) };
            let ($pack, $unpack) = (|word: Word| word.0, Word);
            $body
        }
    };
}

/// The methods that take a slot are the raw accesses, under the contract of [`super::HostBarrierSet`].
#[allow(clippy::missing_safety_doc, reason = "one contract, stated on `HostBarrierSet`")]
impl Encoding {
    /// The size of a reference in the heap.
    #[inline]
    pub const fn ref_bytes(self) -> usize {
        match self {
            Self::Wide => 8,
            Self::Narrow { .. } => 4,
        }
    }

    /// The size of `slot`.
    #[inline]
    pub fn slot_bytes(self, slot: Slot) -> usize {
        if self.is_narrow(slot) { 4 } else { 8 }
    }

    #[inline]
    fn is_narrow(self, slot: Slot) -> bool {
        self != Self::Wide && slot.kind == RefKind::Ref && slot.location != Location::Root
    }

    /// The bits that stand for `object` in the heap.
    #[inline]
    pub fn compress(self, object: Option<ObjectRef>) -> u64 {
        match (self, object) {
            (_, None) => 0,
            (Self::Wide, Some(object)) => object.address() as u64,
            (Self::Narrow { base, shift }, Some(object)) => (object.address() - base) as u64 >> shift,
        }
    }

    /// The object that `bits` in the heap stand for.
    #[inline]
    pub fn decompress(self, bits: u64) -> Option<ObjectRef> {
        match self {
            Self::Narrow { base, shift } if bits != 0 => ObjectRef::from_address(base + ((bits as usize) << shift)),
            _ => ObjectRef::from_address(bits as usize),
        }
    }

    /// Reads a slot.
    #[inline]
    pub unsafe fn load(self, slot: Slot, ordering: Ordering) -> Word {
        with_cell!(self, slot, |cell, _, unpack| unpack(cell.load(atomic_ordering(ordering))))
    }

    /// Writes a slot.
    #[inline]
    pub unsafe fn store(self, slot: Slot, value: Word, ordering: Ordering) {
        with_cell!(self, slot, |cell, pack, _| cell.store(pack(value), atomic_ordering(ordering)));
    }

    /// A strong, sequentially consistent compare-exchange.
    #[inline]
    pub unsafe fn compare_exchange(self, slot: Slot, expected: Word, new: Word) -> Result<Word, Word> {
        use atomic::Ordering::SeqCst;
        with_cell!(self, slot, |cell, pack, unpack| {
            cell.compare_exchange(pack(expected), pack(new), SeqCst, SeqCst).map(unpack).map_err(unpack)
        })
    }

    /// A sequentially consistent exchange.
    #[inline]
    pub unsafe fn swap(self, slot: Slot, new: Word) -> Word {
        with_cell!(self, slot, |cell, pack, unpack| unpack(cell.swap(pack(new), atomic::Ordering::SeqCst)))
    }

    /// Copies `count` slots, which may overlap.
    #[inline]
    pub unsafe fn copy(self, from: Slot, to: Slot, count: usize) {
        // SAFETY: the caller promises two runs of `count` slots.
        unsafe { copy_elements(to.pointer(), from.pointer(), count * self.slot_bytes(to)) }
    }

    /// Writes `value` to `count` slots.
    #[inline]
    pub unsafe fn fill(self, to: Slot, count: usize, value: Word) {
        for index in 0..count {
            // SAFETY: the caller promises a run of `count` slots.
            unsafe { self.store(to.advanced(index * self.slot_bytes(to)), value, Ordering::Unordered) }
        }
    }
}
