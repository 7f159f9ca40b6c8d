//! Our thread, and the slow path of allocation.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::{CodeMap, ThreadContext};

use crate::pairs::{HEADER, Pairs};

/// Calls its argument on each reference in the thread's frames, and stores what that gives.
pub type Roots<'a> = &'a dyn Fn(&mut dyn FnMut(u64) -> u64);

pub trait Collector {
    /// Gives some free pairs. The thread is at a safepoint.
    fn find_room(&mut self, thread: &Thread, roots: Roots<'_>) -> Range<usize>;
}

#[repr(C)]
pub struct Thread {
    /// First, so that a slow path can find the rest.
    pub context: ThreadContext,
    pub pairs: Arc<Pairs>,
    /// What an SATB barrier has logged.
    pub logged: RefCell<Vec<u64>>,
    pub code: CodeMap,
    collector: RefCell<Box<dyn Collector>>,
}

impl Thread {
    /// A thread with a heap of `pairs` pairs.
    pub fn new(pairs: usize, collector: impl Collector + 'static) -> Box<Self> {
        let (context, logged, code) = Default::default();
        let (pairs, collector) = (Arc::new(Pairs::new(pairs)), RefCell::new(Box::new(collector) as _));
        let thread = Box::new(Self { context, pairs, logged, code, collector });
        thread.context.expose_owner(&*thread);
        thread
    }
}

/// # Safety
/// A stub calls it with the context of a thread.
pub unsafe extern "C" fn allocate(context: &ThreadContext) {
    // SAFETY: the caller's promise.
    let thread = unsafe { context.owner::<Thread>() };
    // SAFETY: generated code is waiting in its stub. With our tagging, a plain reference is a tagged one too.
    let roots: Roots<'_> =
        &|visit| unsafe { thread.code.visit_roots(context, |root| root.word.0 = visit(root.word.0)) };
    let (room, pairs) = (thread.collector.borrow_mut().find_room(thread, roots), &thread.pairs);
    assert!(!room.is_empty(), "out of memory");
    pairs.zero(room.clone());
    pairs.all[room.start][0].store(HEADER, Relaxed);
    context.set_stub_result(pairs.address(room.start));
    context.set_buffer(pairs.address(room.start + 1)..pairs.address(room.end));
}
