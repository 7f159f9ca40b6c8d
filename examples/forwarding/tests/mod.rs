mod copies;
mod matrix;
mod sabotage;

use std::sync::Barrier;

use super::*;

#[test]
fn the_ring_is_walked_while_it_moves() {
    let right = Outcome { surprises: 0, counted: 10_070, cycles: 100, is_closed: true };
    assert_eq!(run(10_070, |set| set).unwrap(), right);
}

#[test]
fn two_threads_race_with_each_other_and_with_the_collector() {
    const NODES: u64 = 50_000;
    let (heap, start) = (Heap::with_ring(NODES as usize), Barrier::new(3));
    let walk = Function::new(&heap, |set| set, [Kind::Ref, Kind::I64], walk).unwrap();
    let walker = || {
        start.wait();
        // SAFETY: the function takes a node and a number, and no poll takes its slow path.
        assert_eq!(unsafe { walk.call(&Thread::new(&heap), [heap.node(0), 2 * NODES]) }, 0);
    };
    std::thread::scope(|scope| {
        scope.spawn(walker);
        scope.spawn(walker);
        start.wait();
        (0..heap.length).for_each(|index| heap.update(index, PREVIOUS));
    });
    assert_eq!(heap.total(), 4 * NODES);
}

#[test]
fn each_barrier_is_counted() {
    let mut heap = Heap::with_ring(50);
    let counters = heap.counters.insert(Default::default()).clone();
    let walk = Function::new(&heap, |set| set, [Kind::Ref, Kind::I64], walk).unwrap();
    // SAFETY: the function takes a node and a number.
    assert_eq!(unsafe { walk.call(&Thread::new(&heap), [heap.node(0), 10]) }, 0);
    let counts = Vec::from_iter(counters.read().iter().map(|count| (count.name, count.executed)));
    assert_eq!(counts, [("compare", 10), ("evacuate", 20), ("follow", 30)]);
}

#[test]
fn the_set_is_short() {
    let (set, twin) = (include_str!("../barriers.rs"), include_str!("../twin.rs"));
    assert!(set.lines().count() + twin.lines().count() < 150, "the tutorial promises under 150 lines");
}
