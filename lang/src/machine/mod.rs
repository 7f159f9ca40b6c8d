//! What every engine shares at run time: the heap, globals, output, threads and traps.

mod archive;
mod engine;
mod layout;
mod output;
mod probes;
mod run;
mod stop;
mod threads;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

pub use archive::ArchiveReport;
pub use engine::EngineKind;
pub(crate) use engine::{Argument, Engine};
pub use layout::{Cell, Layout};
pub use output::Output;
pub(crate) use output::{Line, Stream};
use parking_lot::Mutex;
pub use probes::{Probes, Symbol};
pub use run::{Run, Timings};
pub use stop::{RunError, Trap, TrapKind};
use tollgate_runtime::{Heap, HeapConfig};

use self::archive::Loading;
use self::run::Initialising;
use self::stop::Ending;
use self::threads::Threads;
use crate::Checked;
use crate::tree::Program;

/// A program and all of its state.
///
/// From when an engine first sees it, it stays at one address for as long as any of the program's threads lives.
pub struct Machine {
    /// First, so that code goes before the heap and the cells that it refers to.
    engine: OnceLock<Box<dyn Engine>>,
    /// Compiled for an archive that was then refused. The heap has its stack maps, so its code stays where it is.
    unused_engine: OnceLock<Box<dyn Engine>>,
    this: Weak<Self>,
    loading: Option<Loading>,
    initialising: Mutex<Initialising>,
    program: Arc<Checked>,
    heap: Heap,
    layout: Layout,
    output: Output,
    threads: Threads,
    ending: Ending,
    probes: Probes,
    epoch: Instant,
}

impl Machine {
    /// Makes a heap for `program` and defines its types there. Nothing runs yet.
    ///
    /// # Errors
    /// If the heap cannot be made, or cannot hold the program's types.
    pub fn new(program: Arc<Checked>, config: &HeapConfig, output: Output) -> Result<Self, RunError> {
        let heap = Heap::new(config)?;
        let layout = Layout::new(&program, &heap)?;
        let (engine, unused_engine, this, loading, initialising, threads, ending) = Default::default();
        Ok(Self {
            engine,
            unused_engine,
            this,
            loading,
            initialising,
            program,
            heap,
            layout,
            output,
            threads,
            ending,
            probes: Probes::default(),
            epoch: Instant::now(),
        })
    }

    /// Chooses what to tell about the code that is compiled from now on.
    pub fn set_probes(&mut self, probes: Probes) {
        self.probes = probes;
    }

    pub(crate) fn probes(&self) -> &Probes {
        &self.probes
    }

    /// The program.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The heap.
    pub fn heap(&self) -> &Heap {
        &self.heap
    }

    /// Where the program's fields, elements, globals and literals are.
    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The built-in `now`.
    pub(crate) fn now(&self) -> i64 {
        self.epoch.elapsed().as_nanos() as i64
    }

    fn engine(&self) -> &dyn Engine {
        self.engine.get().expect("the program is running").as_ref()
    }
}
