//! Atomics with the layout and the methods of the standard ones, whose every access is a step of the model.

use std::sync::atomic::{self, Ordering};

use super::shadow::{self, Shadow};

macro_rules! atomic {
    ($name:ident, $value:ty, $from_bits:expr) => {
        #[derive(Debug, Default)]
        #[repr(transparent)]
        pub struct $name(atomic::$name);

        impl $name {
            pub const fn new(value: $value) -> Self {
                Self(atomic::$name::new(value))
            }

            /// # Safety
            /// As for the standard one.
            pub unsafe fn from_ptr<'a>(pointer: *mut $value) -> &'a Self {
                // SAFETY: the caller's promise, and the layouts are the same.
                unsafe { &*pointer.cast() }
            }

            pub fn load(&self, ordering: Ordering) -> $value {
                $from_bits(self.access(|shadow| (shadow.load(ordering), None)))
            }

            pub fn store(&self, new: $value, ordering: Ordering) {
                // Loom would leave a store unordered with an exchange that it has overwritten. This one acquires nothing.
                self.swap(new, if ordering == Ordering::SeqCst { Ordering::Release } else { ordering });
            }

            pub fn swap(&self, new: $value, ordering: Ordering) -> $value {
                $from_bits(self.access(|shadow| (shadow.swap(new as u64, ordering), Some(new as u64))))
            }

            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                let result = self.access(|shadow| {
                    let result = shadow.compare_exchange(old as u64, new as u64, success, failure);
                    (result, result.is_ok().then_some(new as u64))
                });
                result.map($from_bits).map_err($from_bits)
            }

            fn access<R>(&self, operation: impl Fn(&Shadow) -> (R, Option<u64>)) -> R {
                let read = || self.0.load(Ordering::Relaxed) as u64;
                let write = |bits| self.0.store($from_bits(bits), Ordering::Relaxed);
                shadow::access(self.0.as_ptr().addr(), read, write, operation)
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                shadow::forget(self.0.as_ptr().addr());
            }
        }
    };
}
atomic!(AtomicBool, bool, |bits: u64| bits != 0);
atomic!(AtomicU32, u32, |bits: u64| bits as u32);
atomic!(AtomicU64, u64, |bits: u64| bits);
atomic!(AtomicUsize, usize, |bits: u64| bits as usize);
