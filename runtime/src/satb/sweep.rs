//! Acting on the marks: dropping the dead, freeing empty regions and choosing sparse ones to evacuate.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::marking::Snapshot;
use super::remembered::{Group, MAX_GROUPS};
use crate::generational::{Regions, Space, Use};
use crate::memory::REGION_BYTES;
use crate::threads::World;

/// A region with no more live data than this costs next to nothing to evacuate.
const ALMOST_EMPTY_PERCENT: usize = 15;

/// Regions that live objects span, so that they are evacuated together or not at all. Most are a single region.
struct Chain {
    regions: Range<usize>,
    live: usize,
}

impl Chain {
    fn live_percent(&self) -> usize {
        self.live * 100 / self.regions.len()
    }
}

/// The regions of the snapshot that hold something live.
pub(super) struct Census(Vec<Chain>);

/// How much to evacuate.
pub(super) struct Appetite {
    /// The room to gain, if regions that are no fuller than `most_percent` give it.
    pub wanted_bytes: usize,
    pub most_percent: usize,
    /// Regions that are almost empty are taken anyway, if there is this much to gain in all.
    pub worthwhile_bytes: usize,
    /// The most live bytes that one pause may copy.
    pub group_bytes: usize,
}

/// Leaves only the marked objects in the snapshot's regions, and frees those with none. Marking is complete, and weak
/// references to the rest are cleared.
pub(super) fn sweep(_stopped: &World<'_>, space: &Space, regions: &mut Regions, snapshot: &Snapshot) -> Census {
    let mut chains = Vec::<Chain>::new();
    for region in snapshot.regions() {
        let (extent, live) = (region..region + REGION_BYTES, snapshot.live.at(region).load(Relaxed));
        space.forget_dead_overhang(region);
        let is_spanned = space.overhang(region).is_some();
        if live == 0 && !is_spanned {
            // SAFETY: the world is stopped. Only dead objects refer into the region, and they all lose their start bits.
            unsafe { regions.free(space, region) };
            continue;
        }
        for (starts, marks) in space.starts.covering(extent.clone()).iter().zip(snapshot.marks.covering(extent.clone()))
        {
            starts.store(marks.load(Relaxed), Relaxed);
        }
        space.set_use(extent.clone(), Use::Old);
        match chains.last_mut().filter(|_| is_spanned) {
            Some(chain) => (chain.regions.end, chain.live) = (extent.end, chain.live + live),
            None => chains.push(Chain { regions: extent, live }),
        }
    }
    Census(chains)
}

impl Census {
    pub fn live_bytes(&self) -> usize {
        self.0.iter().map(|chain| chain.live.min(chain.regions.len())).sum()
    }

    /// The groups to evacuate, the sparsest first.
    pub fn choose(mut self, appetite: &Appetite) -> Vec<Group> {
        self.0.retain(|chain| chain.live_percent() <= appetite.most_percent && chain.live <= appetite.group_bytes);
        self.0.sort_by_cached_key(Chain::live_percent);
        let (mut groups, mut gained) = (Vec::<Group>::new(), 0);
        for chain in self.0 {
            let needs_group = groups.last().is_none_or(|group| group.live + chain.live > appetite.group_bytes);
            let is_wanted = gained < appetite.wanted_bytes || chain.live_percent() <= ALMOST_EMPTY_PERCENT;
            if !is_wanted || (needs_group && groups.len() == MAX_GROUPS) {
                break;
            }
            if needs_group {
                groups.push(Group::default());
            }
            let group = groups.last_mut().expect("there is a group");
            gained += chain.regions.len().saturating_sub(chain.live);
            group.live += chain.live;
            group.regions.extend(chain.regions.step_by(REGION_BYTES));
        }
        if appetite.wanted_bytes > 0 || gained >= appetite.worthwhile_bytes { groups } else { Vec::new() }
    }
}
