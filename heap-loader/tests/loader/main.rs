//! Tests of the writer and the loader, on a heap whose collector moves every object and trusts no slot.

mod damage;
mod graph;
mod heap;
mod order;
mod properties;
mod rooms;
mod strings;
mod tagged;
mod zones;

use std::num::NonZeroUsize;
use std::sync::Arc;

use graph::Graph;
use heap::{Setup, TestHeap};
use tollgate_heap_loader::{Archive, Heap, Loader, Options};

/// Each batch is one root.
const SINGLY: Options = Options { threads: NonZeroUsize::MIN, batch_bytes: 1 };

fn start(graph: &Graph, setup: Setup, options: Options) -> (Arc<TestHeap>, Loader<TestHeap>) {
    let heap = TestHeap::new(setup);
    let archive = Archive::from_bytes(&graph.dump()).unwrap();
    let loader = Loader::new(Arc::clone(&heap), &mut heap.attach(), archive, &graph.schema(), options).unwrap();
    (heap, loader)
}
