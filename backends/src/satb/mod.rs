//! The snapshot-at-the-beginning barriers, on top of the [card mark](crate::card).
//!
//! ```text
//! if thread.log != 0 {                // marking; this changes only at safepoints
//!     let old = *slot;
//!     if old != null {
//!         *thread.log++ = old;
//!         if thread.log == thread.log_end { flush() }
//!     }
//! }
//! *slot = new;
//! mark the card;
//! ```
//!
//! Marking must reach whatever was reachable when it began. Without the log, a thread could copy the only
//! reference to `x` into an object that is already scanned, and erase the original before the marker came to it.
//!
//! - Two threads that race for one slot may both log the same value, and neither the other's. That is enough:
//!   only what the slot held at the snapshot matters, and whoever overwrites that has read it. So no fence is needed.
//! - An atomic update logs what it replaced, afterwards. No safepoint comes between, so marking cannot end there.
//! - A weak or phantom slot is no part of the snapshot. Overwriting it logs nothing, and reading it logs the
//!   result, which the thread is about to hold strongly.

mod emit;
mod host;
mod log;
mod rules;

pub use emit::{KEEP_ALIVE, LOG_OLD, SatbBarriers};
pub use host::HostSatbBarriers;
pub use log::Log;
use tollgate_barrier_ir::{Decorators, Strength};

/// Whether the slot's old value may be part of the snapshot.
#[inline]
fn may_be_strong(decorators: Decorators) -> bool {
    matches!(decorators.strength, Strength::Strong | Strength::Unknown)
}
