//! A thread starts, and another exits, in the middle of each phase of each collector.
//!
//! Each moves an object from the far end of its own list to a root. That takes the barriers of the phase: a log that
//! is opened for the one and flushed for the other, or the colours of the cycle. In a pause, both must wait for its end.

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
// The roots of a list.
const HEAD: usize = 0;
const MOVED_ITEM: usize = 1;

/// What brings collections about.
type Work = fn(&mut Mutator);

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
            (mutator.heap().define_struct(&[Ref, Ref, WeakRef]).unwrap(), mutator.heap().new_globals(2));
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

    fn last<'m>(&'m self, mutator: &'m Mutator) -> Ref<'m> {
        let head = self.roots.place(mutator, HEAD).load_ref(PLAIN);
        std::iter::successors(head, |node| node.field(self.node.field(NEXT)).load_ref(PLAIN)).nth(LENGTH - 1).unwrap()
    }

    fn move_item(&self, mutator: &Mutator) {
        let item = self.last(mutator).field(self.node.field(ITEM)).exchange_ref(None);
        self.roots.place(mutator, MOVED_ITEM).store_ref(item, PLAIN);
    }

    fn check_item(&self, mutator: &Mutator) {
        let item = self.roots.place(mutator, MOVED_ITEM).load_ref(PLAIN);
        assert_eq!(item.unwrap().string_bytes(), [0]);
        assert!(self.last(mutator).field(self.node.field(WEAK_ITEM)).refers_to(item));
    }
}

fn keep_array<const BYTES: usize>(mutator: &mut Mutator) {
    let array = mutator.heap().define_array(FieldKind::U8).unwrap();
    mutator.new_array(array, BYTES).unwrap().root();
}

/// Repeats `work` until `outcome` gives something. After each turn the collector's thread does all that it can,
/// so no pause of this thread ends a phase in which that one is held.
fn work_until<T>(mutator: &mut Mutator, work: Work, outcome: impl Fn() -> Option<T>) -> Option<T> {
    let (heap, locals) = (mutator.heap().clone(), mutator.local_count());
    let outcome = (0..5_000).find_map(|turn: usize| {
        // Under stress the kinds of pause come in a fixed round, which cycles of one length could always enter alike.
        if turn > 100 && turn.isqrt().pow(2) == turn {
            mutator.collect();
        }
        work(mutator);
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

fn visit(config: &HeapConfig, work: Work, step: Step, phase: Phase) {
    let heap = Heap::new(config).unwrap();
    let mut mutator = heap.attach();
    let [starters, leavers] = [(); 2].map(|()| List::new(&mut mutator));
    let ((attached, is_attached), (leave, may_leave), (done, are_done)) = (channel(), channel(), channel());
    let (its_heap, its_list, its_done) = (heap.clone(), leavers.clone(), done.clone());
    let leaver = thread::spawn(move || {
        let mut mutator = its_heap.attach();
        let is_wanted = mutator.blocking(|| attached.send(()).is_ok() && may_leave.recv().is_ok());
        if is_wanted {
            its_list.move_item(&mutator);
            drop(mutator);
            _ = its_done.send(());
        }
    });
    mutator.blocking(|| (is_attached.recv().unwrap(), heap.collector.await_rest()));

    let (its_heap, (stay, may_end)) = (heap.clone(), channel::<()>());
    let start = move || {
        let mut mutator = its_heap.attach();
        starters.move_item(&mutator);
        _ = done.send(());
        drop(done);
        mutator.blocking(|| _ = may_end.recv());
        starters.check_item(&mutator);
    };
    let its_heap = heap.clone();
    let let_in = move || {
        leave.send(()).unwrap();
        thread::spawn(start)
    };
    let meanwhile = move || (admit(&its_heap, phase, &are_done, let_in), are_done);
    let drive = |outcome: &dyn Fn() -> _| work_until(&mut mutator, work, outcome);
    let outcome = holding(&heap, move |reached| reached == step, meanwhile, drive);
    let (starter, are_done) = outcome.unwrap_or_else(|| panic!("{step:?} was never reached"));

    mutator.blocking(|| (are_done.iter().for_each(drop), leaver.join().unwrap()));
    let goal = heap.stats().collections + 12;
    work_until(&mut mutator, keep_array::<1_000>, || {
        (!config.stress || heap.stats().collections >= goal).then_some(())
    })
    .unwrap();
    mutator.collect();
    leavers.check_item(&mutator);
    drop(stay);
    mutator.blocking(|| starter.join().unwrap());
}

fn visit_each(collector: &str, work: Work, phase: Phase, steps: &[Step]) {
    for (&step, refs) in steps.iter().flat_map(|step| WIDTHS.map(|refs| (step, refs))) {
        let config = HeapConfig { stress: true, ..config(collector, refs) };
        visit(&config, work, step, phase);
    }
}

#[test]
fn threads_start_and_exit_in_each_phase_of_card() {
    visit_each("card", keep_array::<100>, Phase::Pause, &[Step::Scavenging, Step::PromotingAll, Step::Compacting]);
}

#[test]
fn threads_start_and_exit_in_each_phase_of_satb() {
    use Step::*;
    visit_each("satb", keep_array::<100>, Phase::Concurrent, &[Marking, Remembering]);
    let pauses = [Scavenging, PromotingAll, TakingSnapshot, FinishingMarking, Evacuating, Compacting];
    visit_each("satb", keep_array::<100>, Phase::Pause, &pauses);
}

#[test]
fn threads_start_and_exit_in_each_phase_of_load() {
    use Step::*;
    let steps = [Tracing, Publishing, ClearingWeakFields, ClearingInterned, Sweeping, EndingCycle];
    // The lists are mostly old, so it takes a whole cycle to be sure that they are stale.
    for work in [keep_array::<100>, Mutator::collect] {
        visit_each("load", work, Phase::Pause, &[Flipping]);
        visit_each("load", work, Phase::Concurrent, &steps);
    }
    for refs in WIDTHS {
        // Each of these arrays takes a region of its own, until a compaction packs them.
        visit(&config("load", refs), keep_array::<{ 33 << 10 }>, Compacting, Phase::Pause);
    }
}

/// The one that exits never polls, so its leaving is what lets the pause begin.
#[test]
fn threads_start_and_exit_while_the_world_is_being_stopped() {
    for collector in ["card", "satb", "load"] {
        let heap = Heap::new(&config(collector, WIDTHS[0])).unwrap();
        let mut mutator = heap.attach();
        let [starters, leavers] = [(); 2].map(|()| List::new(&mut mutator));
        let await_parked = |count| {
            while heap.shared.threads.parked() != Some(count) {
                thread::yield_now();
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| heap.attach().collect());
            await_parked(1);
            scope.spawn(|| starters.move_item(&heap.attach()));
            await_parked(2);
            leavers.move_item(&mutator);
            assert_eq!(heap.stats().collections, 0);
            drop(mutator);
        });
        assert_eq!(heap.stats().collections, 1);
        [starters, leavers].iter().for_each(|list| list.check_item(&heap.attach()));
    }
}
