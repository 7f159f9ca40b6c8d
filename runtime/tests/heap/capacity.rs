//! Full heaps, and graphs of awkward shapes.

use tollgate_runtime::FieldKind::{I64, Ref, U8, WeakRef};
use tollgate_runtime::{Heap, Local, OutOfMemory};

use crate::{ENCODINGS, MB, PLAIN, collectors, config, heaps};

/// Fills a heap with a list of byte arrays of these lengths in turn, with garbage between. Gives the share that was
/// live, the refused object included, when memory ran out.
fn fill(heap: &Heap, lengths: &[usize]) -> f64 {
    let (node, bytes) = (heap.define_struct(&[Ref, Ref]).unwrap(), heap.define_array(U8).unwrap());
    let mut mutator = heap.attach();
    let (list, data) = (mutator.push(None), mutator.push(None));
    let (mut live, mut count) = (0, 0);
    for &length in lengths.iter().cycle() {
        live += bytes.size(length as u32) + node.size();
        let step = (|| {
            mutator.new_array(bytes, length)?;
            mutator.new_array(bytes, length)?.root_in(data);
            let head = mutator.new_struct(&node)?.root();
            let head = mutator.get(head).unwrap();
            mutator.get(data).unwrap().element(length - 1).unwrap().store_int(count, PLAIN);
            head.field(node.field(0)).store_ref(mutator.get(list), PLAIN);
            head.field(node.field(1)).store_ref(mutator.get(data), PLAIN);
            mutator.set(list, mutator.pop());
            Ok(())
        })();
        if step == Err(OutOfMemory) {
            break;
        }
        count += 1;
    }
    while let Some(head) = mutator.get(list) {
        count -= 1;
        let data = head.field(node.field(1)).load_ref(PLAIN).unwrap();
        assert_eq!(data.element(data.length() - 1).unwrap().load_int(PLAIN), count % 256);
        mutator.set(list, head.field(node.field(0)).load_ref(PLAIN));
    }
    assert_eq!(count, 0);

    mutator.resize_locals(0);
    mutator.new_array(bytes, heap.config().limit / 10 * 9).expect("the heap is empty again");
    live as f64 / heap.config().limit as f64
}

#[test]
fn a_heap_holds_ninety_percent_of_any_mix_of_sizes() {
    collectors().for_each(holds_ninety_percent);
}

fn holds_ninety_percent(collector: &str) {
    let mixes: [&[usize]; 8] =
        [&[1], &[240], &[21_900], &[32_760], &[32_761], &[65_529], &[8, 70_000, 3, 33_000, 22_000], &[300_000, 1]];
    for limit in [MB, 3 * MB + 1, 8 * MB] {
        for (lengths, encoding) in mixes.into_iter().zip(ENCODINGS.into_iter().cycle()) {
            let heap = Heap::new(&config(collector, limit, encoding)).unwrap();
            let share = fill(&heap, lengths);
            assert!(share > 0.9, "{collector}: {limit} bytes of {lengths:?} ran out at {share}");
            assert!(heap.stats().full_collections < 20, "{collector}: {lengths:?} thrashed: {:?}", heap.stats());
        }
    }
}

#[test]
fn objects_go_on_being_replaced_in_a_heap_that_is_nearly_full() {
    for (collector, length) in collectors().flat_map(|name| [100, 22_000, 40_000, 70_000].map(|length| (name, length)))
    {
        let heap = Heap::new(&config(collector, 4 * MB, ENCODINGS[0])).unwrap();
        let (table, bytes) = (heap.define_array(Ref).unwrap(), heap.define_array(U8).unwrap());
        let count = 4 * MB / 10 * 9 / (bytes.size(length) + table.element_bytes()) - 1;
        let mut mutator = heap.attach();
        let table = mutator.new_array(table, count).unwrap().root();
        for step in 0..3 * count {
            let data = mutator.new_array(bytes, length as usize).unwrap().root();
            mutator.get(data).unwrap().element(99).unwrap().store_int(step as i64, PLAIN);
            let old = mutator.get(table).unwrap().element(step % count).unwrap().exchange_ref(mutator.pop());
            let expected = step.checked_sub(count).map(|before| before as i64 % 256);
            assert_eq!(old.map(|old| old.element(99).unwrap().load_int(PLAIN)), expected);
        }
    }
}

#[test]
fn none_runs_out_when_it_is_full() {
    let heap = Heap::new(&config("none", 4 * MB, ENCODINGS[0])).unwrap();
    let (bytes, mut mutator) = (heap.define_array(U8).unwrap(), heap.attach());
    let count = (0..).take_while(|_| mutator.new_array(bytes, 1016).is_ok()).count();
    assert_eq!((count, heap.stats().collections), (4096, 0));
}

/// Whichever field a tracer follows first, one of these lists leaves a leaf on its stack at every node.
#[test]
fn long_lists_with_leaves_survive() {
    const LENGTH: i64 = 600_000;
    for (heap, (next, leaf)) in [(0, 1), (1, 0)].into_iter().flat_map(|order| heaps(96 * MB, false).zip([order; 8])) {
        let (node, number) = (heap.define_struct(&[Ref, Ref]).unwrap(), heap.define_struct(&[I64]).unwrap());
        let mut mutator = heap.attach();
        let list = mutator.push(None);
        for index in 0..LENGTH {
            let value = mutator.new_struct(&number).unwrap().root();
            mutator.get(value).unwrap().field(number.field(0)).store_int(index, PLAIN);
            mutator.new_struct(&node).unwrap().root();
            let head = mutator.pop().unwrap();
            head.field(node.field(next)).store_ref(mutator.get(list), PLAIN);
            head.field(node.field(leaf)).store_ref(mutator.pop(), PLAIN);
            head.root_in(list);
        }
        mutator.collect();
        let nodes = std::iter::successors(mutator.get(list), |at| at.field(node.field(next)).load_ref(PLAIN));
        let leaves = nodes.map(|at| at.field(node.field(leaf)).load_ref(PLAIN).unwrap());
        assert!(leaves.map(|at| at.field(number.field(0)).load_int(PLAIN)).eq((0..LENGTH).rev()));
    }
}

#[test]
fn a_struct_that_spans_many_cards_keeps_its_young_targets() {
    for heap in heaps(8 * MB, true) {
        let kinds: Vec<_> = (0..20_000).map(|index| [Ref, WeakRef][index % 2]).collect();
        let (wide, mut mutator) = (heap.define_struct(&kinds).unwrap(), heap.attach());
        let holder = mutator.new_struct(&wide).unwrap().root();
        let indices = (0..kinds.len()).step_by(14);
        for index in indices.clone() {
            mutator.new_string(&index.to_le_bytes()).unwrap().root();
            let (holder, string) = (mutator.get(holder).unwrap(), mutator.pop());
            holder.field(wide.field(index)).store_ref(string, PLAIN);
            holder.field(wide.field(index + 1)).store_ref(string, PLAIN);
        }
        for index in indices {
            let string = mutator.get(holder).unwrap().field(wide.field(index)).load_ref(PLAIN);
            assert_eq!(string.unwrap().string_bytes(), index.to_le_bytes());
            assert!(mutator.get(holder).unwrap().field(wide.field(index + 1)).refers_to(string));
        }
    }
}

#[test]
fn young_collections_free_large_objects_and_clear_weak_fields() {
    let heap = Heap::new(&config("card", 16 * MB, ENCODINGS[0])).unwrap();
    let (watch, bytes) = (heap.define_struct(&[WeakRef]).unwrap(), heap.define_array(U8).unwrap());
    let mut mutator = heap.attach();
    mutator.new_struct(&watch).unwrap().root();
    mutator.collect();
    mutator.new_string(b"dies young").unwrap().intern().root();
    mutator.get(Local(0)).unwrap().field(watch.field(0)).store_ref(mutator.pop(), PLAIN);
    for _ in 0..100 {
        mutator.new_array(bytes, MB).unwrap();
    }
    assert!(mutator.get(Local(0)).unwrap().field(watch.field(0)).refers_to(None));
    let again = mutator.new_string(b"dies young").unwrap();
    assert_eq!(again.intern(), again);
    assert_eq!(heap.stats().full_collections, 1);
}

#[test]
fn dead_interned_strings_bring_on_a_collection_long_before_the_heap_is_full() {
    let heap = Heap::new(&tollgate_runtime::HeapConfig { limit: 64 * MB, ..Default::default() }).unwrap();
    let (mut mutator, strings) = (heap.attach(), heap.define_array(Ref).unwrap());
    let recent = mutator.new_array(strings, 100_000).unwrap().root();
    for number in 0..500_000usize {
        mutator.new_string(&number.to_le_bytes()).unwrap().intern().root();
        let string = mutator.pop();
        mutator.get(recent).unwrap().element(number % 100_000).unwrap().store_ref(string, PLAIN);
    }
    assert!(heap.stats().full_collections > 0);
}
