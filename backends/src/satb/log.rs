//! A thread's log of objects that the marker must hear of, from both generated code and Rust.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_barrier_ir::codegen::ir::condcodes::IntCC;
use tollgate_barrier_ir::codegen::ir::{InstBuilder, MemFlagsData, Value};
use tollgate_barrier_ir::{Emitter, Likelihood, Stub};

use crate::host::ObjectRef;
use crate::sync::AtomicUsize;
use crate::{Helper, ThreadContext};

/// The barrier word with the address of the next entry. It is zero while the log is closed, so it is the marking
/// flag too. An open log always has room for one entry.
pub(super) const CURSOR: usize = 0;
const END: usize = 1;
const START: usize = 2;
const ENTRY_BYTES: usize = size_of::<ObjectRef>();

/// The log in a [`ThreadContext`]. It takes the first three barrier words, and starts closed.
#[derive(Clone, Copy, Debug)]
pub struct Log<'a>(&'a ThreadContext);

impl<'a> Log<'a> {
    /// The log of `thread`.
    #[inline]
    pub fn of(thread: &'a ThreadContext) -> Self {
        Self(thread)
    }

    /// Whether the thread's barriers are logging.
    #[inline]
    pub fn is_open(self) -> bool {
        self.word(CURSOR).load(Relaxed) != 0
    }

    /// Turns the thread's barriers on, with `buffer` for their entries.
    ///
    /// # Safety
    /// The thread is at a safepoint. `buffer` is writable, and is left to the log until that is closed.
    ///
    /// # Panics
    /// If `buffer` is empty.
    pub unsafe fn open(self, buffer: NonNull<[usize]>) {
        assert!(!buffer.is_empty(), "a log needs room for an entry");
        let start = buffer.cast::<usize>().as_ptr().expose_provenance();
        self.word(START).store(start, Relaxed);
        self.word(END).store(start + buffer.len() * ENTRY_BYTES, Relaxed);
        self.word(CURSOR).store(start, Relaxed);
    }

    /// Turns the thread's barriers off, drops the entries, and gives the buffer back if the log was open. Do so only
    /// while the thread is at a safepoint.
    pub fn close(self) -> Option<NonNull<[usize]>> {
        let (start, end) = (self.word(START).load(Relaxed), self.word(END).load(Relaxed));
        let buffer = std::ptr::slice_from_raw_parts_mut(
            std::ptr::with_exposed_provenance_mut(start),
            (end - start) / ENTRY_BYTES,
        );
        NonNull::new(buffer).filter(|_| self.word(CURSOR).swap(0, Relaxed) != 0)
    }

    /// Empties the log, and gives `take` its entries, oldest first. A closed log has none.
    ///
    /// # Safety
    /// The thread is the caller's own or is at a safepoint, and `take` runs no barrier on it.
    #[inline]
    pub unsafe fn drain(self, take: impl FnOnce(&[ObjectRef])) {
        let (start, cursor) = (self.word(START).load(Relaxed), self.word(CURSOR).load(Relaxed));
        if cursor != 0 {
            self.word(CURSOR).store(start, Relaxed);
            let entries = std::ptr::with_exposed_provenance(start);
            // SAFETY: up to the cursor the buffer holds addresses that are not null, and nothing writes it meanwhile.
            take(unsafe { std::slice::from_raw_parts(entries, (cursor - start) / ENTRY_BYTES) });
        }
    }

    /// Adds `object`, and calls `flush` if that fills the log.
    ///
    /// # Safety
    /// The log is open and the caller's own. `flush` may be called with its thread, and drains it.
    #[inline]
    pub unsafe fn push(self, object: ObjectRef, flush: Helper) {
        let cursor = self.word(CURSOR).load(Relaxed);
        self.word(CURSOR).store(cursor + ENTRY_BYTES, Relaxed);
        // SAFETY: an open log has room for one entry, and `flush` makes room for the next.
        unsafe {
            std::ptr::with_exposed_provenance_mut::<ObjectRef>(cursor).write(object);
            if cursor + ENTRY_BYTES == self.word(END).load(Relaxed) {
                flush(self.0);
            }
        }
    }

    /// Emits [`is_open`](Self::is_open): a value that is not zero if it is.
    pub fn emit_is_open(emit: &mut Emitter<'_>) -> Value {
        emit.load_context(ThreadContext::barrier_word_offset(CURSOR))
    }

    /// Emits [`push`](Self::push).
    pub fn emit_push(emit: &mut Emitter<'_>, object: Value, flush: &Stub) {
        let cursor = emit.load_context(ThreadContext::barrier_word_offset(CURSOR));
        emit.ins().store(MemFlagsData::trusted(), object, cursor, 0);
        let next = emit.ins().iadd_imm_s(cursor, ENTRY_BYTES as i64);
        emit.store_context(ThreadContext::barrier_word_offset(CURSOR), next);
        let end = emit.load_context(ThreadContext::barrier_word_offset(END));
        let is_full = emit.ins().icmp(IntCC::Equal, next, end);
        emit.when(is_full, Likelihood::Rare, |emit| emit.call_leaf_stub(flush));
    }

    #[inline]
    fn word(self, index: usize) -> &'a AtomicUsize {
        self.0.barrier_word(index)
    }
}
