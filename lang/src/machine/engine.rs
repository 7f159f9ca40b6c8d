//! What an engine supplies.

use tollgate_runtime::{Handle, Mutator, Ref};

use super::{Machine, RunError};
use crate::tree::FunctionId;

/// An entry of [`ENGINES`](crate::ENGINES).
#[derive(Clone, Copy, Debug)]
pub struct EngineKind {
    /// What `--engine` calls it.
    pub name: &'static str,
    /// Prepares the machine's program. It is called on a stack that fits a walk of the tree, with no mutator attached.
    pub(crate) compile: fn(&Machine) -> Result<Box<dyn Engine>, RunError>,
}

/// A program that is ready to run.
pub(crate) trait Engine: Send + Sync {
    /// Calls a function that has no result, as the outermost of its thread. The mutator has no locals, before or after,
    /// and its context has its stack limit.
    ///
    /// A trap goes to [`Machine::trap`], or to [`Machine::report`] and a return. An engine drops the arguments once it
    /// has read them, since they keep their objects alive.
    fn call(&self, machine: &Machine, mutator: &mut Mutator, function: FunctionId, arguments: Vec<Argument>);

    /// The most bytes of its thread's stack that one call takes.
    fn frame_bytes(&self) -> usize;
}

/// An argument on its way to a thread's first function.
#[derive(Clone, Debug)]
pub(crate) enum Argument {
    /// An `i64`, the bits of an `f64`, or a `bool` as 0 or 1.
    Scalar(i64),
    /// An object, or null.
    Reference(Option<Handle>),
}

impl From<Option<Ref<'_>>> for Argument {
    fn from(object: Option<Ref<'_>>) -> Self {
        Self::Reference(object.map(Handle::new))
    }
}
