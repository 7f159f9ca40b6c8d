//! The collector's own thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, process};

use tollgate_backends::sync::{AtomicBool, Builder, Condvar, JoinHandle, Mutex, MutexGuard, yield_now};

use super::Core;
use crate::EventKind;
use crate::steps::Step;

/// A pause waits for no more scanning than this: some tens of microseconds' worth.
const SCAN_SLICE_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Status {
    is_wanted: bool,
    is_busy: bool,
    /// How many steps the worker has finished that may let a stalled thread go on.
    progress: u64,
}

/// How the worker and the program's threads wake each other.
#[derive(Default)]
pub(super) struct Signal {
    status: Mutex<Status>,
    wanted: Condvar,
    progressed: Condvar,
    quit: AtomicBool,
}

impl Signal {
    pub fn wake_worker(&self) {
        self.status.lock().is_wanted = true;
        self.wanted.notify_one();
    }

    /// Waits until the worker finishes a step, unless it has nothing to do.
    pub fn wait_for_progress(&self) {
        let mut status = self.status.lock();
        let seen = status.progress;
        self.progressed
            .wait_while(&mut status, |status| status.progress == seen && (status.is_wanted || status.is_busy));
    }

    #[cfg(test)]
    pub fn await_rest(&self) {
        self.progressed.wait_while(&mut self.status.lock(), |status| status.is_wanted || status.is_busy);
    }

    /// Says whether there is work, or the heap is gone.
    fn wait_for_work(&self) -> bool {
        let mut status = self.status.lock();
        self.wanted.wait_while(&mut status, |status| !status.is_wanted && !self.quit.load(Relaxed));
        (status.is_wanted, status.is_busy) = (false, true);
        !self.quit.load(Relaxed)
    }

    fn report_progress(&self, is_busy: bool) {
        let mut status = self.status.lock();
        (status.progress, status.is_busy) = (status.progress + 1, is_busy);
        self.progressed.notify_all();
    }
}

/// Dropping it ends the thread.
pub(super) struct Worker {
    core: Arc<Core>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub fn spawn(core: Arc<Core>) -> io::Result<Self> {
        let its_core = Arc::clone(&core);
        // Without the worker, the program's threads would wait for ever.
        let run = move || catch_unwind(AssertUnwindSafe(|| its_core.work())).unwrap_or_else(|_| process::abort());
        Ok(Self { core, thread: Some(Builder::new().name("tollgate marker".into()).spawn(run)?) })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.core.signal.quit.store(true, Relaxed);
        self.core.signal.wake_worker();
        if let Some(thread) = self.thread.take() {
            thread.join().expect("a panic of the worker aborts the process");
        }
    }
}

impl Core {
    fn work(&self) {
        let events = &self.space.shared.events;
        while self.signal.wait_for_work() {
            while self.mark() {
                let world = self.space.shared.stop_world();
                self.cycle.lock().try_to_finish_marking(&world, self);
                drop(world);
                self.signal.report_progress(true);
            }
            let mut remembered = self.remembered.lock();
            let start = events.now().filter(|_| remembered.backlog_bytes() > 0);
            while !remembered.advance(&self.space, SCAN_SLICE_BYTES) && self.between_slices(&mut remembered) {}
            drop(remembered);
            events.report_since(start, EventKind::Concurrent, "remember");
            self.signal.report_progress(false);
        }
    }

    /// Marks for as long as there is work. Says whether marking is then ready to be finished.
    fn mark(&self) -> bool {
        let (mut marking, events) = (self.marking.lock(), &self.space.shared.events);
        let start = events.now().filter(|_| marking.is_active());
        let is_ready = loop {
            if !(self.between_slices(&mut marking) && marking.is_active()) {
                break false;
            }
            let slice = marking.slice(&self.space);
            if marking.advance(self, slice) {
                break true;
            }
            self.space.shared.reached(Step::Marking);
        };
        drop(marking);
        events.report_since(start, EventKind::Concurrent, "mark");
        is_ready
    }

    /// Lets a thread that wants the lock have it. Says whether to go on.
    fn between_slices<T>(&self, guard: &mut MutexGuard<'_, T>) -> bool {
        if self.space.shared.config.stress {
            MutexGuard::unlocked_fair(guard, yield_now);
        } else {
            MutexGuard::bump(guard);
        }
        !self.signal.quit.load(Relaxed)
    }
}
