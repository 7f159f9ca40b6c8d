//! Generated sequences of kit calls, in any control flow, give what a plain model of the heap gives.
//!
//! They cover what the sample language cannot say: every decorator, cycles with several entries, `select` of
//! references, maybe-references, pointers into objects, odd addresses, `br_table` and `try_call`. They run under each barrier set, on a heap
//! that moves everything at each safepoint and fails if a barrier that it needs has not run.

mod coverage;
mod emit;
mod heap;
mod loops;
mod memory;
mod model;
mod program;
mod sets;
mod strategy;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use tollgate_backends::ir::{BarrierRecord, Fate};

use self::coverage::{Coverage, HOISTED};
use self::emit::{Dialect, Flow};
use self::heap::Heap;
use self::memory::Memory;
use self::program::Block;
use self::sets::Set;
use crate::jit::Jit;
use crate::property;

/// For each barrier set.
const CASES: u32 = 200;

/// Compiles `program` with the barriers of `set`, and gives its result for each seed.
fn run(
    heap: &Heap,
    set: Set,
    (level, dialect): (&str, Dialect),
    program: &[Block],
    seeds: [u64; 2],
) -> ([u64; 2], Vec<BarrierRecord>) {
    let mut jit = Jit::with_context(dialect.context(), level, |linker| sets::environment(set, heap, linker));
    let (collect, ref_bytes) = (dialect.collector(&mut jit), heap.memory.encoding.ref_bytes() as i32);
    let (function, barriers) =
        jit.define_with_handlers(&heap.code, Some(&heap.handlers), |f, [context, seed, roots]| {
            let flow = Flow::new(f, dialect, collect, context);
            emit::emit(f, program, flow, ref_bytes, [seed, roots])
        });
    let call = |seed| {
        heap.start(seed);
        // The entry passes a context parameter by itself.
        let words = [0, seed, heap.memory.roots_address() as u64];
        let result = function.call(&heap.context, &words[usize::from(dialect == Dialect::Unusual)..]);
        heap.collect();
        result
    };
    (seeds.map(call), barriers)
}

fn chosen_sets() -> impl Iterator<Item = Set> {
    let names = property::chosen_sets(Set::ALL.map(Set::name).into_iter());
    Set::ALL.into_iter().filter(move |set| names.contains(&set.name()))
}

fn compare(
    set: Set,
    shift: Option<u8>,
    program: &[Block],
    seeds: [u64; 2],
    coverage: &mut Coverage,
) -> Result<(), TestCaseError> {
    let expected = seeds.map(|seed| {
        let (result, path) = model::run(program, seed);
        coverage.add_run(program, &path);
        result
    });
    for way in [("speed", Dialect::Usual), ("none", Dialect::Usual), ("speed", Dialect::Unusual)] {
        let heap = Heap::new(set, Memory::new(shift));
        let (results, barriers) = run(&heap, set, way, program, seeds);
        prop_assert_eq!((results, heap.faults.take()), (expected, BTreeSet::new()), "under {:?} as {:?}", set, way);
        heap.demands().for_each(|demand| coverage.add(demand));
        for record in barriers {
            match record.fate {
                Fate::Elided(reason) => coverage.add(reason),
                Fate::Hoisted => coverage.add(HOISTED),
                _ => {}
            }
        }
    }
    Ok(())
}

#[test]
fn the_heap_misses_no_kind_of_barrier() {
    let (mut runner, cases) = (TestRunner::deterministic(), (strategy::program(), any::<[u64; 2]>()));
    let mut faults = BTreeSet::new();
    let expected =
        ["a store has lost its card", "a store has lost its log entry", "a weak load has lost its log entry"];
    for _ in 0..10 * CASES {
        let ((program, seeds), heap) =
            (cases.new_tree(&mut runner).unwrap().current(), Heap::new(Set::Satb, Memory::new(None)));
        run(&heap, Set::None, ("none", Dialect::Usual), &program, seeds);
        faults.extend(heap.faults.take());
        if faults.len() >= expected.len() {
            break;
        }
    }
    assert_eq!(faults, expected.into());
}

#[test]
fn generated_code_agrees_with_the_model() {
    let count = Cell::new(0);
    for set in chosen_sets() {
        let coverage = RefCell::<Coverage>::default();
        let cases = (strategy::program(), select(set.widths()), any::<[u64; 2]>());
        let property = |(program, shift, seeds): (Vec<Block>, _, _)| {
            count.update(|count| count + 1);
            compare(set, shift, &program, seeds, &mut coverage.borrow_mut())
        };
        let gaps = || {
            let elisions = set.elisions().into_iter().map(|reason| reason.to_string());
            let elisions = elisions.chain((set != Set::None).then(|| HOISTED.to_owned()));
            let gaps = coverage.borrow().gaps(elisions.chain(set.duties().iter().map(|&duty| duty.to_owned())));
            gaps.into_iter().map(|gap| format!("under {}, {gap}", set.name())).collect()
        };
        property::check(CASES, &cases, property, gaps);
    }
    property::report("kit sequences", count.get());
}
