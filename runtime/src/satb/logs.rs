//! The threads' logs, and the queue that takes their entries to the marker.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::host::ObjectRef;
use tollgate_backends::satb::Log;
use tollgate_backends::sync::{AtomicBool, Mutex};
use tollgate_backends::{BARRIER_WORDS, ThreadContext};

use super::Core;
use crate::threads::World;

const LOG_ENTRIES: usize = 1024;
const LOG_ENTRIES_UNDER_STRESS: usize = 3;
/// A thread that finds the queue longer than this empties it, so a slow marker costs time and no memory.
const QUEUE_LIMIT: usize = 1 << 18;
/// The barrier word that leads from a thread with an open log to its collector.
const CORE_WORD: usize = BARRIER_WORDS - 1;

#[derive(Default)]
pub(super) struct Logs {
    /// It changes only in pauses.
    are_open: AtomicBool,
    /// Addresses in the heap. Those outside the snapshot may be stale.
    queue: Mutex<Vec<ObjectRef>>,
}

impl Logs {
    /// Exchanges the queue for `empty`.
    pub fn take_into(&self, empty: &mut Vec<ObjectRef>) {
        std::mem::swap(&mut *self.queue.lock(), empty);
    }
}

/// The slow path of the barriers.
///
/// # Safety
/// `thread` is the caller's own or is stopped, and has a log that [`Core::join_logging`] opened.
pub(super) unsafe extern "C" fn flush(thread: &ThreadContext) {
    // SAFETY: an attached thread keeps its collector alive.
    let core = unsafe { &*std::ptr::with_exposed_provenance::<Core>(thread.barrier_word(CORE_WORD).load(Relaxed)) };
    let mut queue = core.logs.queue.lock();
    // SAFETY: the caller's promise.
    unsafe { Log::of(thread).drain(|entries| queue.extend_from_slice(entries)) };
    if queue.len() > QUEUE_LIMIT {
        drop(queue);
        core.marking.lock().advance(core, 0);
    }
}

/// Each method takes a thread that is the caller's own and is between two accesses, or is stopped.
impl Core {
    pub(super) fn open_logs(&self, world: &World<'_>) {
        self.logs.are_open.store(true, Relaxed);
        world.threads().for_each(|thread| self.join_logging(&thread.context));
    }

    pub(super) fn flush_logs(&self, world: &World<'_>) {
        world.threads().for_each(|thread| flush_if_open(&thread.context));
    }

    /// Drops all that is logged.
    pub(super) fn close_logs(&self, world: &World<'_>) {
        self.logs.are_open.store(false, Relaxed);
        world.threads().for_each(|thread| close(&thread.context));
        self.logs.queue.lock().clear();
    }

    pub(super) fn join_logging(&self, thread: &ThreadContext) {
        if self.logs.are_open.load(Relaxed) && !Log::of(thread).is_open() {
            let entries = if self.space.shared.config.stress { LOG_ENTRIES_UNDER_STRESS } else { LOG_ENTRIES };
            thread.barrier_word(CORE_WORD).store(std::ptr::from_ref(self).expose_provenance(), Relaxed);
            // SAFETY: the contract of this block, and only `close` takes the buffer back.
            unsafe { Log::of(thread).open(NonNull::from(Box::leak(vec![0; entries].into_boxed_slice()))) }
        }
    }

    pub(super) fn leave_logging(&self, thread: &ThreadContext) {
        flush_if_open(thread);
        close(thread);
    }
}

fn flush_if_open(thread: &ThreadContext) {
    if Log::of(thread).is_open() {
        // SAFETY: the thread is the caller's own or is stopped, and only `join_logging` opens a log.
        unsafe { flush(thread) }
    }
}

fn close(thread: &ThreadContext) {
    if let Some(buffer) = Log::of(thread).close() {
        // SAFETY: `join_logging` leaked this box.
        drop(unsafe { Box::from_raw(buffer.as_ptr()) });
    }
}
