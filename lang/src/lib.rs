//! Tollgate's sample language: a small, statically typed language that drives every kind of heap access.
//!
//! [`check()`] turns a [`Source`] into a typed [`tree::Program`], and a [`machine::Machine`] runs that with one of
//! the [`ENGINES`].

mod archive;
mod check;
mod error;
mod interp;
pub mod jit;
pub mod limits;
pub mod machine;
mod source;
mod syntax;
pub mod tree;

pub use archive::Load;
pub use check::{Checked, check};
pub use error::CompileError;
pub use source::{Location, Pos, Source};

/// The engines. The first is the default.
pub const ENGINES: &[machine::EngineKind] =
    &[jit::ENGINE, machine::EngineKind { name: "interp", compile: interp::compile }];
