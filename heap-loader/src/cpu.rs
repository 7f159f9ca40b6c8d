//! Getting the most from the processor in the few loops that touch every object.

use tollgate_backends::host::{copy_elements, prefetch};

/// The processor that some code has been compiled for.
#[derive(Clone, Copy)]
pub(crate) struct Cpu {
    #[cfg(target_arch = "x86_64")]
    has_byte_masks: bool,
}

/// Runs `action`, compiled for the widest vectors that the processor has. Only what is inlined into it gains.
#[inline(always)]
pub(crate) fn tuned<R>(action: impl FnOnce(Cpu) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512bw,bmi2")]
        fn with_avx512<R>(action: impl FnOnce(Cpu) -> R) -> R {
            action(Cpu { has_byte_masks: true })
        }
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(action: impl FnOnce(Cpu) -> R) -> R {
            action(Cpu { has_byte_masks: false })
        }
        if is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("bmi2") {
            // SAFETY: the features are there.
            return unsafe { with_avx512(action) };
        }
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the feature is there.
            return unsafe { with_avx2(action) };
        }
    }
    action(Cpu {
        #[cfg(target_arch = "x86_64")]
        has_byte_masks: false,
    })
}

impl Cpu {
    /// Copies bytes, and if it can, with no branch that tells one short length from another.
    ///
    /// # Safety
    /// `to` is writable for as many bytes.
    #[inline(always)]
    pub unsafe fn copy(self, to: *mut u8, from: &[u8]) {
        #[cfg(target_arch = "x86_64")]
        if self.has_byte_masks && from.len() <= 64 {
            use std::arch::x86_64::{_bzhi_u64, _mm512_mask_storeu_epi8, _mm512_maskz_loadu_epi8};
            // SAFETY: `tuned` has found the features. No byte that the mask leaves out is touched.
            return unsafe {
                let mask = _bzhi_u64(u64::MAX, from.len() as u32);
                _mm512_mask_storeu_epi8(to.cast(), mask, _mm512_maskz_loadu_epi8(mask, from.as_ptr().cast()))
            };
        }
        // SAFETY: the caller's promise.
        unsafe { copy_elements(to, from.as_ptr(), from.len()) }
    }
}

/// Starts to fetch as much again as `items`, from just after them. That need not be valid memory.
#[inline(always)]
pub(crate) fn prefetch_after<T>(items: *const [T]) {
    const LINE: usize = 64;
    /// The processor finds a longer stream by itself.
    const MOST: usize = 16 << 10;
    let bytes = items.len() * size_of::<T>();
    (1..bytes.min(MOST).div_ceil(LINE) + 1).for_each(|line| prefetch(items.addr() + bytes + line * LINE));
}
