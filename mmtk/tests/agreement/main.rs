//! Generated code agrees with a real MMTk on where its bits and buffers are, and on when a barrier runs. The Scheme in
//! the repository's `examples` tests whole programs.

mod binding;
mod jit;
mod two_mutators;

use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;

use binding::{FIELD, PAUSES, ROOTS, SCANNED, Vm};
use jit::{Function, new_object};
use tollgate_mmtk::backends::host::{Encoding, HostBarrierSet, ObjectRef, Slot, Word};
use tollgate_mmtk::backends::ir::codegen::ir::{InstBuilder, Value, types::I64};
use tollgate_mmtk::backends::ir::frontend::FunctionBuilder;
use tollgate_mmtk::backends::ir::{Allocation, Decorators, Kind, Kit, Place};
use tollgate_mmtk::backends::{Linker, ThreadContext};
use tollgate_mmtk::mmtk::util::{Address, ObjectReference, VMMutatorThread, VMThread};
use tollgate_mmtk::mmtk::vm::ObjectModel;
use tollgate_mmtk::mmtk::{AllocationSemantics, BarrierSelector, memory_manager};
use tollgate_mmtk::{Collector, Thread};

const PLAIN: Decorators = Decorators::PLAIN;
const AT: i32 = FIELD as i32;
const WITH_BARRIERS: [&str; 4] = ["GenCopy", "GenImmix", "StickyImmix", "ConcurrentImmix"];

/// Runs `test` under each plan. A process has room for one MMTk, so each run is this test again in a new one.
fn under(plans: &[&str], test: fn(&Collector<Vm>, &Thread<Vm>)) {
    const PLAN: &str = "TOLLGATE_TEST_PLAN";
    if let Ok(plan) = std::env::var(PLAN) {
        let (collector, thread) = binding::start(&plan);
        return test(&collector, &thread);
    }
    for plan in plans {
        let mut again = Command::new(std::env::current_exe().unwrap());
        let output = again.args(["--exact", std::thread::current().name().unwrap()]).env(PLAN, plan).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(report.contains("ok. 1 passed"), "under {plan}: {}\n{report}", output.status);
    }
}

fn in_mmtk(object: ObjectRef) -> ObjectReference {
    ObjectReference::from_raw_address(Address::from_mut_ptr(object.pointer::<u8>(0))).unwrap()
}

fn set_unlogged(object: ObjectRef, is_unlogged: bool) {
    Vm::GLOBAL_LOG_BIT_SPEC.store_atomic::<Vm, u8>(in_mmtk(object), is_unlogged.into(), None, SeqCst);
}

fn is_unlogged(object: ObjectRef) -> bool {
    Vm::GLOBAL_LOG_BIT_SPEC.is_unlogged::<Vm>(in_mmtk(object), SeqCst)
}

/// One way to make the null field of the first object refer to the second, whose own field does.
struct Write {
    /// The integer is zero.
    emit: fn(&mut FunctionBuilder<'_>, &mut Kit<'_>, [Value; 3]),
    twin: unsafe fn(&dyn HostBarrierSet, &ThreadContext, Slot, ObjectRef),
}

#[allow(clippy::undocumented_unsafe_blocks, reason = "each twin has the contract of `HostBarrierSet`")]
const WRITES: [Write; 5] = [
    Write {
        emit: |b, kit, [x, y, _]| kit.store_at(b, Place::field(x, AT), Kind::Ref, y, PLAIN),
        twin: |set, thread, slot, y| unsafe { set.store_at(thread, slot, y.into(), PLAIN) },
    },
    Write {
        emit: |b, kit, [x, y, _]| _ = kit.atomic_xchg_at(b, Place::field(x, AT), Kind::Ref, y, PLAIN),
        twin: |set, thread, slot, y| _ = unsafe { set.atomic_xchg_at(thread, slot, y.into(), PLAIN) },
    },
    Write {
        emit: |b, kit, [x, y, _]| {
            let null = b.ins().iconst(I64, 0);
            kit.atomic_cmpxchg_bool_at(b, Place::field(x, AT), Kind::Ref, null, y, PLAIN);
        },
        twin: |set, thread, slot, y| _ = unsafe { set.atomic_cmpxchg_at(thread, slot, Word::NULL, y.into(), PLAIN) },
    },
    Write {
        emit: |b, kit, [x, y, zero]| {
            let one = b.ins().iadd_imm_s(zero, 1);
            kit.array_fill(b, Place::element(x, AT, zero), one, Kind::Ref, y, PLAIN);
        },
        twin: |set, thread, slot, y| unsafe { set.array_fill(thread, slot, 1, y.into(), PLAIN) },
    },
    Write {
        emit: |b, kit, [x, y, zero]| {
            let one = b.ins().iadd_imm_s(zero, 1);
            kit.array_copy(b, Place::element(y, AT, zero), Place::element(x, AT, zero), one, Kind::Ref, PLAIN);
        },
        twin: |set, thread, slot, y| unsafe { set.array_copy(thread, Slot::element(y, FIELD), slot, 1, PLAIN) },
    },
];

/// Objects of three words fall on every bit of a byte. MMTk's slow path shows itself by clearing the bit, and under
/// SATB by scanning the holder, whether or not the bit was set.
#[test]
fn each_write_logs_its_holder_just_when_mmtk_would() {
    under(&WITH_BARRIERS, |collector, thread| {
        let is_satb = collector.mmtk().get_plan().constraints().barrier == BarrierSelector::SATBBarrier;
        let twin = collector.host_barriers(Encoding::Wide, None);
        let mut holders: Vec<_> = (0..32).map(|_| new_object(thread, 24)).collect();
        holders.push(new_object(thread, 1 << 20));
        let target = new_object(thread, 16);
        // SAFETY: every object has this field.
        let replace_field = |object: ObjectRef, value| unsafe { object.pointer::<usize>(FIELD).replace(value) };
        replace_field(target, target.address());

        for write in WRITES {
            let function = Function::new(
                |linker| collector.barrier_set(linker).unwrap(),
                |builder, kit, parameters| {
                    (write.emit)(builder, kit, parameters);
                    parameters[2]
                },
            );
            let generated = |holder| _ = function.call(thread, [holder, target], 0);
            // SAFETY: the thread is ours, and the slot is a reference of a live object.
            let host = |holder| unsafe { (write.twin)(&*twin, thread.context(), Slot::element(holder, FIELD), target) };
            for run in [&generated as &dyn Fn(ObjectRef), &host] {
                for (&holder, was_unlogged) in holders.iter().flat_map(|holder| [(holder, false), (holder, true)]) {
                    holders.iter().for_each(|&other| set_unlogged(other, (other == holder) == was_unlogged));
                    run(holder);
                    assert_eq!(replace_field(holder, 0), target.address());
                    assert!(holders.iter().all(|&other| is_unlogged(other) == (other != holder && !was_unlogged)));
                    let expected = Vec::from_iter((is_satb && was_unlogged).then_some(0));
                    assert_eq!(std::mem::take(&mut *SCANNED.lock().unwrap()), expected, "the scan sees the old value");
                }
            }
        }
    });
}

/// Beside the root, the marker scans only what a barrier gives it.
#[test]
fn a_weak_load_during_marking_keeps_its_target_alive() {
    under(&["ConcurrentImmix"], |collector, thread| {
        let weak = PLAIN.weak();
        let load = |how| {
            let barriers = |linker: &mut dyn Linker| collector.barrier_set(linker).unwrap();
            Function::new(barriers, |b, kit, [holder, ..]| kit.load_at(b, Place::field(holder, AT), Kind::Ref, how))
        };
        // Each refers to itself.
        let objects = [(); 5].map(|()| new_object(thread, 16));
        ROOTS[0].store(objects[4].address(), SeqCst);
        // SAFETY: every object has this field.
        objects.iter().for_each(|object| unsafe { object.pointer::<usize>(FIELD).write(object.address()) });
        // Marking starts at a poll once half of the heap is new, and ends at a later one.
        collector.mmtk().disable_collection().unwrap();
        (0..10_000).for_each(|_| _ = new_object(thread, 4096));
        collector.mmtk().enable_collection();
        let pause = |count| {
            // SAFETY: the thread is ours.
            unsafe { thread.return_buffer() };
            while PAUSES.load(SeqCst) < count {
                memory_manager::gc_poll(collector.mmtk(), VMMutatorThread(VMThread::UNINITIALIZED));
                std::thread::yield_now();
            }
        };

        pause(1);
        assert_eq!(load(weak).call(thread, [objects[0]; 2], 0), objects[0].address());
        load(weak.no_keep_alive()).call(thread, [objects[1]; 2], 0);
        let twin = collector.host_barriers(Encoding::Wide, None);
        for (object, how) in [(objects[2], weak), (objects[3], weak.no_keep_alive())] {
            // SAFETY: the thread is ours, and marking frees and moves nothing.
            unsafe { twin.load_at(thread.context(), Slot::field(object, FIELD), how) };
        }
        pause(2);
        let mut scanned = SCANNED.lock().unwrap();
        scanned.sort();
        assert_eq!(*scanned, [0, 2, 4].map(|index| objects[index].address()));
    });
}

fn allocator(collector: &Collector<Vm>) -> Function {
    Function::new(
        |linker| collector.barrier_set(linker).unwrap(),
        |builder, kit, [.., size]| kit.allocate(builder, Allocation { size, header: size }),
    )
}

#[test]
fn inline_allocation_and_mmtks_own_never_overlap() {
    under(
        &[&WITH_BARRIERS[..], &["NoGC", "SemiSpace", "Immix", "MarkSweep", "MarkCompact"]].concat(),
        |collector, thread| {
            let (function, any) = (allocator(collector), new_object(thread, 16));
            let mut extents = Vec::new();
            for (index, bytes) in (16..400).step_by(8).cycle().take(5_000).enumerate() {
                let start = if index % 97 == 0 {
                    // SAFETY: there is one thread.
                    let mutator = unsafe { &mut *thread.mutator() };
                    memory_manager::alloc(mutator, bytes, 8, 0, AllocationSemantics::Default).as_usize()
                } else {
                    let object = ObjectRef::from_address(function.call(thread, [any; 2], bytes)).unwrap();
                    // SAFETY: the object is new, and this long.
                    let words = unsafe { std::slice::from_raw_parts_mut(object.pointer::<usize>(0), bytes / 8) };
                    assert!(words[0] == bytes && words[1..].iter().all(|&word| word == 0));
                    assert!(memory_manager::is_in_mmtk_spaces(in_mmtk(object)));
                    words[1..].fill(usize::MAX);
                    object.address()
                };
                extents.push(start..start + bytes);
            }
            extents.sort_by_key(|extent| extent.start);
            assert!(extents.is_sorted_by(|one, next| one.end <= next.start));
        },
    );
}

#[test]
fn small_objects_come_from_the_buffer_and_large_ones_from_their_own_space() {
    under(&WITH_BARRIERS, |collector, thread| {
        let (function, first) = (allocator(collector), new_object(thread, 16));
        let buffer = thread.context().buffer();
        assert_eq!(function.call(thread, [first; 2], 32), first.address() + 16);
        assert_eq!(thread.context().buffer(), buffer.start + 32..buffer.end);

        let largest = collector.mmtk().get_plan().constraints().max_non_los_default_alloc_bytes;
        let large = function.call(thread, [first; 2], largest + 8);
        assert_eq!(function.call(thread, [first; 2], 16), first.address() + 48, "the buffer goes on where it was");
        let large = ObjectRef::from_address(large).unwrap();
        assert!(!is_unlogged(first) && !is_unlogged(large), "a fresh holder needs no barrier");
    });
}

#[test]
fn no_buffer_is_lent_where_an_allocation_is_more_than_a_bump() {
    under(&["MarkSweep", "MarkCompact"], |_, thread| {
        new_object(thread, 16);
        assert!(thread.context().buffer().is_empty());
    });
}
