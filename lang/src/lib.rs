//! Tollgate's sample language: a small, statically typed language that drives every kind of heap access.
//!
//! [`check()`] turns a [`Source`] into a typed [`tree::Program`].

mod check;
mod error;
pub mod limits;
mod source;
mod syntax;
pub mod tree;

pub use check::check;
pub use error::CompileError;
pub use source::{Location, Pos, Source};
