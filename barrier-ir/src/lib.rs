//! Garbage-collection barriers for Cranelift.
#![forbid(unsafe_code)]

mod decorators;
mod kind;

pub use cranelift_codegen as codegen;
pub use cranelift_frontend as frontend;
pub use decorators::{AliasClass, Decorators, Location, Motion, Ordering, Strength, Treatment};
pub use kind::{Kind, RefKind, Tagging};
pub use target_lexicon;
mod stack_map;
pub use stack_map::StackMap;
