//! Attached threads, and stopping them all.
//!
//! A thread is *running*, and may touch the heap, or it is blocking or parked, and may not. To stop the world is to
//! interrupt every thread and wait until none is running. A collector's own thread can do that as well as a mutator.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Instant;

use tollgate_backends::sync::{Condvar, Mutex, MutexGuard};

use crate::heap::Shared;
use crate::mutator::Thread;

#[derive(Clone, Copy, PartialEq)]
struct Attached(NonNull<Thread>);

// SAFETY: another thread only interrupts an attached one, which is atomic, or looks at it while it is not running.
unsafe impl Send for Attached {}

#[derive(Default)]
struct State {
    attached: Vec<Attached>,
    running: usize,
    /// Threads that wait for the end of this pause. That counts them as running, so the next cannot starve them.
    parked: usize,
    stopping: bool,
    pauses_ended: u64,
    /// While a heap loader holds raw pointers, no pause starts. Calling this makes it let go, and open the gate.
    gate: Option<Arc<dyn Fn() + Send + Sync>>,
}

impl State {
    fn interrupt_all(&self) {
        for thread in &self.attached {
            // SAFETY: a thread is alive while it is in the list.
            unsafe { thread.0.as_ref() }.context.interrupt();
        }
    }
}

/// The threads of one heap.
#[derive(Default)]
pub(crate) struct Threads {
    state: Mutex<State>,
    all_stopped: Condvar,
    resumed: Condvar,
}

impl Threads {
    /// Adds a thread and makes it running.
    ///
    /// # Safety
    /// `thread` stays where it is until it is detached.
    pub unsafe fn attach(&self, thread: &Thread) {
        let mut state = self.state.lock();
        state.attached.push(Attached(thread.into()));
        self.start_running(&mut state);
    }

    /// Removes a running thread.
    pub fn detach(&self, thread: &Thread) {
        let mut state = self.state.lock();
        state.attached.retain(|&other| other != Attached(thread.into()));
        self.stop_running(&mut state);
    }

    /// Parks a running thread for as long as a pause lasts, if one is wanted.
    pub fn yield_to_pause(&self) {
        self.park_if_stopping(&mut self.state.lock());
    }

    /// Sends every thread through the slow path of its next poll, and does not wait for that.
    pub fn interrupt_all(&self) {
        self.state.lock().interrupt_all();
    }

    /// Runs `action` on a running thread, and lets pauses come and go meanwhile.
    pub fn blocking<R>(&self, action: impl FnOnce() -> R) -> R {
        struct Resume<'a>(&'a Threads);
        impl Drop for Resume<'_> {
            fn drop(&mut self) {
                self.0.start_running(&mut self.0.state.lock());
            }
        }
        self.stop_running(&mut self.state.lock());
        let _resume = Resume(self);
        action()
    }

    /// How many pauses have ended. For a running thread that is all that have begun.
    pub fn pauses(&self) -> u64 {
        self.state.lock().pauses_ended
    }

    /// How many threads wait for the end of the pause, if one is wanted or under way.
    #[cfg(all(test, not(feature = "model-check")))]
    pub fn parked(&self) -> Option<usize> {
        let state = self.state.lock();
        state.stopping.then_some(state.parked)
    }

    /// Holds back pauses until [`open_gate`](Self::open_gate), unless there has been one or the gate is closed already.
    pub fn close_gate(&self, ask_to_open: Arc<dyn Fn() + Send + Sync>) -> bool {
        let mut state = self.state.lock();
        let is_in_time = state.pauses_ended == 0 && !state.stopping && state.gate.is_none();
        if is_in_time {
            state.gate = Some(ask_to_open);
        }
        is_in_time
    }

    pub fn open_gate(&self) {
        self.state.lock().gate = None;
    }

    fn park_if_stopping(&self, state: &mut MutexGuard<'_, State>) -> bool {
        let stopping = state.stopping;
        if stopping {
            self.stop_running(state);
            self.start_running(state);
        }
        stopping
    }

    fn stop_running(&self, state: &mut State) {
        state.running -= 1;
        if state.running == 0 {
            self.all_stopped.notify_one();
        }
    }

    fn start_running(&self, state: &mut MutexGuard<'_, State>) {
        if state.stopping {
            state.parked += 1;
            let pause = state.pauses_ended;
            self.resumed.wait_while(state, |state| state.pauses_ended == pause);
        } else {
            state.running += 1;
        }
    }
}

impl Shared {
    /// Stops the world from a thread that is not running.
    pub fn stop_world(&self) -> World<'_> {
        let mut state = self.threads.state.lock();
        while let Some(ask_to_open) = state.gate.clone() {
            MutexGuard::unlocked(&mut state, || ask_to_open());
        }
        self.threads.resumed.wait_while(&mut state, |state| state.stopping);
        self.stop(state)
    }

    /// Stops the world from a running thread, which runs again before any other pause. If another pause is under way,
    /// this waits for its end and gives nothing: that one may have done the job.
    ///
    /// # Safety
    /// The caller is running, and holds references only in its roots.
    pub unsafe fn try_stop_world(&self) -> Option<World<'_>> {
        let mut state = self.threads.state.lock();
        if let Some(ask_to_open) = state.gate.clone() {
            drop(state);
            self.threads.blocking(|| ask_to_open());
            return None;
        }
        if self.threads.park_if_stopping(&mut state) {
            return None;
        }
        state.running -= 1;
        state.parked += 1;
        Some(self.stop(state))
    }

    /// As [`try_stop_world`](Self::try_stop_world), after as many other pauses as come first.
    ///
    /// # Safety
    /// The same.
    pub unsafe fn stop_world_in_turn(&self) -> World<'_> {
        loop {
            // SAFETY: the caller's promise.
            if let Some(world) = unsafe { self.try_stop_world() } {
                return world;
            }
        }
    }

    fn stop(&self, mut state: MutexGuard<'_, State>) -> World<'_> {
        let started = Instant::now();
        state.stopping = true;
        state.interrupt_all();
        self.threads.all_stopped.wait_while(&mut state, |state| state.running > 0);
        World { shared: self, threads: state.attached.clone(), started, not_shared: PhantomData }
    }
}

/// Proof that no thread is running. Dropping it ends the pause.
pub(crate) struct World<'a> {
    pub shared: &'a Shared,
    threads: Vec<Attached>,
    pub started: Instant,
    not_shared: PhantomData<*const ()>,
}

impl World<'_> {
    pub fn threads(&self) -> impl ExactSizeIterator<Item = &Thread> {
        // SAFETY: only a running thread detaches.
        self.threads.iter().map(|thread| unsafe { thread.0.as_ref() })
    }
}

impl Drop for World<'_> {
    fn drop(&mut self) {
        let pause = self.started.elapsed();
        let mut stats = self.shared.stats.lock();
        stats.total_pause += pause;
        stats.max_pause = stats.max_pause.max(pause);
        drop(stats);

        self.shared.events.end_pause(self.started, pause, || {
            self.threads().for_each(|thread| thread.context.clear_interrupt());
            let mut state = self.shared.threads.state.lock();
            state.stopping = false;
            state.pauses_ended += 1;
            state.running = std::mem::take(&mut state.parked);
            self.shared.threads.resumed.notify_all();
        });
    }
}
