//! How often each barrier has run.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use cranelift_codegen::ir::SourceLoc;

/// The counts of the code that is compiled with these in its [`Environment`](crate::Environment::counters).
///
/// They count whatever has a [barrier's role](crate::Role::Barrier), in any set: each macro node, and each piece of code
/// that the set [marks](crate::Emitter::with_role). The code holds their addresses, so it must run in this process, and
/// only while they live. It adds atomically, so counts are exact on any number of threads.
#[derive(Debug, Default)]
pub struct Counters {
    /// By the bits of a position, and a barrier's name. A box stays where it is.
    cells: Mutex<BTreeMap<(u32, &'static str), Box<Cells>>>,
}

type Cells = [AtomicU64; 2];

/// What a cell counts.
#[derive(Clone, Copy)]
pub(crate) enum Counted {
    Execution,
    SlowPath,
}

/// The counts of one sort of barrier at one position, over all the copies that inlining and loops have made of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BarrierCount {
    /// The front end's source location of the access.
    pub position: SourceLoc,
    /// The barrier's name.
    pub name: &'static str,
    /// How many times it ran.
    pub executed: u64,
    /// How many times it left its fast path by a [rare](crate::Likelihood::Rare) branch.
    pub slow_paths: u64,
}

impl Counters {
    /// The counts so far of each barrier that has been compiled, in the order of their positions.
    pub fn read(&self) -> Vec<BarrierCount> {
        let cells = self.cells.lock().unwrap_or_else(PoisonError::into_inner);
        let counts = cells.iter().map(|(&(position, name), cells)| BarrierCount {
            position: SourceLoc::new(position),
            name,
            executed: cells[Counted::Execution as usize].load(Relaxed),
            slow_paths: cells[Counted::SlowPath as usize].load(Relaxed),
        });
        counts.collect()
    }

    pub(crate) fn address(&self, position: SourceLoc, name: &'static str, counted: Counted) -> usize {
        let mut cells = self.cells.lock().unwrap_or_else(PoisonError::into_inner);
        cells.entry((position.bits(), name)).or_default()[counted as usize].as_ptr().expose_provenance()
    }
}
