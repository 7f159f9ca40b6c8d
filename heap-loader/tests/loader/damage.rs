//! Files that must be refused. Sections are found as the manual describes them.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use tollgate_heap_loader::{Archive, DumpError, Heap, Loader, Refusal, Value};

use crate::SINGLY;
use crate::graph::{Graph, Kind, graphs};
use crate::heap::{Setup, TestHeap};
use crate::properties::{config, setups};

fn field(file: &[u8], at: usize) -> usize {
    u32::from_le_bytes(file[at..at + 4].try_into().unwrap()) as usize
}

/// Where the offsets, the tags, the bitmap and the objects start.
fn sections(file: &[u8]) -> [usize; 4] {
    let (objects, words, mut end) = (field(file, 48), field(file, 52), 64);
    [field(file, 60), 4 * (objects + 2), 2 * (objects + 1), 8 * words.div_ceil(32)].map(|bytes| {
        end = (end + bytes).next_multiple_of(64);
        end
    })
}

fn with_right_checksum(mut file: Vec<u8>) -> Vec<u8> {
    let checksum = crc32fast::hash(&file[16..]);
    file[12..16].copy_from_slice(&checksum.to_le_bytes());
    file
}

/// The first root has a node (1), its string (2), that one's bytes (3) and a list (4). The second has a node (5).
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
    let [offsets, tags, bitmap, objects] = sections(&good);
    let slot = |number: usize, slot: usize| objects + 8 * field(&good, offsets + 4 * number) + 4 * slot;
    let bit = |at: usize, is_set: bool| {
        let (byte, mask) = (bitmap + (at - objects) / 32, 1 << ((at - objects) / 4 % 8));
        (byte, if is_set { good[byte] | mask } else { good[byte] & !mask })
    };
    let cases: [(&[(usize, u8)], &str); 16] = [
        (&[(slot(1, 3), 6)], "object 1 refers to a number that is out of range"),
        (&[(slot(1, 3), 5)], "object 1 refers to a number that is out of range"),
        (&[(slot(1, 3), 4)], "object 1 refers to an object of the wrong type"),
        (&[(slot(1, 6), 2)], "object 1 refers to an object of the wrong type"),
        (&[(slot(4, 4), 3)], "object 4 refers to an object of the wrong type"),
        (&[(slot(2, 1), 0)], "object 2 has a null where there must be an object"),
        (&[(slot(4, 1) + 3, 0xff)], "object 4 has a length that disagrees"),
        (&[(slot(3, 1), 9)], "object 3 has a length that disagrees"),
        (&[(slot(5, 0), 99)], "object 5 has a tag that disagrees"),
        (&[(slot(5, 0), 99), (tags + 10, 99)], "object 5 has a type that does not exist"),
        (&[(offsets + 4 * 5 + 2, 1)], "object 4 has an offset that is out of range"),
        (&[bit(slot(1, 1), true)], "object 1 has a plain slot that the bitmap calls a reference"),
        (&[bit(slot(4, 5), true)], "object 4 has a plain slot that the bitmap calls a reference"),
        (&[bit(slot(1, 3), false)], "object 1 has a reference that the bitmap lacks"),
        (&[(slot(1, 0) + 1, 0x80), (tags + 3, 0x80)], "object 1 is interned, and is not a string"),
        (&[(56, 2)], "the count of interned strings is wrong"),
    ];
    for (edits, expected) in cases {
        let mut file = good.clone();
        edits.iter().for_each(|&(at, byte)| file[at] = byte);
        assert!(matches!(Archive::from_bytes(&file), Err(Refusal::Checksum)));
        let refusal = Archive::from_bytes(&with_right_checksum(file)).expect_err(expected).to_string();
        assert!(refusal.contains(expected), "{refusal:?} does not say {expected:?}");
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
    // After the first type's name come whether it is a string, its shape and the size of its plain part.
    let mut longer = good;
    longer[64 + 4 + 4 + "Node".len() + 2] += 1;
    assert!(refusal(longer, |_| ()).contains("the type \"Node\" is different"));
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
