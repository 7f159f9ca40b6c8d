//! Strings that lose their place while a raw batch is being linked.

use std::num::NonZeroUsize;
use std::sync::Arc;

use tollgate_heap_loader::{Archive, Heap, Loader, Options, Value};

use crate::graph::{Graph, Kind};
use crate::heap::Setup;
use crate::start;

const ROOTS: usize = 3;
/// More than are interned at once.
const STRINGS_PER_ROOT: usize = 5000;

/// A list for each root. Its nodes come before their strings, and every other one has a string of the first root.
fn lists() -> Graph {
    let (mut graph, mut strings) = (Graph::default(), Vec::new());
    for _ in 0..ROOTS {
        let mut head = None;
        for index in 0..STRINGS_PER_ROOT {
            strings.push(graph.add_string(&strings.len().to_le_bytes(), true));
            for string in [strings[strings.len() - 1], strings[index]] {
                head = Some(graph.add(Kind::Node, &[0; 7], &[head, Some(string), None, None]));
            }
        }
        graph.roots.push(Value::Reference(head));
    }
    graph
}

#[test]
fn nothing_refers_to_a_loser_whenever_it_loses() {
    let (graph, last) = (lists(), ROOTS * STRINGS_PER_ROOT - 1);
    let cases: [&[usize]; 5] = [&[0], &[STRINGS_PER_ROOT - 1], &[STRINGS_PER_ROOT], &[last], &[7, 4500, 9000, last]];
    for (winners, threads) in cases.into_iter().flat_map(|winners| [(winners, 1), (winners, 3)]) {
        let mut earlier = Graph::default();
        for winner in winners {
            let string = earlier.add_string(&winner.to_le_bytes(), true);
            earlier.roots.push(Value::Reference(Some(string)));
        }
        let options = Options { threads: NonZeroUsize::new(threads).unwrap(), ..Options::default() };
        let (heap, first) = start(&earlier, Setup::ROOMY, options);
        let thread = &mut heap.attach();
        first.finish(thread).unwrap();

        let archive = Archive::from_bytes(&graph.dump()).unwrap();
        let second = Loader::new(Arc::clone(&heap), thread, archive, &graph.schema(), options).unwrap();
        second.finish(thread).unwrap();
        assert_eq!(second.stats().careful, 0);
        graph.assert_loaded(&heap, &second, thread, &Vec::from_iter(0..ROOTS));
    }
}
