//! An allocator for tables that may grow large and are read at random.

use std::alloc::Layout;
use std::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator, Global};
use rustix::mm::{Advice, madvise};

use super::HUGE_PAGE;

/// The global allocator, with huge pages for large blocks: one fault in place of 512.
#[derive(Clone, Copy, Default)]
pub(crate) struct HugePages;

fn aligned(layout: Layout) -> Layout {
    if layout.size() >= HUGE_PAGE { layout.align_to(HUGE_PAGE).unwrap_or(layout) } else { layout }
}

// SAFETY: each block comes from the global allocator, and goes back to it with the same layout.
unsafe impl Allocator for HugePages {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let block = Global.allocate(aligned(layout))?;
        if layout.size() >= HUGE_PAGE {
            // SAFETY: the block is ours, and the advice does not change its contents. A failure only costs time.
            let _ = unsafe { madvise(block.as_ptr().cast(), layout.size(), Advice::LinuxHugepage) };
        }
        Ok(block)
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { Global.deallocate(block, aligned(layout)) }
    }
}
