//! Where a thread starts cycles, and waits for them.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::LoadCollector;
use super::tables::Scope;
use crate::generational::Claim;
use crate::memory::REGION_BYTES;
use crate::trace::SharedRefs;
use crate::{Mutator, OutOfMemory};

/// How long a thread that is ahead of the trace waits before it looks again.
const PACE: Duration = Duration::from_micros(100);
/// The first finds the sparse regions, and the second empties them.
const WHOLE_CYCLES: usize = 2;

impl<R: SharedRefs> LoadCollector<R> {
    /// Finds room for `bytes` bytes. No safepoint comes after the claim is made.
    pub(super) fn claim(&self, mutator: &mut Mutator, bytes: usize) -> Result<Claim, OutOfMemory> {
        if bytes > self.core.tables.space.range().len() {
            return Err(OutOfMemory);
        }
        if let Some(claim) = self.claim_at_pace(mutator, bytes) {
            return Ok(claim);
        }
        for _ in 0..WHOLE_CYCLES {
            self.core.pool.lock().wants_run |= bytes > REGION_BYTES;
            self.core.tables.shared().stalled(|| self.await_whole_cycle(mutator));
            let mut pool = self.core.pool.lock();
            if pool.pacing.is_full(bytes) {
                return Err(OutOfMemory);
            }
            if let Some(claim) = pool.claim_spare(&self.core.tables, bytes) {
                return Ok(claim);
            }
        }
        self.compact_and_claim(mutator, bytes)
    }

    /// Gives nothing if the cycles that come by themselves make no room.
    fn claim_at_pace(&self, mutator: &mut Mutator, bytes: usize) -> Option<Claim> {
        let core = &*self.core;
        let mut first_seen = None;
        loop {
            let mut pool = core.pool.lock();
            let is_cycling = core.is_cycling.load(Relaxed);
            // Other threads may take what each cycle frees, so one that has seen two end jumps the queue.
            let is_overdue = pool.cycles_ended >= *first_seen.get_or_insert(pool.cycles_ended) + 2;
            if let Some(scope) = pool.due(bytes).filter(|_| !is_cycling && !is_overdue) {
                drop(pool);
                self.try_start_cycle(mutator, scope);
                continue;
            }
            let may_claim = if is_cycling && !is_overdue { pool.keeps_pace(bytes) } else { pool.can_spare(bytes) };
            let claim = may_claim.then(|| pool.claim(&core.tables, bytes)).flatten();
            if claim.is_some() || !is_cycling || is_overdue {
                return claim;
            }
            drop(pool);
            core.tables.shared().stalled(|| {
                mutator.blocking(|| {
                    let mut pool = core.pool.lock();
                    if core.is_cycling.load(Relaxed) {
                        core.cycle_ended.wait_for(&mut pool, PACE);
                    }
                });
            });
        }
    }

    /// Returns when a whole cycle that started after this call has ended.
    pub(super) fn await_whole_cycle(&self, mutator: &mut Mutator) {
        let core = &*self.core;
        let wanted = core.pool.lock().wholes_started + 1;
        loop {
            let mut pool = core.pool.lock();
            if pool.wholes_ended >= wanted {
                return;
            }
            pool.wants_whole |= pool.wholes_started < wanted;
            let (is_cycling, seen) = (core.is_cycling.load(Relaxed), pool.cycles_ended);
            drop(pool);
            if is_cycling {
                mutator
                    .blocking(|| core.cycle_ended.wait_while(&mut core.pool.lock(), |pool| pool.cycles_ended == seen));
            } else {
                self.try_start_cycle(mutator, Scope::Whole);
            }
        }
    }
}
