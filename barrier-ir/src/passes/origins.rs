//! Keeps origins true for the listing.

use crate::Body;
use crate::origin::Origin;

/// Cranelift's optimiser gives what it makes no location, and puts it before its first use. A constant may come
/// from anywhere. Each takes the origin of the instruction that follows it.
pub(crate) fn fill_gaps(body: &mut Body) {
    let mut following = None;
    for inst in body.insts().into_iter().rev() {
        let is_constant = body.func.dfg.inst_args(inst).is_empty() && body.is_pure(inst);
        match (body.known_origin(inst).filter(|_| !is_constant), following) {
            (None, Some(origin)) => body.set_origin(inst, origin),
            (origin, _) => following = origin,
        }
    }
}

pub(crate) fn mark_slow_paths(body: &mut Body) {
    for inst in body.insts() {
        let mut origin = body.origin(inst);
        if body.func.is_effectively_cold(body.block_of(inst)) {
            origin = body.origins.intern(Origin { cold: true, ..body.origins[origin] });
        }
        body.set_origin(inst, origin);
    }
}
