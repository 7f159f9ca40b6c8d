//! What a heap does and when, for a log or a trace. With no listener, no clock is read and no lock is taken for it.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use tollgate_backends::sync::Mutex;

use crate::Heap;
use crate::heap::Shared;
use crate::threads::World;

/// Something that has just ended.
///
/// Pauses never overlap, and each holds the collections that are not concurrent. The other events of one thread are
/// nested or apart.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Event {
    /// What sort of thing it was.
    pub kind: EventKind,
    /// Which one, such as `young` or `mark`.
    pub name: &'static str,
    /// When it began.
    pub start: Instant,
    /// How long it took.
    pub duration: Duration,
}

/// The sorts of [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// Every thread was stopped. It begins when they are asked to stop.
    Pause,
    /// Memory was reclaimed.
    Collection(Collection),
    /// The collector's thread worked beside the program.
    Concurrent,
    /// This thread waited for memory, outside a pause.
    Stall,
    /// The embedder's own, from [`Heap::timed`].
    Task,
}

/// What a collection cost and gained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Collection {
    /// For how long it stopped the program. Collections that share a pause divide it.
    pub pause: Duration,
    /// Whether it went on after its pause.
    pub is_concurrent: bool,
    /// The size of the regions in use when it began, in bytes.
    pub before: usize,
    /// The same when it ended, with whatever was allocated meanwhile.
    pub after: usize,
}

impl Heap {
    /// Has `listener` called with each event from now on, by the thread that it happened on, once it is over. A heap has
    /// one listener, so this says whether it is the first.
    ///
    /// The listener must not use the heap or panic. It hears of a pause once the threads run again, and the next pause
    /// may have to wait for it.
    pub fn listen(&self, listener: impl Fn(&Event) + Send + Sync + 'static) -> bool {
        self.shared.events.0.set(Listening { listener: Box::new(listener), pending: Mutex::default() }).is_ok()
    }

    /// Runs `task`, and reports it to the [listener](Self::listen), if there is one.
    pub fn timed<R>(&self, name: &'static str, task: impl FnOnce() -> R) -> R {
        self.shared.events.timed(EventKind::Task, name, task)
    }
}

#[derive(Default)]
pub(crate) struct Events(OnceLock<Listening>);

struct Listening {
    listener: Box<dyn Fn(&Event) + Send + Sync>,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    /// Those of the pause that is under way.
    collections: Vec<Collected>,
    /// The start of the concurrent cycle that is under way, and what is known of it so far.
    cycle: Option<(Instant, Collection)>,
}

/// A collection within a pause.
struct Collected {
    name: &'static str,
    end: Instant,
    before: usize,
    after: usize,
}

impl Events {
    /// The time, if anybody cares.
    pub fn now(&self) -> Option<Instant> {
        self.0.get().map(|_| Instant::now())
    }

    pub fn timed<R>(&self, kind: EventKind, name: &'static str, action: impl FnOnce() -> R) -> R {
        let start = self.now();
        let result = action();
        self.report_since(start, kind, name);
        result
    }

    pub fn report_since(&self, start: Option<Instant>, kind: EventKind, name: &'static str) {
        if let Some(start) = start {
            self.report(Event { kind, name, start, duration: start.elapsed() });
        }
    }

    /// Ends a pause with `resume`, and then reports it and its collections, before the next pause can note any.
    pub fn end_pause(&self, mut start: Instant, duration: Duration, resume: impl FnOnce()) {
        let pending = self.0.get().map(|listening| listening.pending.lock());
        resume();
        let Some(mut pending) = pending else { return };
        let collections = std::mem::take(&mut pending.collections);
        self.report(Event { kind: EventKind::Pause, name: "pause", start, duration });
        let pause_end = start + duration;
        for (index, &Collected { name, end, before, after }) in collections.iter().enumerate() {
            let end = if index + 1 == collections.len() { pause_end } else { end };
            let kind = EventKind::Collection(Collection { pause: end - start, is_concurrent: false, before, after });
            self.report(Event { kind, name, start, duration: end - start });
            start = end;
        }
    }

    /// Reports the cycle that [`World::began_cycle`] noted.
    pub fn report_cycle(&self, name: &'static str, used_bytes: impl FnOnce() -> usize) {
        let cycle = self.0.get().and_then(|listening| listening.pending.lock().cycle.take());
        if let Some((start, collection)) = cycle {
            let kind = EventKind::Collection(Collection { after: used_bytes(), ..collection });
            self.report_since(Some(start), kind, name);
        }
    }

    fn report(&self, event: Event) {
        if let Some(listening) = self.0.get() {
            (listening.listener)(&event);
        }
    }
}

impl World<'_> {
    /// Notes a collection that has just ended, with the bytes in use before and after it.
    pub fn collected(&self, name: &'static str, before: usize, after: usize) {
        if let Some(listening) = self.shared.events.0.get() {
            listening.pending.lock().collections.push(Collected { name, end: Instant::now(), before, after });
        }
    }

    /// Notes that this pause has started a concurrent cycle, and has nothing more to do.
    pub fn began_cycle(&self, before: usize) {
        if let Some(listening) = self.shared.events.0.get() {
            let collection = Collection { pause: self.started.elapsed(), is_concurrent: true, before, after: before };
            listening.pending.lock().cycle = Some((self.started, collection));
        }
    }
}

impl Shared {
    /// Runs `wait`, in which a thread waits for memory.
    pub fn stalled(&self, wait: impl FnOnce()) {
        let start = Instant::now();
        wait();
        let duration = start.elapsed();
        self.stats.lock().stall += duration;
        self.events.report(Event { kind: EventKind::Stall, name: "stall", start, duration });
    }
}
