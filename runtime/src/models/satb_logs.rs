//! The hand-over of the threads' logs to the marker.
//!
//! Threads erase the only references to objects of the snapshot while the worker marks. The heap is verified, so the
//! pause that ends marking fails unless each of those objects is marked.

use tollgate_backends::satb::Log;

use super::{PLAIN, Thread, check, config, race};
use crate::{FieldKind, Globals, Heap, HeapConfig, Mutator};

fn is_logging(mutator: &Mutator) -> bool {
    Log::of(&mutator.thread().context).is_open()
}

/// A mutator of a heap whose marking has just begun, and a root with an array of `count` objects. A log holds three.
fn begin_marking(count: usize) -> (Mutator, Globals) {
    let heap = Heap::new(&HeapConfig { stress: true, verify: true, ..config("satb") }).unwrap();
    let (list, root, mut mutator) = (heap.define_array(FieldKind::Ref).unwrap(), heap.new_globals(1), heap.attach());
    let array = mutator.new_array(list, count).unwrap().root();
    for index in 0..count {
        mutator.new_array(list, 0).unwrap().root();
        mutator.get(array).unwrap().element(index).unwrap().store_ref(mutator.pop(), PLAIN);
    }
    root.place(&mutator, 0).store_ref(mutator.pop(), PLAIN);
    mutator.collect();
    while !is_logging(&mutator) {
        mutator.new_array(list, 0).unwrap();
    }
    (mutator, root)
}

/// Says whether marking was still under way.
fn erase(mutator: &Mutator, root: &Globals, index: usize) -> bool {
    root.place(mutator, 0).load_ref(PLAIN).unwrap().element(index).unwrap().store_ref(None, PLAIN);
    is_logging(mutator)
}

fn await_end_of_marking(mutator: &mut Mutator) {
    let heap = mutator.heap().clone();
    let before = heap.stats().concurrent_cycles;
    mutator.blocking(|| heap.collector.await_rest());
    assert_eq!(heap.stats().concurrent_cycles, before + 1);
}

#[test]
fn a_full_log_and_the_rest_at_the_last_pause_reach_the_marker() {
    let was_last_logged = check(2, || {
        let (mut mutator, root) = begin_marking(5);
        race(|| {
            assert!((0..4).all(|index| erase(&mutator, &root, index)));
            let heap = mutator.heap().clone();
            mutator.poll();
            let is_logged = erase(&mutator, &root, 4);
            mutator.blocking(|| heap.collector.await_rest());
            assert!(!is_logging(&mutator));
            is_logged
        })
    });
    assert_eq!(was_last_logged, [false, true]);
}

#[test]
fn a_thread_that_comes_and_goes_leaves_its_log_to_the_marker() {
    let was_logged = check(2, || {
        let (mut mutator, root) = begin_marking(1);
        let heap = mutator.heap().clone();
        race(|| {
            let thread = Thread::spawn(move || erase(&heap.attach(), &root, 0));
            await_end_of_marking(&mut mutator);
            mutator.blocking(|| thread.join())
        })
    });
    assert_eq!(was_logged, [false, true]);
}
