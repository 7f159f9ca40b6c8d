//! Tables beside the heap, indexed by address.

use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use super::{Mapping, pointer};

/// An atomic integer.
pub(crate) trait Entry: Sync {}
impl Entry for AtomicU8 {}
impl Entry for AtomicU32 {}
impl Entry for AtomicU64 {}
impl Entry for AtomicUsize {}

/// One entry, zero at first, for each `1 << SHIFT` bytes of the heap, and one for its end.
pub(crate) struct Table<T, const SHIFT: u32> {
    _mapping: Option<Mapping>,
    /// Where the entry for address zero would be.
    biased: usize,
    heap: Range<usize>,
    entry: PhantomData<T>,
}

impl<T: Entry, const SHIFT: u32> Table<T, SHIFT> {
    pub fn new(heap: Range<usize>) -> io::Result<Self> {
        let mapping = Mapping::new(((heap.len() >> SHIFT) + 1) * size_of::<T>())?;
        // SAFETY: the mapping is zeroed and large enough, and the table keeps it.
        let table = unsafe { Self::over(mapping.start(), heap) };
        Ok(Self { _mapping: Some(mapping), ..table })
    }

    /// # Safety
    /// The memory at `entries` is zeroed, aligned and large enough, and is this table's for as long as it is used.
    pub unsafe fn over(entries: usize, heap: Range<usize>) -> Self {
        let biased = entries.wrapping_sub((heap.start >> SHIFT) * size_of::<T>());
        Self { _mapping: None, biased, heap, entry: PhantomData }
    }

    #[inline(always)]
    pub fn at(&self, address: usize) -> &T {
        assert!((self.heap.start..=self.heap.end).contains(&address), "the address is outside the heap");
        // SAFETY: just checked.
        unsafe { self.at_unchecked(address) }
    }

    /// # Safety
    /// `address` is in the heap, or is its end.
    #[inline(always)]
    pub unsafe fn at_unchecked(&self, address: usize) -> &T {
        // SAFETY: the caller's promise.
        unsafe { &*pointer(self.biased.wrapping_add((address >> SHIFT) * size_of::<T>())) }
    }

    /// The entries that cover any of `range`.
    #[inline]
    pub fn covering(&self, range: Range<usize>) -> &[T] {
        assert!(range.start <= range.end && range.end <= self.heap.end, "the range is outside the heap");
        let count = range.end.div_ceil(1 << SHIFT) - (range.start >> SHIFT);
        // SAFETY: `at` checks the start, and the end was just checked.
        unsafe { std::slice::from_raw_parts(pointer(std::ptr::from_ref(self.at(range.start)).addr()), count) }
    }

    /// Zeroes the entries that cover any of `range`.
    ///
    /// # Safety
    /// No other thread uses them meanwhile.
    pub unsafe fn clear(&self, range: Range<usize>) {
        let entries = self.covering(range);
        // SAFETY: the entries are atomics, so they may be written through a shared reference.
        unsafe { entries.as_ptr().cast_mut().write_bytes(0, entries.len()) }
    }
}
