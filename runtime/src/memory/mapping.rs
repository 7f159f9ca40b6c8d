//! Zeroed memory that costs nothing until it is touched.

use std::io;

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

use super::pointer;

/// An anonymous mapping.
pub(crate) struct Mapping {
    start: usize,
    bytes: usize,
}

impl Mapping {
    pub fn new(bytes: usize) -> io::Result<Self> {
        Self::near(0, bytes)
    }

    /// A mapping at `hint` if those addresses are free, and anywhere if not.
    pub fn near(hint: usize, bytes: usize) -> io::Result<Self> {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: without `MAP_FIXED`, the call replaces no other mapping.
        let start = unsafe { mmap_anonymous(std::ptr::without_provenance_mut(hint), bytes, access, flags) }?;
        Ok(Self { start: start.expose_provenance(), bytes })
    }

    #[inline(always)]
    pub fn start(&self) -> usize {
        self.start
    }

    /// Asks for huge pages from the page at `from` on.
    pub fn use_huge_pages(&self, from: usize) {
        assert!((self.start..self.start + self.bytes).contains(&from));
        // SAFETY: the range is ours, and the advice does not change its contents. It fails where the kernel has no
        // huge pages, which only costs time.
        let _ = unsafe { madvise(pointer(from), self.start + self.bytes - from, Advice::LinuxHugepage) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and what points into it does not outlive the mapping's owner.
        let _ = unsafe { munmap(pointer(self.start), self.bytes) };
    }
}
