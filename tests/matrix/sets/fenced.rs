//! A set that has no 32-bit references, and a fence after each store of a reference.

use tollgate_backends::host::HostBarrierSet;
use tollgate_backends::ir::codegen::ir::{InstBuilder, Value};
use tollgate_backends::ir::{Access, BarrierSet, Emitter, Environment, RefFormat};
use tollgate_backends::none::HostNoBarriers;
use tollgate_backends::{Linker, Target};
use tollgate_matrix::{Case, Effects, Heap, Operation, Subject, Trace};

pub struct Fenced;

impl BarrierSet for Fenced {
    fn check_environment(&self, environment: &Environment) -> Result<(), &'static str> {
        (environment.refs == RefFormat::Wide).then_some(()).ok_or("references must be wide")
    }

    fn store_at_resolved(&self, emit: &mut Emitter<'_>, access: &Access, value: Value) {
        access.raw_store(emit, value);
        if access.is_reference() {
            emit.ins().fence();
        }
    }
}

// SAFETY: the set touches only the mock heap.
unsafe impl Subject for Fenced {
    type Phase = ();
    const PHASES: &'static [()] = &[()];

    fn barriers(_heap: &Heap, _linker: &mut dyn Linker) -> impl BarrierSet + 'static {
        Self
    }

    fn twin(heap: &Heap) -> impl HostBarrierSet {
        HostNoBarriers(heap.width.encoding())
    }

    fn ordering(target: Target, case: &Case, usual: &[&'static str]) -> Vec<&'static str> {
        let fence = if target == Target::X86_64 { "mfence" } else { "dmb" };
        usual.iter().copied().chain((case.operation == Operation::Store).then_some(fence)).collect()
    }

    fn effects((): (), _case: &Case, _trace: &Trace) -> Effects {
        Effects::default()
    }
}
