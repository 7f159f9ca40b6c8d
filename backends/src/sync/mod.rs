//! The locks, atomics and threads of Tollgate's own crates. This is no part of the API.
//!
//! They are the usual ones, unless the feature `model-check` puts loom's in their place. A lock that may be held while
//! another of these is used must be one of these too, since a model's threads take turns on one real thread.

mod helpers;
#[cfg(feature = "model-check")]
pub mod model;

pub use helpers::with_helpers;
#[cfg(not(feature = "model-check"))]
pub use std::{
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, fence},
    thread::{Builder, JoinHandle, yield_now},
};

#[cfg(feature = "model-check")]
pub use model::primitives::*;
#[cfg(not(feature = "model-check"))]
pub use parking_lot::{Condvar, MappedMutexGuard, Mutex, MutexGuard};
