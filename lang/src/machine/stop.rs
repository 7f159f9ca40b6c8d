//! How a program ends: by itself, or by a trap or an error on any of its threads.

use std::sync::OnceLock;
use std::{fmt, io, thread};

use parking_lot::Mutex;
use tollgate_runtime::archive::DumpError;
use tollgate_runtime::{HeapError, OutOfBounds, OutOfMemory, TypeError};

use super::Machine;
use crate::source::{Pos, abridged};
use crate::tree::FunctionId;

/// How many calls a backtrace shows.
const BACKTRACE_CALLS: usize = 24;
/// How much of a function's name it shows.
const NAME_BYTES: usize = 100;

/// Why a program did not run to its end.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// It trapped.
    #[error(transparent)]
    Trap(#[from] Trap),
    /// `main` has another number of parameters.
    #[error("`main` takes {wanted} argument{}, not {given}", if *.wanted == 1 { "" } else { "s" })]
    Arguments {
        /// How many it has.
        wanted: usize,
        /// How many arguments there were.
        given: usize,
    },
    /// The heap could not be made.
    #[error(transparent)]
    Heap(#[from] HeapError),
    /// The heap cannot hold one of the program's types.
    #[error(transparent)]
    Type(#[from] TypeError),
    /// The engine could not prepare the program.
    #[error("cannot compile the program: {0}")]
    Compile(Box<dyn std::error::Error + Send + Sync>),
    /// A thread that the program needs before it starts could not be made.
    #[error("cannot start a thread: {0}")]
    NoThread(io::Error),
    /// Its archived globals could not be dumped.
    #[error(transparent)]
    Dump(#[from] DumpError),
    /// What it printed could not be written.
    #[error("cannot write the program's output: {0}")]
    Output(io::Error),
}

/// What a program did wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum TrapKind {
    /// It followed null.
    #[error("null reference")]
    NullReference,
    /// An index or a range lay outside its array or string.
    #[error("index out of bounds")]
    IndexOutOfBounds,
    /// The right side of `/` or `%` was zero.
    #[error("division by zero")]
    DivisionByZero,
    /// It asked for an array of negative length.
    #[error("negative array length")]
    NegativeArrayLength,
    /// The argument of `assert` was false.
    #[error("assertion failed")]
    AssertionFailed,
    /// It joined itself, or a number that no `spawn` gave.
    #[error("bad thread handle")]
    BadThreadHandle,
    /// There was no room for an object or a thread.
    #[error("out of memory")]
    OutOfMemory,
    /// Its calls nested too deep.
    #[error("stack overflow")]
    StackOverflow,
}

impl From<OutOfMemory> for TrapKind {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

impl From<OutOfBounds> for TrapKind {
    fn from(_: OutOfBounds) -> Self {
        Self::IndexOutOfBounds
    }
}

/// A trap and where it happened. It displays as the whole report.
#[derive(Debug, thiserror::Error)]
pub struct Trap {
    /// What went wrong.
    pub kind: TrapKind,
    /// The innermost calls, each as its function and place.
    calls: Vec<String>,
    omitted: usize,
}

impl fmt::Display for Trap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "trap: {}", self.kind)?;
        self.calls.iter().try_for_each(|call| write!(f, "\n  at {call}"))?;
        if self.omitted > 0 { write!(f, "\n  ... and {} more", self.omitted) } else { Ok(()) }
    }
}

/// How a program ended, or the panic that ended it.
type Outcome = thread::Result<Result<(), RunError>>;

/// The first outcome that any thread sets.
#[derive(Default)]
pub(super) struct Ending(OnceLock<Mutex<Option<Outcome>>>);

impl Ending {
    pub fn set(&self, outcome: Outcome) {
        self.0.get_or_init(|| Mutex::new(Some(outcome)));
    }

    pub fn wait(&self) -> Outcome {
        self.0.wait().lock().take().expect("a machine runs once")
    }
}

impl Machine {
    /// Ends the program with a trap: nothing more is printed, and [`Machine::run`] returns.
    ///
    /// `backtrace` has the trap's own place first, and then that of each call that led there.
    pub(crate) fn report(&self, kind: TrapKind, backtrace: impl IntoIterator<Item = (FunctionId, Pos)>) {
        let mut backtrace = backtrace.into_iter();
        let describe = |(function, pos): (FunctionId, Pos)| {
            let name = abridged(&self.program.functions[function].name, NAME_BYTES);
            format!("{name} ({})", self.program.source.locate(pos))
        };
        let calls = backtrace.by_ref().take(BACKTRACE_CALLS).map(describe).collect();
        self.ending.set(Ok(Err(Trap { kind, calls, omitted: backtrace.count() }.into())));
    }

    /// [`report`](Self::report), for code that cannot unwind.
    ///
    /// The thread then sleeps until the process exits. It reaches no safepoint, so its frames need no stack maps.
    pub(crate) fn trap(&self, kind: TrapKind, backtrace: impl IntoIterator<Item = (FunctionId, Pos)>) -> ! {
        self.report(kind, backtrace);
        loop {
            thread::park();
        }
    }

    /// Whether the program has ended. An engine that can unwind should then do so.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.ending.0.get().is_some()
    }
}
