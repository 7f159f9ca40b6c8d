//! Running real code under loom.

mod atomic;
mod lock;
mod shadow;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

pub use loom;
pub use shadow::wrote_plainly;

/// An execution with more steps than this is taken never to end.
const MOST_STEPS: usize = 10_000;
/// Enough for Cranelift.
const STACK_WORDS: usize = 1 << 17;

pub(super) mod primitives {
    pub use loom::sync::atomic::fence;
    pub use loom::thread::JoinHandle;

    pub use super::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
    pub use super::lock::{Condvar, MappedMutexGuard, Mutex, MutexGuard};

    /// Makes loom's threads, with a larger stack.
    pub enum Builder {}

    impl Builder {
        #[expect(clippy::new_ret_no_self, reason = "it stands in for the standard one")]
        pub fn new() -> loom::thread::Builder {
            loom::thread::Builder::new().stack_size(super::STACK_WORDS)
        }
    }

    /// It only invites a race, and loom would leave out the schedules in which the thread goes on.
    pub fn yield_now() {}
}

/// Runs `model` once for each schedule of its racing part, from [`loom::explore`] to [`loom::stop_exploring`], that has
/// at most so many preemptions. `LOOM_MAX_PREEMPTIONS` overrides that. Gives the distinct results, in order.
pub fn check<T: Ord + Debug + Send + 'static>(preemptions: usize, model: fn() -> T) -> Vec<T> {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    (builder.max_branches, builder.expect_explicit_explore) = (MOST_STEPS, true);
    let counts = Arc::new(parking_lot::Mutex::new(BTreeMap::new()));
    let tally = Arc::clone(&counts);
    builder.check(move || {
        shadow::reset();
        let result = primitives::Builder::new().spawn(model).unwrap().join().unwrap();
        *tally.lock().entry(result).or_insert(0usize) += 1;
    });
    let counts = std::mem::take(&mut *counts.lock());
    println!("{} schedules", counts.values().sum::<usize>());
    counts.into_keys().collect()
}
