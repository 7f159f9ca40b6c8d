//! What the `satb` collector does without a full collection.

use tollgate_runtime::FieldKind::{I64, Ref, U8, WeakRef};
use tollgate_runtime::{Heap, HeapConfig, Local, Mutator};

use crate::{ENCODINGS, MB, PLAIN, config};

/// Allocates arrays that live just long enough to be promoted, until `cycles` more markings have ended.
fn churn(mutator: &mut Mutator, cycles: u64) {
    const RING: usize = 3000;
    let heap = mutator.heap().clone();
    let (ring, bytes) = (heap.define_array(Ref).unwrap(), heap.define_array(U8).unwrap());
    let (ring, goal) = (mutator.new_array(ring, RING).unwrap().root(), heap.stats().concurrent_cycles + cycles);
    for step in (0..1_000_000).take_while(|_| heap.stats().concurrent_cycles < goal) {
        mutator.new_array(bytes, 1000).unwrap().root();
        mutator.get(ring).unwrap().element(step % RING).unwrap().store_ref(mutator.pop(), PLAIN);
    }
    mutator.pop();
    assert!(heap.stats().concurrent_cycles >= goal, "{:?}", heap.stats());
}

/// One node in forty is never replaced, so no region empties by itself, and the heap would fill ten times over.
#[test]
fn sparse_regions_are_evacuated() {
    const NODES: usize = 8_000;
    const STEPS: usize = 400_000;
    for encoding in ENCODINGS {
        let heap = Heap::new(&config("satb", 12 * MB, encoding)).unwrap();
        let node = heap.define_struct(&[&[Ref, WeakRef][..], &[I64; 36]].concat()).unwrap();
        let (next, weak_next, id) = (node.field(0), node.field(1), node.field(2));
        let mut mutator = heap.attach();
        let table = mutator.new_array(heap.define_array(Ref).unwrap(), NODES).unwrap().root();
        let lasting = mutator.push(None);
        for step in 0..STEPS {
            mutator.new_struct(&node).unwrap().root();
            let new = mutator.pop().unwrap();
            new.field(id).store_int(step as i64, PLAIN);
            let place = mutator.get(table).unwrap().element(step % NODES).unwrap();
            let replaced = place.exchange_ref(Some(new)).map(|old| old.field(id).load_int(PLAIN) as usize);
            assert_eq!(replaced, step.checked_sub(NODES));
            if step % 40 == 0 {
                [next, weak_next].iter().for_each(|&field| new.field(field).store_ref(mutator.get(lasting), PLAIN));
                new.root_in(lasting);
            }
        }
        let list = std::iter::successors(mutator.get(lasting), |at| at.field(next).load_ref(PLAIN));
        let checked = list.inspect(|at| assert!(at.field(weak_next).refers_to(at.field(next).load_ref(PLAIN))));
        assert!(checked.map(|at| at.field(id).load_int(PLAIN) as usize).eq((0..STEPS).step_by(40).rev()));
        let stats = heap.stats();
        assert!(stats.concurrent_cycles >= 10 && stats.full_collections == 0, "{stats:?}");
    }
}

#[test]
fn a_cycle_clears_weak_fields_and_interned_strings_of_dead_old_objects() {
    for encoding in ENCODINGS {
        let heap = Heap::new(&config("satb", 8 * MB, encoding)).unwrap();
        let (watch, mut mutator) = (heap.define_struct(&[WeakRef, WeakRef]).unwrap(), heap.attach());
        let holder = mutator.new_struct(&watch).unwrap().root();
        let [lives, dies] = [b"lives", b"dies!"].map(|text| mutator.new_string(text).unwrap().intern().root());
        for (field, target) in watch.fields().iter().zip([lives, dies]) {
            mutator.get(holder).unwrap().field(*field).store_ref(mutator.get(target), PLAIN);
        }
        mutator.collect();
        churn(&mut mutator, 1);
        // This holder is born with its weak fields, and no marker has seen them stored.
        let clone = mutator.clone_object(holder).unwrap().root();
        mutator.set(dies, None);
        churn(&mut mutator, 2);

        for holder in [holder, clone].map(|local| mutator.get(local).unwrap()) {
            assert!(holder.field(watch.field(0)).refers_to(mutator.get(lives)));
            assert!(holder.field(watch.field(1)).refers_to(None));
        }
        let [same, new]: [Local; 2] = [b"lives", b"dies!"].map(|text| mutator.new_string(text).unwrap().root());
        assert_eq!(Some(mutator.get(same).unwrap().intern()), mutator.get(lives));
        assert_eq!(Some(mutator.get(new).unwrap().intern()), mutator.get(new));
        assert_eq!((heap.stats().full_collections, heap.stats().fallbacks), (1, 0));
    }
}

/// A cycle moves no large object, so only a compaction can join the gaps between these.
#[test]
fn a_full_collection_is_the_last_resort_and_is_counted() {
    let heap = Heap::new(&HeapConfig { verify: false, ..config("satb", 16 * MB, ENCODINGS[0]) }).unwrap();
    let (bytes, mut mutator) = (heap.define_array(U8).unwrap(), heap.attach());
    let arrays: Vec<Local> = (0..12).map(|_| mutator.new_array(bytes, MB - 8).unwrap().root()).collect();
    arrays.iter().step_by(2).for_each(|&array| mutator.set(array, None));
    assert_eq!(heap.stats().fallbacks, 0);
    mutator.new_array(bytes, 6 * MB).unwrap();
    let stats = heap.stats();
    assert!(stats.concurrent_cycles > 0 && (stats.full_collections, stats.fallbacks) == (1, 1), "{stats:?}");
}
