//! Getting the most from the processor in the few loops that touch every object.

/// Runs `action`, compiled for wide vectors and bit instructions if the processor has them. Only what is inlined into
/// it gains.
#[inline(always)]
pub(crate) fn tuned<R>(action: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2")]
        fn run<R>(action: impl FnOnce() -> R) -> R {
            action()
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2") {
            // SAFETY: the features are there.
            return unsafe { run(action) };
        }
    }
    action()
}

/// Starts to fetch the cache line at `pointer`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(pointer: *const T) {
    tollgate_backends::host::prefetch(pointer.addr());
}
