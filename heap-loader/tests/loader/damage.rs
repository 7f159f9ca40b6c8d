//! Files that must be refused. Sections are found as the manual describes them.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use tollgate_heap_loader::{Archive, DumpError, Heap, Loader, Refusal, Value};

use crate::graph::{Graph, Kind, graphs};
use crate::heap::{Setup, TestHeap};
use crate::properties::{config, setups};
use crate::{SINGLY, start};

fn field(file: &[u8], at: usize) -> usize {
    u32::from_le_bytes(file[at..at + 4].try_into().unwrap()) as usize
}

/// Where the slots start.
pub fn slots(file: &[u8]) -> usize {
    (64 + field(file, 60)).next_multiple_of(64)
}

pub fn with_right_checksum(mut file: Vec<u8>) -> Vec<u8> {
    let checksum = crc32fast::hash(&file[16..]);
    file[12..16].copy_from_slice(&checksum.to_le_bytes());
    file
}

/// The first root has a node (1), its list (2), its string (3) and that one's bytes (4). The second has a node (5).
fn sample() -> Graph {
    let mut graph = Graph::default();
    let (string, list) = (graph.add_string(b"name", true), graph.add(Kind::List, &[], &[None; 3]));
    let node = graph.add(Kind::Node, &[1; 7], &[None, Some(string), Some(list), None]);
    graph.roots.push(Value::Reference(Some(node)));
    graph.add_chain(1, None);
    graph
}

#[test]
fn wrong_contents_under_a_right_checksum_are_named() {
    let good = sample().dump();
    let [node, list, string, text, second_node] = [0, 4, 9, 10, 12].map(|slot| slots(&good) + 4 * slot);
    // A root has its name, any reference, its value, its types and its clusters. One of those has 13 bytes.
    let value = good.windows(6).position(|name| name == b"root 0").unwrap() + 6 + 3;
    let (types, clusters) = (value + 8 + 4, value + 8 + 4 + 16 + 4);
    let cases = [
        (node, 6, "object 1 refers to a number that is out of range"),
        (node, 5, "object 1 refers to a number that is out of range"),
        (node, 2, "object 1 refers to an object of the wrong type"),
        (node + 12, 3, "object 1 refers to an object of the wrong type"),
        (second_node + 4, 4, "object 5 refers to an object of the wrong type"),
        (list + 16, 4, "object 2 refers to an object of the wrong type"),
        (string, 0, "object 3 has a null where there must be an object"),
        (list, 1, "object 2 has a length that is out of range"),
        (list + 7, 0xff, "object 2 has a length that is out of range"),
        (text + 4, 3, "object 4 has a length that is out of range"),
        (value, 5, "\"root 0\" refers to a number that is out of range"),
        (value + 4, 1, "\"root 0\" refers to a number that is out of range"),
        (types, 99, "\"root 0\" lists a type that does not exist"),
        (types + 4, 1, "some type belongs to no root"),
        (clusters, 99, "\"root 0\" has objects of a type that does not exist"),
        (clusters + 4, 1, "does not fit its type"),
        (clusters + 5, 0, "is empty"),
        (clusters + 9, 1, "does not fit its type"),
        (clusters + 5, 2, "its clusters do not fill it"),
        (clusters + 13 + 12, 0xff, "its clusters do not fill it"),
        (61, 0xff, "the catalogue cannot be decoded"),
    ];
    for (at, byte, expected) in cases {
        let mut file = good.clone();
        file[at] = byte;
        assert!(matches!(Archive::from_bytes(&file), Err(Refusal::Checksum)), "{expected}");
        let refusal = Archive::from_bytes(&with_right_checksum(file)).expect_err(expected).to_string();
        assert!(refusal.contains(expected), "{refusal:?} does not say {expected:?}");
    }
}

#[test]
fn no_slot_is_missed_where_a_large_file_is_divided() {
    const OBJECTS: usize = 9000;
    const JOB_BYTES: usize = 64 << 10;
    let (mut graph, mut head) = (Graph::default(), None);
    for index in 0..OBJECTS {
        let list = graph.add(Kind::List, &[], &vec![head; index % 5]);
        head = Some(graph.add(Kind::Node, &[0; 7], &[head, None, Some(list), None]));
    }
    graph.roots.push(Value::Reference(head));
    let good = graph.dump();
    // Four columns, the starts of the lists, and their elements.
    let parts = [0, 1, 2, 3, 4].map(|columns| columns * OBJECTS).into_iter().chain([5 * OBJECTS + 1, 7 * OBJECTS + 1]);
    let all = slots(&good)..slots(&good) + 4 * (7 * OBJECTS + 1);
    let borders = parts.map(|slot| all.start + 4 * slot).chain((16..all.end).step_by(JOB_BYTES));
    for at in borders.flat_map(|at| (at - 8..at + 8).step_by(4)).filter(|at| all.contains(at)) {
        let mut file = good.clone();
        file[at + 3] = 1;
        assert!(matches!(Archive::from_bytes(&with_right_checksum(file)), Err(Refusal::Malformed(_))), "byte {at}");
    }
}

#[test]
fn a_wrong_type_is_found_between_two_clusters_of_the_right_one() {
    let mut graph = Graph::default();
    let first = graph.add_chain(1, None);
    let boxed = graph.add(Kind::Boxed, &[], &[None]);
    graph.roots.push(Value::Reference(Some(boxed)));
    let last = graph.add_chain(1, None);
    let list = graph.add(Kind::List, &[], &[Some(first), Some(last), None, Some(first)]);
    graph.roots.push(Value::Reference(Some(list)));
    assert!(Archive::from_bytes(&graph.dump()).is_ok());
    graph.objects[list].references[2] = Some(boxed);
    let dumped = tollgate_heap_loader::dump(&graph, &graph.schema(), &graph.roots);
    assert!(matches!(dumped, Err(DumpError::Inconsistent(why)) if why.contains("4 refers to an object of the wrong")));
}

#[test]
fn an_interned_string_shares_its_bytes_only_with_strings_that_are_not() {
    for are_in_one_cluster in [true, false] {
        let mut graph = Graph::default();
        let [plain, first, second] = [(b"a", false), (b"b", true), (b"c", true)].map(|it| graph.add_string(it.0, it.1));
        let strings = [Some(plain), Some(first), Some(second)];
        let link = |next, string| Some(graph.add(Kind::Node, &[0; 7], &[next, string, None, None]));
        let head = strings.into_iter().fold(None, link);
        graph.roots =
            if are_in_one_cluster { vec![Value::Reference(head)] } else { strings.map(Value::Reference).into() };
        graph.objects[second].references = graph.objects[plain].references.clone();
        let (heap, loader) = start(&graph, Setup::ROOMY, SINGLY);
        graph.assert_loaded(&heap, &loader, &mut heap.attach(), &Vec::from_iter(0..graph.roots.len()));

        graph.objects[second].references = graph.objects[first].references.clone();
        let dumped = tollgate_heap_loader::dump(&graph, &graph.schema(), &graph.roots);
        assert!(matches!(dumped, Err(DumpError::Inconsistent(why)) if why.contains("two interned strings")));
    }
}

#[test]
fn every_flipped_bit_and_every_other_length_is_refused() {
    let good = sample().dump();
    for at in 0..good.len() {
        assert!(Archive::from_bytes(&good[..at]).is_err());
        for bit in 0..8 {
            let mut file = good.clone();
            file[at] ^= 1 << bit;
            assert!(Archive::from_bytes(&file).is_err(), "bit {bit} of byte {at}");
        }
    }
    assert!(matches!(Archive::from_bytes(&[&good[..], &[0]].concat()), Err(Refusal::Length { .. })));
}

#[test]
fn another_programs_archive_is_refused() {
    let refusal = |file: Vec<u8>, change: fn(&mut tollgate_heap_loader::Schema)| {
        let (heap, mut schema) = (TestHeap::new(Setup::ROOMY), sample().schema());
        change(&mut schema);
        let archive = Archive::from_bytes(&with_right_checksum(file)).unwrap();
        Loader::new(Arc::clone(&heap), &mut heap.attach(), archive, &schema, SINGLY).err().unwrap().to_string()
    };
    let good = sample().dump();
    assert!(refusal(good.clone(), |schema| schema.fingerprint[31] ^= 1).contains("stale"));
    assert!(refusal(good.clone(), |schema| schema.roots[1].reference = None).contains("its roots are different"));
    // The first reference of a node, which is null here, now leads to a type of another name.
    let (mut other, target) =
        (good.clone(), good.windows(4).enumerate().filter(|it| it.1 == b"Node").nth(1).unwrap().0);
    other[target] = b'M';
    assert!(refusal(other, |_| ()).contains("the type \"Node\" is different"));
}

#[test]
fn a_source_that_breaks_its_own_description_gets_no_archive() {
    let mut graph = sample();
    graph.objects[3].references[0] = Some(2);
    let dumped = tollgate_heap_loader::dump(&graph, &graph.schema(), &graph.roots);
    assert!(matches!(dumped, Err(DumpError::Inconsistent(why)) if why.contains("wrong type")));
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn roots_need_not_reach_what_they_own(
        graph in graphs(100),
        setup in setups(),
        values in any::<[Index; 12]>(),
        requests in prop::collection::vec(any::<Index>(), 0..6),
    ) {
        let (mut file, schema) = (graph.dump(), graph.schema());
        let roots = Vec::from_iter((0..graph.roots.len()).filter(|&root| schema.roots[root].reference.is_some()));
        for &root in &roots {
            let name = &schema.roots[root].name;
            let value = file.windows(name.len()).position(|it| it == name.as_bytes()).unwrap() + name.len() + 3;
            let number = values[root].index(graph.reached(&graph.roots[..=root], &graph.kept()).len() + 1);
            file[value..value + 8].copy_from_slice(&number.to_le_bytes());
        }
        let (heap, archive) = (TestHeap::new(setup), Archive::from_bytes(&with_right_checksum(file)).unwrap());
        let loader = Loader::new(Arc::clone(&heap), &mut heap.attach(), archive, &schema, SINGLY).unwrap();
        for request in requests.iter().filter(|_| !roots.is_empty()) {
            loader.root(&mut heap.attach(), *request.get(&roots)).unwrap();
            loader.load_batch(&mut heap.attach()).unwrap();
        }
        loader.finish(&mut heap.attach()).unwrap();
        heap.collect();
        assert!(loader.stats().raw + loader.stats().careful <= graph.kept().len());
    }

    #[test]
    fn whatever_passes_verification_loads_into_a_sound_heap(
        graph in graphs(20),
        setup in setups(),
        trials in prop::collection::vec(prop::collection::vec((any::<Index>(), 0..8u8), 1..3), 25),
    ) {
        let good = graph.dump();
        for edits in trials {
            let mut file = good.clone();
            edits.iter().for_each(|(at, bit)| file[48 + at.index(good.len().min(3000) - 48)] ^= 1 << bit);
            let Ok(archive) = Archive::from_bytes(&with_right_checksum(file)) else { continue };
            assert!(!format!("{}{}", archive.summary(), archive.listing()).is_empty());
            let heap = TestHeap::new(setup);
            let loader = Loader::new(Arc::clone(&heap), &mut heap.attach(), archive, &graph.schema(), SINGLY);
            if let Ok(loader) = loader {
                loader.finish(&mut heap.attach()).unwrap();
                heap.collect();
            }
        }
    }
}
