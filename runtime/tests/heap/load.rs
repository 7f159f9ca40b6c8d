//! What is special about the collector on the load barrier.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use tollgate_runtime::FieldKind::{I64, Ref, U8, WeakRef};
use tollgate_runtime::{Encoding, Heap, HeapConfig, RefWidth};

use crate::{ENCODINGS, MB, PLAIN, config};

#[test]
fn references_are_narrow_up_to_four_gigabytes() {
    let heap = |limit, refs| Heap::new(&config("load", limit, (refs, 0)));
    assert!(matches!(heap(4 << 30, RefWidth::Automatic).unwrap().encoding(), Encoding::Narrow { shift: 0, .. }));
    assert_eq!(heap((4 << 30) + 1, RefWidth::Automatic).unwrap().encoding(), Encoding::Wide);
    let error = heap((4 << 30) + 1, RefWidth::Bits32).unwrap_err().to_string();
    assert!(error.contains("too large for 32-bit references, which reach 4 GB"), "{error}");
}

/// Objects die here and there, so room comes only from copying the others out of their regions.
#[test]
fn a_table_that_keeps_turning_over_needs_no_compaction() {
    for (length, encoding) in [24, 200, 3_000, 60_000].into_iter().zip(ENCODINGS) {
        let heap = Heap::new(&HeapConfig { verify: false, ..config("load", 16 * MB, encoding) }).unwrap();
        let (table, bytes) = (heap.define_array(Ref).unwrap(), heap.define_array(U8).unwrap());
        let count = 16 * MB / 10 * 7 / (bytes.size(length) + table.element_bytes());
        let mut mutator = heap.attach();
        let table = mutator.new_array(table, count).unwrap().root();
        let mut random = 1usize;
        for step in 0..4 * count {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let index = if step < count { step } else { (random >> 33) % count };
            let data = mutator.new_array(bytes, length as usize).unwrap().root();
            mutator.get(data).unwrap().element(23).unwrap().store_int(index as i64, PLAIN);
            let old = mutator.get(table).unwrap().element(index).unwrap().exchange_ref(mutator.pop());
            let expected = (step >= count).then_some(index as i64 % 256);
            assert_eq!(old.map(|old| old.element(23).unwrap().load_int(PLAIN)), expected);
        }
        assert_eq!(heap.stats().full_collections, 0, "arrays of {length} bytes");
    }
}

/// Full regions stay in place, so runs of live and dead objects leave the free space in pieces.
#[test]
fn a_cycle_makes_room_for_a_large_array_among_full_regions() {
    const COUNT: usize = 12 * MB / 1024;
    let heap = Heap::new(&config("load", 16 * MB, ENCODINGS[0])).unwrap();
    let (table, bytes) = (heap.define_array(Ref).unwrap(), heap.define_array(U8).unwrap());
    let mut mutator = heap.attach();
    let table = mutator.new_array(table, COUNT).unwrap().root();
    for index in 0..COUNT {
        mutator.new_array(bytes, 1016).unwrap().root();
        mutator.get(table).unwrap().element(index).unwrap().store_ref(mutator.pop(), PLAIN);
    }
    (0..3).for_each(|_| mutator.collect());
    for place in mutator.get(table).unwrap().places() {
        if place.load_ref(PLAIN).unwrap().word().0 >> 16 & 1 == 0 {
            place.store_ref(None, PLAIN);
        }
    }
    mutator.new_array(bytes, 7 * MB).unwrap();
    assert_eq!(heap.stats().full_collections, 0);
}

/// One thread looks at weak fields all through the cycles that another asks for.
#[test]
fn looking_at_a_weak_field_keeps_nothing_alive_and_tells_no_lie() {
    const WATCHES: usize = 20_000;
    for encoding in ENCODINGS {
        let heap = Heap::new(&config("load", 16 * MB, encoding)).unwrap();
        let (watch, item) = (heap.define_struct(&[WeakRef, Ref]).unwrap(), heap.define_struct(&[I64]).unwrap());
        let (weak, strong, mut mutator) = (watch.field(0), watch.field(1), heap.attach());
        let watches = mutator.new_array(heap.define_array(Ref).unwrap(), WATCHES).unwrap().root();
        for index in 0..WATCHES {
            mutator.new_struct(&item).unwrap().root();
            mutator.new_struct(&watch).unwrap().root();
            let (watch, item) = (mutator.pop().unwrap(), mutator.pop());
            watch.field(weak).store_ref(item, PLAIN);
            watch.field(strong).store_ref(item.filter(|_| index % 2 == 0), PLAIN);
            mutator.get(watches).unwrap().element(index).unwrap().store_ref(Some(watch), PLAIN);
        }
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                heap.attach().collect();
                done.store(true, SeqCst);
            });
            let mut is_last_round = false;
            while !std::mem::replace(&mut is_last_round, done.load(SeqCst)) {
                for index in (0..WATCHES).rev() {
                    mutator.poll();
                    let watch = mutator.get(watches).unwrap().element(index).unwrap().load_ref(PLAIN).unwrap();
                    let is_cleared = watch.field(weak).refers_to(None);
                    match watch.field(strong).load_ref(PLAIN) {
                        None => assert!(is_cleared || !is_last_round),
                        item => assert!(!is_cleared && watch.field(weak).refers_to(item)),
                    }
                }
            }
        });
    }
}

/// A dead string stays in the table from the end of the trace until the sweep comes to it.
#[test]
fn a_string_that_is_interned_while_its_dead_twin_is_swept_stays_canonical() {
    for digits in [5, 20] {
        let heap = Heap::new(&HeapConfig { verify: false, ..config("load", 64 * MB, ENCODINGS[0]) }).unwrap();
        let texts: Vec<String> = (0..50_000).map(|number| format!("{number:0digits$}")).collect();
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            let mut mutator = heap.attach();
            texts.iter().for_each(|text| _ = mutator.new_string(text.as_bytes()).unwrap().intern());
            scope.spawn(|| {
                (0..10).for_each(|_| heap.attach().collect());
                done.store(true, SeqCst);
            });
            for text in texts.iter().cycle().take_while(|_| !done.load(SeqCst)) {
                for _ in 0..2 {
                    mutator.new_string(text.as_bytes()).unwrap().intern().root();
                }
                assert!(mutator.pop() == mutator.pop(), "{text} has two canonical strings");
            }
        });
    }
}

/// Each of these arrays takes a region of its own, until a compaction packs them.
#[test]
fn whole_cycles_and_compactions_are_counted_apart() {
    let heap = Heap::new(&config("load", 4 * MB, ENCODINGS[0])).unwrap();
    let (bytes, mut mutator) = (heap.define_array(U8).unwrap(), heap.attach());
    mutator.collect();
    assert_eq!((heap.stats().concurrent_cycles, heap.stats().fallbacks), (1, 0));
    (0..80).for_each(|_| _ = mutator.new_array(bytes, 33 << 10).unwrap().root());
    assert_eq!((heap.stats().full_collections, heap.stats().fallbacks), (1, 1));
}
