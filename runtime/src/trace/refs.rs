//! Each encoding as a type of its own, so that a tracing loop is compiled once for each.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};

use tollgate_backends::host::ObjectRef;
use tollgate_backends::sync::{AtomicU32, AtomicU64};

use crate::memory::pointer;
use crate::object::ALIGNMENT;

/// Raw access to reference slots.
pub(crate) trait Refs: Copy + Send + Sync {
    const BYTES: usize;
    /// Whether a store adds a colour, and so matters even for an object that has not moved.
    const RECOLOURS: bool = false;

    /// # Safety
    /// `slot` is the address of a reference in an object.
    unsafe fn load(self, slot: usize) -> Option<ObjectRef>;

    /// # Safety
    /// As for `load`.
    unsafe fn store(self, slot: usize, target: ObjectRef);

    /// # Safety
    /// As for `load`.
    #[inline(always)]
    unsafe fn clear(self, slot: usize) {
        // SAFETY: the caller's promise. Null is zero in every encoding.
        unsafe {
            if Self::BYTES == size_of::<u32>() {
                AtomicU32::from_ptr(pointer(slot)).store(0, Relaxed);
            } else {
                AtomicU64::from_ptr(pointer(slot)).store(0, Relaxed);
            }
        }
    }
}

/// Access to slots that other threads may be writing.
pub(crate) trait SharedRefs: Refs {
    /// Stores `new` if the slot still holds `old`. A thread that reads it also sees all that this one wrote before.
    ///
    /// # Safety
    /// As for `load`.
    unsafe fn replace(self, slot: usize, old: ObjectRef, new: Option<ObjectRef>);
}

/// 64-bit addresses.
#[derive(Clone, Copy)]
pub(crate) struct Wide;

/// 32-bit addresses.
#[derive(Clone, Copy)]
pub(crate) struct Direct;

/// 32-bit counts of bytes from this base.
#[derive(Clone, Copy)]
pub(crate) struct Based(pub usize);

/// 32-bit counts of words from this base.
#[derive(Clone, Copy)]
pub(crate) struct Shifted(pub usize);

macro_rules! impl_refs {
    ($name:ident, $atomic:ident, |$this:pat_param| $base:expr, $scale:expr) => {
        impl Refs for $name {
            const BYTES: usize = size_of::<$atomic>();

            #[inline(always)]
            unsafe fn load(self, slot: usize) -> Option<ObjectRef> {
                // SAFETY: the caller's promise.
                let ($this, bits) = (self, unsafe { $atomic::from_ptr(pointer(slot)) }.load(Relaxed) as usize);
                if bits == 0 { None } else { ObjectRef::from_address($base + bits * $scale) }
            }

            #[inline(always)]
            unsafe fn store(self, slot: usize, target: ObjectRef) {
                let $this = self;
                // SAFETY: the caller's promise.
                unsafe { $atomic::from_ptr(pointer(slot)) }.store(((target.address() - $base) / $scale) as _, Relaxed);
            }
        }

        impl SharedRefs for $name {
            #[inline(always)]
            unsafe fn replace(self, slot: usize, old: ObjectRef, new: Option<ObjectRef>) {
                let $this = self;
                let bits = |target: ObjectRef| ((target.address() - $base) / $scale) as _;
                // SAFETY: the caller's promise.
                let cell = unsafe { $atomic::from_ptr(pointer(slot)) };
                let _ = cell.compare_exchange(bits(old), new.map_or(0, bits), Release, Relaxed);
            }
        }
    };
}
impl_refs!(Wide, AtomicU64, |_| 0, 1);
impl_refs!(Direct, AtomicU32, |_| 0, 1);
impl_refs!(Based, AtomicU32, |Based(base)| base, 1);
impl_refs!(Shifted, AtomicU32, |Shifted(base)| base, ALIGNMENT);

/// Evaluates `$body` with `$refs` as the [`Refs`] of the encoding of an arena with plain pointers.
macro_rules! with_refs {
    ($encoding:expr, |$refs:ident| $body:expr) => {
        match $encoding {
            $crate::Encoding::Wide => {
                let $refs = $crate::trace::Wide;
                $body
            }
            $crate::Encoding::Narrow { base: 0, shift: 0 } => {
                let $refs = $crate::trace::Direct;
                $body
            }
            $crate::Encoding::Narrow { base, .. } => {
                let $refs = $crate::trace::Shifted(base);
                $body
            }
        }
    };
}
pub(crate) use with_refs;

/// The addresses that `offsets` cover in `object`.
#[inline(always)]
pub(crate) fn slots(object: ObjectRef, offsets: Range<usize>) -> Range<usize> {
    object.address() + offsets.start..object.address() + offsets.end
}
