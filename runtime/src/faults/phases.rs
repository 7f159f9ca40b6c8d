//! A thread starts, and another exits, in the middle of each phase of each collector.
//!
//! Each moves an object from the far end of a list to a root. That takes the barriers of the phase: a log that is
//! opened for the one and flushed for the other, or the colours of the cycle. In a pause, both must wait for its end.

use std::sync::mpsc::{Receiver, channel};
use std::thread;

use super::{PLAIN, WIDTHS, config, holding};
use crate::steps::Step;
use crate::{FieldKind, Globals, Heap, HeapConfig, Mutator, Ref, StructType};

/// More than the marker scans in its first slice.
const LENGTH: usize = 60;
// The fields of a node.
const NEXT: usize = 0;
const ITEM: usize = 1;
const WEAK_ITEM: usize = 2;
// The roots. A visitor's is also its node's distance from the end of the list.
const STARTER: usize = 0;
const LEAVER: usize = 1;
const HEAD: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Pause,
    Concurrent,
}

#[derive(Clone)]
struct List {
    node: StructType,
    roots: Globals,
}

impl List {
    fn new(mutator: &mut Mutator) -> Self {
        use FieldKind::{Ref, WeakRef};
        let (node, roots) =
            (mutator.heap().define_struct(&[Ref, Ref, WeakRef]).unwrap(), mutator.heap().new_globals(3));
        for index in 0..LENGTH {
            mutator.new_string(&[index as u8]).unwrap().root();
            mutator.new_struct(&node).unwrap().root();
            let (new, item, head) = (mutator.pop(), mutator.pop(), roots.place(mutator, HEAD));
            for (field, value) in [(NEXT, head.exchange_ref(new)), (ITEM, item), (WEAK_ITEM, item)] {
                new.unwrap().field(node.field(field)).store_ref(value, PLAIN);
            }
        }
        Self { node, roots }
    }

    fn node_of<'m>(&'m self, mutator: &'m Mutator, visitor: usize) -> Ref<'m> {
        let head = self.roots.place(mutator, HEAD).load_ref(PLAIN);
        let mut nodes = std::iter::successors(head, |node| node.field(self.node.field(NEXT)).load_ref(PLAIN));
        nodes.nth(LENGTH - 1 - visitor).unwrap()
    }

    fn move_item(&self, mutator: &Mutator, visitor: usize) {
        let item = self.node_of(mutator, visitor).field(self.node.field(ITEM)).exchange_ref(None);
        self.roots.place(mutator, visitor).store_ref(item, PLAIN);
    }

    fn check_item(&self, mutator: &Mutator, visitor: usize) {
        let item = self.roots.place(mutator, visitor).load_ref(PLAIN);
        assert_eq!(item.unwrap().string_bytes(), [visitor as u8]);
        assert!(self.node_of(mutator, visitor).field(self.node.field(WEAK_ITEM)).refers_to(item));
    }
}

/// Allocates arrays that stay alive until `outcome` gives something. After each the collector's thread does all that it
/// can, so no pause of this thread ends a phase in which that one is held.
fn allocate_until<T>(mutator: &mut Mutator, bytes: usize, outcome: impl Fn() -> Option<T>) -> Option<T> {
    let (heap, locals) = (mutator.heap().clone(), mutator.local_count());
    let array = heap.define_array(FieldKind::U8).unwrap();
    let outcome = (0..5_000).find_map(|turn: usize| {
        // Under stress the kinds of pause come in a fixed round, which cycles of one length could always enter alike.
        if turn > 100 && turn.isqrt().pow(2) == turn {
            mutator.collect();
        }
        mutator.new_array(array, bytes).unwrap().root();
        mutator.blocking(|| heap.collector.await_rest());
        outcome()
    });
    mutator.resize_locals(locals);
    outcome
}

/// Runs `let_in`, and waits until both visitors are done, which closes `done`, or wait for the end of this pause.
fn admit<T>(heap: &Heap, phase: Phase, done: &Receiver<()>, let_in: impl FnOnce() -> T) -> T {
    let parked = || heap.shared.threads.parked();
    // A collector's thread may set to work before the pause that gave it the work has ended.
    while phase == Phase::Concurrent && parked().is_some() {
        thread::yield_now();
    }
    let (before, result) = (parked(), let_in());
    if phase == Phase::Concurrent {
        assert_eq!(done.iter().count(), 2);
        return result;
    }
    let all = before.expect("the step is in no pause") + 2;
    while parked() != Some(all) {
        assert!(done.try_recv().is_err(), "a thread has run in a pause");
        thread::yield_now();
    }
    result
}

fn visit(config: &HeapConfig, bytes: usize, step: Step, phase: Phase) {
    let heap = Heap::new(config).unwrap();
    let mut mutator = heap.attach();
    let list = List::new(&mut mutator);
    let ((attached, is_attached), (leave, may_leave), (done, are_done)) = (channel(), channel(), channel());
    let (its_heap, its_list, its_done) = (heap.clone(), list.clone(), done.clone());
    let leaver = thread::spawn(move || {
        let mut mutator = its_heap.attach();
        let is_wanted = mutator.blocking(|| attached.send(()).is_ok() && may_leave.recv().is_ok());
        if is_wanted {
            its_list.move_item(&mutator, LEAVER);
            drop(mutator);
            _ = its_done.send(());
        }
    });
    mutator.blocking(|| (is_attached.recv().unwrap(), heap.collector.await_rest()));

    let (its_heap, its_list, (stay, may_end)) = (heap.clone(), list.clone(), channel::<()>());
    let start = move || {
        let mut mutator = its_heap.attach();
        its_list.move_item(&mutator, STARTER);
        _ = done.send(());
        drop(done);
        mutator.blocking(|| _ = may_end.recv());
        its_list.check_item(&mutator, STARTER);
    };
    let its_heap = heap.clone();
    let let_in = move || {
        leave.send(()).unwrap();
        thread::spawn(start)
    };
    let meanwhile = move || (admit(&its_heap, phase, &are_done, let_in), are_done);
    let allocate = |outcome: &dyn Fn() -> _| allocate_until(&mut mutator, bytes, outcome);
    let outcome = holding(&heap, move |reached| reached == step, meanwhile, allocate);
    let (starter, are_done) = outcome.unwrap_or_else(|| panic!("{step:?} was never reached"));

    mutator.blocking(|| (are_done.iter().for_each(drop), leaver.join().unwrap()));
    let goal = heap.stats().collections + 12;
    allocate_until(&mut mutator, 1_000, || (!config.stress || heap.stats().collections >= goal).then_some(())).unwrap();
    mutator.collect();
    list.check_item(&mutator, LEAVER);
    drop(stay);
    mutator.blocking(|| starter.join().unwrap());
}

fn visit_each(collector: &str, phase: Phase, steps: &[Step]) {
    for (&step, refs) in steps.iter().flat_map(|step| WIDTHS.map(|refs| (step, refs))) {
        let config = HeapConfig { stress: true, ..config(collector, refs) };
        visit(&config, 100, step, phase);
    }
}

#[test]
fn threads_start_and_exit_in_each_phase_of_card() {
    visit_each("card", Phase::Pause, &[Step::Scavenging, Step::PromotingAll, Step::Compacting]);
}

#[test]
fn threads_start_and_exit_in_each_phase_of_satb() {
    use Step::*;
    visit_each("satb", Phase::Concurrent, &[Marking, Remembering]);
    let pauses = [Scavenging, PromotingAll, TakingSnapshot, FinishingMarking, Evacuating, Compacting];
    visit_each("satb", Phase::Pause, &pauses);
}

#[test]
fn threads_start_and_exit_in_each_phase_of_load() {
    use Step::*;
    visit_each("load", Phase::Pause, &[Flipping]);
    let steps = [Tracing, Publishing, ClearingWeakFields, ClearingInterned, Sweeping, EndingCycle];
    visit_each("load", Phase::Concurrent, &steps);
    for refs in WIDTHS {
        // Each of these arrays takes a region of its own, until a compaction packs them.
        visit(&config("load", refs), 33 << 10, Compacting, Phase::Pause);
    }
}

/// The one that exits never polls, so its leaving is what lets the pause begin.
#[test]
fn threads_start_and_exit_while_the_world_is_being_stopped() {
    for collector in ["card", "satb", "load"] {
        let heap = Heap::new(&config(collector, WIDTHS[0])).unwrap();
        let mut mutator = heap.attach();
        let list = List::new(&mut mutator);
        let await_parked = |count| {
            while heap.shared.threads.parked() != Some(count) {
                thread::yield_now();
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| heap.attach().collect());
            await_parked(1);
            scope.spawn(|| list.move_item(&heap.attach(), STARTER));
            await_parked(2);
            list.move_item(&mutator, LEAVER);
            assert_eq!(heap.stats().collections, 0);
            drop(mutator);
        });
        assert_eq!(heap.stats().collections, 1);
        [STARTER, LEAVER].into_iter().for_each(|visitor| list.check_item(&heap.attach(), visitor));
    }
}
