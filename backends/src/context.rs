//! The per-thread words that generated code and host code share.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::frames::Activation;
use crate::host::ObjectRef;
use crate::sync::AtomicUsize;
use crate::unwind::Landing;

/// How many words pass between generated code and a stub's [`Helper`].
pub const STUB_WORDS: usize = 4;
/// How many words of a [`ThreadContext`] belong to the barrier set.
pub const BARRIER_WORDS: usize = 8;

/// The Rust function behind a stub. Its arguments and its result are the context's stub words.
pub type Helper = unsafe extern "C" fn(&ThreadContext);

/// What generated code knows of its thread. Put it first in your own `#[repr(C)]` thread structure, and a
/// [`Helper`] can find the rest with [`owner`](Self::owner).
///
/// Only [`interrupt`](Self::interrupt) is meant for other threads while this one runs.
#[derive(Debug, Default)]
#[repr(C)]
pub struct ThreadContext {
    buffer_top: AtomicUsize,
    /// `buffer_end`, or zero to send the next allocation down its slow path.
    buffer_limit: AtomicUsize,
    /// `stack_limit`, or the highest address to send the next poll down its slow path.
    poll_limit: AtomicUsize,
    barrier_words: [AtomicUsize; BARRIER_WORDS],
    stub_words: [AtomicUsize; STUB_WORDS],
    pub(crate) activation: Activation,
    buffer_end: AtomicUsize,
    stack_limit: AtomicUsize,
    pub(crate) landing: Landing,
}

impl ThreadContext {
    pub(crate) const BUFFER_TOP: i32 = offset_of!(Self, buffer_top) as i32;
    pub(crate) const BUFFER_LIMIT: i32 = offset_of!(Self, buffer_limit) as i32;
    pub(crate) const POLL_LIMIT: i32 = offset_of!(Self, poll_limit) as i32;
    pub(crate) const ENTRY_FRAME: i32 = offset_of!(Self, activation.entry) as i32;
    pub(crate) const EXIT_FRAME: i32 = offset_of!(Self, activation.exit) as i32;

    /// The offset of barrier word `index`, for generated code.
    pub const fn barrier_word_offset(index: usize) -> i32 {
        assert!(index < BARRIER_WORDS);
        (offset_of!(Self, barrier_words) + index * size_of::<usize>()) as i32
    }

    /// The offset of stub word `index`, for generated code.
    pub const fn stub_word_offset(index: usize) -> i32 {
        assert!(index < STUB_WORDS);
        (offset_of!(Self, stub_words) + index * size_of::<usize>()) as i32
    }

    /// Lets [`owner`](Self::owner) find the structure that this context begins. Call it again if that moves.
    ///
    /// # Panics
    /// If this context is not at the start of `owner`.
    #[inline]
    pub fn expose_owner<T>(&self, owner: &T) {
        let is_first = std::ptr::addr_eq(self, owner) && size_of::<T>() >= size_of::<Self>();
        assert!(is_first, "a thread context must be the first field of its owner, which needs `#[repr(C)]`");
        std::ptr::from_ref(owner).expose_provenance();
    }

    /// The structure that this context begins.
    ///
    /// # Safety
    /// That is a `T`, which was given to [`expose_owner`](Self::expose_owner), and which this thread may share.
    #[inline]
    pub unsafe fn owner<T>(&self) -> &T {
        // SAFETY: the caller's promise.
        unsafe { &*std::ptr::with_exposed_provenance(std::ptr::from_ref(self).addr()) }
    }

    /// A word of the barrier set's own state. Each starts at zero.
    #[inline]
    pub fn barrier_word(&self, index: usize) -> &AtomicUsize {
        &self.barrier_words[index]
    }

    /// Argument `index` of the stub that is running.
    #[inline]
    pub fn stub_argument(&self, index: usize) -> usize {
        self.stub_words[index].load(Relaxed)
    }

    /// Sets what the running stub returns.
    #[inline]
    pub fn set_stub_result(&self, result: usize) {
        self.stub_words[0].store(result, Relaxed);
    }

    /// Gives the thread a range of zeroed addresses to allocate from. An interrupt that is pending stays so.
    pub fn set_buffer(&self, buffer: std::ops::Range<usize>) {
        self.buffer_top.store(buffer.start, Relaxed);
        self.buffer_end.store(buffer.end, Relaxed);
        self.arm_buffer();
    }

    /// What is left of the allocation buffer.
    pub fn buffer(&self) -> std::ops::Range<usize> {
        self.buffer_top.load(Relaxed)..self.buffer_end.load(Relaxed)
    }

    /// The twin of inline allocation: takes `bytes` from the buffer, unless it is too short or the thread is
    /// interrupted.
    #[inline]
    pub fn bump(&self, bytes: usize) -> Option<ObjectRef> {
        let top = self.buffer_top.load(Relaxed);
        let end = top.checked_add(bytes).filter(|&end| end <= self.buffer_limit.load(Relaxed))?;
        self.buffer_top.store(end, Relaxed);
        ObjectRef::from_address(top)
    }

    /// Polls take their slow path while the stack pointer is below `limit`. Set it before the thread is shared.
    pub fn set_stack_limit(&self, limit: usize) {
        let old = self.stack_limit.swap(limit, Relaxed);
        // Failure means an interrupt, and clearing that installs the new limit.
        let _ = self.poll_limit.compare_exchange(old, limit, SeqCst, SeqCst);
    }

    /// See [`set_stack_limit`](Self::set_stack_limit).
    pub fn stack_limit(&self) -> usize {
        self.stack_limit.load(Relaxed)
    }

    /// Sends the thread's next poll or allocation down its slow path. Any thread may call this.
    pub fn interrupt(&self) {
        self.poll_limit.store(usize::MAX, SeqCst);
        self.buffer_limit.store(0, SeqCst);
    }

    /// The twin of a poll: whether an interrupt is pending.
    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.poll_limit.load(Relaxed) == usize::MAX
    }

    /// Ends an interrupt. Do this first and look for the request afterwards, so that a new one is not lost.
    ///
    /// An interrupt that races with this call can leave the next allocation on its slow path with none pending:
    /// that path calls this again.
    pub fn clear_interrupt(&self) {
        self.poll_limit.store(self.stack_limit(), SeqCst);
        self.arm_buffer();
    }

    fn arm_buffer(&self) {
        self.buffer_limit.store(self.buffer_end.load(Relaxed), SeqCst);
        // The store above may have overwritten an interrupt's zero, which follows its store to `poll_limit`.
        if self.poll_limit.load(SeqCst) == usize::MAX {
            self.buffer_limit.store(0, SeqCst);
        }
    }
}

#[cfg(all(test, not(feature = "model-check")))]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "must be the first field"]
    fn an_owner_that_does_not_begin_with_its_context_is_refused() {
        #[derive(Default)]
        #[repr(C)]
        struct Thread(u64, ThreadContext);
        let thread = Thread::default();
        thread.1.expose_owner(&thread);
    }
}
