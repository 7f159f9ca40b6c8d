//! The self-healing load barrier, on coloured pointers.
//!
//! ```text
//! load:   bits = *slot;
//!         if bits & thread.stale != 0 { heal(slot); bits = *slot }    // the mask is set only at safepoints
//!         value = bits & !7;
//!
//! store:  *slot = new | colours[new >> 16];                           // null stays zero
//!         thread.cards[(array ? slot : holder) >> 9] = DIRTY;
//! ```
//!
//! A collector starts a cycle in a pause: it [flips](Colours) the colours, which makes every pointer to an object
//! that it condemns stale, and it makes the strong roots good. From then on no thread gets hold of a stale pointer.
//! Each one that is loaded goes to the [`Healer`], which marks or moves its target, and the slot is repaired by a
//! compare-and-swap. What follows from that:
//!
//! - A thread has only what the collector has reached, so a store hides nothing from it and needs no log.
//! - A value in a register is a plain address, and an object has one. Identity is equality.
//! - All that is stored is good, so a slot that is good stays good until the next safepoint. An atomic update heals
//!   its slot first, and then never meets a stale colour. A copy heals its source, and then moves bits.
//! - A pointer's colour depends on its target alone, so a young cycle leaves pointers to old objects good.
//!
//! The slow path is given the slot and reads it again. With only the bits, thread A could load a stale pointer to `x`,
//! thread B overwrite the slot, and the collector finish and free `x` before A asked for it.
//!
//! A strong root holds a plain address, and the collector updates it in the pause. A weak or phantom one is coloured,
//! so that it can be cleared afterwards. The collector gives each thread new cards in the pause, so it scans and
//! cleans the old ones while no barrier writes them.

mod colours;
mod emit;
mod heal;
mod host;
mod rules;

pub use colours::{COLOUR_BITS, ColourTable, Colours};
pub use emit::{LOAD_CHECK, LoadBarriers, RANGE_CHECK};
pub use heal::{Healer, StaleSlots};
pub use host::HostLoadBarriers;
use tollgate_barrier_ir::{Decorators, Location, Strength, Treatment};

// The thread's barrier words.
/// The colour bit that makes a pointer stale, or zero.
const STALE_WORD: usize = 0;
/// The biased base of the cards that the thread marks.
const CARDS_WORD: usize = 1;
/// The address of the [`HostLoadBarriers`], for the stub.
const TWIN_WORD: usize = 2;

/// Whether a reference in such a slot has a colour.
fn is_coloured(location: Location, decorators: Decorators) -> bool {
    location != Location::Root || decorators.strength != Strength::Strong
}

/// Whether a load leaves its target unmarked. That of a strong slot is alive anyway.
fn only_peeks(decorators: Decorators) -> bool {
    decorators.treatment == Treatment::NoKeepAlive && decorators.strength != Strength::Strong
}
