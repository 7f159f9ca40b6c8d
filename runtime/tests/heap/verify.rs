//! Verification ends the process, so each test runs itself again as a child that breaks its heap.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use tollgate_backends::host::Slot;
use tollgate_backends::ir::Ordering;
use tollgate_backends::load::Colours;
use tollgate_runtime::{FieldKind, Heap, HeapConfig, Word};

use crate::{ENCODINGS, MB, PLAIN, config};

const IN_CHILD: &str = "TOLLGATE_TEST_BREAKS_ITS_HEAP";

/// In a child, calls `damage` with a slot of an old object and a young object, and collects.
fn assert_caught(collector: &str, test: &str, message: &str, damage: impl FnOnce(&Heap, Slot, Word)) {
    assert_aborts(test, message, || {
        let heap = Heap::new(&config(collector, MB, ENCODINGS[0])).unwrap();
        let (node, mut mutator) = (heap.define_struct(&[FieldKind::Ref, FieldKind::I64]).unwrap(), heap.attach());
        let old = mutator.new_struct(&node).unwrap().root();
        (0..2).for_each(|_| mutator.collect());
        let young = mutator.new_struct(&node).unwrap().word();
        damage(&heap, Slot::field(mutator.get(old).unwrap().word().object().unwrap(), node.field(0).offset()), young);
        mutator.collect();
    });
}

fn assert_aborts(test: &str, message: &str, in_child: impl FnOnce()) {
    if std::env::var_os(IN_CHILD).is_some() {
        return in_child();
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--exact", test, "--nocapture"]).env(IN_CHILD, "1").output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.signal().is_some() && errors.contains(message), "{}: {errors}", output.status);
}

#[test]
fn catches_a_store_without_its_barrier() {
    assert_caught("card", "verify::catches_a_store_without_its_barrier", "missed its barrier", |heap, slot, young| {
        // SAFETY: the slot is live. The collector stops before it relies on the missing card.
        unsafe { heap.encoding().store(slot, young, Ordering::Unordered) }
    });
}

#[test]
fn catches_a_pointer_into_an_object() {
    assert_caught("card", "verify::catches_a_pointer_into_an_object", "not an object", |heap, slot, young| {
        // SAFETY: the slot is live. The collector stops before it follows the pointer.
        unsafe { heap.encoding().store(slot, Word(young.0 + 8), Ordering::Unordered) }
    });
}

#[test]
fn catches_a_bad_header() {
    assert_caught("card", "verify::catches_a_bad_header", "bad header", |_, _, young| {
        // SAFETY: the word is live. The collector stops before it trusts the header.
        unsafe { young.object().unwrap().pointer::<u64>(0).write(0x7777_7700) }
    });
}

/// Stores a pointer to a young object with the colour that `choose` picks, and marks no card.
fn assert_load_catches(test: &str, message: &str, choose: impl FnOnce(Colours) -> u8) {
    assert_caught("load", test, message, |heap, slot, young| {
        let colour = choose(Colours::FIRST.flip_all().flip_all());
        // SAFETY: the slot is live. The collector stops before it follows the pointer.
        unsafe { heap.encoding().store(slot, Word(young.0 | u64::from(colour)), Ordering::Unordered) }
    });
}

#[test]
fn catches_a_stale_pointer() {
    assert_load_catches("verify::catches_a_stale_pointer", "left stale", Colours::stale_bit);
}

#[test]
fn catches_a_wrong_colour() {
    assert_load_catches("verify::catches_a_wrong_colour", "wrong colour", Colours::old);
}

#[test]
fn catches_a_good_colour_without_its_card() {
    assert_load_catches("verify::catches_a_good_colour_without_its_card", "card is clean", Colours::young);
}

/// Under stress a snapshot is taken again and again, and the marker comes to the end of a list last.
#[test]
fn catches_a_reference_that_is_erased_without_being_logged() {
    let test = "verify::catches_a_reference_that_is_erased_without_being_logged";
    assert_aborts(test, "reachable at the snapshot", || {
        let heap = Heap::new(&HeapConfig { stress: true, ..config("satb", 8 * MB, ENCODINGS[0]) }).unwrap();
        let (node, mut mutator) = (heap.define_struct(&[FieldKind::Ref]).unwrap(), heap.attach());
        let (list, next) = (mutator.push(None), node.field(0));
        for _ in 0..2_000 {
            mutator.new_struct(&node).unwrap().root();
            let head = mutator.pop().unwrap();
            head.field(next).store_ref(mutator.get(list), PLAIN);
            head.root_in(list);
        }
        for length in (1..2_000).rev() {
            mutator.new_string(&[0; 1000]).unwrap();
            let last = std::iter::successors(mutator.get(list), |at| at.field(next).load_ref(PLAIN)).nth(length - 1);
            let slot = Slot::field(last.unwrap().word().object().unwrap(), next.offset());
            // SAFETY: the slot is live, and what it held is never used again.
            unsafe { heap.encoding().store(slot, Word::NULL, Ordering::Unordered) }
        }
    });
}
