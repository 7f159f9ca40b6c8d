//! Threads that share a job of a few milliseconds with the thread that starts them.

use std::panic::resume_unwind;
use std::thread::{self, Builder, JoinHandle};

/// Waits for its threads when it is dropped.
struct Helpers<T>(Vec<JoinHandle<T>>);

impl<T> Helpers<T> {
    /// No result is looked at or dropped before every thread has ended, since either may panic.
    fn join(&mut self) -> Vec<thread::Result<T>> {
        self.0.drain(..).map(JoinHandle::join).collect()
    }
}

impl<T> Drop for Helpers<T> {
    fn drop(&mut self) {
        self.join();
    }
}

/// Runs `help` on a thread from each of `builders`, and `lead` on this one, with a function that waits for the others
/// and gives their results. A thread that cannot be started is left out.
pub fn with_helpers<T: Send, R>(
    builders: impl Iterator<Item = Builder>,
    help: impl Fn() -> T + Sync,
    lead: impl FnOnce(&mut dyn FnMut() -> Vec<T>) -> R,
) -> R {
    let mut helpers = Helpers(Vec::new());
    for builder in builders {
        // SAFETY: `helpers` joins the thread before this function ends, by a panic too.
        let helper = unsafe { builder.spawn_unchecked(&help) };
        helpers.0.extend(helper.ok().inspect(send_to_another_core));
    }
    lead(&mut || helpers.join().into_iter().map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))).collect())
}

/// Linux often queues a new thread behind the one that started it, even beside an idle core, and moves it only some
/// milliseconds later. This moves it now, and leaves it free to run wherever the caller may.
#[cfg(target_os = "linux")]
fn send_to_another_core<T>(thread: &JoinHandle<T>) {
    use std::os::unix::thread::JoinHandleExt;

    const BYTES: usize = size_of::<libc::cpu_set_t>();
    // SAFETY: a set is plain bits, and of that size. The thread has not been joined. A failure only costs time.
    unsafe {
        let (mut allowed, here) = (std::mem::zeroed(), libc::sched_getcpu() as usize);
        if here < BYTES * 8 && libc::sched_getaffinity(0, BYTES, &mut allowed) == 0 {
            let mut others = allowed;
            libc::CPU_CLR(here, &mut others);
            libc::pthread_setaffinity_np(thread.as_pthread_t() as _, BYTES, &others);
            libc::pthread_setaffinity_np(thread.as_pthread_t() as _, BYTES, &allowed);
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn send_to_another_core<T>(_thread: &JoinHandle<T>) {}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Barrier;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;
    use std::thread::{available_parallelism, current, yield_now};

    use super::*;

    #[test]
    fn a_helper_may_run_wherever_its_leader_may() {
        let all_have_started = Barrier::new(4);
        let cores = || (all_have_started.wait(), available_parallelism().unwrap()).1;
        with_helpers((0..3).map(|_| Builder::new()), cores, |join| assert_eq!(vec![cores(); 3], join()));
    }

    #[test]
    fn no_helper_outlives_a_panic_of_its_leader_or_of_another() {
        for leader_panics in [true, false] {
            let (started, ended) = (AtomicUsize::new(0), AtomicUsize::new(0));
            let help = || {
                assert!(started.fetch_add(1, Relaxed) > 0 || leader_panics);
                (0..1000).for_each(|_| yield_now());
                ended.fetch_add(1, Relaxed);
            };
            let lead = |join: &mut dyn FnMut() -> Vec<()>| if leader_panics { panic!() } else { join() };
            assert!(
                catch_unwind(AssertUnwindSafe(|| with_helpers((0..3).map(|_| Builder::new()), help, lead))).is_err()
            );
            assert_eq!(ended.into_inner(), if leader_panics { 3 } else { 2 });
        }
    }

    #[test]
    fn no_helper_outlives_a_panic_in_dropping_the_result_of_another() {
        struct Outcome {
            is_first: bool,
        }
        impl Drop for Outcome {
            fn drop(&mut self) {
                if self.is_first {
                    resume_unwind(Box::new(()));
                }
            }
        }
        static ENDED: AtomicUsize = AtomicUsize::new(0);
        let help = || {
            let is_first = current().name() == Some("0");
            (0..if is_first { 0 } else { 1000 }).for_each(|_| yield_now());
            ENDED.fetch_add(1, Relaxed);
            Outcome { is_first }
        };
        let builders = (0..3).map(|index| Builder::new().name(index.to_string()));
        assert!(catch_unwind(AssertUnwindSafe(|| with_helpers(builders, help, |_| ()))).is_err());
        assert_eq!(ENDED.load(Relaxed), 3);
    }
}
