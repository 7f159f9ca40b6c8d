//! The race to relocate an object and to heal the slots that lead to it.
//!
//! ```text
//! root -> holder --LEFT, RIGHT--> target
//!                --WEAK---------> watched
//! ```
//!
//! A race starts after the flip, which has moved the holder and left its slots stale. Loom knows nothing of the order
//! that a processor keeps between the load of a pointer and its use, so the threads' loads acquire instead.

use std::sync::{Arc, Mutex};

use tollgate_backends::sync::model::wrote_plainly;

use super::{PLAIN, Sent, Thread, check, loom, new_heap};
use crate::steps::Step;
use crate::{FieldKind, Globals, Mutator, Place, Ref, StructType, Word};

const LEFT: usize = 0;
const RIGHT: usize = 1;
const SPARE: usize = 2;
const WEAK: usize = 3;

#[derive(Clone, Copy)]
struct Node<'m>(Ref<'m>, &'m StructType);

impl<'m> Node<'m> {
    fn place(self, field: usize) -> Place<'m> {
        self.0.field(self.1.field(field))
    }

    fn get(self, field: usize) -> Option<Self> {
        self.place(field).load_ref(PLAIN.acquire()).map(|object| Self(object, self.1))
    }

    fn set(self, field: usize, value: Self) {
        self.place(field).store_ref(Some(value.0), PLAIN);
    }

    fn word(self) -> Word {
        self.0.word()
    }
}

#[derive(Clone)]
struct Graph {
    node: StructType,
    root: Globals,
}

impl Graph {
    fn new(mutator: &mut Mutator) -> Self {
        use FieldKind::{Ref, WeakRef};
        let heap = mutator.heap();
        let graph = Self { node: heap.define_struct(&[Ref, Ref, Ref, WeakRef]).unwrap(), root: heap.new_globals(1) };
        let locals = [(); 3].map(|()| mutator.new_struct(&graph.node).unwrap().root());
        let [holder, target, watched] = locals.map(|local| Node(mutator.get(local).unwrap(), &graph.node));
        [(LEFT, target), (RIGHT, target), (WEAK, watched)].into_iter().for_each(|(at, to)| holder.set(at, to));
        graph.root.place(mutator, 0).store_ref(Some(holder.0), PLAIN);
        mutator.resize_locals(0);
        graph
    }

    fn holder<'m>(&'m self, mutator: &'m Mutator) -> Node<'m> {
        Node(self.root.place(mutator, 0).load_ref(PLAIN).unwrap(), &self.node)
    }
}

/// What a thread does, given the holder. It gives an object that it has seen.
type Racer = for<'m> fn(Node<'m>) -> Option<Node<'m>>;

#[derive(Clone, Copy, PartialEq)]
enum Collector {
    Races,
    Waits,
}

/// Runs a cycle beside the `racers`. Then `judge` gets the holder, and the address that each of them saw.
fn cycle<T>(collector: Collector, racers: &'static [Racer], judge: fn(Node<'_>, &[Option<Word>]) -> T) -> T {
    let heap = new_heap("load");
    let mut mutator = heap.attach();
    let graph = Graph::new(&mut mutator);
    let (its_heap, its_graph) = (heap.clone(), graph.clone());
    let start = move || {
        let mutators: Vec<_> = racers.iter().map(|_| (its_heap.attach(), its_graph.clone())).collect();
        loom::explore();
        // The mutators come back, since their leaving is no part of the race.
        let spawn = |(racer, (mutator, graph)): (&'static Racer, (Mutator, Graph))| {
            Thread::spawn(move || (racer(graph.holder(&mutator)).map(Node::word), mutator))
        };
        let threads: Vec<_> = racers.iter().zip(mutators).map(spawn).collect();
        let join = move || threads.into_iter().map(Thread::join).collect::<Vec<_>>();
        let finish: Box<dyn FnOnce() -> _> = if collector == Collector::Races {
            Box::new(join)
        } else {
            let results = join();
            Box::new(|| results)
        };
        Sent(finish)
    };

    let (start, finish) = (Mutex::new(Some(start)), Arc::new(Mutex::new(None)));
    let its_finish = Arc::clone(&finish);
    let at_step = move |step| match step {
        Step::Copying { to, bytes, .. } => wrote_plainly(to.address()..to.address() + bytes),
        Step::Tracing => {
            let start = start.lock().unwrap().take();
            if let Some(finish) = start.map(|start| start()) {
                *its_finish.lock().unwrap() = Some(finish);
            }
        }
        _ => {}
    };
    let results = heap.observed(at_step, || {
        mutator.collect();
        let finish = finish.lock().unwrap().take();
        finish.unwrap().open()()
    });
    loom::stop_exploring();
    assert!(heap.stats().objects_moved >= 2, "the target has stayed where it was");
    judge(graph.holder(&mutator), &results.iter().map(|result| result.0).collect::<Vec<_>>())
}

#[test]
fn two_threads_and_the_collector_agree_on_one_copy() {
    const RACERS: &[Racer] = &[
        |holder| holder.get(LEFT).inspect(|target| target.set(SPARE, holder)),
        |holder| holder.get(RIGHT).and_then(|target| target.get(SPARE).and(Some(target))),
    ];
    let has_seen_the_store = check(2, || {
        cycle(Collector::Races, RACERS, |holder, seen| {
            let target = holder.get(LEFT).unwrap();
            assert_eq!([holder.get(RIGHT).map(Node::word), seen[0]], [Some(target.word()); 2]);
            assert_eq!(target.get(SPARE).map(Node::word), Some(holder.word()), "a store went to another copy");
            seen[1].inspect(|&word| assert_eq!(word, target.word())).is_some()
        })
    });
    assert_eq!(has_seen_the_store, [false, true]);
}

#[test]
fn a_copy_arrives_whole_through_a_slot_that_another_has_healed() {
    const FOLLOW: Racer = |holder| holder.get(LEFT).inspect(|target| assert!(target.get(LEFT).is_none()));
    assert_eq!(check(2, || cycle(Collector::Races, &[FOLLOW; 2], |_, seen| seen[0] == seen[1])), [true]);
}

#[test]
fn healing_undoes_no_store() {
    const RACERS: &[Racer] = &[|holder| holder.get(LEFT), |holder| Some(holder).inspect(|it| it.set(LEFT, holder))];
    let has_seen_the_store = check(2, || {
        cycle(Collector::Races, RACERS, |holder, seen| {
            assert_eq!(holder.get(LEFT).map(Node::word), Some(holder.word()), "the store was undone");
            assert!([Some(holder.word()), holder.get(RIGHT).map(Node::word)].contains(&seen[0]));
            seen[0] == Some(holder.word())
        })
    });
    assert_eq!(has_seen_the_store, [false, true]);
}

#[test]
fn a_weak_target_that_a_thread_gets_survives_and_one_that_it_misses_is_cleared() {
    const RACERS: &[Racer] = &[|holder| holder.get(WEAK).inspect(|watched| watched.set(SPARE, holder))];
    let has_survived = check(3, || {
        cycle(Collector::Races, RACERS, |holder, seen| {
            let watched = holder.get(WEAK);
            assert_eq!(watched.map(Node::word), seen[0]);
            watched.inspect(|watched| assert_eq!(watched.get(SPARE).map(Node::word), Some(holder.word()))).is_some()
        })
    });
    assert_eq!(has_survived, [false, true]);
}

/// A poll's slow path turns the thread's barrier off if the cycle has ended.
#[test]
fn a_thread_that_stops_checking_colours_sees_only_healed_slots() {
    const RACERS: &[Racer] = &[|holder| {
        let thread = holder.0.thread();
        thread.heap.collector.thread_polled(&thread.context);
        holder.get(LEFT)
    }];
    let agrees =
        check(3, || cycle(Collector::Races, RACERS, |holder, seen| seen[0] == holder.get(RIGHT).map(Node::word)));
    assert_eq!(agrees, [true]);
}

/// The collector waits, so the copy is the first thread's own work. A processor orders what a thread has only read
/// before its later stores, and loom does not.
#[test]
fn a_copy_that_a_thread_makes_and_passes_on_by_a_plain_store_arrives_whole() {
    const RACERS: &[Racer] = &[
        |holder| holder.get(LEFT).inspect(|&target| holder.set(SPARE, target)),
        |holder| holder.get(SPARE).inspect(|target| assert!(target.get(LEFT).is_none())),
    ];
    let has_arrived = check(2, || cycle(Collector::Waits, RACERS, |_, seen| seen[1] == seen[0]));
    assert_eq!(has_arrived, [false, true]);
}
