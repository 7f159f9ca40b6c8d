//! The lock around the tracer. The collector's thread holds it nearly all through a trace, and gives way at once.
//!
//! A turn takes about a microsecond, far less than sleeping and waking, so a thread that wants one knocks and spins.
//! It must knock again after each turn that it misses: for one that has lost its core, the collector naps just once.

use std::hint::spin_loop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use tollgate_backends::sync::{MappedMutexGuard, Mutex, MutexGuard};

/// A holder that outlasts this many spins has lost its core, and the waiter naps to free one.
const SPINS: usize = 1_000;
const NAP: Duration = Duration::from_micros(20);
/// How many spins the collector leaves the baton for after a knock.
const COURTESY_SPINS: usize = 32;

/// Keeps what one thread spins on away from the cache lines that another is writing.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

pub(super) struct Baton<T> {
    inner: Mutex<Apart<T>>,
    knocked: Apart<AtomicBool>,
    waited_nanos: AtomicU64,
}

impl<T> Baton<T> {
    pub fn new(inner: T) -> Self {
        Self { inner: Mutex::new(Apart(inner)), knocked: Apart::default(), waited_nanos: AtomicU64::new(0) }
    }

    /// Takes it as one of the program's threads.
    pub fn take(&self) -> MappedMutexGuard<'_, T> {
        self.try_take().unwrap_or_else(|| {
            self.knocked.0.store(true, Relaxed);
            let started = Instant::now();
            let guard = self.wait(|| {
                if !self.is_wanted() {
                    self.knocked.0.store(true, Relaxed);
                }
            });
            self.knocked.0.store(false, Relaxed);
            self.waited_nanos.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
            guard
        })
    }

    /// Takes it as the collector's thread, after one that has knocked.
    pub fn take_last(&self) -> MappedMutexGuard<'_, T> {
        (0..COURTESY_SPINS).take_while(|_| self.is_wanted()).for_each(|_| spin_loop());
        if self.is_wanted() {
            self.knocked.0.store(false, Relaxed);
            // It may be waiting for this very core.
            std::thread::sleep(NAP);
        }
        self.wait(|| {})
    }

    fn try_take(&self) -> Option<MappedMutexGuard<'_, T>> {
        self.inner.try_lock().map(|guard| MutexGuard::map(guard, |inner| &mut inner.0))
    }

    fn wait(&self, meanwhile: impl Fn()) -> MappedMutexGuard<'_, T> {
        loop {
            for _ in 0..SPINS {
                if let Some(guard) = self.try_take() {
                    return guard;
                }
                meanwhile();
                spin_loop();
            }
            std::thread::sleep(NAP);
        }
    }

    /// Whether one of the program's threads has knocked.
    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.knocked.0.load(Relaxed)
    }

    /// How long they have waited since this was last asked.
    pub fn reset_waited(&self) -> Duration {
        Duration::from_nanos(self.waited_nanos.swap(0, Relaxed))
    }
}
