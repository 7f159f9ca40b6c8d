//! Ways to look at generated code while it runs. The interpreter generates none, and leaves them unused.

use std::ops::Range;
use std::sync::Arc;

use tollgate_backends::ir::Counters;

/// What a [`Machine`](super::Machine) tells about its generated code. The default is nothing.
#[derive(Default)]
#[non_exhaustive]
pub struct Probes {
    /// Where barriers count themselves. Their positions are [`Pos`](crate::Pos)es.
    pub counters: Option<Arc<Counters>>,
    /// Gets all of the program's code before any of it runs. If it is called again, the earlier code will never run.
    pub on_code: Option<OnCode>,
}

type OnCode = Box<dyn Fn(&[Symbol]) + Send + Sync>;

/// A function or a stub in this process.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Symbol {
    /// Its name.
    pub name: String,
    /// Its addresses.
    pub code: Range<usize>,
}
