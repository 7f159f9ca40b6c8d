//! Generated sequences of kit calls, in any control flow, give what a plain model of the heap gives.
//!
//! They cover what the sample language cannot say: every decorator, cycles with several entries, `select` of
//! references, maybe-references, pointers into objects and odd addresses. They run under each barrier set, on a heap
//! that moves everything at each safepoint and fails if a barrier that it needs has not run.

mod coverage;
mod emit;
mod heap;
mod memory;
mod model;
mod program;
mod sets;
mod strategy;

use std::cell::{Cell, RefCell};

use proptest::prelude::*;
use proptest::sample::select;
use tollgate_backends::ir::Fate;

use self::coverage::Coverage;
use self::heap::Heap;
use self::memory::Memory;
use self::program::Block;
use self::sets::Set;
use crate::jit::Jit;
use crate::property;

/// For each barrier set.
const CASES: u32 = 200;

fn compare(
    set: Set,
    shift: Option<u8>,
    program: &[Block],
    seeds: [u64; 2],
    coverage: &mut Coverage,
) -> Result<(), TestCaseError> {
    for level in ["speed", "none"] {
        let heap = &*Heap::new(set, Memory::new(shift));
        let mut jit = Jit::new(level, |linker| sets::environment(heap, linker));
        let (collect, ref_bytes) = (jit.exit(sets::collect), heap.memory.encoding.ref_bytes() as i32);
        let (function, barriers) =
            jit.define(&heap.code, |f, values| emit::emit(f, program, collect, ref_bytes, values));
        for seed in seeds {
            heap.start(seed);
            let result = function.call(&heap.context, &[seed, heap.memory.roots_address() as u64]);
            heap.collect();
            let (expected, path) = model::run(program, seed);
            prop_assert_eq!((result, heap.fault.get()), (expected, None), "under {:?} at opt_level={}", set, level);
            coverage.add_run(program, &path);
        }
        heap.demands().for_each(|demand| coverage.add(demand));
        for record in barriers {
            if let Fate::Elided(reason) = record.fate {
                coverage.add(reason);
            }
        }
    }
    Ok(())
}

#[test]
fn generated_code_agrees_with_the_model() {
    let (names, count) = (property::chosen_sets(Set::ALL.map(Set::name).into_iter()), Cell::new(0));
    for set in Set::ALL.into_iter().filter(|set| names.contains(&set.name())) {
        let coverage = RefCell::<Coverage>::default();
        let cases = (strategy::program(), select(set.widths()), any::<[u64; 2]>());
        let property = |(program, shift, seeds): (Vec<Block>, _, _)| {
            count.update(|count| count + 1);
            compare(set, shift, &program, seeds, &mut coverage.borrow_mut())
        };
        let gaps = || {
            let elisions = set.elisions().into_iter().map(|reason| reason.to_string());
            let gaps = coverage.borrow().gaps(elisions.chain(set.duties().iter().map(|&duty| duty.to_owned())));
            gaps.into_iter().map(|gap| format!("under {}, {gap}", set.name())).collect()
        };
        property::check(CASES, &cases, property, gaps);
    }
    property::report("kit sequences", count.get());
}
