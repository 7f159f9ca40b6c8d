//! How much room copying would free. Objects of 22 KB leave a third of each region empty however often they move.

use super::pacing::FULLEST_PERCENT;
use crate::memory::REGION_BYTES;

/// Fewer say little, since each cycle leaves its last ones partly filled.
const TELLING_REGIONS: usize = 16;

/// The recent copies, and the regions that they took.
#[derive(Default)]
pub(super) struct Packing {
    pub bytes: usize,
    pub regions: usize,
}

impl Packing {
    /// What emptying regions that hold these live bytes would free, if their objects pack as the recent ones have.
    pub fn gain(&mut self, live: impl Iterator<Item = usize>) -> usize {
        let filled =
            if self.regions < TELLING_REGIONS { REGION_BYTES } else { (self.bytes / self.regions).min(REGION_BYTES) };
        if self.regions >= 2 * TELLING_REGIONS {
            *self = Self { bytes: filled * TELLING_REGIONS, regions: TELLING_REGIONS };
        }
        live.filter(|live| live * 100 < filled * FULLEST_PERCENT).map(|live| filled - live).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_as_full_as_copies_make_one_has_nothing_to_give() {
        let gain = |filled: usize| Packing { bytes: 100 * filled, regions: 100 }.gain([44_000, 22_000].into_iter());
        assert_eq!([gain(44_000), gain(64_000)], [22_000, 62_000]);
    }
}
