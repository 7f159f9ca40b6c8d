//! The access matrix, with each holder known by the address of its old copy.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::host::{HostBarrierSet, ObjectRef};
use tollgate_backends::ir::BarrierSet;
use tollgate_backends::{Linker, ThreadContext};
use tollgate_matrix::{Case, Effects, Heap, NAN_BOXING, Subject, Trace, matrix};

use crate::barriers::{FORWARD, FROM_BYTES, FROM_START, Forwarding};
use crate::twin::HostForwarding;

/// More than the matrix has.
const BYTES: usize = 128 << 10;

fn from_space() -> usize {
    thread_local!(static MEMORY: Box<[Cell<u64>]> = vec![Cell::new(0); BYTES / 8].into());
    MEMORY.with(|memory| memory.as_ptr().expose_provenance())
}

/// The new copy is there already, so only the pointer is missing.
unsafe fn evacuate(context: &ThreadContext, old: ObjectRef) -> ObjectRef {
    // SAFETY: the matrix runs this, on an object that `reference_to` made.
    unsafe {
        let new = Heap::of(context).holder() + (old.address() - from_space());
        old.pointer::<usize>(FORWARD as usize).write(new);
        ObjectRef::from_address(new).unwrap()
    }
}

unsafe extern "C" fn evacuate_argument(context: &ThreadContext) {
    let old = ObjectRef::from_address(context.stub_argument(0)).unwrap();
    // SAFETY: as above.
    context.set_stub_result(unsafe { evacuate(context, old) }.address());
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    NotCopied,
    Copied,
    /// The code has the new address, unless it has kept the old one from an earlier phase.
    Updated,
}

struct Forwarded;

// SAFETY: the set touches only the mock heap and what this file owns.
unsafe impl Subject for Forwarded {
    type Phase = Phase;
    const PHASES: &'static [Phase] = &[Phase::NotCopied, Phase::Copied, Phase::Updated];

    fn barriers(_heap: &Heap, linker: &mut dyn Linker) -> impl BarrierSet + 'static {
        Forwarding::new(linker, evacuate_argument).unwrap()
    }

    fn twin(heap: &Heap) -> impl HostBarrierSet {
        HostForwarding { encoding: heap.width.encoding(), tagging: NAN_BOXING, evacuate }
    }

    fn enter(heap: &Heap, _phase: Phase) {
        heap.context.barrier_word(FROM_START).store(from_space(), Relaxed);
        heap.context.barrier_word(FROM_BYTES).store(BYTES, Relaxed);
    }

    fn reference_to(heap: &Heap, phase: Phase, object: Range<usize>) -> usize {
        let old = ObjectRef::from_address(from_space() + (object.start - heap.holder())).unwrap();
        // SAFETY: from-space has room for each object at its own offset.
        unsafe {
            if phase == Phase::NotCopied {
                old.pointer::<u8>(0).copy_from(std::ptr::with_exposed_provenance(object.start), object.len());
            } else {
                old.pointer::<u8>(0).write_bytes(0xdb, object.len());
                evacuate(&heap.context, old);
            }
        }
        if phase == Phase::Updated { object.start } else { old.address() }
    }

    fn effects(_phase: Phase, _case: &Case, _trace: &Trace) -> Effects {
        Effects::default()
    }
}

matrix!(forwarded: Forwarded);
