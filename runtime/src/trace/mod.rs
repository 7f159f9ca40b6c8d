//! What every tracing loop needs: references at a known width, and a work list of bounded size.

mod backlog;
mod copy;
mod refs;

pub(crate) use backlog::{Backlog, CHUNK_BYTES, ObjectSet, STACK_LIMIT};
pub(crate) use copy::{Stride, copy_object};
pub(crate) use refs::{Based, Direct, Refs, SharedRefs, Shifted, Wide, slots, with_refs};
pub(crate) use tollgate_backends::host::prefetch;

pub(crate) const CACHE_LINE: usize = 64;

/// As [`prefetch`], for a line that is about to be written and that another core may have.
#[inline(always)]
pub(crate) fn prefetch_for_write(address: usize) {
    // SAFETY: as in `prefetch`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Runs `action`, compiled for the processor's bit-counting instructions. Only what is inlined into it gains.
#[inline(always)]
pub(crate) fn with_bit_instructions<R>(action: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "popcnt,bmi1,bmi2")]
        fn run<R>(action: impl FnOnce() -> R) -> R {
            action()
        }
        if is_x86_feature_detected!("popcnt") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2") {
            // SAFETY: the features are there.
            return unsafe { run(action) };
        }
    }
    action()
}
