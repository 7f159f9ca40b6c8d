//! The collector that never collects: the baseline for the others.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::Linker;
use tollgate_backends::host::HostBarrierSet;
use tollgate_backends::ir::BarrierSet;
use tollgate_backends::none::{HostNoBarriers, NoBarriers};

use crate::collector::{Collector, Grant};
use crate::heap::Shared;
use crate::memory::REGION_BYTES;
use crate::object::object_at;
use crate::{HeapError, Mutator, OutOfMemory};

/// An object above this size leaves the thread's buffer as it is, so that little of a buffer is ever dropped.
const MAX_BUFFERED_BYTES: usize = REGION_BYTES / 16;

struct NoCollector {
    barriers: HostNoBarriers,
    top: AtomicUsize,
    end: usize,
}

pub(crate) fn create(shared: Arc<Shared>) -> Result<Box<dyn Collector>, HeapError> {
    let heap = shared.arena.range();
    Ok(Box::new(NoCollector { barriers: HostNoBarriers(shared.arena.encoding), top: heap.start.into(), end: heap.end }))
}

impl Collector for NoCollector {
    fn host_barriers(&self) -> &dyn HostBarrierSet {
        &self.barriers
    }

    fn barrier_set(&self, _linker: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, tollgate_backends::Error> {
        Ok(Box::new(NoBarriers))
    }

    fn allocate(&self, mutator: &mut Mutator, bytes: usize) -> Result<Grant, OutOfMemory> {
        let buffered = bytes <= MAX_BUFFERED_BYTES;
        let end_from = |top: usize| self.end.min(top + if buffered { REGION_BYTES } else { bytes });
        let start = self.top.fetch_update(Relaxed, Relaxed, |top| (bytes <= self.end - top).then(|| end_from(top)));
        let start = start.map_err(|_| OutOfMemory)?;
        mutator.heap().shared.arena.will_touch(start..end_from(start));
        if buffered {
            mutator.thread().context.set_buffer(start + bytes..end_from(start));
        }
        Ok(Grant { object: object_at(start), zeroed: true })
    }

    fn allocate_lasting(&self, bytes: usize) -> Option<Grant> {
        let start = self.top.fetch_update(Relaxed, Relaxed, |top| (bytes <= self.end - top).then_some(top + bytes));
        Some(Grant { object: object_at(start.ok()?), zeroed: true })
    }

    fn lasting_budget(&self) -> usize {
        self.end - self.top.load(Relaxed)
    }

    fn collect(&self, _mutator: &mut Mutator) {}
}
