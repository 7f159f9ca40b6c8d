//! No barriers: for a collector that stops the world and traces everything, or never collects.

use crate::host::{Encoding, HostBarrierSet};

/// The twin of the set with no barriers.
#[derive(Clone, Copy, Debug)]
pub struct HostNoBarriers(pub Encoding);

impl HostBarrierSet for HostNoBarriers {
    #[inline]
    fn encoding(&self) -> Encoding {
        self.0
    }
}
