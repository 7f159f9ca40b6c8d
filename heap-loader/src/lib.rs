//! Dumps a program's start-up objects once, and loads them through ordinary allocation under any collector.
//!
//! - [`dump`] turns what some roots reach in a [`Source`] into the bytes of an archive.
//! - An [`Archive`] is such a file, verified whole.
//! - A [`Loader`] builds its objects in a [`Heap`]: in batches, and root by root for a thread that cannot wait.
//!
//! Until collections are allowed an object is one copy and a few raw stores. From then on every reference is written
//! by code that the heap's own barrier set emitted: see [`stub_functions`].

mod archive;
mod cpu;
mod error;
mod format;
mod heap;
mod inspect;
mod load;
mod schema;
mod share;
mod verify;
mod write;

pub use archive::Archive;
pub use error::{DumpError, LoadError, Refusal};
pub use format::{MAX_TYPES, VERSION};
pub use heap::{Heap, Layout, Model};
pub use load::{Loader, Options, RootState, Stats, StubFunction, stub_functions};
pub use schema::{Reference, RootType, Schema, Shape, Type, Value};
pub use tollgate_backends as backends;
pub use write::{Source, dump};
