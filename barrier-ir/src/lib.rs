//! Garbage-collection barriers for Cranelift.
//!
//! A front end says what each heap access means, through a [`Kit`] beside its own `FunctionBuilder`. A
//! [`Compiler`] optimises the function while the accesses are still whole, lets the chosen [`BarrierSet`] turn
//! them into code, and gives back machine code with its [`StackMap`]s.
//!
//! This crate knows no barrier, collector, object layout or calling convention: an [`Environment`] supplies them.
#![forbid(unsafe_code)]

mod analysis;
mod barrier;
mod barrier_set;
mod body;
pub mod checker;
mod compiled;
mod compiler;
mod counters;
mod decorators;
mod edges;
mod emit;
mod environment;
mod error;
mod kind;
mod kit;
mod mod_ref;
mod node;
mod origin;
mod passes;
mod place;
mod stage;

pub use barrier::{Barrier, BarrierKind, BarrierRecord, Fact, Fate, LoopMotion, Reason};
pub use barrier_set::BarrierSet;
pub use body::Body;
pub use compiled::{Compiled, Handler, Span, StackMap};
pub use compiler::{Callees, Compiler, isa_with};
pub use counters::{BarrierCount, Counters};
pub use cranelift_codegen as codegen;
pub use cranelift_frontend as frontend;
pub use decorators::{AliasClass, Decorators, Location, Motion, Ordering, Strength, Treatment};
pub use emit::{Access, AtomicAccess, Emitter, FenceScope, Likelihood, RangeAccess, Values};
pub use environment::{Address, ContextSource, Environment, Poll, RefFormat, Runtime, Stub};
pub use error::Error;
pub use kind::{Kind, RefKind, Tagging};
pub use kit::{Allocation, Contents, Field, Kit};
pub use mod_ref::ModRefBarrierSet;
pub use origin::{OriginId, Role};
pub use place::{Place, Slot};
pub use stage::{BlockText, Stage};
pub use target_lexicon;
