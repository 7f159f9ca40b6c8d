//! A large object is promoted while it is being zeroed, and the code that asked for it takes it for fresh.

use std::sync::mpsc::channel;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use tollgate_backends::host::Slot;

use super::{PLAIN, config};
use crate::steps::Step;
use crate::{ArrayType, FieldKind, Handle, Heap, HeapConfig, RefWidth};

const LENGTH: usize = 1 << 20;

fn store_without_a_card_mark(collector: &str) {
    let heap = Heap::new(&HeapConfig { limit: 32 << 20, ..config(collector, RefWidth::Bits32) }).unwrap();
    let (item, list) = (heap.define_struct(&[FieldKind::I64]).unwrap(), heap.define_array(FieldKind::Ref).unwrap());
    let mut mutator = heap.attach();
    // Memory that was never used needs no zeroing, and the other thread may come too late.
    loop {
        let (young, (started, has_started)) = (Arc::new(OnceLock::new()), channel());
        let at_step = {
            let young = Arc::clone(&young);
            move |step| {
                if step == Step::Zeroing && young.get().is_none() {
                    _ = started.send(());
                    thread::sleep(Duration::from_millis(1));
                }
            }
        };
        let promote = {
            let (heap, item, young) = (heap.clone(), item.clone(), Arc::clone(&young));
            thread::spawn(move || {
                if has_started.recv().is_ok() {
                    let mut mutator = heap.attach();
                    (0..2).for_each(|_| mutator.collect());
                    let object = mutator.new_struct(&item).unwrap();
                    object.field(item.field(0)).store_int(7, PLAIN);
                    _ = young.set(Handle::new(object));
                }
            })
        };
        let array = heap.observed(at_step, || mutator.new_array(list, LENGTH).unwrap().root());
        let has_happened = young.get().is_some_and(|young| {
            let (array, young) = (mutator.get(array).unwrap(), young.get(&mutator));
            assert!(!heap.collector.is_young(array.object()) && heap.collector.is_young(young.object()));
            let slot = Slot::element(array.object(), ArrayType::ELEMENTS_OFFSET + LENGTH / 2 * size_of::<u32>());
            let thread = mutator.thread();
            // SAFETY: the slot is an element of a fresh array, and no safepoint has passed since its allocation.
            unsafe { thread.barriers().store_at(&thread.context, slot, young.word(), PLAIN.raw()) };
            true
        });
        mutator.blocking(|| promote.join().unwrap());
        drop(young);
        if has_happened {
            // The heap is verified first.
            mutator.collect();
            let stored = mutator.get(array).unwrap().element(LENGTH / 2).unwrap().load_ref(PLAIN).unwrap();
            return assert_eq!(stored.field(item.field(0)).load_int(PLAIN), 7);
        }
        mutator.resize_locals(0);
    }
}

#[test]
fn card() {
    store_without_a_card_mark("card");
}

#[test]
fn satb() {
    store_without_a_card_mark("satb");
}

#[test]
fn load() {
    store_without_a_card_mark("load");
}
