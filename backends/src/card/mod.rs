//! The card-table barrier.
//!
//! ```text
//! *slot = new;
//! cards[(array ? slot : holder) >> 9] = DIRTY;
//! ```
//!
//! A young collection must find every old object that refers to a young one without scanning the old space. It
//! scans the objects that start on a dirty card, and the array elements that lie on one.
//!
//! Cards are read and cleaned only at safepoints, and none comes between a store and its mark. So the two need
//! no fence, and either may come first.

mod emit;
mod host;
mod rules;

pub use emit::{CARD_MARK, CardBarriers};
pub use host::{CardTable, HostCardBarriers};
pub(crate) use rules::{CardRules, exchange_failed};

/// A card covers `1 << CARD_SHIFT` bytes of heap.
pub const CARD_SHIFT: u32 = 9;
/// A card that holds no reference of interest. Fresh memory is clean.
pub const CLEAN: u8 = 0;
/// What the barrier writes.
pub const DIRTY: u8 = 1;
