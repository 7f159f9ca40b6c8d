//! The loader stopped at chosen points.

use std::thread;

use tollgate_heap_loader::{Heap, LoadError, Loader, RootState, Value};

use crate::graph::{Graph, Kind};
use crate::heap::{Setup, TestHeap};
use crate::{SINGLY, start};

/// The size of a node, with 32-bit references.
const NODE: usize = 32;
const ALL: [usize; 5] = [0, 1, 2, 3, 4];

/// Roots of 10, 20, 30, 40 and 50 objects of their own. The third leads on to the first, and the last to the second.
fn graph() -> Graph {
    let mut graph = Graph::default();
    let (first, second) = (graph.add_chain(10, None), graph.add_chain(20, None));
    for (length, tail) in [(30, Some(first)), (40, None), (50, Some(second))] {
        graph.add_chain(length, tail);
    }
    graph
}

/// Raw, careful, iterated and traced.
fn paths(loader: &Loader<TestHeap>) -> [usize; 4] {
    let stats = loader.stats();
    [stats.raw, stats.careful, stats.iterated, stats.traced]
}

#[test]
fn a_tracer_meets_each_of_the_three_zones() {
    for setup in [Setup::ROOMY, Setup::CAREFUL] {
        let graph = graph();
        let (heap, loader) = start(&graph, setup, SINGLY);
        assert!(loader.load_batch(&mut heap.attach()).unwrap());
        let stop = heap.stop_at_next_room();
        thread::scope(|scope| {
            scope.spawn(|| assert!(loader.load_batch(&mut heap.attach()).unwrap()));
            stop.wait();
            // The second root's batch stands still. Untouched objects and done ones do not need it.
            graph.assert_loaded(&heap, &loader, &mut heap.attach(), &[3, 2, 0]);
            assert_eq!(paths(&loader)[2..], [10, 70]);

            let tracer = scope.spawn(|| {
                graph.assert_loaded(&heap, &loader, &mut heap.attach(), &[4]);
                assert_eq!(loader.root_state(1), RootState::Ready, "the tracer has waited for the batch");
            });
            for _ in 0..200 {
                // Both threads wait, and neither holds up a collection.
                if setup.budget == 0 { heap.collect() } else { thread::yield_now() }
            }
            assert!(!tracer.is_finished() && loader.root_state(4) == RootState::Unloaded);
            stop.wait();
        });
        assert_eq!(paths(&loader)[2..], [30, 120]);
        graph.assert_loaded(&heap, &loader, &mut heap.attach(), &ALL);
    }
}

#[test]
fn a_walk_that_gives_way_to_the_batch_forgets_what_it_had_found() {
    let mut graph = Graph::default();
    let heads = [10, 100].map(|length| Some(graph.add_chain(length, None)));
    let both = graph.add(Kind::List, &[], &heads);
    graph.roots.push(Value::Reference(Some(both)));
    let (heap, loader) = start(&graph, Setup::CAREFUL, SINGLY);
    let stop = heap.stop_at_next_room();
    thread::scope(|scope| {
        scope.spawn(|| assert!(loader.load_batch(&mut heap.attach()).unwrap()));
        stop.wait();
        scope.spawn(|| graph.assert_loaded(&heap, &loader, &mut heap.attach(), &[2]));
        for _ in 0..200 {
            heap.collect();
            thread::yield_now();
        }
        stop.wait();
    });
    assert_eq!(paths(&loader)[2..], [10, 101]);
}

#[test]
fn no_batch_starts_while_a_tracer_runs_and_later_ones_skip_what_it_built() {
    let graph = graph();
    let (heap, loader) = start(&graph, Setup::ROOMY, SINGLY);
    let stop = heap.stop_at_next_room();
    thread::scope(|scope| {
        scope.spawn(|| graph.assert_loaded(&heap, &loader, &mut heap.attach(), &[4]));
        stop.wait();
        scope.spawn(|| loader.finish(&mut heap.attach()).unwrap());
        (0..200).for_each(|_| thread::yield_now());
        assert_eq!(paths(&loader), [0; 4]);
        stop.wait();
    });
    assert_eq!(paths(&loader), [150, 0, 80, 70]);
    graph.assert_loaded(&heap, &loader, &mut heap.attach(), &ALL);
}

#[test]
fn the_budget_runs_out_inside_one_root() {
    let (graph, setup) = (graph(), Setup { budget: 59 * NODE, ..Setup::ROOMY });
    let (heap, loader) = start(&graph, setup, SINGLY);
    loader.finish(&mut heap.attach()).unwrap();
    assert_eq!(paths(&loader), [30, 120, 150, 0]);
    graph.assert_loaded(&heap, &loader, &mut heap.attach(), &ALL);

    let (heap, loader) = start(&graph, setup, SINGLY);
    graph.assert_loaded(&heap, &loader, &mut heap.attach(), &[3]);
    assert!(heap.is_held());
    graph.assert_loaded(&heap, &loader, &mut heap.attach(), &[3, 4]);
    assert!(!heap.is_held());
    assert_eq!(paths(&loader), [40, 70, 0, 110]);
}

#[test]
fn collections_can_be_enabled_between_any_two_batches() {
    for (raw_batches, raw_objects) in [0, 10, 30, 60, 100, 150].into_iter().enumerate() {
        let graph = graph();
        let (heap, loader) = start(&graph, Setup::ROOMY, SINGLY);
        (0..raw_batches).for_each(|_| assert!(loader.load_batch(&mut heap.attach()).unwrap()));
        heap.collect();
        while loader.load_batch(&mut heap.attach()).unwrap() {
            heap.collect();
        }
        assert_eq!(paths(&loader), [raw_objects, 150 - raw_objects, 150, 0]);
        graph.assert_loaded(&heap, &loader, &mut heap.attach(), &ALL);
    }
}

#[test]
fn a_collection_waits_for_the_raw_batch() {
    let graph = graph();
    let (heap, loader) = start(&graph, Setup::ROOMY, SINGLY);
    let stop = heap.stop_at_next_room();
    thread::scope(|scope| {
        scope.spawn(|| loader.load_batch(&mut heap.attach()).unwrap());
        stop.wait();
        scope.spawn(|| heap.collect());
        (0..200).for_each(|_| thread::yield_now());
        assert!(heap.is_held());
        stop.wait();
    });
    graph.assert_loaded(&heap, &loader, &mut heap.attach(), &ALL);
    assert_eq!(paths(&loader), [10, 140, 10, 140]);
}

#[test]
fn a_root_that_is_cleared_during_its_batch_stays_so() {
    let mut graph = graph();
    graph.roots.extend([Value::Reference(None), Value::Scalar(9)]);
    let (heap, loader) = start(&graph, Setup::CAREFUL, SINGLY);
    let states = || [0, 1, 5, 6].map(|root| loader.root_state(root));
    assert_eq!(states(), [RootState::Unloaded, RootState::Unloaded, RootState::Null, RootState::Ready]);
    let stop = heap.stop_at_next_room();
    thread::scope(|scope| {
        scope.spawn(|| loader.finish(&mut heap.attach()).unwrap());
        stop.wait();
        loader.clear_root(&mut heap.attach(), 0);
        stop.wait();
    });
    assert_eq!(states(), [RootState::Cleared, RootState::Ready, RootState::Null, RootState::Ready]);
    assert_eq!(loader.root(&mut heap.attach(), 0), Ok(None));
    graph.assert_loaded(&heap, &loader, &mut heap.attach(), &[1, 2, 3, 4, 5, 6]);
}

#[test]
fn clearing_the_last_unloaded_root_gives_the_table_back() {
    let (heap, loader) = start(&graph(), Setup::ROOMY, SINGLY);
    for root in ALL {
        assert_eq!((heap.live_tables(), heap.is_held()), (2, true));
        loader.clear_root(&mut heap.attach(), root);
    }
    assert_eq!((heap.live_tables(), heap.is_held(), paths(&loader)), (1, false, [0; 4]));
}

#[test]
fn no_request_ends_while_another_thread_is_giving_the_table_back() {
    let graph = graph();
    let (heap, loader) = start(&graph, Setup::CAREFUL, SINGLY);
    graph.assert_loaded(&heap, &loader, &mut heap.attach(), &ALL[..4]);
    let stop = heap.stop_at_next_room();
    let tables_seen = thread::scope(|scope| {
        scope.spawn(|| loader.clear_root(&mut heap.attach(), 4));
        stop.wait();
        let requests = [
            scope.spawn(|| loader.finish(&mut heap.attach()).map(|()| heap.live_tables())),
            scope.spawn(|| loader.root(&mut heap.attach(), 0).map(|_| heap.live_tables())),
        ];
        for _ in 0..200 {
            heap.collect();
            thread::yield_now();
        }
        stop.wait();
        requests.map(|request| request.join().unwrap())
    });
    assert_eq!(tables_seen, [Ok(1), Ok(1)]);
}

#[test]
fn a_full_heap_fails_every_later_request_and_keeps_the_ready_roots() {
    let graph = graph();
    let (heap, loader) = start(&graph, Setup { half_bytes: 70 * NODE, ..Setup::CAREFUL }, SINGLY);
    assert_eq!(loader.finish(&mut heap.attach()), Err(LoadError::OutOfMemory));
    assert_eq!(loader.root(&mut heap.attach(), 4), Err(LoadError::OutOfMemory));
    heap.collect();
    graph.assert_loaded(&heap, &loader, &mut heap.attach(), &[0, 1]);
}
