//! Whichever objects are wanted, and whatever the order says, each gets one place and together they fill their rooms.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tollgate_heap_loader::{Archive, Heap, Loader, Options, Shape, Value};

use crate::SINGLY;
use crate::damage::{slots, with_right_checksum};
use crate::graph::{Graph, Kind};
use crate::heap::{Setup, TestHeap};
use crate::properties::{config, setups};

/// The most that the loader puts into a room of several objects.
const FULL_ROOM: usize = 16 << 10;

/// Adds an object that refers to no other, or a string with its bytes.
fn add_leaf(graph: &mut Graph, kind: Kind, length: usize) -> usize {
    let id = graph.objects.len();
    match kind {
        Kind::Node => graph.add(kind, &id.to_le_bytes()[..7], &[None; 4]),
        Kind::Boxed => graph.add(kind, &[], &[None]),
        Kind::List | Kind::Bag => graph.add(kind, &[], &vec![None; length / 4]),
        Kind::Bytes | Kind::Text => graph.add(kind, &vec![id as u8; length], &[]),
        Kind::Units => graph.add(kind, &vec![0; length], &[]),
        Kind::String => graph.add_string(&[&id.to_le_bytes(), &vec![1; length][..]].concat(), !id.is_multiple_of(3)),
    }
}

fn add_root(graph: &mut Graph, objects: impl IntoIterator<Item = usize>) {
    let bag = graph.add(Kind::Bag, &[], &Vec::from_iter(objects.into_iter().map(Some)));
    graph.roots.push(Value::Reference(Some(bag)));
}

/// The entries of the order, in the dump of `graph`.
fn order<'a>(graph: &Graph, file: &'a mut [u8]) -> &'a mut [[u8; 2]] {
    let (mut start, mut steps, mut earlier) = (slots(file), 0, BTreeSet::new());
    let is_array = |kind: Kind| usize::from(!matches!(kind.describe().shape, Shape::Struct { .. }));
    for root in graph.roots.chunks(1) {
        let owned = &graph.reached(root, &BTreeSet::new()) - &earlier;
        let objects = || owned.iter().map(|&object| &graph.objects[object]);
        let clusters = BTreeSet::from_iter(objects().map(|object| (object.kind, object.is_interned)));
        start += 4 * objects().map(|object| object.references.len() + is_array(object.kind)).sum::<usize>();
        start += 4 * clusters.iter().map(|&(kind, _)| is_array(kind)).sum::<usize>();
        steps += if clusters.len() > 1 { owned.len() } else { 0 };
        earlier.extend(owned);
    }
    let order = &mut file[start..].as_chunks_mut().0[..steps];
    assert!(order.iter().all(|&step| usize::from(u16::from_le_bytes(step)) <= Kind::ALL.len()));
    order
}

/// Traces the roots from `first_traced` on, and loads the rest in batches.
fn assert_rooms_are_filled(graph: &Graph, file: &[u8], setup: Setup, batch_bytes: usize, first_traced: usize) {
    let (heap, archive) = (TestHeap::new(Setup { half_bytes: 64 << 20, ..setup }), Archive::from_bytes(file).unwrap());
    let (thread, options) = (&mut heap.attach(), Options { batch_bytes, ..SINGLY });
    let loader = Loader::new(Arc::clone(&heap), thread, archive, &graph.schema(), options).unwrap();
    let roots = Vec::from_iter(0..graph.roots.len());
    let traced = graph.copies(&heap, &loader, thread, &roots[first_traced..]);
    assert_eq!(heap.walk_rooms().len(), traced.len(), "a trace builds just what is wanted");
    loader.finish(thread).unwrap();
    let mut copies = Vec::from_iter(graph.copies(&heap, &loader, thread, &roots).into_values());
    copies.sort_by_key(|object| object.address());
    assert!(heap.walk_rooms() == copies, "the rooms hold other objects than the roots reach");
}

/// Each room is full to its last word, so that a band's last ends just past the greatest place.
#[test]
fn bands_of_full_rooms_end_beside_objects_that_are_not_wanted() {
    for rooms in [31, 32, 33, 65] {
        let (mut graph, mut all, mut wanted) = (Graph::default(), Vec::new(), Vec::new());
        for _ in 0..rooms {
            wanted.push(add_leaf(&mut graph, Kind::Bytes, FULL_ROOM - 16));
            wanted.push(add_leaf(&mut graph, Kind::Boxed, 0));
            all.extend(&wanted[wanted.len() - 2..]);
            all.push(add_leaf(&mut graph, Kind::Units, 5));
        }
        add_root(&mut graph, all);
        add_root(&mut graph, wanted);
        assert_rooms_are_filled(&graph, &graph.dump(), Setup { run_bytes: FULL_ROOM, ..Setup::ROOMY }, 1, 1);
    }
}

/// The objects of a root, as rows of a kind, a length and a count. With none, it is a chain of one type.
fn rows() -> impl Strategy<Value = Vec<(Kind, usize, usize)>> {
    let sizes = prop_oneof![
        40 => (0..40usize, 1..3usize),
        6 => (0..40usize, 1..100usize),
        6 => (0..600usize, 1..8usize),
        2 => (FULL_ROOM - 24..FULL_ROOM + 8, 1..20usize),
        // Its size in words is about the greatest `u16`.
        1 => ((512 << 10) - 24..(512 << 10) + 8usize, Just(1)),
    ];
    let row = (select(&Kind::ALL[..]), sizes).prop_map(|(kind, (length, count))| match kind {
        Kind::List | Kind::Bag => (kind, length.min(600), count),
        _ => (kind, length, count),
    });
    prop_oneof![1 => Just(Vec::new()), 4 => vec(row, 1..30)]
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn any_objects_in_any_order_fill_rooms_of_any_size(
        setup in setups(),
        run_bytes in prop_oneof![3 => 0..100usize, 2 => 0..2000usize, 1 => select(&[FULL_ROOM, usize::MAX][..])],
        batch_bytes in select(&[1, usize::MAX][..]),
        owners in vec((rows(), 1..=u8::MAX), 1..5),
        // By turns, how many objects a trace passes over and how many it wants.
        traces in vec(select(&[2, 6, 200usize][..]).prop_flat_map(|gap| vec((0..gap, 1..6usize), 1..8)), 0..3),
        edits in vec((any::<[Index; 2]>(), prop::option::of(prop_oneof![4 => 0..9u16, 1 => any::<u16>()])), 0..3),
    ) {
        let mut graph = Graph::default();
        for (rows, chain) in &owners {
            let each = rows.iter().flat_map(|&(kind, length, count)| std::iter::repeat_n((kind, length), count));
            let objects = Vec::from_iter(each.map(|(kind, length)| add_leaf(&mut graph, kind, length)));
            if rows.is_empty() { _ = graph.add_chain(*chain, None) } else { add_root(&mut graph, objects) }
        }
        // The bag of a root would bring all that the root owns.
        let is_root = |object: &usize| graph.roots.contains(&Value::Reference(Some(*object)));
        let candidates = Vec::from_iter((0..graph.objects.len()).filter(|object| !is_root(object)));
        for turns in &traces {
            let choices = turns.iter().cycle().flat_map(|&(gap, row)| (0..gap + row).map(move |at| at >= gap));
            add_root(&mut graph, candidates.iter().zip(choices).filter_map(|(&it, is_wanted)| is_wanted.then_some(it)));
        }

        let mut file = graph.dump();
        let order = order(&graph, &mut file);
        for ([first, second], cluster) in if order.is_empty() { Vec::new() } else { edits } {
            match cluster {
                Some(cluster) => *first.get_mut(order) = cluster.to_le_bytes(),
                None => order.swap(first.index(order.len()), second.index(order.len())),
            }
        }
        let setup = Setup { run_bytes, ..setup };
        assert_rooms_are_filled(&graph, &with_right_checksum(file), setup, batch_bytes, owners.len());
    }
}
