//! Where objects lie in the heap.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use tollgate_heap_loader::{Archive, Heap, Loader, Value};

use crate::damage::{slots, with_right_checksum};
use crate::graph::{Graph, Kind, graphs};
use crate::heap::{Setup, TestHeap};
use crate::properties::{config, setups};
use crate::{SINGLY, start};

/// The objects that a dump keeps, depth first from each root in turn.
fn depth_first(graph: &Graph) -> Vec<usize> {
    let roots = graph.roots.iter().filter_map(|root| if let Value::Reference(object) = *root { object } else { None });
    let (mut pending, kept) = (Vec::from_iter(roots.rev()), graph.kept());
    let (mut seen, mut order) = (BTreeSet::new(), Vec::new());
    while let Some(object) = pending.pop() {
        if seen.insert(object) {
            order.push(object);
            pending.extend(Vec::from_iter(graph.dumped_references(object, &kept).flatten()).into_iter().rev());
        }
    }
    order
}

/// A list of nodes, each with a string. The second root leads to the later half of them.
fn named_nodes(count: usize) -> Graph {
    let (mut graph, mut nodes) = (Graph::default(), vec![None]);
    for index in 0..count {
        let string = graph.add_string(&index.to_le_bytes().repeat(1 + index % 3), index % 2 == 0);
        nodes.push(Some(graph.add(Kind::Node, &[0; 7], &[nodes[index], Some(string), None, None])));
    }
    graph.roots = vec![Value::Reference(nodes[count]), Value::Reference(nodes[count / 2])];
    graph
}

#[test]
fn a_trace_and_the_batch_after_it_each_keep_the_order() {
    for setup in [Setup::ROOMY, Setup::CAREFUL] {
        let graph = named_nodes(100);
        let (heap, loader) = start(&graph, setup, SINGLY);
        let thread = &mut heap.attach();
        let traced = graph.copies(&heap, &loader, thread, &[1]);
        loader.finish(thread).unwrap();
        let (copies, mut order) = (graph.copies(&heap, &loader, thread, &[0]), depth_first(&graph));
        order.sort_by_key(|object| !traced.contains_key(object));
        assert!(traced.len() == 150 && order.iter().map(|object| copies[object].address()).is_sorted());
    }
}

#[test]
fn a_few_objects_of_a_large_root_are_built_alone() {
    let mut graph = named_nodes(1000);
    graph.roots[1] = Value::Reference(Some(11));
    let (heap, loader) = start(&graph, Setup::ROOMY, SINGLY);
    graph.assert_loaded(&heap, &loader, &mut heap.attach(), &[1]);
    assert_eq!(loader.stats().traced, 12);
    graph.assert_loaded(&heap, &loader, &mut heap.attach(), &[0, 1]);
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn batches_lay_objects_out_depth_first(graph in graphs(200), setup in setups()) {
        // A reservation that is declined has taken its rooms all the same, so addresses only rise.
        let (heap, loader) = start(&graph, setup, SINGLY);
        let thread = &mut heap.attach();
        loader.finish(thread).unwrap();
        let copies = graph.copies(&heap, &loader, thread, &Vec::from_iter(0..graph.roots.len()));
        assert!(depth_first(&graph).iter().map(|object| copies[object].address()).is_sorted());
    }

    #[test]
    fn any_order_in_the_file_gives_the_same_graph(
        setup in setups(),
        first_root in 0..2usize,
        edits in prop::collection::vec((any::<Index>(), any::<Index>(), prop::option::weighted(0.2, 0..6u8)), 1..4),
    ) {
        const NODES: usize = 40;
        let graph = named_nodes(NODES);
        let mut file = graph.dump();
        // The columns of the nodes and of the strings, and the starts of their bytes.
        let start = slots(&file) + 4 * (4 * NODES + NODES + NODES + 1);
        let steps = &mut file[start..].as_chunks_mut::<2>().0[..3 * NODES];
        assert!(steps.iter().all(|&step| u16::from_le_bytes(step) < 4) && steps[..NODES] == [[0; 2]; NODES]);
        for (first, second, cluster) in edits {
            steps.swap(first.index(3 * NODES), second.index(3 * NODES));
            steps[first.index(3 * NODES)][0] = cluster.unwrap_or(first.get(steps)[0]);
        }
        let (heap, archive) = (TestHeap::new(setup), Archive::from_bytes(&with_right_checksum(file)).unwrap());
        let loader = Loader::new(Arc::clone(&heap), &mut heap.attach(), archive, &graph.schema(), SINGLY).unwrap();
        graph.assert_loaded(&heap, &loader, &mut heap.attach(), &[first_root, 0, 1]);
        assert_eq!(loader.stats().traced, 3 * NODES);
    }
}
