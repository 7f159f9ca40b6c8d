//! Reading and writing a field, an element or a global.

use std::fmt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU8, AtomicU64};

use tollgate_backends::host::{Slot, atomic_ordering};

use super::Thread;
use crate::memory::pointer;
use crate::{Decorators, FieldKind, Ref};

/// A field, an element or a global, between two safepoints.
///
/// Of an access's [`Decorators`] only the ordering counts: a place knows whether it is weak, and safe code cannot
/// leave a barrier out. Exchanges are sequentially consistent. A method that is not for the place's
/// [`kind`](Self::kind) panics.
#[derive(Clone, Copy)]
pub struct Place<'m> {
    thread: &'m Thread,
    slot: Slot,
    kind: FieldKind,
}

impl<'m> Place<'m> {
    /// `slot` is aligned, of this kind, and good for `'m`.
    #[inline]
    pub(super) fn new(thread: &'m Thread, slot: Slot, kind: FieldKind) -> Self {
        Self { thread, slot, kind }
    }

    /// `cell` is a root of the thread's heap.
    #[inline]
    pub(crate) fn root(thread: &'m Thread, cell: &'m AtomicU64) -> Self {
        Self::new(thread, Slot::root(cell), FieldKind::Ref)
    }

    /// What it holds.
    #[inline]
    pub fn kind(self) -> FieldKind {
        self.kind
    }

    #[inline]
    fn cell<Atomic>(self, kind: FieldKind) -> &'m Atomic {
        assert!(self.kind == kind, "the place holds another kind of value");
        // SAFETY: the slot is live and aligned, and each caller names the atomic of this kind.
        unsafe { &*pointer(self.slot.address()) }
    }

    /// Reads a plain place of any width. A float is read as its bits.
    #[inline]
    pub fn load_int(self, decorators: Decorators) -> i64 {
        let ordering = atomic_ordering(decorators.ordering);
        match self.kind {
            FieldKind::U8 => self.cell::<AtomicU8>(FieldKind::U8).load(ordering).into(),
            FieldKind::I32 => self.cell::<AtomicI32>(FieldKind::I32).load(ordering).into(),
            _ => self.cell::<AtomicI64>(FieldKind::I64).load(ordering),
        }
    }

    /// Writes as many of the low bits of `value` as a plain place holds.
    #[inline]
    pub fn store_int(self, value: i64, decorators: Decorators) {
        let ordering = atomic_ordering(decorators.ordering);
        match self.kind {
            FieldKind::U8 => self.cell::<AtomicU8>(FieldKind::U8).store(value as u8, ordering),
            FieldKind::I32 => self.cell::<AtomicI32>(FieldKind::I32).store(value as i32, ordering),
            _ => self.cell::<AtomicI64>(FieldKind::I64).store(value, ordering),
        }
    }

    /// Writes `new` to an `I64` place that holds `expected`. Gives the old value: `Ok` if it was replaced.
    #[inline]
    pub fn compare_exchange_int(self, expected: i64, new: i64) -> Result<i64, i64> {
        self.cell::<AtomicI64>(FieldKind::I64).compare_exchange(expected, new, SeqCst, SeqCst)
    }

    /// Writes an `I64` place and gives its old value.
    #[inline]
    pub fn exchange_int(self, new: i64) -> i64 {
        self.cell::<AtomicI64>(FieldKind::I64).swap(new, SeqCst)
    }

    /// Adds to an `I64` place, wrapping, and gives its old value.
    #[inline]
    pub fn fetch_add(self, amount: i64) -> i64 {
        self.cell::<AtomicI64>(FieldKind::I64).fetch_add(amount, SeqCst)
    }

    /// The decorators for an access to this place as a reference.
    #[inline]
    fn for_ref(self, asked: Decorators) -> Decorators {
        assert!(self.kind.is_ref(), "the place does not hold a reference");
        let mut decorators = if self.kind == FieldKind::WeakRef { Decorators::PLAIN.weak() } else { Decorators::PLAIN };
        decorators.ordering = asked.ordering;
        decorators
    }

    /// Reads a reference. From a weak place, that keeps its target alive.
    #[inline]
    pub fn load_ref(self, decorators: Decorators) -> Option<Ref<'m>> {
        let (thread, decorators) = (self.thread, self.for_ref(decorators));
        // SAFETY: the thread is running, and the slot is live and holds a reference.
        thread.ref_of(unsafe { thread.barriers().load_at(&thread.context, self.slot, decorators) })
    }

    /// Whether the place holds `value`. This does not keep its target alive.
    #[inline]
    pub fn refers_to(self, value: Option<Ref<'_>>) -> bool {
        let (thread, decorators) = (self.thread, self.for_ref(Decorators::PLAIN).no_keep_alive());
        // SAFETY: as in `load_ref`; the word is only compared.
        thread.word_of(value) == unsafe { thread.barriers().load_at(&thread.context, self.slot, decorators) }
    }

    /// Writes a reference.
    #[inline]
    pub fn store_ref(self, value: Option<Ref<'_>>, decorators: Decorators) {
        let (thread, decorators) = (self.thread, self.for_ref(decorators));
        // SAFETY: as in `load_ref`; `word_of` checks that the value is of this heap.
        unsafe { thread.barriers().store_at(&thread.context, self.slot, thread.word_of(value), decorators) }
    }

    #[inline]
    fn for_exchange(self) -> Decorators {
        assert!(self.kind == FieldKind::Ref, "the place does not hold a strong reference");
        Decorators::PLAIN.seq_cst()
    }

    /// Writes `new` to a strong place that holds `expected`. Gives the old value: `Ok` if it was replaced.
    #[inline]
    pub fn compare_exchange_ref(
        self,
        expected: Option<Ref<'_>>,
        new: Option<Ref<'_>>,
    ) -> Result<Option<Ref<'m>>, Option<Ref<'m>>> {
        let (thread, decorators) = (self.thread, self.for_exchange());
        let (expected, new) = (thread.word_of(expected), thread.word_of(new));
        // SAFETY: as in `store_ref`.
        let old = unsafe { thread.barriers().atomic_cmpxchg_at(&thread.context, self.slot, expected, new, decorators) };
        old.map(|word| thread.ref_of(word)).map_err(|word| thread.ref_of(word))
    }

    /// Writes a strong place and gives its old value.
    #[inline]
    pub fn exchange_ref(self, new: Option<Ref<'_>>) -> Option<Ref<'m>> {
        let (thread, decorators, new) = (self.thread, self.for_exchange(), self.thread.word_of(new));
        // SAFETY: as in `store_ref`.
        thread.ref_of(unsafe { thread.barriers().atomic_xchg_at(&thread.context, self.slot, new, decorators) })
    }
}

impl fmt::Debug for Place<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Place({:#x}, {:?})", self.slot.address(), self.kind)
    }
}
