//! The lock around the tracer. The collector's thread holds it nearly all through a trace, and gives way at once.

use std::hint::spin_loop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

/// A turn takes microseconds, far less than sleeping and waking. One that outlasts this many spins has lost its core.
const SPINS: usize = 2_000;

/// Keeps what one thread spins on away from the cache lines that another is writing.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

pub(super) struct Gate<T> {
    inner: Mutex<Apart<T>>,
    waiting: Apart<AtomicUsize>,
    waited_nanos: AtomicU64,
}

pub(super) type Turn<'a, T> = parking_lot::MappedMutexGuard<'a, T>;

impl<T> Gate<T> {
    pub fn new(inner: T) -> Self {
        Self { inner: Mutex::new(Apart(inner)), waiting: Apart::default(), waited_nanos: AtomicU64::new(0) }
    }

    /// Enters as one of the program's threads.
    pub fn enter(&self) -> Turn<'_, T> {
        let guard = self.inner.try_lock().unwrap_or_else(|| {
            self.waiting.0.fetch_add(1, Relaxed);
            let started = Instant::now();
            let guard = self.spin_then_sleep();
            self.waiting.0.fetch_sub(1, Relaxed);
            self.waited_nanos.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
            guard
        });
        MutexGuard::map(guard, |inner| &mut inner.0)
    }

    /// Enters as the collector's thread, after those that wait.
    pub fn enter_last(&self) -> Turn<'_, T> {
        (0..SPINS).take_while(|_| self.is_wanted()).for_each(|_| spin_loop());
        MutexGuard::map(self.spin_then_sleep(), |inner| &mut inner.0)
    }

    fn spin_then_sleep(&self) -> MutexGuard<'_, Apart<T>> {
        let attempt = |_| self.inner.try_lock().or_else(|| (spin_loop(), None).1);
        (0..SPINS).find_map(attempt).unwrap_or_else(|| self.inner.lock())
    }

    /// Whether one of the program's threads is waiting.
    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.waiting.0.load(Relaxed) != 0
    }

    /// How long they have waited since this was last asked.
    pub fn take_waited(&self) -> Duration {
        Duration::from_nanos(self.waited_nanos.swap(0, Relaxed))
    }
}
