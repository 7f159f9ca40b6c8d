//! Host code reads a field while its object is being relocated.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use super::{PLAIN, WIDTHS, config, holding};
use crate::steps::Step;
use crate::{FieldKind, Handle, Heap, Word};

/// How far the collector has come with the object when a thread follows a stale pointer to it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    /// So the thread makes the copy.
    Untouched,
    /// The thread must wait.
    CopiedButNotForwarded,
    ForwardedButNotHealed,
}

fn read_at(moment: Moment) {
    for refs in WIDTHS {
        let heap = Heap::new(&config("load", refs)).unwrap();
        let (node, mut mutator) = (heap.define_struct(&[FieldKind::I64, FieldKind::Ref]).unwrap(), heap.attach());
        let (number, next) = (node.field(0), node.field(1));
        let locals = [(); 3].map(|()| mutator.new_struct(&node).unwrap().root());
        let [holder, object, leaf] = locals.map(|local| mutator.get(local).unwrap());
        for (from, to, value) in [(holder, object, 7), (object, leaf, 9)] {
            from.field(next).store_ref(Some(to), PLAIN);
            to.field(number).store_int(value, PLAIN);
        }
        let (holder, original) = (Handle::new(holder), object.object());
        mutator.resize_locals(0);

        let (copy, has_met_stale_slot) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        let is_the_moment = {
            let (copy, has_met_stale_slot) = (Arc::clone(&copy), Arc::clone(&has_met_stale_slot));
            move |step| match step {
                Step::Tracing => moment == Moment::Untouched,
                Step::Copying { from, to, .. } if from == original => {
                    copy.store(to.address(), SeqCst);
                    moment == Moment::CopiedButNotForwarded
                }
                Step::Publishing => copy.load(SeqCst) != 0,
                Step::Healing => {
                    has_met_stale_slot.store(true, SeqCst);
                    false
                }
                _ => false,
            }
        };
        let (its_heap, its_holder) = (heap.clone(), holder.clone());
        let read = move || {
            let mutator = its_heap.attach();
            let object = its_holder.get(&mutator).field(next).load_ref(PLAIN).unwrap();
            let leaf = object.field(next).load_ref(PLAIN).unwrap();
            (object.word(), object.field(number).exchange_int(8), leaf.field(number).load_int(PLAIN))
        };
        let start_reader = move || {
            let reader = thread::spawn(read);
            let must_wait = || moment == Moment::CopiedButNotForwarded && has_met_stale_slot.load(SeqCst);
            while !reader.is_finished() && !must_wait() {
                thread::yield_now();
            }
            // A reader that does not wait gets time to show it.
            thread::sleep(std::time::Duration::from_millis(20));
            (has_met_stale_slot.load(SeqCst), reader.is_finished(), reader)
        };
        let outcome = holding(&heap, is_the_moment, start_reader, |outcome| {
            mutator.collect();
            outcome()
        });

        let (was_stale, was_finished, reader) = outcome.expect("the moment has not come");
        assert_eq!((was_stale, was_finished), (true, moment != Moment::CopiedButNotForwarded));
        let copy = Word(copy.load(SeqCst) as u64);
        assert_eq!(reader.join().unwrap(), (copy, 7, 9));
        let object = holder.get(&mutator).field(next).load_ref(PLAIN).unwrap();
        assert_eq!((object.word(), object.field(number).load_int(PLAIN)), (copy, 8));
    }
}

#[test]
fn a_field_is_read_before_the_collector_comes_to_its_object() {
    read_at(Moment::Untouched);
}

#[test]
fn a_field_is_read_between_the_copy_and_the_forwarding_word() {
    read_at(Moment::CopiedButNotForwarded);
}

#[test]
fn a_field_is_read_between_the_forwarding_word_and_the_healing() {
    read_at(Moment::ForwardedButNotHealed);
}
