//! Address space: the heap's own, and that of the tables beside it.

mod arena;
mod bitmap;
mod huge;
mod mapping;
mod pioneer;
mod table;

pub(crate) use arena::Arena;
pub(crate) use bitmap::{BLOCK_BYTES, Bitmap, BlockTable, addresses_in, bit_index};
pub(crate) use huge::HugePages;
pub(crate) use mapping::Mapping;
pub(crate) use table::Table;

/// The heap is a whole number of regions of `1 << REGION_SHIFT` bytes, each aligned to its size.
pub(crate) const REGION_SHIFT: u32 = 16;
pub(crate) const REGION_BYTES: usize = 1 << REGION_SHIFT;

const HUGE_PAGE: usize = 2 << 20;

/// A pointer to `address`, which lies in a [`Mapping`].
#[inline(always)]
pub(crate) fn pointer<T>(address: usize) -> *mut T {
    std::ptr::with_exposed_provenance_mut(address)
}
