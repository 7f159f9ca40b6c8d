//! Two mutators run the same code at once, each with its own buffer and its own log.

use std::sync::Barrier;

use super::*;

const TLS: VMMutatorThread = VMMutatorThread(VMThread::UNINITIALIZED);

/// Runs `work` on `first`, and at the same time on a second mutator, which then ends. It is given a bit for each.
fn on_both<T: Send>(
    collector: &Collector<Vm>,
    first: &Thread<Vm>,
    work: impl Fn(&Thread<Vm>, usize) -> T + Sync,
) -> [T; 2] {
    let start = Barrier::new(2);
    let run = |thread: &Thread<Vm>, bit| {
        start.wait();
        work(thread, bit)
    };
    collector.mmtk().disable_collection().unwrap();
    let results = std::thread::scope(|scope| {
        let second = scope.spawn(|| run(&collector.bind(TLS), 2));
        [run(first, 1), second.join().unwrap()]
    });
    collector.mmtk().enable_collection();
    results
}

#[test]
fn their_objects_never_overlap() {
    under(&WITH_BARRIERS, |collector, thread| {
        let (function, any) = (allocator(collector), new_object(thread, 16));
        let allocate =
            |thread: &Thread<Vm>, _| Vec::from_iter((0..50_000).map(|_| function.call(thread, [any; 2], 40)));
        let mut starts = on_both(collector, thread, allocate).concat();
        starts.sort();
        assert!(starts.is_sorted_by(|one, next| one + 40 <= *next));
    });
}

/// A quarter of the holders is written by neither, by one, by the other and by both. Each refers to itself, and is too
/// large to be moved.
#[test]
fn mmtk_hears_of_each_holder_that_either_writes() {
    under(&WITH_BARRIERS, |collector, thread| {
        let constraints = collector.mmtk().get_plan().constraints();
        let is_satb = constraints.barrier == BarrierSelector::SATBBarrier;
        let collect = || {
            // SAFETY: the thread is ours.
            unsafe { thread.return_buffer() };
            assert!(collector.mmtk().handle_user_collection_request(TLS, true, false));
        };
        let holders = Vec::from_iter(ROOTS.iter().map(|root| {
            let holder = new_object(thread, constraints.max_non_los_default_alloc_bytes + 8);
            // SAFETY: the object is new, and has this field.
            unsafe { holder.pointer::<usize>(FIELD).write(holder.address()) };
            root.store(holder.address(), SeqCst);
            holder
        }));
        // A real marker would scan them all by itself.
        if is_satb {
            holders.iter().for_each(|&holder| set_unlogged(holder, true))
        } else {
            collect()
        }
        SCANNED.lock().unwrap().clear();

        let store = Function::new(
            |linker| collector.barrier_set(linker).unwrap(),
            |builder, kit, parameters| {
                (WRITES[0].emit)(builder, kit, parameters);
                parameters[2]
            },
        );
        let written_by =
            |bits: usize| holders.iter().zip(0..).filter(move |(_, index)| index & bits != 0).map(|(&it, _)| it);
        let other = new_object(thread, 16);
        on_both(collector, thread, |thread, bit| {
            written_by(bit)
                .for_each(|holder| _ = store.call(thread, [holder, if is_satb { other } else { holder }], 0));
        });
        assert!(holders.iter().enumerate().all(|(index, &holder)| is_unlogged(holder) == (index % 4 == 0)));

        if !is_satb {
            collect();
        }
        let mut scanned = std::mem::take(&mut *SCANNED.lock().unwrap());
        scanned.sort();
        if is_satb {
            // Both may scan a holder, and the later may see what the earlier has stored.
            scanned.retain(|&field| field != other.address());
            scanned.dedup();
        }
        let mut written = Vec::from_iter(written_by(3).map(ObjectRef::address));
        written.sort();
        assert_eq!(scanned, written);
    });
}
