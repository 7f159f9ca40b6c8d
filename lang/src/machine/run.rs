//! A whole run: compiling, the start, and the calls of `main`.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tollgate_runtime::Mutator;

use super::{Argument, EngineKind, Machine, RunError};
use crate::limits::with_tree_stack;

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
        Run { machine, result: result.and(flushed), timings }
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
        let start = Instant::now();
        let engine = with_tree_stack(|| (engine.compile)(self)).map_err(RunError::NoThread)??;
        self.engine.get_or_init(|| engine);
        timings.lock().compile = start.elapsed();

        let (arguments, timings) =
            (arguments.iter().copied().map(Argument::Scalar).collect::<Vec<_>>(), timings.clone());
        let thread =
            self.start_thread(move |machine, mutator| machine.main_thread(mutator, &arguments, repeat, &timings));
        let thread = thread.map_err(RunError::NoThread)?;
        self.ending.wait().unwrap_or_else(|panic| resume_unwind(panic))?;
        thread.join().unwrap_or_else(|panic| resume_unwind(panic));
        Ok(())
    }

    fn main_thread(&self, mutator: &mut Mutator, arguments: &[Argument], repeat: usize, timings: &Mutex<Timings>) {
        let (program, start) = (self.program(), Instant::now());
        if let Err(error) = self.layout.intern_literals(program, mutator) {
            return self.report(error.into(), [(program.main, program.functions[program.main].pos)]);
        }
        for initialiser in program.initialisers() {
            self.engine().call(self, mutator, initialiser, Vec::new());
            if self.has_ended() {
                return;
            }
        }
        timings.lock().init = start.elapsed();
        for _ in 0..repeat {
            let start = Instant::now();
            self.engine().call(self, mutator, program.main, arguments.to_vec());
            self.join_all(mutator);
            if self.has_ended() {
                return;
            }
            timings.lock().mains.push(start.elapsed());
        }
        self.ending.set(Ok(Ok(())));
    }
}
