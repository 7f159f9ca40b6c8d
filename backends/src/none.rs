//! No barriers: for a collector that stops the world and traces everything, or never collects.

use tollgate_barrier_ir::{Access, BarrierSet};

use crate::host::{Encoding, HostBarrierSet};

/// The set with no barriers.
#[derive(Clone, Copy, Debug)]
pub struct NoBarriers;

impl BarrierSet for NoBarriers {
    fn range_needs_barriers(&self, _first: &Access) -> bool {
        false
    }
}

/// The twin of the set with no barriers.
#[derive(Clone, Copy, Debug)]
pub struct HostNoBarriers(pub Encoding);

impl HostBarrierSet for HostNoBarriers {
    #[inline]
    fn encoding(&self) -> Encoding {
        self.0
    }
}
