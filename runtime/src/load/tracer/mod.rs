//! The trace: a work list of stale slots, which any thread may work on while it holds the baton.

mod reach;

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::card::DIRTY;
use tollgate_backends::host::ObjectRef;
use tollgate_backends::load::{COLOUR_BITS, Colours, Healer, StaleSlots};

use super::Core;
use super::tables::{Epoch, Scope};
use crate::generational::LARGE_BYTES;
use crate::memory::BLOCK_BYTES;
use crate::object::{Header, Shape};
use crate::steps::Step;
use crate::trace::{Backlog, CACHE_LINE, ObjectSet, Refs, STACK_LIMIT, SharedRefs, prefetch, slots};

/// How many targets wait between being fetched and being reached.
const QUEUE: usize = 16;
/// A thread that meets a stale pointer heals the slots of its target, and at least this many, since it is likely to follow them next.
const BURST: usize = 8;
/// A turn goes on past this many edges only to finish the array that it is in.
pub(super) const LONGEST_TURN: usize = 8192;

/// A reference as a slot holds it: an address and a colour.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Coloured(pub ObjectRef);

impl Coloured {
    #[inline(always)]
    pub fn new(object: ObjectRef, colour: u8) -> Self {
        // SAFETY: setting bits leaves an address other than zero.
        Self(unsafe { ObjectRef::from_address(object.address() | usize::from(colour)).unwrap_unchecked() })
    }

    #[inline(always)]
    pub fn object(self) -> ObjectRef {
        // SAFETY: only null has no address, and it has no colour either.
        unsafe { ObjectRef::from_address(self.0.address() & !usize::from(COLOUR_BITS)).unwrap_unchecked() }
    }

    #[inline(always)]
    pub fn colour(self) -> u8 {
        self.0.address() as u8 & COLOUR_BITS
    }
}

/// The address of a slot that was seen to be stale, and `SHARED`.
#[derive(Clone, Copy)]
pub(super) struct Edge(usize);

/// A shared slot, the stale pointer in it, and the good one that it is to get.
pub(super) struct Heal(usize, Coloured, Coloured);

impl Edge {
    /// Another thread may be using the slot.
    const SHARED: usize = 1;

    /// Adds the edges of the stale slots in `range`.
    ///
    /// # Safety
    /// They are slots of an object that is old, or was reached.
    #[inline(always)]
    pub unsafe fn gather<R: Refs>(refs: R, epoch: Epoch, range: Range<usize>, is_shared: bool, edges: &mut Vec<Self>) {
        let mut slot = range.start;
        while slot < range.end {
            // SAFETY: the caller's promise.
            if unsafe { refs.load(slot) }.is_some_and(|seen| epoch.is_stale(seen.address())) {
                edges.push(Self(slot | usize::from(is_shared)));
            }
            slot += R::BYTES;
        }
    }
}

/// How much a trace has done.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// The size of the objects that were reached.
    pub bytes: usize,
    pub edges: usize,
    pub objects_moved: u64,
}

/// The state of the trace.
pub(super) struct Tracer {
    pub epoch: Epoch,
    /// Until the work list has run out. After that, what was not reached is dead.
    pub is_open: bool,
    pub progress: Progress,
    stack: Vec<Edge>,
    /// The backlog misses the cache far more often, so the stack may take a 256th of the heap.
    stack_limit: usize,
    /// The edges below this are all shared.
    shared_depth: usize,
    /// They wait for the end of the turn, since they may lead to objects that are still private.
    pub heals: Vec<Heal>,
    backlog: Backlog,
    /// Those with a stale weak field.
    pub weak_holders: ObjectSet,
    /// Where young copies go, and old ones.
    buffers: [Range<usize>; 2],
    /// Once an object has stayed for lack of room, all do, so that it is not copied when it is met again.
    has_room: bool,
    /// The objects that stay and cross the end of a region.
    spanning: Vec<Range<usize>>,
}

impl Tracer {
    pub fn new(heap: Range<usize>) -> io::Result<Self> {
        Ok(Self {
            epoch: Epoch::FIRST,
            is_open: false,
            progress: Progress::default(),
            stack: Vec::new(),
            stack_limit: STACK_LIMIT.max(heap.len() / 256 / size_of::<Edge>()),
            shared_depth: 0,
            heals: Vec::new(),
            backlog: Backlog::new(heap.clone())?,
            weak_holders: ObjectSet::new(heap)?,
            buffers: [0..0, 0..0],
            has_room: true,
            spanning: Vec::new(),
        })
    }

    pub fn open(&mut self, epoch: Epoch, scope: Scope) {
        (self.epoch, self.is_open, self.has_room, self.progress) = (epoch, true, true, Progress::default());
        // The earlier cards are scanned without the baton, so no copy may start on one of them.
        let [_, old] = &self.buffers;
        let old = if scope == Scope::Whole { 0..0 } else { old.start.next_multiple_of(BLOCK_BYTES)..old.end };
        self.buffers = [0..0, old];
    }

    /// Forgets the regions that copies go to, after a compaction.
    pub fn drop_buffers(&mut self) {
        self.buffers = [0..0, 0..0];
    }

    pub fn add_shared_edges(&mut self, edges: &mut Vec<Edge>) {
        self.stack.append(edges);
    }

    /// Gives up the privacy of what was reached.
    pub fn end_turn(&mut self) {
        self.stack[self.shared_depth..].iter_mut().for_each(|edge| edge.0 |= Edge::SHARED);
        self.shared_depth = self.stack.len();
    }

    pub fn has_work(&self) -> bool {
        !self.stack.is_empty() || !self.backlog.is_empty()
    }
}

/// Each method needs an open trace, and takes condemned objects, or slots of those that are old or were reached. One
/// that reaches anything is followed by `end_turn` before the baton is let go.
impl<R: SharedRefs> Core<R> {
    /// Lines up the stale slots of an object that has just been reached.
    #[inline(always)]
    unsafe fn scan(&self, tracer: &mut Tracer, object: ObjectRef, header: Header, shape: &Shape) {
        let strong = slots(object, shape.strong(header, R::BYTES));
        if strong.start < strong.end {
            if strong.end - strong.start > LARGE_BYTES || tracer.stack.len() > tracer.stack_limit {
                tracer.backlog.put_off(object);
            } else {
                // SAFETY: the contract of this block.
                unsafe { Edge::gather(self.refs, tracer.epoch, strong, false, &mut tracer.stack) };
            }
        }
        if shape.has_weak_fields() {
            tracer.weak_holders.insert(object);
        }
    }

    /// Follows edges until there are none, or `is_enough` says so of their number.
    #[inline(always)]
    pub(super) unsafe fn drain(&self, tracer: &mut Tracer, is_enough: impl Fn(usize) -> bool) {
        let (mut edges, mut pointers) = ([Edge(0); QUEUE], [None; QUEUE]);
        let (mut head, mut tail, mut owed) = (0usize, 0usize, 0);
        let (epoch, cards, starts) = (tracer.epoch, self.tables.cards(tracer.epoch), &self.tables.space.starts);
        loop {
            while tail - head < QUEUE && (tail < owed || !is_enough(tail)) {
                // SAFETY: the contract of this block.
                unsafe {
                    if let Some(edge) = tracer.stack.pop() {
                        tracer.shared_depth = tracer.shared_depth.min(tracer.stack.len());
                        if let Some(ahead) = tracer.stack.get(tracer.stack.len().wrapping_sub(QUEUE)) {
                            prefetch(ahead.0);
                        }
                        let seen = self.refs.load(edge.0 & !Edge::SHARED);
                        let Some(seen) = seen.filter(|seen| epoch.is_stale(seen.address())) else { continue };
                        prefetch(seen.address());
                        prefetch(seen.address() + CACHE_LINE / 2);
                        prefetch(std::ptr::from_ref(starts.at_unchecked(seen.address())).addr());
                        (edges[tail % QUEUE], pointers[tail % QUEUE]) = (edge, Some(Coloured(seen)));
                        tail += 1;
                    } else if head != tail || !self.take_from_backlog(tracer) {
                        break;
                    }
                }
            }
            let (Edge(slot), Some(seen)) = (edges[head % QUEUE], pointers[head % QUEUE].take()) else { break };
            head += 1;
            // SAFETY: the contract of this block.
            unsafe {
                let depth = tracer.stack.len();
                let good = self.reach(tracer, seen.object());
                let found = tracer.stack.len() - depth;
                if found > 2 * QUEUE && tail < LONGEST_TURN {
                    // An array comes next and is finished in this turn, while its slots need no compare-and-swap.
                    tracer.stack.splice(depth..depth, (head..tail).map(|index| edges[index % QUEUE]));
                    (pointers, tail, owed) = ([None; QUEUE], head, head + found);
                }
                // A young slot's card is dirtied too: that is cheaper than asking, and does no harm.
                if Colours::is_young(good.colour()) {
                    cards.at_unchecked(slot).store(DIRTY, Relaxed);
                }
                if slot & Edge::SHARED == 0 {
                    self.refs.store(slot, good.0);
                } else {
                    tracer.heals.push(Heal(slot & !Edge::SHARED, seen, good));
                }
            }
        }
        tracer.progress.edges += tail;
    }

    /// Lines up the stale slots of one chunk of an object that was put off. Says whether there were any.
    #[inline(never)]
    unsafe fn take_from_backlog(&self, tracer: &mut Tracer) -> bool {
        // SAFETY: the contract of this block.
        unsafe {
            let chunk = tracer.backlog.next_chunk::<R>(&self.tables.shared().types).unwrap_or_default();
            Edge::gather(self.refs, tracer.epoch, chunk, true, &mut tracer.stack);
        }
        !tracer.stack.is_empty()
    }

    /// Lets other threads find what was reached in a turn that has ended. This needs no baton, but the trace stays open.
    pub(super) unsafe fn publish(&self, heals: &mut Vec<Heal>) {
        self.invite_race();
        self.tables.shared().reached(Step::Publishing);
        for Heal(slot, seen, good) in heals.drain(..) {
            // SAFETY: the contract of this block. If the slot has changed, it is good.
            unsafe { self.refs.replace(slot, seen.0, Some(good.0)) };
        }
    }
}

impl<R: SharedRefs> Healer for Core<R> {
    fn heal(&self, slots: &StaleSlots<'_>) {
        self.invite_race();
        self.tables.shared().reached(Step::Healing);
        let tracer = &mut *self.tracer.take();
        // SAFETY: the target of a slot that is still stale is condemned, and is not freed while the baton is held.
        slots.resolve(|object| unsafe {
            if !tracer.is_open {
                return self.survivor(tracer.epoch, object).map(Coloured::object);
            }
            if !slots.keeps_alive() {
                return Some(self.settle(tracer, object));
            }
            let depth = tracer.stack.len();
            let good = self.reach(tracer, object);
            let found = tracer.stack.len() - depth;
            if found != 0 && slots.count() == 1 {
                self.drain(tracer, |edges| edges >= found.max(BURST));
            }
            tracer.end_turn();
            self.publish(&mut tracer.heals);
            self.invite_race();
            Some(good.object())
        });
    }
}
