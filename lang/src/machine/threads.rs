//! The program's threads and their stacks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, ThreadId};
use std::{io, ptr};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tollgate_runtime::Mutator;

use super::{Argument, Machine, TrapKind};
use crate::limits::{CALL_DEPTH, MAX_STACK_BYTES};
use crate::tree::FunctionId;

/// The least room for frames, so that small ones may nest far deeper than is promised.
const MIN_STACK_BYTES: usize = 8 << 20;
/// Room past the limit for the runtime, a collection, and the report of a trap.
const HOST_STACK_BYTES: usize = 1 << 20;

/// The threads that `spawn` has made.
#[derive(Default)]
pub(super) struct Threads(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// Handles count from 1. One that was given out and is not running has ended.
    last_handle: i64,
    running: FxHashMap<i64, Running>,
}

#[derive(Clone)]
struct Running {
    id: ThreadId,
    ended: Arc<OnceLock<()>>,
}

impl Machine {
    /// The built-in `spawn`. It gives the handle, and is not a safepoint.
    ///
    /// # Errors
    /// [`TrapKind::OutOfMemory`] if the system has no room for another thread.
    pub(crate) fn spawn(&self, function: FunctionId, arguments: Vec<Argument>) -> Result<i64, TrapKind> {
        // The lock keeps the thread from leaving the table before it is there.
        let mut table = self.threads.0.lock();
        let handle = table.last_handle + 1;
        let thread = self.start_thread(move |machine, mutator| {
            machine.engine().call(machine, mutator, function, arguments);
            let running = machine.threads.0.lock().running.remove(&handle);
            running.expect("the thread is in the table").ended.get_or_init(|| ());
        });
        let id = thread.map_err(|_| TrapKind::OutOfMemory)?.thread().id();
        table.running.insert(handle, Running { id, ended: Arc::default() });
        table.last_handle = handle;
        Ok(handle)
    }

    /// The built-in `join`. This is a safepoint.
    ///
    /// # Errors
    /// [`TrapKind::BadThreadHandle`] if no `spawn` gave the handle, or it is the caller's own.
    pub(crate) fn join(&self, mutator: &mut Mutator, handle: i64) -> Result<(), TrapKind> {
        let table = self.threads.0.lock();
        let running = table.running.get(&handle).cloned();
        let given = (1..=table.last_handle).contains(&handle);
        drop(table);
        if !given || running.as_ref().is_some_and(|running| running.id == thread::current().id()) {
            return Err(TrapKind::BadThreadHandle);
        }
        if let Some(running) = running {
            mutator.blocking(|| running.ended.wait());
        }
        Ok(())
    }

    /// Waits until no spawned thread is left.
    pub(super) fn join_all(&self, mutator: &mut Mutator) {
        loop {
            let running: Vec<_> = self.threads.0.lock().running.values().cloned().collect();
            if running.is_empty() {
                return;
            }
            mutator.blocking(|| running.iter().for_each(|running| *running.ended.wait()));
        }
    }

    /// Runs `body` on a new thread with a mutator and a checked stack. If it panics, so does [`Machine::run`].
    pub(super) fn start_thread(
        &self,
        body: impl FnOnce(&Self, &mut Mutator) + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let machine = self.this.upgrade().expect("the program is running");
        let frame = self.engine().frame_bytes();
        // The promised depth does not count `main` and whatever else leads to a recursion.
        let room = frame.saturating_mul(CALL_DEPTH + CALL_DEPTH / 8).clamp(MIN_STACK_BYTES, MAX_STACK_BYTES);
        // A frame is made before it is checked, and a leaf that it calls may not be checked at all.
        thread::Builder::new().stack_size(room + 2 * frame + HOST_STACK_BYTES).spawn(move || {
            let mut mutator = machine.heap.attach();
            let top = ptr::from_ref(&mutator).addr();
            // SAFETY: neither the allocation buffer nor a barrier word is touched.
            unsafe { mutator.context() }.set_stack_limit(top - room);
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| body(&machine, &mut mutator))) {
                machine.ending.set(Err(panic));
            }
        })
    }
}
