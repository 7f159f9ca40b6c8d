//! Walking a thread's generated frames.
//!
//! Rust frames have no frame pointers, so a walk covers only the stretches of generated code. Each stretch, an
//! activation, runs from the frame of the stub that left for the host back to that of the entry trampoline.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::ThreadContext;

#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Activation {
    /// The frame pointer of the entry trampoline.
    pub entry: AtomicUsize,
    /// The frame pointer of the stub that last left for the host, or zero.
    pub exit: AtomicUsize,
    /// The activation that called the host code that made this one.
    pub outer: AtomicPtr<Activation>,
}

impl Activation {
    fn copy_from(&self, other: &Self) {
        self.entry.store(other.entry.load(Relaxed), Relaxed);
        self.exit.store(other.exit.load(Relaxed), Relaxed);
        self.outer.store(other.outer.load(Relaxed), Relaxed);
    }
}

/// What a frame pointer points at, on both targets.
#[repr(C)]
pub(crate) struct FrameRecord {
    pub caller: usize,
    pub return_address: usize,
}

/// A generated function that is in the middle of a call.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// The function's frame pointer.
    pub frame_pointer: usize,
    /// Where the function goes on when the call returns.
    pub return_address: usize,
}

/// The generated frames of one thread, innermost first.
#[derive(Debug)]
pub struct Frames<'a> {
    activation: *const Activation,
    callee: usize,
    thread: PhantomData<&'a ThreadContext>,
}

/// A trampoline made by [`crate::ModuleLinker::entry`]. It takes the context, the function to call, and the words
/// that hold its arguments and receive its results.
pub type Entry = unsafe extern "C" fn(&ThreadContext, *const u8, *mut u64);

impl ThreadContext {
    /// Calls the generated function at `code`. The caller may itself have been called from generated code.
    ///
    /// `words` holds the arguments, one to a word, and receives the results.
    ///
    /// # Safety
    /// This is the calling thread's context. `entry` was made for the signature of `code`, `words` is long enough
    /// for its arguments and for its results, and the arguments are valid for it.
    pub unsafe fn enter(&self, entry: Entry, code: *const u8, words: &mut [u64]) {
        let current = &self.activation;
        let mut outer = Activation::default();
        outer.copy_from(current);
        current.exit.store(0, Relaxed);
        current.outer.store(&raw mut outer, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { entry(self, code, words.as_mut_ptr()) };
        current.copy_from(&outer);
    }

    /// This thread's generated frames.
    ///
    /// # Safety
    /// For as long as the walk lasts, the thread is in host code that it reached through a stub or an exit
    /// trampoline, or it has no generated frames.
    pub unsafe fn frames(&self) -> Frames<'_> {
        Frames { activation: &self.activation, callee: self.activation.exit.load(Relaxed), thread: PhantomData }
    }
}

impl Frames<'_> {
    /// Leaves out the frames beyond the host code that entered the innermost.
    pub(crate) fn innermost_activation(mut self) -> impl Iterator<Item = Frame> {
        let activation = self.activation;
        std::iter::from_fn(move || self.next().filter(|_| self.activation == activation))
    }
}

impl Iterator for Frames<'_> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        loop {
            // SAFETY: an activation is the context's own or is on the stack of the thread, which is standing still.
            let activation = unsafe { self.activation.as_ref() }?;
            if self.callee != 0 {
                // SAFETY: every frame between a stub's and the entry trampoline's is generated, and has a record.
                let record = unsafe { &*std::ptr::with_exposed_provenance::<FrameRecord>(self.callee) };
                if record.caller != activation.entry.load(Relaxed) {
                    self.callee = record.caller;
                    return Some(Frame { frame_pointer: record.caller, return_address: record.return_address });
                }
            }
            self.activation = activation.outer.load(Relaxed);
            // SAFETY: as for the inner activation.
            self.callee = unsafe { self.activation.as_ref() }?.exit.load(Relaxed);
        }
    }
}
