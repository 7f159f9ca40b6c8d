//! The concurrent generational collector, on the load barrier.
//!
//! A cycle condemns the young objects or all of them, and makes one pass over those that are reachable. It copies the
//! ones in sparse regions, marks the others where they are, and heals every slot on the way.
//!
//! ```text
//! pause    flip the colours, swap the cards, reach the roots' targets         cycle.rs, on a thread that allocates
//! trace    heal the stale slots of what was reached, and of dirty old cards   tracer/, on the collector's thread
//! clear    heal or clear stale weak fields and interned strings               weak.rs
//! sweep    free each condemned region in which nothing stayed                 pool.rs
//! ```
//!
//! # Invariants
//! 1. **To-space.** After the pause a thread has only objects that are new or were reached, at their final addresses.
//! 2. **Colour.** A reachable slot is stale just if its target is condemned and the slot is not yet healed. A good
//!    one has the colour of its target's region. When a cycle ends none is stale, so nothing outlives it: there are no
//!    forwarding tables, and a region is reused at once.
//! 3. **Cards.** A slot of an old object with a start bit that holds a good young pointer is on a dirty card of the
//!    table that threads now mark, or in a struct that starts on one. The other table is clean when a cycle ends.
//! 4. **One tracer.** Marks, forwarding words and the work list change only under the [`Baton`]. So the trace is over
//!    when the list is empty, with no handshake: whoever comes later reads the slot again and finds it good, or weak.
//! 5. **Privacy.** An object that was reached since the baton was taken is known to no other thread, so its slots are
//!    healed by plain stores. Any other slot is healed by a compare-and-swap, once the turn is over.
//!
//! Locks are taken in the order intern table, baton, pool. None is held across a safepoint.

mod allocate;
mod baton;
mod compact;
mod cycle;
mod pacing;
mod packing;
mod pool;
mod tables;
mod tracer;
mod verify;
mod weak;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use tollgate_backends::host::{HostBarrierSet, ObjectRef};
use tollgate_backends::ir::BarrierSet;
use tollgate_backends::load::{Colours, HostLoadBarriers, LoadBarriers};
use tollgate_backends::sync::{AtomicBool, Builder, Condvar, JoinHandle, Mutex, yield_now};
use tollgate_backends::{Linker, ThreadContext};

use self::baton::Baton;
use self::pool::Pool;
use self::tables::Tables;
use self::tracer::Tracer;
use self::verify::Verifier;
use crate::collector::{Collector, Grant};
use crate::generational::Compactor;
use crate::heap::Shared;
use crate::trace::{Based, Direct, SharedRefs, Wide, slots};
use crate::{Encoding, HeapError, Mutator, OutOfMemory};

/// What the program's threads share with the collector's. `R` reads a pointer with its colour.
struct Core<R> {
    refs: R,
    tables: Tables,
    tracer: Baton<Tracer>,
    pool: Mutex<Pool>,
    /// From a flip until the end of its cycle. It changes under the pool's lock.
    is_cycling: AtomicBool,
    cycle_started: Condvar,
    cycle_ended: Condvar,
    /// Under stress, how many times a thread has come to a place where races hide.
    races_passed: Option<AtomicUsize>,
}

impl<R> Core<R> {
    /// Under stress, now and then lets another thread go first. The period is prime, so each place gets its turn.
    #[inline]
    fn invite_race(&self) {
        if self.races_passed.as_ref().is_some_and(|passed| passed.fetch_add(1, Relaxed) % 127 == 0) {
            yield_now();
        }
    }
}

struct LoadCollector<R> {
    core: Arc<Core<R>>,
    barriers: HostLoadBarriers,
    compactor: Mutex<Compactor>,
    verifier: Option<Verifier>,
    thread: Option<JoinHandle<()>>,
}

pub(crate) fn create(shared: Arc<Shared>) -> Result<Box<dyn Collector>, HeapError> {
    match shared.arena.encoding {
        Encoding::Wide => create_with(Wide, shared),
        Encoding::Narrow { base: 0, .. } => create_with(Direct, shared),
        Encoding::Narrow { base, .. } => create_with(Based(base), shared),
    }
}

fn create_with<R: SharedRefs + 'static>(refs: R, shared: Arc<Shared>) -> Result<Box<dyn Collector>, HeapError> {
    let (heap, encoding) = (shared.arena.range(), shared.arena.encoding);
    let verifier = shared.config.verify.then(|| Verifier::new(heap.clone())).transpose()?;
    let core = Arc::new(Core {
        refs,
        tracer: Baton::new(Tracer::new(heap.clone())?),
        pool: Mutex::new(Pool::new(heap, shared.config.stress)),
        races_passed: shared.config.stress.then(AtomicUsize::default),
        tables: Tables::new(shared)?,
        is_cycling: AtomicBool::new(false),
        cycle_started: Condvar::new(),
        cycle_ended: Condvar::new(),
    });
    let compactor = Mutex::new(Compactor::new(&core.tables.space)?);
    let barriers = HostLoadBarriers { encoding, tagging: None, colours: core.tables.colours, healer: core.clone() };
    let worker = Arc::clone(&core);
    let thread = Builder::new().name("collector".into()).spawn(move || worker.serve()).map_err(HeapError::Thread)?;
    Ok(Box::new(LoadCollector { core, barriers, compactor, verifier, thread: Some(thread) }))
}

impl<R> Drop for LoadCollector<R> {
    fn drop(&mut self) {
        self.core.pool.lock().is_closed = true;
        self.core.cycle_started.notify_one();
        // A panic on that thread ends the process, so there is none to report.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl<R: SharedRefs> Collector for LoadCollector<R> {
    fn host_barriers(&self) -> &dyn HostBarrierSet {
        &self.barriers
    }

    fn barrier_set(&self, linker: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, tollgate_backends::Error> {
        Ok(Box::new(LoadBarriers::new(linker, &self.barriers)?))
    }

    fn allocate(&self, mutator: &mut Mutator, bytes: usize) -> Result<Grant, OutOfMemory> {
        Ok(self.claim(mutator, bytes)?.grant(&mutator.thread().context))
    }

    fn allocate_lasting(&self, bytes: usize) -> Option<Grant> {
        self.core.pool.lock().claim_lasting(&self.core.tables, bytes)
    }

    fn lasting_budget(&self) -> usize {
        self.core.pool.lock().regions.lasting_budget()
    }

    fn collect(&self, mutator: &mut Mutator) {
        self.await_whole_cycle(mutator);
    }

    fn is_young(&self, object: ObjectRef) -> bool {
        Colours::is_young(self.core.tables.colour_at(object.address()))
    }

    fn make_up_for_elided_barriers(&self, object: ObjectRef, bytes: usize) {
        // Only a cycle while it was being zeroed makes a new object old.
        if !self.is_young(object) {
            let epoch = self.core.pool.lock().epoch;
            self.core.tables.dirty_cards(epoch, slots(object, 0..bytes));
        }
    }

    fn thread_polled(&self, thread: &ThreadContext) {
        if !self.core.is_cycling.load(Acquire) {
            // SAFETY: the thread is at a safepoint, and no flip can come before its next.
            unsafe { HostLoadBarriers::rest(thread) }
        }
    }

    fn thread_attached(&self, thread: &ThreadContext) {
        let epoch = self.core.pool.lock().epoch;
        // SAFETY: the thread has made no access, and it keeps the collector alive and in place.
        unsafe { self.barriers.arm(thread, epoch.colours, self.core.tables.card_table(epoch)) };
        self.thread_polled(thread);
    }

    #[cfg(test)]
    fn await_rest(&self) {
        self.core.cycle_ended.wait_while(&mut self.core.pool.lock(), |_| self.core.is_cycling.load(Relaxed));
    }
}
