//! Each case on references, through a set's Rust twin.

use std::sync::atomic::AtomicU64;

use tollgate_backends::host::{HostBarrierSet, ObjectRef, Slot, Word};
use tollgate_backends::ir::{Kind, Location};

use crate::case::{Case, Input, Operation};
use crate::heap::{CLONE_BYTES, Heap, first_slot};

fn slot(heap: &Heap, case: &Case, holder: ObjectRef, index: usize) -> Slot {
    let offset = first_slot(case) + index * heap.width.slot_bytes(case);
    let slot = match case.location {
        Location::Field => Slot::field(holder, offset),
        Location::Element => Slot::element(holder, offset),
        // SAFETY: a root is an aligned word of the heap's memory.
        Location::Root => Slot::root(unsafe { AtomicU64::from_ptr(holder.pointer(offset)) }),
    };
    if case.kind == Kind::MaybeRef { slot.maybe_ref() } else { slot }
}

pub fn run(twin: &impl HostBarrierSet, heap: &Heap, holder: usize, case: &Case, input: &Input) -> u64 {
    let (thread, how, holder) = (&heap.context, case.how, ObjectRef::from_address(holder).unwrap());
    let (count, expected, new) = (input.count, Word(input.expected), Word(input.new));
    let [at, from] = [input.index, input.from].map(|index| slot(heap, case, holder, index));
    // SAFETY: the thread is this one, the slots are in the heap, and the values are of their kind.
    unsafe {
        match case.operation {
            Operation::Load => return twin.load_at(thread, at, how).0,
            Operation::Store => twin.store_at(thread, at, new, how),
            Operation::StoreNull => twin.store_at(thread, at, Word::NULL, how),
            Operation::CmpxchgVal => {
                return twin.atomic_cmpxchg_at(thread, at, expected, new, how).unwrap_or_else(|old| old).0;
            }
            Operation::CmpxchgBool => return twin.atomic_cmpxchg_at(thread, at, expected, new, how).is_ok().into(),
            Operation::Xchg => return twin.atomic_xchg_at(thread, at, new, how).0,
            Operation::Add => unreachable!("references are not added"),
            Operation::Copy => twin.array_copy(thread, from, at, count, how),
            Operation::Fill => twin.array_fill(thread, at, count, new, how),
            Operation::Clone => {
                let clone = thread.bump(CLONE_BYTES).unwrap();
                let to = slot(heap, case, clone, input.index);
                if case.is_range() {
                    twin.array_copy(thread, at, to, count, how.uninitialised());
                } else {
                    twin.store_at(thread, to, twin.load_at(thread, at, how), how.uninitialised());
                }
                return Word::from(clone).0;
            }
        }
    }
    0
}
