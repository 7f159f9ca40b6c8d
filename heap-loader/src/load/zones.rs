//! All that the loader's one lock guards: the borders, who is building, the budget and the roots.
//!
//! ```text
//! | done, with all that they reach | the batch being loaded | untouched, or traced |
//! 1                               done                  batch_end
//! ```
//!
//! One batch and one trace may run at once. No batch starts while a tracer runs or waits, so a tracer sees the borders
//! move only when the batch ends, and a batch sees no new traced object in its range.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::build::{Built, Phase};
use super::start::Work;
use super::table::Table;
use super::{RootState, Stats};
use crate::format::{Numbers, Root};
use crate::{Heap, LoadError};

/// The highest number of each of the first two zones.
#[derive(Clone, Copy, Default)]
pub(super) struct Borders {
    pub done: u32,
    pub batch_end: u32,
}

impl Borders {
    pub fn batch(self) -> Numbers {
        self.done + 1..self.batch_end + 1
    }
}

/// The right to build a batch or a trace.
pub(super) struct Claim<H: Heap> {
    pub work: Arc<Work<H>>,
    pub borders: Borders,
    /// The raw phase does not end while there is a claim.
    pub is_raw: bool,
    /// The roots that are ready afterwards.
    roots: Range<usize>,
    is_batch: bool,
}

/// The answer to a request for a claim: none if the caller must wait, and then none if nothing is left to do.
type Attempt<H> = Option<Result<Option<Claim<H>>, LoadError>>;

pub(super) struct Zones<H: Heap> {
    heap: Arc<H>,
    work: Option<Arc<Work<H>>>,
    borders: Borders,
    /// The first root that no batch has finished.
    next_root: usize,
    is_batch_running: bool,
    is_tracing: bool,
    queued_tracers: usize,
    /// What is left of the budget, while the raw phase lasts.
    budget: Option<usize>,
    /// Somebody waits for the raw phase to end, so nothing new may start in it.
    is_ending_raw_phase: bool,
    /// Each root's state, and a scalar's bits.
    roots: Vec<(RootState, Option<u64>)>,
    unloaded: usize,
    failure: Option<LoadError>,
    /// Until then the table keeps every object alive.
    pub is_table_freed: bool,
    pub stats: Stats,
}

impl<H: Heap> Zones<H> {
    pub fn new(heap: Arc<H>, work: Work<H>) -> Self {
        let start = |root: &Root| match root.declared.reference {
            None => (RootState::Ready, Some(root.value)),
            Some(_) => (if root.value == 0 { RootState::Null } else { RootState::Unloaded }, None),
        };
        let roots: Vec<_> = work.archive.catalogue.roots.iter().map(start).collect();
        Self {
            heap,
            work: Some(Arc::new(work)),
            borders: Borders::default(),
            next_root: 0,
            is_batch_running: false,
            is_tracing: false,
            queued_tracers: 0,
            budget: None,
            is_ending_raw_phase: false,
            unloaded: roots.iter().filter(|root| root.0 == RootState::Unloaded).count(),
            roots,
            failure: None,
            is_table_freed: false,
            stats: Stats::default(),
        }
    }

    pub fn root(&self, root: usize) -> (RootState, Option<u64>) {
        self.roots[root]
    }

    pub fn set_root(&mut self, root: usize, state: RootState) {
        self.unloaded -= usize::from(std::mem::replace(&mut self.roots[root].0, state) == RootState::Unloaded);
    }

    /// Whether no root is unloaded, and yet the loader still keeps objects alive that the program may have let go.
    pub fn is_cleaning_up(&self) -> bool {
        self.unloaded == 0 && !self.is_table_freed
    }

    fn is_idle(&self) -> bool {
        !self.is_batch_running && !self.is_tracing
    }

    pub fn begin_raw_phase(&mut self, budget: usize) {
        self.budget = Some(budget);
    }

    /// Says whether the raw phase is over. If not, it will be at a call that finds neither loader running.
    pub fn try_end_raw_phase(&mut self) -> bool {
        if self.is_idle() && self.budget.take().is_some() {
            self.heap.allow_collections();
        }
        self.is_ending_raw_phase = self.budget.is_some();
        !self.is_ending_raw_phase
    }

    /// How to build `bytes` bytes, unless the budget lacks them.
    pub fn spend(&mut self, bytes: usize) -> Option<Phase> {
        let Some(budget) = &mut self.budget else { return Some(Phase::Careful) };
        *budget = budget.checked_sub(bytes)?;
        Some(Phase::Raw)
    }

    pub fn claim_batch(&mut self) -> Attempt<H> {
        if !self.is_idle() || self.queued_tracers > 0 || self.is_ending_raw_phase || self.is_cleaning_up() {
            return None;
        }
        let Some(work) = self.work.clone() else { return Some(self.failure.clone().map_or(Ok(None), Err)) };
        let most_bytes_before = &work.placements.most_bytes_before;
        let (before, waiting) = (most_bytes_before[self.next_root], &most_bytes_before[self.next_root + 1..]);
        let wanted = waiting.partition_point(|through| through - before < work.options.batch_bytes) + 1;
        let budget = self.budget.unwrap_or(usize::MAX);
        let count = wanted.min(waiting.partition_point(|through| through - before <= budget)).max(1);
        let roots = self.next_root..self.next_root + count;
        (self.is_batch_running, self.borders.batch_end) = (true, work.archive.directory.owned(roots.end - 1).end - 1);
        Some(Ok(Some(Claim { work, borders: self.borders, is_raw: self.budget.is_some(), roots, is_batch: true })))
    }

    /// Comes before [`claim_trace`](Self::claim_trace).
    pub fn queue_tracer(&mut self) {
        self.queued_tracers += 1;
    }

    pub fn claim_trace(&mut self, root: usize) -> Attempt<H> {
        let claim = match (&self.failure, &self.work) {
            _ if self.roots[root].0 != RootState::Unloaded => Ok(None),
            (Some(failure), _) => Err(failure.clone()),
            (None, Some(work)) if !self.is_tracing && !self.is_ending_raw_phase => {
                self.is_tracing = true;
                let (work, roots) = (Arc::clone(work), root..root + 1);
                Ok(Some(Claim { work, borders: self.borders, is_raw: self.budget.is_some(), roots, is_batch: false }))
            }
            _ => return None,
        };
        self.queued_tracers -= 1;
        Some(claim)
    }

    pub fn borders_between_batches(&self) -> Option<Borders> {
        (!self.is_batch_running).then_some(self.borders)
    }

    /// Gives up a claim. If its objects were built, this publishes its roots.
    pub fn release(
        &mut self,
        claim: Claim<H>,
        ranges: &[Numbers],
        outcome: &Result<Option<Built>, LoadError>,
        thread: &H::Thread,
        ready: &Table<H>,
    ) {
        match outcome {
            Ok(Some(built)) => self.publish(&claim, built, thread, ready),
            Ok(None) if claim.is_batch => {}
            Ok(None) => claim.work.traced.toggle(ranges),
            Err(error) => self.failure = Some(error.clone()),
        }
        if claim.is_batch {
            (self.is_batch_running, self.borders.batch_end) = (false, self.borders.done);
        } else {
            self.is_tracing = false;
        }
    }

    fn publish(&mut self, claim: &Claim<H>, built: &Built, thread: &H::Thread, ready: &Table<H>) {
        let (table, ready, now) = (claim.work.table.view(thread), ready.view(thread), Instant::now());
        for root in claim.roots.clone() {
            if self.roots[root].0 == RootState::Unloaded {
                ready.set(root as u32, table.get(claim.work.archive.catalogue.roots[root].value as u32));
                self.set_root(root, RootState::Ready);
                self.stats.first_root.get_or_insert(now);
            }
        }
        if claim.is_batch {
            (self.next_root, self.borders.done) = (claim.roots.end, self.borders.batch_end);
        }
        let stats = &mut self.stats;
        *if claim.is_batch { &mut stats.iterated } else { &mut stats.traced } += built.objects;
        *if built.phase == Phase::Raw { &mut stats.raw } else { &mut stats.careful } += built.objects;
        stats.bytes += built.bytes;
        stats.careful_references += built.stores;
        if built.objects > 0 {
            stats.last_object = Some(now);
        }
    }

    /// Once loading has ended, well or badly, allows collections and gives what must be freed.
    pub fn take_finished_work(&mut self) -> Option<Work<H>> {
        let has_ended = self.is_idle() && (self.unloaded == 0 || self.failure.is_some()) && self.try_end_raw_phase();
        self.work.take_if(|_| has_ended).and_then(Arc::into_inner)
    }
}

impl<H: Heap> Drop for Zones<H> {
    fn drop(&mut self) {
        self.try_end_raw_phase();
    }
}
