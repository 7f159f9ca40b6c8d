//! An object's first word.
//!
//! ```text
//! 63                         32 31        8 7         0
//! | length, or the first field | type       | collector |
//! ```

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use tollgate_backends::host::ObjectRef;

use super::{ALIGNMENT, ArrayType, TypeId};

const TYPE_SHIFT: u32 = 8;
const LENGTH_SHIFT: u32 = 32;

/// An object's first word. The collector's bits are zero in a new object, and the word itself is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header(pub u64);

impl Header {
    /// The size of the header proper.
    pub const BYTES: usize = 4;

    #[inline(always)]
    pub const fn new(type_id: TypeId, length: u32) -> Self {
        Self((type_id.0 as u64) << TYPE_SHIFT | (length as u64) << LENGTH_SHIFT)
    }

    /// That of an array which takes `bytes` bytes and has no references, unless it would be too long.
    pub fn filler(bytes: usize) -> Option<Self> {
        Some(Self::new(TypeId::UNFINISHED, ((bytes - ArrayType::ELEMENTS_OFFSET) / ALIGNMENT).try_into().ok()?))
    }

    /// Reads the word in two halves, since another thread may be writing a struct's first field.
    ///
    /// # Safety
    /// `object` is an object.
    #[inline(always)]
    pub unsafe fn of(object: ObjectRef) -> Self {
        // SAFETY: an object has at least one aligned word.
        let half = |offset| u64::from(unsafe { AtomicU32::from_ptr(object.pointer(offset)) }.load(Relaxed));
        Self(half(0) | half(Self::BYTES) << LENGTH_SHIFT)
    }

    /// # Safety
    /// `object` is room for an object of this type and length, which no other thread is using.
    #[inline(always)]
    pub unsafe fn write(self, object: ObjectRef) {
        // SAFETY: the caller's promise.
        unsafe { AtomicU64::from_ptr(object.pointer(0)) }.store(self.0, Relaxed);
    }

    #[inline(always)]
    pub const fn type_id(self) -> TypeId {
        TypeId(self.0 as u32 >> TYPE_SHIFT)
    }

    /// An array's length. For a struct it means nothing.
    #[inline(always)]
    pub const fn length(self) -> usize {
        (self.0 >> LENGTH_SHIFT) as usize
    }
}
