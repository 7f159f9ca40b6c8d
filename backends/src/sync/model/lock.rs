//! Loom's locks behind the interface of `parking_lot`.

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use parking_lot::lock_api;

pub type Mutex<T> = lock_api::Mutex<RawMutex, T>;
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;
pub type MappedMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawMutex, T>;

pub struct RawMutex {
    /// It borrows `inner`, and so is dropped first.
    guard: Cell<Option<loom::sync::MutexGuard<'static, ()>>>,
    inner: OnceCell<Box<loom::sync::Mutex<()>>>,
    /// Since it was last unlocked.
    has_refused: Cell<bool>,
}

// SAFETY: all of a model's threads share one real thread, and outside a model loom panics.
unsafe impl Send for RawMutex {}
// SAFETY: the same.
unsafe impl Sync for RawMutex {}

impl RawMutex {
    fn inner(&self) -> &'static loom::sync::Mutex<()> {
        // SAFETY: the box stays for as long as `self` does, and only `self.guard` keeps the borrow.
        unsafe { &*std::ptr::from_ref(&**self.inner.get_or_init(Box::default)) }
    }
}

// SAFETY: the lock is held just while loom's is.
unsafe impl lock_api::RawMutex for RawMutex {
    const INIT: Self = Self { guard: Cell::new(None), inner: OnceCell::new(), has_refused: Cell::new(false) };
    type GuardMarker = lock_api::GuardNoSend;

    fn lock(&self) {
        self.guard.set(Some(self.inner().lock().unwrap()));
    }

    /// After one refusal this waits, so that a thread that spins on it has an end of schedules.
    fn try_lock(&self) -> bool {
        if self.has_refused.get() {
            self.lock();
            return true;
        }
        let is_locked = self.inner().try_lock().map(|guard| self.guard.set(Some(guard))).is_ok();
        self.has_refused.set(!is_locked);
        is_locked
    }

    unsafe fn unlock(&self) {
        self.has_refused.set(false);
        self.guard.set(None);
    }
}

// SAFETY: the same. Loom tries each order of the threads that wait, the fair one among them.
unsafe impl lock_api::RawMutexFair for RawMutex {
    unsafe fn unlock_fair(&self) {
        // SAFETY: the caller holds the lock.
        unsafe { lock_api::RawMutex::unlock(self) }
    }
}

#[derive(Default)]
pub struct Condvar(loom::sync::Condvar);

impl Condvar {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        // SAFETY: the lock is held again before the guard can be used.
        let raw = unsafe { MutexGuard::mutex(guard).raw() };
        let held = raw.guard.take().expect("a guard holds its lock");
        raw.guard.set(Some(self.0.wait(held).unwrap()));
    }

    pub fn wait_while<T>(&self, guard: &mut MutexGuard<'_, T>, mut condition: impl FnMut(&mut T) -> bool) {
        while condition(guard) {
            self.wait(guard);
        }
    }

    /// The time always runs out, once another thread has had a turn.
    pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, _time: Duration) {
        MutexGuard::unlocked(guard, loom::thread::yield_now);
    }
}
