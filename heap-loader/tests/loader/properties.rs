//! What holds for any graph.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tollgate_heap_loader::{Archive, Heap, Loader, Options};

use crate::graph::{Graph, Kind, graphs};
use crate::heap::Setup;
use crate::{SINGLY, start};

pub fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn setups() -> impl Strategy<Value = Setup> {
    let budget = prop_oneof![Just(0), 0..20_000usize, Just(usize::MAX)];
    let reservations = prop_oneof![1 => 0..3usize, 3 => Just(usize::MAX)];
    let layout = prop_oneof![Just((false, 4)), (any::<bool>(), prop::sample::select(&[4, 8][..]))];
    (layout, budget, reservations).prop_map(|((is_wide, header_bytes), budget, reservations)| Setup {
        is_wide,
        header_bytes,
        budget,
        reservations,
        ..Setup::ROOMY
    })
}

fn all_roots(graph: &Graph) -> Vec<usize> {
    (0..graph.roots.len()).collect()
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn what_is_loaded_is_what_was_dumped(
        graph in graphs(500),
        setup in setups(),
        (threads, batch_bytes) in (1..4usize, 0..4000usize),
        requests in prop::collection::vec(prop::collection::vec(any::<Index>(), 0..6), 0..4),
        (streams, collects) in any::<(bool, bool)>(),
    ) {
        let (heap, loader) = start(&graph, setup, Options { threads: NonZeroUsize::new(threads).unwrap(), batch_bytes });
        let (roots, is_done) = (all_roots(&graph), AtomicBool::new(false));
        let ask = |requests: &[Index]| {
            for request in requests.iter().filter(|_| !roots.is_empty()) {
                graph.assert_loaded(&heap, &loader, &mut heap.attach(), &[*request.get(&roots)]);
            }
        };
        thread::scope(|scope| {
            let mut workers: Vec<_> = requests.iter().map(|requests| scope.spawn(|| ask(requests))).collect();
            workers.extend(streams.then(|| scope.spawn(|| loader.finish(&mut heap.attach()).unwrap())));
            scope.spawn(|| {
                while collects && !is_done.load(Relaxed) {
                    heap.collect();
                    thread::yield_now();
                }
            });
            let outcomes: Vec<_> = workers.into_iter().map(|worker| worker.join()).collect();
            is_done.store(true, Relaxed);
            outcomes.into_iter().for_each(|outcome| outcome.unwrap());
        });
        graph.assert_loaded(&heap, &loader, &mut heap.attach(), &roots);
        assert!(!heap.is_held() && heap.live_tables() == 1, "only the roots' table is left");
        heap.collect();
        graph.assert_loaded(&heap, &loader, &mut heap.attach(), &roots);

        let (stats, objects) = (loader.stats(), graph.kept().len());
        assert_eq!((stats.raw + stats.careful, stats.iterated + stats.traced), (objects, objects));
        assert_eq!(heap.stores.iter().map(|count| count.load(Relaxed)).sum::<usize>(), stats.careful_references);
    }

    #[test]
    fn the_barrier_set_stores_just_the_references_of_careful_objects(graph in graphs(200), raw_roots in 0..4usize) {
        let (heap, loader) = start(&graph, Setup::ROOMY, SINGLY);
        let (thread, raw_roots) = (&mut heap.attach(), raw_roots.min(graph.roots.len()));
        (0..raw_roots).for_each(|root| drop(loader.root(thread, root)));
        loader.enable_collections(thread);
        loader.finish(thread).unwrap();

        let (kept, mut expected) = (graph.kept(), [0, 0]);
        let careful = &kept - &graph.reached(&graph.roots[..raw_roots], &kept);
        for &object in &careful {
            for (index, target) in graph.dumped_references(object, &kept).enumerate() {
                expected[usize::from(graph.objects[object].kind.is_weak(index))] += usize::from(target.is_some());
            }
        }
        assert_eq!(heap.stores.each_ref().map(|count| count.load(Relaxed)), expected);
        assert_eq!(loader.stats().careful, careful.len());
    }

    #[test]
    fn the_heap_is_whole_at_every_poll_of_the_careful_copy(graph in graphs(60)) {
        let (heap, loader) = start(&graph, Setup::CAREFUL, SINGLY);
        let thread = &mut heap.attach();
        heap.collects_at_polls.store(true, Relaxed);
        loader.finish(thread).unwrap();
        graph.assert_loaded(&heap, &loader, thread, &all_roots(&graph));
    }

    #[test]
    fn a_string_that_is_already_interned_wins(graph in graphs(200), setup in setups()) {
        let (heap, first) = start(&graph, setup, SINGLY);
        let thread = &mut heap.attach();
        first.finish(thread).unwrap();
        let archive = Archive::from_bytes(&graph.dump()).unwrap();
        let second = Loader::new(Arc::clone(&heap), thread, archive, &graph.schema(), SINGLY).unwrap();
        second.finish(thread).unwrap();
        for loader in [first, second] {
            graph.assert_loaded(&heap, &loader, thread, &all_roots(&graph));
        }
    }

    #[test]
    fn each_root_lists_the_types_that_it_reaches(graph in graphs(40)) {
        let summary = Archive::from_bytes(&graph.dump()).unwrap().summary().to_string();
        for index in all_roots(&graph) {
            let reached = graph.reached(&graph.roots[index..=index], &graph.kept());
            let kinds: BTreeSet<Kind> = reached.iter().map(|&object| graph.objects[object].kind).collect();
            let line = summary.lines().find(|line| line.contains(&format!("root {index} = "))).unwrap();
            let listed = Kind::ALL.into_iter().filter(|kind| line.contains(&format!("{kind:?}")));
            assert_eq!(listed.collect::<BTreeSet<_>>(), kinds, "{line}");
        }
    }
}
