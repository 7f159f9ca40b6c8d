//! Asking for memory ahead of its use, which is how a loop over many objects overlaps its cache misses.

/// Starts to fetch the cache line of `address`, which may be any number.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch has no effect that a program can see, and never faults.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(std::ptr::without_provenance(address));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
