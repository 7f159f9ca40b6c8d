//! One cycle: its pause, and the rest on the collector's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Relaxed, Release};

use tollgate_backends::host::ObjectRef;
use tollgate_backends::sync::yield_now;

use super::pacing::Outcome;
use super::pool::Cycle;
use super::tables::{Epoch, Scope};
use super::tracer::{Edge, LONGEST_TURN, Progress};
use super::{Core, LoadCollector};
use crate::generational::{Found, scan_cards, take_dirty_cards};
use crate::memory::REGION_BYTES;
use crate::steps::Step;
use crate::threads::World;
use crate::trace::SharedRefs;
use crate::{EventKind, Mutator};

/// The collector's thread follows so many edges before it gives way: each change of hands costs some cache misses.
const SHORTEST_TURN: usize = 32;
/// Cards are scanned until they have given so many edges.
const CARD_EDGES: usize = 128;
/// How many regions are swept under one hold of the pool's lock.
const SWEEP_STEP: usize = 32;

impl<R: SharedRefs> LoadCollector<R> {
    /// Starts a cycle, unless another pause comes first. None is running.
    pub(super) fn try_start_cycle(&self, _mutator: &mut Mutator, scope: Scope) {
        let core = &*self.core;
        core.pool.lock().plan(&core.tables, scope);
        // SAFETY: the mutator is borrowed mutably, so it is running and holds no `Ref`.
        let Some(world) = (unsafe { core.tables.shared().try_stop_world() }) else { return };
        self.verify_heap(&world, "before a cycle");
        self.flip(&world, scope);
        self.verify_roots(&world);
        // Waking a thread takes longer than the pause.
        drop(world);
        core.cycle_started.notify_one();
    }

    fn flip(&self, world: &World<'_>, scope: Scope) {
        let core = &*self.core;
        let tracer = &mut *core.tracer.take();
        let (epoch, used_bytes) = {
            let mut pool = core.pool.lock();
            core.is_cycling.store(true, Relaxed);
            (pool.condemn(scope), pool.regions.used_bytes())
        };
        tracer.open(epoch, scope);
        world.shared.reached(Step::Flipping);
        let is_condemned = |object: ObjectRef| scope == Scope::Whole || !core.tables.fate(object.address()).is_old();
        // SAFETY: the world is stopped, each root is met once, and each thread keeps the collector alive and in place.
        unsafe {
            for thread in world.threads() {
                thread.context.set_buffer(0..0);
                self.barriers.arm(&thread.context, epoch.colours, core.tables.card_table(epoch));
            }
            let roots =
                world.visit_roots(|root| if is_condemned(root) { core.reach(tracer, root).object() } else { root });
            tracer.progress.edges += roots;
            tracer.end_turn();
        }
        // The cycle cannot end while this thread has the tracer.
        world.began_cycle(used_bytes);
    }
}

impl<R: SharedRefs> Core<R> {
    /// The collector's thread.
    pub(super) fn serve(&self) {
        loop {
            let mut pool = self.pool.lock();
            self.cycle_started.wait_while(&mut pool, |pool| pool.started.is_none() && !pool.is_closed);
            let Some(cycle) = pool.started.take() else { return };
            drop(pool);
            // The program's threads would wait for this one for ever.
            catch_unwind(AssertUnwindSafe(|| self.run(&cycle))).unwrap_or_else(|_| std::process::abort());
        }
    }

    fn run(&self, cycle: &Cycle) {
        let (shared, &Cycle { epoch, scope, .. }) = (self.tables.shared(), cycle);
        let linger = || {
            if shared.config.stress {
                yield_now();
            }
        };
        let mut outcome = Outcome::default();
        // SAFETY: this is the collector's thread, and the steps are in their order.
        unsafe {
            linger();
            (outcome.progress, outcome.cards) =
                shared.events.timed(EventKind::Concurrent, "trace", || self.trace(cycle));
            linger();
            let start = shared.events.now();
            shared.reached(Step::ClearingWeakFields);
            self.clear_weak_fields(epoch);
            shared.reached(Step::ClearingInterned);
            self.clear_interned(epoch, scope);
            // A thread that holds the baton may have seen a slot before it was cleared.
            drop(self.tracer.take_last());
            shared.events.report_since(start, EventKind::Concurrent, "clear weak references");
            linger();
            let start = shared.events.now();
            for (age, regions) in cycle.condemned.iter().enumerate() {
                for step in regions.chunks(SWEEP_STEP) {
                    self.pool.lock().sweep(&self.tables, step, &mut outcome.ages[age]);
                    shared.reached(Step::Sweeping);
                }
            }
            shared.events.report_since(start, EventKind::Concurrent, "sweep");
        }
        let mut stats = shared.stats.lock();
        stats.collections += 1;
        stats.concurrent_cycles += u64::from(scope == Scope::Whole);
        stats.objects_moved += outcome.progress.objects_moved;
        stats.stall += self.tracer.reset_waited();
        drop(stats);
        let name = if scope == Scope::Whole { "whole cycle" } else { "young cycle" };
        shared.events.report_cycle(name, || self.pool.lock().regions.used_bytes());

        shared.reached(Step::EndingCycle);
        let mut pool = self.pool.lock();
        pool.end_cycle(cycle, &outcome);
        self.is_cycling.store(false, Release);
        drop(pool);
        shared.threads.interrupt_all();
        self.cycle_ended.notify_all();
    }

    /// Runs the trace to its end. Gives what it did, and the number of dirty cards.
    unsafe fn trace(&self, cycle: &Cycle) -> (Progress, usize) {
        let mut cards = DirtyCards::default();
        // A whole cycle finds what they stand for by itself.
        let scanned = if cycle.scope == Scope::Young { cycle.used.clone() } else { 0..0 };
        let mut regions = scanned.step_by(REGION_BYTES).filter(|&region| self.tables.fate(region).is_old());
        let (mut heals, mut has_cards) = (Vec::new(), true);
        loop {
            self.tables.shared().reached(Step::Tracing);
            let mut guard = self.tracer.take_last();
            let tracer = &mut *guard;
            tracer.add_shared_edges(&mut cards.edges);
            cards.weak_holders.drain(..).for_each(|holder| tracer.weak_holders.insert(holder));
            // SAFETY: the trace is open, and only this thread closes it.
            unsafe {
                if !has_cards && !tracer.has_work() {
                    self.close(tracer);
                    return (tracer.progress, cards.count);
                }
                self.drain(tracer, |edges| {
                    edges >= SHORTEST_TURN && (edges >= LONGEST_TURN || self.tracer.is_wanted())
                });
                tracer.end_turn();
                std::mem::swap(&mut heals, &mut tracer.heals);
                let (traced, has_work) = (tracer.progress.bytes, tracer.has_work());
                drop(guard);
                self.publish(&mut heals);
                cycle.traced.store(traced, Relaxed);
                if has_cards && !has_work {
                    has_cards = self.scan_some_cards(cycle.epoch, &mut regions, &mut cards);
                }
            }
        }
    }

    /// Cleans the earlier cards of old regions until they have given some work. Says whether regions may be left.
    unsafe fn scan_some_cards(
        &self,
        epoch: Epoch,
        regions: &mut impl Iterator<Item = usize>,
        cards: &mut DirtyCards,
    ) -> bool {
        while cards.edges.len() + cards.weak_holders.len() < CARD_EDGES {
            let Some(region) = regions.next() else { return false };
            // SAFETY: no barrier marks these cards, and the objects on them stay where they are in a young cycle.
            unsafe {
                if take_dirty_cards(self.tables.earlier_cards(epoch), region, &mut cards.addresses) {
                    self.tables.space.note_starts(region);
                }
                scan_cards::<R>(&self.tables.space, &cards.addresses, &mut |found| match found {
                    Found::Strong(slots) => Edge::gather(self.refs, epoch, slots, true, &mut cards.edges),
                    Found::WeakHolder(holder) => cards.weak_holders.push(holder),
                });
            }
            cards.count += cards.addresses.drain(..).len();
        }
        true
    }
}

/// What the scan of the cards has found and not yet handed to the tracer.
#[derive(Default)]
struct DirtyCards {
    addresses: Vec<usize>,
    edges: Vec<Edge>,
    weak_holders: Vec<ObjectRef>,
    count: usize,
}
