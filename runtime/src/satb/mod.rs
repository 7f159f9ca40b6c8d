//! The collector that marks beside the program. It shares its young space and its last resort with `card`.
//!
//! A cycle has four steps, and young collections go on throughout:
//!
//! 1. A young pause ends by making the survivors old. The old regions are then the *snapshot*, and all that comes
//!    later counts as live.
//! 2. The worker marks the snapshot, from the roots and from what the threads' barriers log.
//! 3. A pause clears weak references, drops the dead, frees the empty regions and chooses sparse ones.
//! 4. The worker finds the references into those, and each young pause empties one group of them.

mod cycle;
mod logs;
mod marking;
mod remembered;
mod schedule;
mod sweep;
mod worker;

use std::sync::Arc;

use tollgate_backends::card::CardBarriers;
use tollgate_backends::host::{HostBarrierSet, ObjectRef};
use tollgate_backends::ir::BarrierSet;
use tollgate_backends::satb::{HostSatbBarriers, SatbBarriers};
use tollgate_backends::sync::Mutex;
use tollgate_backends::{Linker, ThreadContext};

use self::cycle::Cycle;
use self::logs::Logs;
use self::marking::Marking;
use self::remembered::Remembered;
use self::worker::{Signal, Worker};
use crate::collector::{Collector, Grant};
use crate::generational::Space;
use crate::heap::Shared;
use crate::{HeapError, Mutator, OutOfMemory};

/// What the program's threads and the worker share. Locks are taken in the order of the fields, and none is held
/// across a safepoint but for the pause of its holder.
struct Core {
    space: Space,
    cycle: Mutex<Cycle>,
    /// A young pause leaves this to the worker: it neither moves the snapshot nor reads its marks.
    marking: Mutex<Marking>,
    /// A pause holds this while there are groups to evacuate, since the worker reads the old space's tables under it.
    remembered: Mutex<Remembered>,
    logs: Logs,
    signal: Signal,
}

struct SatbCollector {
    barriers: HostSatbBarriers,
    core: Arc<Core>,
    _worker: Worker,
}

pub(crate) fn create(shared: Arc<Shared>) -> Result<Box<dyn Collector>, HeapError> {
    let space = Space::new(shared)?;
    let barriers = HostSatbBarriers { cards: space.host_barriers(), tagging: None, flush: logs::flush };
    let core = Arc::new(Core {
        cycle: Mutex::new(Cycle::new(&space)?),
        marking: Mutex::new(Marking::new(&space)?),
        remembered: Mutex::new(Remembered::new(&space)?),
        logs: Logs::default(),
        signal: Signal::default(),
        space,
    });
    Ok(Box::new(SatbCollector {
        barriers,
        _worker: Worker::spawn(Arc::clone(&core)).map_err(HeapError::Thread)?,
        core,
    }))
}

impl Collector for SatbCollector {
    fn host_barriers(&self) -> &dyn HostBarrierSet {
        &self.barriers
    }

    fn barrier_set(&self, linker: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, tollgate_backends::Error> {
        let cards = CardBarriers::new(linker, self.barriers.cards.cards);
        Ok(Box::new(SatbBarriers::new(linker, cards, self.barriers.flush)?))
    }

    fn allocate(&self, mutator: &mut Mutator, bytes: usize) -> Result<Grant, OutOfMemory> {
        let core = &*self.core;
        if bytes > core.space.range().len() {
            return Err(OutOfMemory);
        }
        let mut last_hope = None;
        let claim = loop {
            if let Some(claim) = core.cycle.lock().claim(&core.space, bytes) {
                break claim;
            }
            // SAFETY: the mutator is borrowed mutably, so it is running and holds no `Ref`.
            let Some(world) = (unsafe { core.space.shared.try_stop_world() }) else { continue };
            // The claim is made within the pause, so that no other thread can take the room first.
            if let Some(claim) = core.cycle.lock().collect_and_claim(&world, core, bytes, &mut last_hope)? {
                break claim;
            }
            drop(world);
            core.space.shared.stalled(|| mutator.blocking(|| core.signal.wait_for_progress()));
        };
        Ok(claim.grant(&mutator.thread().context))
    }

    fn allocate_lasting(&self, bytes: usize) -> Option<Grant> {
        self.core.cycle.lock().regions().take_lasting(&self.core.space, bytes)
    }

    fn lasting_budget(&self) -> usize {
        self.core.cycle.lock().regions().lasting_budget()
    }

    fn collect(&self, _mutator: &mut Mutator) {
        // SAFETY: as in `allocate`.
        let world = unsafe { self.core.space.shared.stop_world_in_turn() };
        self.core.cycle.lock().collect_all(&world, &self.core);
    }

    fn is_young(&self, object: ObjectRef) -> bool {
        self.core.space.use_at(object.address()).is_young()
    }

    fn make_up_for_elided_barriers(&self, object: ObjectRef, bytes: usize) {
        // Its slots hold null, so there is nothing to log.
        self.core.space.dirty_if_old(object, bytes);
    }

    fn thread_attached(&self, thread: &ThreadContext) {
        self.core.join_logging(thread);
    }

    fn thread_detaching(&self, thread: &ThreadContext) {
        self.core.leave_logging(thread);
    }

    #[cfg(test)]
    fn await_rest(&self) {
        self.core.signal.await_rest();
    }
}
