//! Building a set of objects whose references lead only to each other and to objects that are already built.
//!
//! This is what the [raw](super::raw) and the [careful](super::careful) way have in common.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use tollgate_backends::host::ObjectRef;
use tollgate_backends::sync::fence;

use super::plan::{MOST_ROOMS, Plan};
use super::planner::plan;
use super::start::Work;
use super::zones::Claim;
use crate::format::Numbers;
use crate::share::Dealer;
use crate::{Heap, LoadError};

const ROOMS_PER_THREAD: usize = 16;
/// Enough for the heap to overlap its cache misses, and few enough that no thread sleeps while another has its table.
pub(super) const STRINGS_AT_ONCE: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Raw,
    Careful,
}

pub(super) struct Built {
    pub phase: Phase,
    pub objects: usize,
    pub bytes: usize,
    /// By the stubs.
    pub stores: usize,
}

/// The caller has a claim on the objects, so no other thread builds them.
pub(super) struct Builder<'a, H: Heap> {
    pub heap: &'a H,
    pub work: &'a Work<H>,
    pub plan: Plan<'a>,
}

/// A string that has its bytes, and has yet to be interned.
#[derive(Clone, Copy)]
pub(super) struct ArchivedString {
    pub number: u32,
    pub object: ObjectRef,
}

/// The least and the greatest stored bits of the strings that won over archived ones in the raw phase.
pub(super) struct Winners(AtomicU64, AtomicU64);

impl Winners {
    pub fn none() -> Self {
        Self(u64::MAX.into(), 0.into())
    }

    pub fn bits(&self) -> RangeInclusive<u64> {
        self.0.load(Relaxed)..=self.1.load(Relaxed)
    }
}

impl<'a, H: Heap> Builder<'a, H> {
    /// This may be a safepoint.
    pub fn new(
        heap: &'a H,
        thread: &mut H::Thread,
        claim: &'a Claim<H>,
        ranges: &[Numbers],
    ) -> Result<Self, LoadError> {
        // Outside the raw phase, each room must have its objects before the next is allocated.
        let (work, run_bytes, most_rooms) =
            (&*claim.work, heap.model().run_bytes, if claim.is_raw { MOST_ROOMS } else { 1 });
        // Planning reads only the file, and may be long.
        let plan =
            heap.blocking(thread, || plan(work.archive.objects(), &work.placements, ranges, run_bytes, most_rooms));
        Ok(Self { heap, work, plan: plan.map_err(|_| LoadError::OutOfMemory)? })
    }

    pub fn bytes(&self) -> usize {
        self.plan.sizes.iter().sum()
    }

    /// Interns strings. An equal one that is already there takes a string's place in the table. Gives how many lost theirs.
    pub fn intern(&self, thread: &H::Thread, strings: &[ArchivedString]) -> usize {
        let mut losers = 0;
        for strings in strings.chunks(2 * STRINGS_AT_ONCE) {
            let mut canonical: Vec<ObjectRef> = strings.iter().map(|string| string.object).collect();
            fence(Release);
            // SAFETY: each was verified to be of a string type, and is whole.
            unsafe { self.heap.intern(thread, &mut canonical) };
            let table = self.work.table.view(thread);
            for (loser, winner) in strings.iter().zip(canonical).filter(|(string, winner)| string.object != *winner) {
                table.set(loser.number, Some(winner));
                self.work.winners.0.fetch_min(table.bits(winner), Relaxed);
                self.work.winners.1.fetch_max(table.bits(winner), Relaxed);
                losers += 1;
            }
        }
        losers
    }

    /// Runs a pass on each of some threads, with the indices of the bands that fall to it.
    pub fn share<T: Send>(
        &self,
        thread: &mut H::Thread,
        pass: impl Fn(&mut H::Thread, &mut dyn Iterator<Item = usize>) -> T + Sync,
    ) -> Vec<T> {
        let (bands, rooms) = (self.plan.bands.len(), self.plan.sizes.len());
        let dealer =
            Dealer::new(bands, (ROOMS_PER_THREAD * bands).div_ceil(rooms.max(1)).max(1), self.work.options.threads);
        let run = |thread: &mut H::Thread| pass(thread, &mut dealer.stretches().flatten());
        dealer.with_helpers(
            || run(&mut self.heap.attach()),
            |join| [run(thread)].into_iter().chain(self.heap.blocking(thread, join)).collect(),
        )
    }

    pub fn built(&self, phase: Phase, stores: usize) -> Built {
        // Whoever gets one of these objects through a race must see all of it.
        fence(Release);
        Built { phase, objects: self.plan.object_count(), bytes: self.bytes(), stores }
    }
}
