//! A whole run: compiling, the start, and the calls of `main`.

use std::panic::resume_unwind;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tollgate_runtime::Mutator;

use super::{Argument, Engine, EngineKind, Layout, Machine, RunError};
use crate::limits::with_tree_stack;
use crate::tree::FunctionId;

/// Whose initialisers run.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Initialising {
    #[default]
    All,
    /// An archive stands in for the others.
    Plain,
    /// For a dump.
    Archived,
}

/// How long the parts of a run took. One that did not end is zero or missing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Timings {
    /// The engine's preparation of the checked program.
    pub compile: Duration,
    /// From then up to `main`: literals and the initialisers of globals.
    pub init: Duration,
    /// Each call of `main`, its threads included.
    pub mains: Vec<Duration>,
}

/// A program that has ended.
#[non_exhaustive]
pub struct Run {
    /// Its heap and globals, as it left them.
    pub machine: Arc<Machine>,
    /// How it ended.
    pub result: Result<(), RunError>,
    /// How long it took.
    pub timings: Timings,
    /// What [`layout`](Self::layout) answers for, whatever is put into the public fields.
    finished: Option<Arc<Machine>>,
}

impl Run {
    /// Where the program's globals are, unless it failed: its threads may then still be using them.
    pub fn layout(&self) -> Option<&Layout> {
        self.finished.as_deref().map(Machine::layout)
    }
}

impl Machine {
    /// Compiles the program, initialises its globals, calls `main` `repeat` times, and flushes the output.
    ///
    /// It returns as soon as any thread traps. The others print nothing more, but in an engine that cannot unwind they
    /// stay until the process exits.
    pub fn run(self, engine: &EngineKind, arguments: &[i64], repeat: usize) -> Run {
        let machine = Arc::new_cyclic(|this| Self { this: this.clone(), ..self });
        let timings = Arc::default();
        let result = machine.compile_and_run(engine, arguments, repeat, &timings);
        let flushed = machine.output.flush().map_err(RunError::Output);
        let timings = timings.lock().clone();
        Run { finished: result.is_ok().then(|| machine.clone()), machine, result: result.and(flushed), timings }
    }

    fn compile_and_run(
        &self,
        engine: &EngineKind,
        arguments: &[i64],
        repeat: usize,
        timings: &Arc<Mutex<Timings>>,
    ) -> Result<(), RunError> {
        let (wanted, given) = (self.program.functions[self.program.main].arity, arguments.len());
        if wanted != given {
            return Err(RunError::Arguments { wanted, given });
        }
        let is_archive_used = self.start_loading()?;
        // Compilation does not wait for the verdict. It hopes for the best, and is done again if that was wrong.
        *self.initialising.lock() = if self.loading.is_some() { Initialising::Plain } else { Initialising::All };
        let mut compiled = self.compile(engine, &mut timings.lock().compile)?;
        if !is_archive_used() && self.loading.is_some() {
            *self.initialising.lock() = Initialising::All;
            self.unused_engine.get_or_init(|| compiled);
            compiled = self.compile(engine, &mut timings.lock().compile)?;
        }
        self.engine.get_or_init(|| compiled);

        let (arguments, timings) =
            (arguments.iter().copied().map(Argument::Scalar).collect::<Vec<_>>(), timings.clone());
        self.run_thread(move |machine, mutator| machine.main_thread(mutator, &arguments, repeat, &timings))
    }

    /// Runs the archived initialisers alone, and gives the archive of what they built.
    ///
    /// # Errors
    /// If one traps, or builds more than an archive can hold.
    pub fn dump(self, engine: &EngineKind) -> Result<Vec<u8>, RunError> {
        let initialising = Mutex::new(Initialising::Archived);
        let machine = Arc::new_cyclic(|this| Self { this: this.clone(), loading: None, initialising, ..self });
        let compiled = machine.compile(engine, &mut Duration::default())?;
        machine.engine.get_or_init(|| compiled);
        let (sender, archive) = mpsc::channel();
        machine.run_thread(move |machine, mutator| {
            if machine.initialise(mutator) {
                machine.ending.set(Ok(machine.dump_globals(mutator).map(|bytes| _ = sender.send(bytes))));
            }
        })?;
        Ok(archive.recv().expect("the run ended well"))
    }

    /// The initialisers that an engine must prepare, in the order in which they run.
    pub fn initialisers(&self) -> impl Iterator<Item = FunctionId> {
        let initialising = *self.initialising.lock();
        let those = move |archived, only| {
            let are_run = initialising == only || initialising == Initialising::All;
            self.program.globals.values().filter(move |global| are_run && global.archived == archived)
        };
        those(true, Initialising::Archived)
            .chain(those(false, Initialising::Plain))
            .filter_map(|global| global.initialiser)
    }

    fn compile(&self, engine: &EngineKind, time: &mut Duration) -> Result<Box<dyn Engine>, RunError> {
        let start = Instant::now();
        let compile = || {
            self.give_way_to_loader();
            (engine.compile)(self)
        };
        let compiled = self.heap.timed("compile", || with_tree_stack(compile)).map_err(RunError::NoThread)??;
        *time += start.elapsed();
        Ok(compiled)
    }

    /// Runs `body` as the program's first thread, and waits until the program has ended.
    fn run_thread(&self, body: impl FnOnce(&Self, &mut Mutator) + Send + 'static) -> Result<(), RunError> {
        let thread = self.start_thread(body).map_err(RunError::NoThread)?;
        self.ending.wait().unwrap_or_else(|panic| resume_unwind(panic))?;
        thread.join().unwrap_or_else(|panic| resume_unwind(panic));
        Ok(())
    }

    /// Does all that comes before `main`, and says whether the program goes on.
    fn initialise(&self, mutator: &mut Mutator) -> bool {
        let program = self.program();
        let mut steps = || {
            // The raw phase ends first, since it is quickest where its strings are the first with their bytes.
            self.adopt_archive(mutator)?;
            self.layout.intern_literals(program, mutator)?;
            for initialiser in self.initialisers().take_while(|_| !self.has_ended()) {
                self.engine().call(self, mutator, initialiser, Vec::new());
            }
            if self.has_ended() { Ok(()) } else { self.finish_loading(mutator) }
        };
        if let Err(kind) = steps() {
            self.report(kind, [(program.main, program.functions[program.main].pos)]);
        }
        !self.has_ended()
    }

    fn main_thread(&self, mutator: &mut Mutator, arguments: &[Argument], repeat: usize, timings: &Mutex<Timings>) {
        let (program, start) = (self.program(), Instant::now());
        if !self.heap.timed("initialise", || self.initialise(mutator)) {
            return;
        }
        timings.lock().init = start.elapsed();
        for _ in 0..repeat {
            let start = Instant::now();
            self.heap.timed("main", || {
                self.engine().call(self, mutator, program.main, arguments.to_vec());
                self.join_all(mutator);
            });
            if self.has_ended() {
                return;
            }
            timings.lock().mains.push(start.elapsed());
        }
        self.ending.set(Ok(Ok(())));
    }
}
