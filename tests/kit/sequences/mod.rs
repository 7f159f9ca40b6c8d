//! Generated sequences of kit calls, in any control flow, give what a plain model of the heap gives.
//!
//! They cover what the sample language cannot say: every decorator, cycles with several entries, `select` of
//! references, maybe-references, pointers into objects and odd addresses. The heap moves everything at each safepoint,
//! and fails if an object was written without its barrier.

mod emit;
mod model;
mod program;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, contextualize_config};
use tollgate_backends::card::{CARD_MARK, CardBarriers};
use tollgate_backends::ir::codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use tollgate_backends::ir::{Access, Barrier, Emitter, Fact, LoopMotion, ModRefBarrierSet};

use crate::front_end::cards;
use crate::moving_heap::{DIRTY_FLAG, Machine};

/// The card table's rules, with a flag in the holder for a card.
struct DirtyFlags(CardBarriers);

impl ModRefBarrierSet for DirtyFlags {
    fn post_barrier(&self, emit: &mut Emitter<'_>, access: &Access, count: Option<Value>, new: Option<Value>) {
        self.0.post_barrier(emit, access, count, new);
    }

    fn expand_barrier(&self, emit: &mut Emitter<'_>, barrier: &Barrier) {
        assert_eq!(*barrier.kind, CARD_MARK);
        let one = emit.ins().iconst(types::I8, 1);
        emit.ins().store(MemFlagsData::trusted(), one, barrier.access.slot.base, DIRTY_FLAG);
    }

    fn may_eliminate(&self, barrier: &Barrier, fact: Fact<'_>) -> bool {
        self.0.may_eliminate(barrier, fact)
    }

    fn loop_motion(&self, barrier: &Barrier) -> LoopMotion {
        self.0.loop_motion(barrier)
    }
}

proptest! {
    #![proptest_config(contextualize_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 20_000,
        failure_persistence: None,
        ..ProptestConfig::default()
    }))]

    #[test]
    fn generated_code_agrees_with_the_model(program in program::program(), seeds: [u64; 2]) {
        for level in ["speed", "none"] {
            let mut machine = Machine::new(level, DirtyFlags(cards()));
            machine.heap.demands_barriers.set(true);
            let collect = machine.exit(crate::safepoints::collect);
            let function = machine.define(|f, [seed, roots]| emit::emit(f, &program, collect, seed, roots));
            for seed in seeds {
                let mut roots = [0u64; program::ROOT_WORDS];
                let result = machine.heap.call(function, &[seed, roots.as_mut_ptr().expose_provenance() as u64]);
                prop_assert_eq!(result, model::run(&program, seed), "at opt_level={}", level);
            }
        }
    }
}
