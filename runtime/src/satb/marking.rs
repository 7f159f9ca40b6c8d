//! Marking the snapshot, in slices that any thread may run.
//!
//! An object that is born later is never scanned, and needs none of its weak fields cleared: whatever a thread can
//! store in it was reachable at the snapshot, or was kept alive when it was read, or is new.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicUsize};

use tollgate_backends::host::ObjectRef;
use tollgate_backends::sync::fence;

use super::Core;
use crate::generational::{LARGE_BYTES, Marker, Scope, Space, fail_verification};
use crate::memory::{Bitmap, REGION_BYTES, REGION_SHIFT, Table};
use crate::object::Shape;
use crate::threads::World;
use crate::trace::{Backlog, ObjectSet, Refs, slots, with_bit_instructions, with_refs};

/// The objects in a slice: some tens of microseconds' worth.
const SLICE: usize = 4096;

/// What marking has found. All of it is zero between cycles.
pub(super) struct Snapshot {
    /// It holds every region of the snapshot.
    pub range: Range<usize>,
    members: Table<AtomicU8, REGION_SHIFT>,
    /// Where the marked objects start.
    pub marks: Bitmap,
    /// The size of the marked objects that start in each region. A large one counts as whole regions.
    pub live: Table<AtomicUsize, REGION_SHIFT>,
}

impl Snapshot {
    pub fn regions(&self) -> impl Iterator<Item = usize> {
        self.range.clone().step_by(REGION_BYTES).filter(|&region| self.members.at(region).load(Relaxed) != 0)
    }

    /// Whether marking, once it is complete, has shown `object` to be dead.
    #[inline]
    fn is_unmarked(&self, object: ObjectRef) -> bool {
        self.members.at(object.address()).load(Relaxed) != 0 && !self.marks.contains(object.address())
    }
}

pub(super) struct Marking {
    pub snapshot: Snapshot,
    is_active: bool,
    stack: Vec<ObjectRef>,
    backlog: Backlog,
    /// Those that had a weak reference to an unmarked object when they were scanned.
    weak_holders: ObjectSet,
    logged: Vec<ObjectRef>,
    /// Spent in this cycle.
    work: usize,
    /// To verify against: the same snapshot, marked within the pause that took it.
    reference: Option<Box<Self>>,
}

struct Slice<'a, R> {
    refs: R,
    snapshot: &'a Snapshot,
    weak_holders: &'a mut ObjectSet,
    budget: usize,
}

impl<R: Refs> Scope for Slice<'_, R> {
    #[inline(always)]
    unsafe fn includes(&self, object: ObjectRef) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.snapshot.members.at_unchecked(object.address()) }.load(Relaxed) != 0
    }

    #[inline(always)]
    unsafe fn note(&mut self, object: ObjectRef, shape: &Shape, mut bytes: usize) {
        if bytes > LARGE_BYTES {
            // It may have been zeroed since the snapshot.
            fence(Acquire);
            bytes = bytes.next_multiple_of(REGION_BYTES);
        }
        // SAFETY: the caller's promise.
        unsafe {
            let live = self.snapshot.live.at_unchecked(object.address());
            live.store(live.load(Relaxed) + bytes, Relaxed);
            if shape.has_weak_fields() && unmarked_weak_slots(self.refs, self.snapshot, object, shape).next().is_some()
            {
                self.weak_holders.insert(object);
            }
        }
    }

    #[inline(always)]
    fn spend(&mut self, work: usize) -> bool {
        self.budget = self.budget.saturating_sub(work);
        self.budget > 0
    }
}

/// # Safety
/// `holder` is an object of this shape for as long as the result is used.
unsafe fn unmarked_weak_slots<R: Refs>(
    refs: R,
    snapshot: &Snapshot,
    holder: ObjectRef,
    shape: &Shape,
) -> impl Iterator<Item = usize> {
    // SAFETY: the caller's promise.
    let is_unmarked =
        move |&slot: &usize| unsafe { refs.load(slot) }.is_some_and(|target| snapshot.is_unmarked(target));
    slots(holder, shape.weak(R::BYTES)).step_by(R::BYTES).filter(is_unmarked)
}

impl Marking {
    pub fn new(space: &Space) -> io::Result<Self> {
        let reference = space.shared.config.verify.then(|| Self::unverified(space).map(Box::new)).transpose()?;
        Ok(Self { reference, ..Self::unverified(space)? })
    }

    fn unverified(space: &Space) -> io::Result<Self> {
        let heap = || space.range();
        Ok(Self {
            snapshot: Snapshot {
                range: heap().start..heap().start,
                members: Table::new(heap())?,
                marks: Bitmap::new(heap())?,
                live: Table::new(heap())?,
            },
            is_active: false,
            stack: Vec::new(),
            backlog: Backlog::new(heap())?,
            weak_holders: ObjectSet::new(heap())?,
            logged: Vec::new(),
            work: 0,
            reference: None,
        })
    }

    pub fn is_active(&self) -> bool {
        self.is_active
    }

    /// Takes the snapshot of a heap with no young object. No old region in `used` gains or loses one until `end`.
    pub fn begin(&mut self, world: &World<'_>, space: &Space, used: Range<usize>) {
        space.old_regions(used.clone()).for_each(|region| self.snapshot.members.at(region).store(1, Relaxed));
        (self.snapshot.range, self.is_active, self.work) = (used.clone(), true, 0);
        world.visit_roots(|object| {
            self.logged.push(object);
            object
        });
        if let Some(reference) = &mut self.reference {
            reference.begin(world, space, used);
            reference.mark(space, usize::MAX);
        }
    }

    /// How much the next slice should do. Under stress there are many, however small the heap, and few more for a large one.
    pub fn slice(&self, space: &Space) -> usize {
        if space.shared.config.stress { 32 + self.work / 8 } else { SLICE }
    }

    /// Takes in what the threads have flushed, and scans up to `budget` objects. Says whether that left nothing to do.
    pub fn advance(&mut self, core: &Core, budget: usize) -> bool {
        if !self.logged.is_empty() {
            self.mark(&core.space, 0);
        }
        core.logs.take_into(&mut self.logged);
        self.work += budget;
        self.mark(&core.space, budget)
    }

    fn mark(&mut self, space: &Space, budget: usize) -> bool {
        with_refs!(space.shared.arena.encoding, |refs| with_bit_instructions(
            #[inline(always)]
            || self.mark_with(refs, space, budget)
        ))
    }

    #[inline(always)]
    fn mark_with(&mut self, refs: impl Refs, space: &Space, budget: usize) -> bool {
        let Self { snapshot, backlog, weak_holders, stack, logged, .. } = self;
        let scope = Slice { refs, snapshot, weak_holders, budget };
        let (types, marks) = (&space.shared.types, &snapshot.marks);
        let mut marker = Marker { refs, types, marks, backlog, stack: std::mem::take(stack), scope };
        // SAFETY: roots, logs and slots hold addresses in the heap, and those in the snapshot are objects that stay put.
        let is_done = unsafe {
            logged.drain(..).for_each(|object| marker.reach(object));
            marker.shed();
            marker.drain()
        };
        *stack = marker.stack;
        is_done
    }

    /// Once marking is complete: clears the weak fields and the interned strings that it did not reach.
    pub fn clear_weak_references(&mut self, world: &World<'_>) {
        let snapshot = &self.snapshot;
        if let Some(reference) = &self.reference
            && let Some(missed) =
                reference.snapshot.marks.addresses(snapshot.range.clone()).find(|&at| !snapshot.marks.contains(at))
        {
            let fault = format!(
                "the object at {missed:#x} was reachable at the snapshot, and is not marked: a store has missed its barrier"
            );
            fail_verification("after marking", &fault);
        }
        with_refs!(world.shared.arena.encoding, |refs| {
            while let Some(holder) = self.weak_holders.pop() {
                // SAFETY: the world is stopped, and the holder is a marked object.
                unsafe {
                    let (_, shape) = world.shared.types.describe(holder);
                    unmarked_weak_slots(refs, snapshot, holder, shape).for_each(|slot| refs.clear(slot));
                }
            }
        });
        world.retain_interned(|string| !snapshot.is_unmarked(string));
    }

    /// Forgets the snapshot, whether or not marking was complete.
    pub fn end(&mut self) {
        let snapshot = &self.snapshot;
        // SAFETY: the tables are this marking's own, which is borrowed mutably.
        unsafe {
            snapshot.marks.clear(snapshot.range.clone());
            snapshot.live.clear(snapshot.range.clone());
            snapshot.members.clear(snapshot.range.clone());
        }
        self.is_active = false;
        self.stack.clear();
        self.logged.clear();
        self.backlog.clear();
        self.weak_holders.clear();
        self.reference.iter_mut().for_each(|reference| reference.end());
    }
}
