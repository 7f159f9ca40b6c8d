//! [MMTk](https://www.mmtk.io)'s barriers and allocation for code that Tollgate compiles.
//!
//! You write the `VMBinding`, as for any use of MMTk. A [`Collector`] then gives the barrier set that the plan needs,
//! with its Rust twin and its rules for the checker, and binds each [`Thread`], which allocates inline.
//!
//! Both of MMTk's barriers test one *unlog bit* for the whole holder, and differ in where they stand:
//!
//! ```text
//! object barrier (generational plans)        SATB barrier (the concurrent plan)
//!     *slot = new;                               if unlogged(holder) { log(holder) }
//!     if unlogged(holder) { log(holder) }        *slot = new;
//! ```
//!
//! Logging clears the bit, and only a pause sets it. The first barrier remembers the holder, for the next young
//! collection to scan. The second hands the marker all that the holder refers to, so it must precede the store: else
//! a thread could erase the only reference to an object that it still uses, and the marker would never see it.

mod collector;
mod emit;
mod host;
mod rules;
mod thread;

pub use collector::{Binding, Collector, Error};
pub use mmtk;
pub use thread::Thread;
pub use tollgate_backends as backends;

/// Which of MMTk's barriers a plan needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flavour {
    Object,
    Satb,
}
