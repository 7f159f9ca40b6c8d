//! Several threads on one heap.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use tollgate_runtime::FieldKind::{I64, Ref};
use tollgate_runtime::Handle;

use crate::{MB, PLAIN, heaps};

#[test]
fn threads_share_a_stack_and_canonical_strings() {
    const THREADS: usize = 4;
    for (stress, steps) in [(true, 1_000), (false, 30_000)] {
        for heap in heaps(32 * MB, stress) {
            let node = heap.define_struct(&[I64, Ref, Ref]).unwrap();
            let (number, next, word) = (node.field(0), node.field(1), node.field(2));
            let top = heap.new_globals(1);
            let push_all = |first: usize| {
                // Each batch attaches anew, so threads come and go during pauses.
                for batch in (first * steps..(first + 1) * steps).step_by(100) {
                    let mut mutator = heap.attach();
                    for value in batch..batch + 100 {
                        mutator.new_string(&[(value % 50) as u8]).unwrap().intern().root();
                        mutator.new_struct(&node).unwrap().root();
                        let (new, top) = (mutator.pop().unwrap(), top.place(&mutator, 0));
                        new.field(number).store_int(value as i64, PLAIN);
                        new.field(word).store_ref(mutator.pop(), PLAIN);
                        while let Err(seen) = top.compare_exchange_ref(new.field(next).load_ref(PLAIN), Some(new)) {
                            new.field(next).store_ref(seen, PLAIN);
                        }
                    }
                }
            };
            thread::scope(|scope| (0..THREADS).for_each(|index| _ = scope.spawn(move || push_all(index))));

            let mutator = heap.attach();
            let mut values = Vec::new();
            for at in std::iter::successors(top.place(&mutator, 0).load_ref(PLAIN), |at| at.field(next).load_ref(PLAIN))
            {
                let (value, word) = (at.field(number).load_int(PLAIN), at.field(word).load_ref(PLAIN).unwrap());
                assert_eq!((word.string_bytes(), word.intern()), (&[(value % 50) as u8][..], word));
                values.push(value as usize);
            }
            values.sort_unstable();
            assert!(values.into_iter().eq(0..THREADS * steps));
            assert!(heap.stats().objects_moved > 0);
        }
    }
}

#[test]
fn a_blocked_thread_and_a_handle_follow_moving_objects() {
    for heap in heaps(4 * MB, false) {
        let mut mutator = heap.attach();
        mutator.new_string(b"garbage").unwrap();
        let local = mutator.new_string(b"shared").unwrap().root();
        let (handle, before) = (Handle::new(mutator.get(local).unwrap()), mutator.get(local).unwrap().word());
        let other = thread::spawn(move || {
            let mut mutator = heap.attach();
            mutator.collect();
            handle.get(&mutator).root();
            Handle::new(mutator.concat(local, local).unwrap())
        });
        let doubled = mutator.blocking(|| other.join().unwrap());
        assert_eq!(doubled.get(&mutator).string_bytes(), b"sharedshared");
        assert_eq!(mutator.get(local).unwrap().string_bytes(), b"shared");
        assert_ne!(mutator.get(local).unwrap().word(), before);
    }
}

#[test]
fn a_thread_that_is_not_attached_can_stop_those_that_poll() {
    for heap in heaps(MB, false) {
        let (polls, done) = (AtomicUsize::new(0), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut mutator = heap.attach();
                while !done.load(SeqCst) {
                    polls.fetch_add(1, SeqCst);
                    mutator.poll();
                }
            });
            while polls.load(SeqCst) == 0 {
                thread::yield_now();
            }
            let count_twice = || [polls.load(SeqCst), (thread::yield_now(), polls.load(SeqCst)).1];
            let counts: Vec<_> = (0..50).map(|_| heap.pause(count_twice)).collect();
            done.store(true, SeqCst);
            assert!(counts.iter().all(|[first, second]| first == second), "it ran during a pause");
            assert!(counts.is_sorted_by(|earlier, later| earlier < later), "it starved between pauses");
        });
    }
}

/// Another thread collects all the time, so these arrays move while they are zeroed and copied.
#[test]
fn long_copies_and_zeroing_let_collections_through() {
    const LENGTH: usize = 100_000;
    for heap in heaps(16 * MB, true) {
        let (array, done) = (heap.define_array(Ref).unwrap(), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut mutator = heap.attach();
                while !done.load(SeqCst) {
                    mutator.new_array(array, 8_000).unwrap();
                }
            });
            let worker = scope.spawn(|| {
                let mut mutator = heap.attach();
                for round in 0..10u8 {
                    let string = mutator.new_string(&vec![round; LENGTH]).unwrap().root();
                    let first = mutator.new_array(array, LENGTH).unwrap().root();
                    for at in (0..LENGTH).step_by(1_000) {
                        mutator.get(first).unwrap().element(at).unwrap().store_ref(mutator.get(string), PLAIN);
                    }
                    mutator.copy_array((first, 0), (first, 7), LENGTH - 7).unwrap();
                    mutator.clone_object(first).unwrap().root_in(first);
                    let string = mutator.get(string);
                    assert!(string.unwrap().string_bytes() == vec![round; LENGTH]);
                    for (at, place) in mutator.get(first).unwrap().places().enumerate() {
                        assert!(place.refers_to(string.filter(|_| at == 0 || at % 1_000 == 7)));
                    }
                    mutator.resize_locals(0);
                }
            });
            let outcome = worker.join();
            done.store(true, SeqCst);
            outcome.unwrap();
        });
    }
}
