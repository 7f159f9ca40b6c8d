//! A heap of regions with a young space, for collectors whose barrier marks cards.
//!
//! A young region holds objects end to end, up to a zero word. In old regions a bitmap says where objects start, so
//! there are no fillers, dead objects need no sweeping, and an object may span regions.

mod card_scan;
mod compact;
mod generations;
mod mark;
mod pacing;
mod regions;
mod scavenge;
mod space;
mod verify;
mod young;

pub(crate) use card_scan::{Found, scan_cards, take_dirty_cards};
pub(crate) use compact::Compactor;
pub(crate) use generations::Generations;
pub(crate) use mark::{Marker, Scope};
pub(crate) use pacing::{Kind, Pacing};
pub(crate) use regions::Regions;
pub(crate) use space::{Space, Use};
pub(crate) use verify::fail_verification;
pub(crate) use young::{Claim, LARGE_BYTES};
