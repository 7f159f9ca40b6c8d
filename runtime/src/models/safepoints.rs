//! The safepoint handshake.

use std::cell::Cell;
use std::rc::Rc;

use super::{Thread, check, loom, new_heap, race};
use crate::{FieldKind, Mutator};

/// Stands for what a running thread and a pause both use with no lock. Loom fails unless all uses are ordered.
#[derive(Default)]
struct Unguarded(loom::cell::Cell<usize>);

impl Unguarded {
    /// Gives the number of earlier uses.
    fn touch(&self) -> usize {
        self.0.replace(self.0.get() + 1)
    }
}

#[test]
fn a_pause_falls_only_where_a_thread_attaches_polls_blocks_or_detaches() {
    let uses_before_the_pause = check(4, || {
        let (heap, state) = (new_heap("none"), Rc::new(Unguarded::default()));
        let (its_heap, its_state) = (heap.clone(), Rc::clone(&state));
        race(|| {
            let thread = Thread::spawn(move || {
                let mut mutator = its_heap.attach();
                its_state.touch();
                mutator.poll();
                its_state.touch();
                mutator.blocking(|| ());
                its_state.touch();
            });
            let uses = heap.pause(|| state.touch());
            thread.join();
            uses
        })
    });
    assert_eq!(uses_before_the_pause, [0, 1, 2, 3]);
}

#[test]
fn two_mutators_and_an_outsider_each_get_a_pause_of_their_own() {
    let orders = check(2, || {
        let (heap, state) = (new_heap("none"), Rc::new(Unguarded::default()));
        let mutators = [heap.attach(), heap.attach()];
        race(|| {
            let threads = mutators.map(|mutator| {
                let state = Rc::clone(&state);
                Thread::spawn(move || {
                    // SAFETY: the thread is running, and has no references.
                    let _world = unsafe { mutator.heap().shared.stop_world_in_turn() };
                    state.touch()
                })
            });
            (heap.pause(|| state.touch()), threads.map(Thread::join))
        })
    });
    assert_eq!(orders.len(), 6, "{orders:?}");
}

/// The thread takes `step` until it has stood still twice, so an interrupt that is lost leaves it running for ever.
/// Gives whether it took more than one.
fn stop_twice(step: fn(&mut Mutator)) -> bool {
    let (heap, pauses) = (new_heap("none"), Rc::new(Cell::new(0)));
    let (mut mutator, its_pauses) = (heap.attach(), Rc::clone(&pauses));
    race(|| {
        let thread = Thread::spawn(move || {
            let mut steps = 0;
            while its_pauses.get() < 2 {
                step(&mut mutator);
                steps += 1;
                loom::thread::yield_now();
            }
            steps
        });
        (0..2).for_each(|_| heap.pause(|| pauses.set(pauses.get() + 1)));
        thread.join() > 1
    })
}

#[test]
fn a_thread_that_only_polls_misses_no_interrupt() {
    assert!(check(3, || stop_twice(Mutator::poll)).contains(&true));
}

/// Its first allocation installs a buffer, and so writes the limit that an interrupt writes.
#[test]
fn a_thread_that_only_allocates_misses_no_interrupt() {
    fn allocate(mutator: &mut Mutator) {
        let bytes = mutator.heap().define_array(FieldKind::U8).unwrap();
        mutator.new_array(bytes, 0).unwrap();
    }
    assert!(check(3, || stop_twice(allocate)).contains(&true));
}
