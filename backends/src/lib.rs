//! Barrier sets and their Rust twins, with what generated code needs around it.

pub mod card;
mod context;
mod frames;
pub mod host;
pub mod none;
mod stack_maps;

pub use context::{BARRIER_WORDS, Helper, STUB_WORDS, ThreadContext};
pub use frames::{Frame, Frames};
pub use stack_maps::{CodeMap, StackRoot};
pub use tollgate_barrier_ir as ir;
