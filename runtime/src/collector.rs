//! What a collector does for the rest of the runtime, and the one list of collectors.

use std::sync::Arc;

use tollgate_backends::host::{HostBarrierSet, ObjectRef};
use tollgate_backends::ir::BarrierSet;
use tollgate_backends::{Linker, ThreadContext};

use crate::heap::Shared;
use crate::{HeapError, Mutator, OutOfMemory};

/// Makes a collector. One that has threads of its own gives them the `Arc`, and joins them when it is dropped.
type Create = fn(Arc<Shared>) -> Result<Box<dyn Collector>, HeapError>;

/// What a collector needs of the bits of a reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pointers {
    Plain,
    /// The bits that alignment leaves free are its own, so a 32-bit reference is never shifted.
    Coloured,
}

const COLLECTORS: &[(&str, Create, Pointers)] = &[
    ("none", crate::none::create, Pointers::Plain),
    ("card", crate::card::create, Pointers::Plain),
    ("satb", crate::satb::create, Pointers::Plain),
    ("load", crate::load::create, Pointers::Coloured),
];

pub(crate) const DEFAULT: &str = "card";

/// The names that [`HeapConfig::collector`](crate::HeapConfig::collector) may have.
pub fn collector_names() -> impl Iterator<Item = &'static str> {
    COLLECTORS.iter().map(|&(name, ..)| name)
}

pub(crate) fn find(name: &str) -> Result<(Create, Pointers), HeapError> {
    let found = COLLECTORS.iter().find(|&&(known, ..)| known == name);
    found.map(|&(_, create, pointers)| (create, pointers)).ok_or_else(|| HeapError::UnknownCollector(name.to_owned()))
}

/// Room for one object. It gets its header before the next safepoint.
pub(crate) struct Grant {
    pub object: ObjectRef,
    /// If not, the mutator zeroes it, and lets safepoints through meanwhile.
    pub zeroed: bool,
}

/// A memory manager and its barriers.
pub(crate) trait Collector: Send + Sync {
    /// The barriers that host code runs.
    fn host_barriers(&self) -> &dyn HostBarrierSet;

    /// The barriers that generated code runs.
    fn barrier_set(&self, linker: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, tollgate_backends::Error>;

    /// Finds `bytes` bytes that the thread's buffer could not give, and may give it a new buffer. It may collect.
    fn allocate(&self, mutator: &mut Mutator, bytes: usize) -> Result<Grant, OutOfMemory>;

    /// Finds room for an archive's objects, which will last, without a collection, a stall or a safepoint; or nothing,
    /// and the loader allocates as usual. For `REGION_BYTES` it is a zeroed region, which is filled from its start
    /// until the next pause; for more it is one object.
    ///
    /// Before the first pause, references to such rooms from each other and from new objects come without barriers.
    fn allocate_lasting(&self, _bytes: usize) -> Option<Grant> {
        None
    }

    /// About how many bytes [`allocate_lasting`](Self::allocate_lasting) can still give: the raw phase's budget.
    fn lasting_budget(&self) -> usize {
        0
    }

    /// Collects the whole heap, and returns when that is done.
    fn collect(&self, mutator: &mut Mutator);

    /// Whether the next young collection may move or free `object`.
    fn is_young(&self, _object: ObjectRef) -> bool {
        false
    }

    /// Runs after the last safepoint of a slow allocation. Stores into the object may come without their barriers.
    fn make_up_for_elided_barriers(&self, _object: ObjectRef, _bytes: usize) {}

    /// Runs on a thread that was interrupted, before it goes on from its safepoint.
    fn thread_polled(&self, _thread: &ThreadContext) {}

    /// Runs on a new thread before its first access. No pause is under way.
    fn thread_attached(&self, _thread: &ThreadContext) {}

    /// Runs on a thread after its last access. No pause is under way.
    fn thread_detaching(&self, _thread: &ThreadContext) {}

    /// Waits until the collector's own thread has nothing to do. The caller is not running.
    #[cfg(test)]
    fn await_rest(&self) {}
}
