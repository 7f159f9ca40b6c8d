//! Splitting a pass among threads.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use tollgate_backends::sync::with_helpers;

/// Memory is the limit well before this many threads are busy.
const MOST_THREADS: NonZeroUsize = NonZeroUsize::new(8).unwrap();

/// How many threads a pass uses unless the embedder says otherwise.
pub(crate) fn default_threads() -> NonZeroUsize {
    thread::available_parallelism().map_or(NonZeroUsize::MIN, |cores| cores.min(MOST_THREADS))
}

/// Hands out the items of a pass. The first stretches are long, so that threads touch different pages, and the last
/// are short, so that they end together.
pub(crate) struct Dealer {
    next: AtomicUsize,
    items: usize,
    threads: usize,
}

impl Dealer {
    /// A thread is worth starting for `items_per_thread` items.
    pub fn new(items: usize, items_per_thread: usize, most_threads: NonZeroUsize) -> Self {
        Self { next: 0.into(), items, threads: (items / items_per_thread).clamp(1, most_threads.get()) }
    }

    /// The stretches that fall to the calling thread.
    pub fn stretches(&self) -> impl Iterator<Item = Range<usize>> {
        let end = |start: usize| start + (self.items - start).div_ceil(4 * self.threads);
        std::iter::from_fn(move || {
            let start = self.next.fetch_update(Relaxed, Relaxed, |start| (start < self.items).then(|| end(start)));
            start.ok().map(|start| start..end(start))
        })
    }

    /// Starts the other threads, and runs `lead` with a function that waits for them and gives their results.
    pub fn with_helpers<T: Send, R>(
        &self,
        help: impl Fn() -> T + Sync,
        lead: impl FnOnce(&mut dyn FnMut() -> Vec<T>) -> R,
    ) -> R {
        // What a thread that cannot be started would have done falls to the others.
        with_helpers((1..self.threads).map(|_| thread::Builder::new().name("heap loader".into())), help, lead)
    }
}
