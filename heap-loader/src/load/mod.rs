//! Loading: the loader's API, and its two ways of choosing what to build next.

mod build;
mod careful;
mod copy;
mod links;
mod placement;
mod plan;
mod planner;
mod raw;
mod start;
mod stubs;
mod table;
mod tagged;
mod trace;
mod zones;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use build::{Builder, Built, Phase};
pub use stubs::{StubFunction, stub_functions};
use table::Table;
use tollgate_backends::host::ObjectRef;
use tollgate_backends::sync::{Condvar, Mutex};
use zones::{Claim, Zones};

use crate::format::Numbers;
use crate::{Heap, LoadError, Value};

/// How a [`Loader`] divides its work.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The most threads that share a pass, the caller included. The default is one a core, up to eight.
    pub threads: NonZeroUsize,
    /// A batch takes whole roots until it has this many bytes.
    pub batch_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { threads: crate::share::default_threads(), batch_bytes: 64 << 20 }
    }
}

/// How far a root has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RootState {
    /// Some of what it reaches is not built yet.
    Unloaded,
    /// It was null when it was dumped.
    Null,
    /// It can be had at once.
    Ready,
    /// The embedder has no more use for it.
    Cleared,
}

/// What has been loaded so far. Each object is raw or careful, and iterated or traced.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// The bytes of heap that the objects take.
    pub bytes: usize,
    /// Objects built before collections were allowed.
    pub raw: usize,
    /// Objects built afterwards.
    pub careful: usize,
    /// Objects built in batches.
    pub iterated: usize,
    /// Objects built for a root that was wanted early.
    pub traced: usize,
    /// The references that the barrier set's code stored: those of careful objects that are not null.
    pub careful_references: usize,
    /// When the first root that holds an object became ready.
    pub first_root: Option<Instant>,
    /// When the last object so far became ready.
    pub last_object: Option<Instant>,
}

/// Loads one archive into one heap. Threads share it by reference, or by cloning it.
///
/// Every method that takes a thread mutably may be a safepoint, and every wait in it lets collections go on. Once no
/// root is unloaded, the loader gives back its table and unmaps the file. A request that comes meanwhile waits for the
/// table to go, so that a collection after it finds alive only the roots that have not been cleared.
pub struct Loader<H: Heap>(Arc<Shared<H>>);

struct Shared<H: Heap> {
    heap: Arc<H>,
    /// The objects of the roots that are ready.
    ready: Table<H>,
    /// Never held across a safepoint.
    zones: Mutex<Zones<H>>,
    changed: Condvar,
}

impl<H: Heap> Clone for Loader<H> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<H: Heap> Loader<H> {
    /// The iterative loader: loads batches until no root is unloaded. Give it a thread of its own to stream, and call
    /// it before `main` to be sure that all is loaded. Collections are enabled when it returns.
    pub fn finish(&self, thread: &mut H::Thread) -> Result<(), LoadError> {
        while self.load_batch(thread)? {}
        Ok(())
    }

    /// Loads the next batch of whole roots, and says whether there was one.
    pub fn load_batch(&self, thread: &mut H::Thread) -> Result<bool, LoadError> {
        let shared = &*self.0;
        loop {
            let Some(claim) = shared.wait_for(thread, Zones::claim_batch)? else { return Ok(false) };
            let untraced = claim.work.traced.gaps(claim.borders.batch());
            if shared.build(thread, claim, &untraced)? {
                return Ok(true);
            }
        }
    }

    /// The value of a root, or nothing if it was cleared. An object is good until the thread's next safepoint.
    ///
    /// For an unloaded root this is the tracing loader: it builds what the root reaches, and no more.
    pub fn root(&self, thread: &mut H::Thread, root: usize) -> Result<Option<Value<ObjectRef>>, LoadError> {
        let shared = &*self.0;
        loop {
            let zones = shared.zones.lock();
            if zones.is_cleaning_up() {
                drop(zones);
                shared.wait_for(thread, |zones| zones.is_table_freed.then_some(()));
                continue;
            }
            match zones.root(root) {
                (RootState::Unloaded, _) => drop(zones),
                (RootState::Cleared, _) => return Ok(None),
                (_, Some(bits)) => return Ok(Some(Value::Scalar(bits))),
                (_, None) => return Ok(Some(Value::Reference(shared.ready.view(thread).get(root as u32)))),
            }
            shared.trace(thread, root)?;
        }
    }

    /// How far a root has come.
    pub fn root_state(&self, root: usize) -> RootState {
        self.0.zones.lock().root(root).0
    }

    /// Lets go of a root, loaded or not. The loader never sets it again.
    pub fn clear_root(&self, thread: &mut H::Thread, root: usize) {
        self.0.update(thread, |zones, thread| {
            zones.set_root(root, RootState::Cleared);
            self.0.ready.view(thread).set(root as u32, None);
        });
    }

    /// Ends the raw phase, once neither loader is running. Call it before the program's own code.
    pub fn enable_collections(&self, thread: &mut H::Thread) {
        self.0.heap.blocking(thread, || self.0.enable_collections());
    }

    /// What has been loaded so far.
    pub fn stats(&self) -> Stats {
        self.0.zones.lock().stats
    }
}

impl<H: Heap> Shared<H> {
    /// Waits until `attempt` gives something.
    fn wait_for<T>(&self, thread: &mut H::Thread, mut attempt: impl FnMut(&mut Zones<H>) -> Option<T>) -> T {
        self.heap.blocking(thread, || {
            let mut zones = self.zones.lock();
            loop {
                match attempt(&mut zones) {
                    Some(result) => return result,
                    None => self.changed.wait(&mut zones),
                }
            }
        })
    }

    /// Changes the zones and tells the threads that wait. If that ends the load, it cleans up.
    fn update(&self, thread: &mut H::Thread, change: impl FnOnce(&mut Zones<H>, &H::Thread)) {
        let mut zones = self.zones.lock();
        change(&mut zones, thread);
        let leftovers = zones.take_finished_work();
        drop(zones);
        self.changed.notify_all();
        if let Some(work) = leftovers {
            work.table.free(thread);
            self.zones.lock().is_table_freed = true;
            self.changed.notify_all();
        }
    }

    /// The caller does not hold up collections.
    fn enable_collections(&self) {
        let mut zones = self.zones.lock();
        while !zones.try_end_raw_phase() {
            self.changed.wait(&mut zones);
        }
        self.changed.notify_all();
    }

    /// Builds what a root reaches, unless another thread does or the budget runs out.
    fn trace(&self, thread: &mut H::Thread, root: usize) -> Result<(), LoadError> {
        self.zones.lock().queue_tracer();
        let claim = self.wait_for(thread, |zones| zones.claim_trace(root));
        self.changed.notify_all();
        let Some(mut claim) = claim? else { return Ok(()) };
        let reached = loop {
            // The walk reads only the file, and may be long.
            match self.heap.blocking(thread, || trace::untouched_from(&claim.work, root, claim.borders)) {
                Some(reached) => break reached,
                None => claim.borders = self.wait_for(thread, |zones| zones.borders_between_batches()),
            }
        };
        self.build(thread, claim, &reached).map(drop)
    }

    /// Builds some objects and gives up the claim. If the budget does not cover them, it builds none, enables
    /// collections and says so.
    fn build(&self, thread: &mut H::Thread, claim: Claim<H>, ranges: &[Numbers]) -> Result<bool, LoadError> {
        let outcome: Result<Option<Built>, _> = Builder::new(&*self.heap, thread, &claim, ranges).and_then(|builder| {
            let phase = self.zones.lock().spend(builder.bytes());
            match phase {
                Some(Phase::Raw) => Ok(builder.raw(thread)),
                Some(Phase::Careful) => builder.careful(thread).map(Some),
                None => Ok(None),
            }
        });
        self.update(thread, |zones, thread| zones.release(claim, ranges, &outcome, thread, &self.ready));
        if outcome?.is_some() {
            return Ok(true);
        }
        self.heap.blocking(thread, || self.enable_collections());
        Ok(false)
    }
}
