//! Where the heap goes.
//!
//! ```text
//! | card table | regions ... | slack |
//! ```
//!
//! The lower the heap, the less generated code does: under 4 GB a 32-bit reference is the address itself, under 32 GB
//! it needs only a shift, and a card table under 2 GB is a displacement in the store that marks it.

use std::io;
use std::ops::Range;

use tollgate_backends::card::CARD_SHIFT;

use super::pioneer::Pioneer;
use super::{HUGE_PAGE, Mapping, REGION_BYTES};
use crate::collector::Pointers;
use crate::{Encoding, HeapConfig};

/// The distance between the addresses that are tried, and the first of them.
const STEP: usize = 64 << 20;
const UNSHIFTED_REACH: usize = 1 << 32;
const SHIFTED_REACH: usize = HeapConfig::MAX_NARROW_LIMIT;

/// The heap's addresses. A few words past the last object can be read, so that copies may round their size up.
pub(crate) struct Arena {
    /// It is dropped first.
    pioneer: Pioneer,
    mapping: Mapping,
    range: Range<usize>,
    pub encoding: Encoding,
}

impl Arena {
    pub fn reserve(config: &HeapConfig, pointers: Pointers) -> io::Result<Self> {
        let (is_narrow, reach) = (config.is_narrow(pointers), pointers.narrow_reach());
        let mut bytes = config.limit.next_multiple_of(REGION_BYTES);
        if is_narrow {
            // A based reference of zero is null, so the base lies a region below the heap.
            bytes = bytes.min(reach - REGION_BYTES);
        }
        let card_bytes = (bytes >> CARD_SHIFT) + 1;
        let mapping = map_low(config.lowest_address, card_bytes + HUGE_PAGE + bytes + REGION_BYTES)?;
        let start = (mapping.start() + card_bytes).next_multiple_of(HUGE_PAGE);
        mapping.use_huge_pages(start);

        let shift = (reach / UNSHIFTED_REACH).ilog2() as u8;
        let encoding = match start + bytes {
            _ if !is_narrow => Encoding::Wide,
            ..=UNSHIFTED_REACH => Encoding::Narrow { base: 0, shift: 0 },
            end if end <= reach => Encoding::Narrow { base: 0, shift },
            _ => Encoding::Narrow { base: start - REGION_BYTES, shift },
        };
        Ok(Self { pioneer: Pioneer::start(start..start + bytes), mapping, range: start..start + bytes, encoding })
    }

    /// Zeroed memory for the card table, which starts a page.
    pub fn cards(&self) -> usize {
        self.mapping.start()
    }

    /// Tells of addresses that are about to be used for the first time. Those after them will probably follow.
    pub fn will_touch(&self, range: Range<usize>) {
        self.pioneer.follow(range);
    }

    /// Where objects may be.
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }
}

/// Maps `bytes` bytes as low as they fit, from `lowest` up.
fn map_low(lowest: usize, bytes: usize) -> io::Result<Mapping> {
    let first = lowest.clamp(STEP, SHIFTED_REACH).next_multiple_of(STEP);
    for hint in (first..SHIFTED_REACH.saturating_sub(bytes)).step_by(STEP) {
        let mapping = Mapping::near(hint, bytes)?;
        if mapping.start() == hint {
            return Ok(mapping);
        }
    }
    Mapping::near(lowest, bytes)
}
