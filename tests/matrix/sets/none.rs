//! No barriers: nothing but the access happens.

use tollgate_backends::Linker;
use tollgate_backends::host::HostBarrierSet;
use tollgate_backends::ir::BarrierSet;
use tollgate_backends::none::{HostNoBarriers, NoBarriers};
use tollgate_matrix::{Case, Effects, Heap, Subject, Trace};

pub struct NoSet;

// SAFETY: the set touches only the mock heap and what this file owns.
unsafe impl Subject for NoSet {
    type Phase = ();
    const PHASES: &'static [()] = &[()];

    fn barriers(_heap: &Heap, _linker: &mut dyn Linker) -> impl BarrierSet + 'static {
        NoBarriers
    }

    fn twin(heap: &Heap) -> impl HostBarrierSet {
        HostNoBarriers(heap.width.encoding())
    }

    fn effects((): (), _case: &Case, _trace: &Trace) -> Effects {
        Effects::default()
    }
}
