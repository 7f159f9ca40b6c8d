//! A thread's access to the heap.

mod allocate;
mod bulk;
mod place;
mod reference;
mod strings;

use std::cell::UnsafeCell;
use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

pub use place::Place;
pub use reference::Ref;
use tollgate_backends::ThreadContext;
use tollgate_backends::host::HostBarrierSet;

use crate::heap::Shared;
use crate::{Heap, Word};

/// A long copy or zeroing polls after this many bytes.
const CHUNK_BYTES: usize = 64 << 10;

/// An attached thread. A collector reaches it while its [`Mutator`] is borrowed mutably, so the two are apart.
#[repr(C)]
pub(crate) struct Thread {
    pub context: ThreadContext,
    pub heap: Heap,
    /// The collector's, which `heap` keeps alive.
    barriers: NonNull<dyn HostBarrierSet>,
    locals: UnsafeCell<Vec<Word>>,
}

impl Thread {
    #[inline]
    pub fn shared(&self) -> &Shared {
        &self.heap.shared
    }

    #[inline]
    pub fn barriers(&self) -> &dyn HostBarrierSet {
        // SAFETY: `self.heap` keeps the collector alive and in place.
        unsafe { self.barriers.as_ref() }
    }

    /// # Safety
    /// The caller is this thread and is running, or has stopped the world. `action` does not come back here.
    #[inline]
    pub unsafe fn with_locals<R>(&self, action: impl FnOnce(&mut Vec<Word>) -> R) -> R {
        // SAFETY: by the caller's promise, this is the only borrow.
        action(unsafe { &mut *self.locals.get() })
    }

    #[inline]
    fn push(&self, word: Word) -> Local {
        // SAFETY: a mutator or a reference is in use, so this is the running thread.
        unsafe {
            self.with_locals(|locals| {
                locals.push(word);
                Local(locals.len() - 1)
            })
        }
    }

    #[inline]
    fn set(&self, local: Local, word: Word) {
        // SAFETY: as in `push`.
        unsafe { self.with_locals(|locals| locals[local.0] = word) }
    }

    /// The word for a reference that is about to be stored by this thread.
    #[inline]
    fn word_of(&self, value: Option<Ref<'_>>) -> Word {
        assert!(value.is_none_or(|value| std::ptr::eq(value.thread(), self)), "the object is another mutator's");
        value.map(Ref::object).into()
    }

    #[inline]
    fn ref_of(&self, word: Word) -> Option<Ref<'_>> {
        word.object().map(|object| Ref::new(self, object))
    }
}

/// A position on a mutator's stack of roots, which holds an object or null across safepoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Local(pub usize);

/// One thread's access to a heap, from [`Heap::attach`]. Each method that takes it mutably may be a safepoint.
///
/// ```compile_fail,E0502
/// # let heap = tollgate_runtime::Heap::new(&Default::default()).unwrap();
/// # let mut mutator = heap.attach();
/// let local = mutator.new_string(b"moves").unwrap().root();
/// let string = mutator.get(local).unwrap();
/// mutator.collect();
/// string.string_bytes();
/// ```
pub struct Mutator {
    thread: NonNull<Thread>,
}

impl Mutator {
    pub(crate) fn attach(heap: &Heap) -> Self {
        let barriers = NonNull::from(heap.collector.host_barriers());
        // SAFETY: only the lifetime changes, and the thread keeps the collector alive.
        let barriers = unsafe { std::mem::transmute::<NonNull<dyn HostBarrierSet + '_>, NonNull<_>>(barriers) };
        let thread = Thread { context: ThreadContext::default(), heap: heap.clone(), barriers, locals: vec![].into() };
        let mutator = Self { thread: Box::leak(Box::new(thread)).into() };
        mutator.thread.expose_provenance();
        // SAFETY: the box is freed only after `drop` has detached it.
        unsafe { heap.shared.threads.attach(mutator.thread()) };
        heap.collector.thread_attached(&mutator.thread().context);
        mutator
    }

    /// The mutator whose [`context`](Self::context) this is, for a helper that generated code has called.
    ///
    /// # Safety
    /// The context is that of a live mutator of the calling thread, which is not blocking. While the result is in use,
    /// that mutator is not, nor is any [`Ref`] from it. The result is never dropped or moved out of its wrapper.
    #[inline]
    pub unsafe fn from_context(context: &ThreadContext) -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self { thread: NonNull::with_exposed_provenance(NonNull::from(context).addr()) })
    }

    #[inline]
    pub(crate) fn thread(&self) -> &Thread {
        // SAFETY: the thread lives until the mutator is dropped.
        unsafe { self.thread.as_ref() }
    }

    /// Gives the heap for as long as the mutator lives, without borrowing it.
    #[inline]
    fn with_heap<R>(&mut self, action: impl FnOnce(&Heap, &mut Self) -> R) -> R {
        // SAFETY: the thread outlives this call, and its `heap` never changes.
        action(&unsafe { self.thread.as_ref() }.heap, self)
    }

    /// The heap.
    #[inline]
    pub fn heap(&self) -> &Heap {
        &self.thread().heap
    }

    /// What generated code keeps in its pinned register. Its address never changes.
    ///
    /// # Safety
    /// The caller leaves the allocation buffer and the barrier words to the collector.
    #[inline]
    pub unsafe fn context(&self) -> &ThreadContext {
        &self.thread().context
    }

    /// The object that a word from generated code stands for. [`Ref::word`] is the way back.
    ///
    /// # Safety
    /// `word` is null or an object of this heap other than a string's bytes, and no safepoint has passed since it was read.
    #[inline]
    pub unsafe fn from_word(&self, word: Word) -> Option<Ref<'_>> {
        self.thread().ref_of(word)
    }

    /// How many locals there are. The next to be pushed is `Local(local_count())`.
    #[inline]
    pub fn local_count(&self) -> usize {
        // SAFETY: this is the running thread.
        unsafe { self.thread().with_locals(|locals| locals.len()) }
    }

    /// Pops locals, or pushes null ones, until there are `count`.
    #[inline]
    pub fn resize_locals(&self, count: usize) {
        // SAFETY: this is the running thread.
        unsafe { self.thread().with_locals(|locals| locals.resize(count, Word::NULL)) }
    }

    /// Pushes a local.
    #[inline]
    pub fn push(&self, value: Option<Ref<'_>>) -> Local {
        self.thread().push(self.thread().word_of(value))
    }

    /// Pops the last local, and gives what it held.
    #[inline]
    pub fn pop(&self) -> Option<Ref<'_>> {
        // SAFETY: this is the running thread.
        self.thread().ref_of(unsafe { self.thread().with_locals(Vec::pop) }.expect("there is no local to pop"))
    }

    /// Reads a local.
    #[inline]
    pub fn get(&self, local: Local) -> Option<Ref<'_>> {
        // SAFETY: this is the running thread.
        self.thread().ref_of(unsafe { self.thread().with_locals(|locals| locals[local.0]) })
    }

    /// Writes a local.
    #[inline]
    pub fn set(&self, local: Local, value: Option<Ref<'_>>) {
        self.thread().set(local, self.thread().word_of(value));
    }

    /// Reads a local that must not be null.
    #[inline]
    fn object(&self, local: Local) -> Ref<'_> {
        self.get(local).expect("the local is null")
    }

    /// Stops for a pause, if one is wanted.
    #[inline]
    pub fn poll(&mut self) {
        if self.thread().context.is_interrupted() {
            self.poll_slow();
        }
    }

    /// The slow path of a poll. It ends the interrupt, and knows nothing of the stack limit.
    #[cold]
    pub fn poll_slow(&mut self) {
        self.thread().context.clear_interrupt();
        self.thread().shared().threads.yield_to_pause();
        self.heap().collector.thread_polled(&self.thread().context);
    }

    /// Runs `action`, which may wait for as long as it likes: collections go on without this thread.
    pub fn blocking<R>(&mut self, action: impl FnOnce() -> R) -> R {
        self.thread().shared().threads.blocking(action)
    }

    /// Collects the whole heap.
    pub fn collect(&mut self) {
        self.with_heap(|heap, mutator| heap.collector.collect(mutator));
    }
}

impl Drop for Mutator {
    fn drop(&mut self) {
        self.heap().collector.thread_detaching(&self.thread().context);
        self.thread().shared().threads.detach(self.thread());
        // SAFETY: `attach` leaked this box, and nothing refers to a detached thread.
        drop(unsafe { Box::from_raw(self.thread.as_ptr()) });
    }
}

impl fmt::Debug for Mutator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Mutator").field("locals", &self.local_count()).finish_non_exhaustive()
    }
}
