//! Barrier sets for [`tollgate_barrier_ir`], and what their code needs around it on x86_64 and aarch64.
//!
//! - [`none`], [`card`], [`satb`] and [`load`] are the sets. Each has a Rust twin, on the traits in [`host`].
//! - [`ThreadContext`] and [`BumpRuntime`] give inline allocation and polls, with slow paths made by a [`Linker`].
//! - [`CodeMap`] finds the references in a thread's generated frames, and [`HandlerMap`] unwinds them.
//! - [`aot`] does the linking for code that is compiled ahead of time.

pub mod aot;
mod back_off;
pub mod card;
mod context;
mod error;
mod frames;
pub mod host;
mod jit;
mod linker;
#[cfg(feature = "listing")]
pub mod listing;
pub mod load;
pub mod none;
mod runtime;
pub mod satb;
mod stack_maps;
#[doc(hidden)]
pub mod sync;
mod target;
mod trampolines;
mod unwind;

pub use context::{BARRIER_WORDS, Helper, STUB_WORDS, ThreadContext};
pub use cranelift_jit;
pub use cranelift_module;
#[cfg(feature = "object")]
pub use cranelift_object;
pub use error::Error;
pub use frames::{Entry, Frame, Frames};
pub use jit::{MachineCode, jit_entry, jit_module};
pub use linker::{Linker, ModuleLinker};
pub use runtime::BumpRuntime;
pub use stack_maps::{CodeMap, StackRoot};
pub use target::Target;
pub use tollgate_barrier_ir as ir;
pub use unwind::HandlerMap;
