//! A `memmove` that never tears an element.
//!
//! The C library's may move single bytes, and another thread could then read half of a reference. Here every
//! access starts at an element's boundary and covers whole elements, whatever their size up to 8.

/// Copies `bytes` bytes of aligned elements. The ranges may overlap.
///
/// # Safety
/// `from` is readable and `to` is writable for `bytes` bytes.
#[inline]
pub unsafe extern "C" fn copy_elements(to: *mut u8, from: *const u8, bytes: usize) {
    // SAFETY: each arm stays within `bytes`, and is chosen only where its unit fits.
    unsafe {
        match bytes {
            0 => {}
            1 => both_ends::<u8>(to, from, bytes),
            2..4 => both_ends::<u16>(to, from, bytes),
            4..8 => both_ends::<u32>(to, from, bytes),
            8..16 => both_ends::<u64>(to, from, bytes),
            16..=32 => both_ends::<Vector>(to, from, bytes),
            33..=64 => both_ends::<[Vector; 2]>(to, from, bytes),
            _ => long(to, from, bytes),
        }
    }
}

#[cfg(target_arch = "x86_64")]
type Vector = std::arch::x86_64::__m128i;
#[cfg(target_arch = "aarch64")]
type Vector = std::arch::aarch64::uint64x2_t;

/// Copies between one and two `T`s as a first and a last `T`.
#[inline(always)]
unsafe fn both_ends<T>(to: *mut u8, from: *const u8, bytes: usize) {
    let last = bytes - size_of::<T>();
    // SAFETY: the caller gives at least one `T` of each range.
    unsafe {
        let (head, tail) = (from.cast::<T>().read_unaligned(), from.add(last).cast::<T>().read_unaligned());
        to.cast::<T>().write_unaligned(head);
        to.add(last).cast::<T>().write_unaligned(tail);
    }
}

/// Copies at least 64 bytes with the widest vectors that the processor has.
unsafe fn long(to: *mut u8, from: *const u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m256i, __m512i};
        macro_rules! with_feature {
            ($feature:tt, $vector:ty) => {{
                #[target_feature(enable = $feature)]
                unsafe fn copy(to: *mut u8, from: *const u8, bytes: usize) {
                    // SAFETY: the caller's promise.
                    unsafe { by_vectors::<$vector>(to, from, bytes) }
                }
                if is_x86_feature_detected!($feature) {
                    // SAFETY: the caller's promise, and the feature is there.
                    return unsafe { copy(to, from, bytes) };
                }
            }};
        }
        with_feature!("avx512f", __m512i);
        with_feature!("avx2", __m256i);
    }
    // SAFETY: the caller's promise.
    unsafe { by_vectors::<Vector>(to, from, bytes) }
}

/// Copies the aligned `T`s of the destination in the direction that overlap allows, then the two ragged ends.
#[inline(always)]
unsafe fn by_vectors<T>(to: *mut u8, from: *const u8, bytes: usize) {
    let size = size_of::<T>();
    let first = to.addr().wrapping_neg() % size;
    let offsets = (0..(bytes - first) / size).map(|index| first + index * size);
    // SAFETY: the caller gives at least one `T` of each range, and every offset leaves room for one. The aligned
    // writes are volatile so that the loop is not turned into a call of `memmove`.
    unsafe {
        let read = |offset: usize| from.add(offset).cast::<T>().read_unaligned();
        let (head, tail) = (read(0), read(bytes - size));
        let step = |offset: usize| to.add(offset).cast::<T>().write_volatile(read(offset));
        if to.addr().wrapping_sub(from.addr()) >= bytes {
            offsets.for_each(step);
        } else {
            offsets.rev().for_each(step);
        }
        to.cast::<T>().write_unaligned(head);
        to.add(bytes - size).cast::<T>().write_unaligned(tail);
    }
}

#[cfg(test)]
mod tests {
    use super::copy_elements;

    #[test]
    fn agrees_with_copy_within_at_every_length_and_overlap() {
        let original: Vec<u8> = (0..700u32).map(|n| (n * 7 + n / 256) as u8).collect();
        for bytes in 0..300 {
            for (from, to) in [(0, 1), (1, 0), (3, 70), (70, 3), (8, 8), (5, 390), (64, 128), (128, 64)] {
                let (mut ours, mut expected) = (original.clone(), original.clone());
                expected.copy_within(from..from + bytes, to);
                let base = ours.as_mut_ptr();
                // SAFETY: both ranges are within the vector.
                unsafe { copy_elements(base.add(to), base.add(from), bytes) };
                assert_eq!(ours, expected, "{bytes} bytes from {from} to {to}");
            }
        }
    }
}
