//! Counting the barriers of a set that the library has never seen.

use std::sync::Arc;

use tollgate_backends::ir::codegen::ir::{InstBuilder, MemFlagsData, SourceLoc, Value, types::I64};
use tollgate_backends::ir::{
    Access, Barrier, BarrierKind, BarrierSet, ContextSource, Counters, Emitter, Environment, Kind, Likelihood,
    LoopMotion, Place, RefKind, Role,
};
use tollgate_backends::{BumpRuntime, CodeMap, ThreadContext};

use crate::front_end::{FrontEnd, NEXT, PLAIN, never_called};
use crate::jit::Jit;

static NODE: BarrierKind = BarrierKind { name: "node" };

/// Gives each store a barrier in place, with another nested in it, and one as a node. The first and the last are slow
/// for an odd value.
struct Both;

fn branch_on(emit: &mut Emitter<'_>, value: Value) {
    let is_odd = emit.ins().band_imm_s(value, 1);
    emit.when(value, Likelihood::Even, |emit| {
        emit.when(is_odd, Likelihood::Rare, |emit| emit.when(is_odd, Likelihood::Rare, |_| {}));
    });
}

impl BarrierSet for Both {
    fn store_at_resolved(&self, emit: &mut Emitter<'_>, access: &Access, value: Value) {
        emit.with_role(Role::Barrier("in place"), |emit| {
            branch_on(emit, value);
            emit.with_role(Role::Barrier("nested"), |emit| emit.context());
            emit.context();
        });
        access.raw_store(emit, value);
        emit.lay_down(Barrier::new(&NODE, access).with_value(Some(value)));
    }

    fn expand_barrier(&self, emit: &mut Emitter<'_>, barrier: &Barrier) -> Option<Value> {
        branch_on(emit, barrier.value.unwrap());
        None
    }

    fn loop_motion(&self, _barrier: &Barrier) -> LoopMotion {
        LoopMotion::WhileActive
    }
}

/// Stores each of `0..10` at position 7, and gives how often each barrier ran there and was slow.
fn count(opt_level: &str, is_cold: bool) -> Vec<(&'static str, u64, u64)> {
    let counters = Arc::new(Counters::default());
    let mut jit = Jit::new(opt_level, |linker| {
        let runtime = Box::new(BumpRuntime::new(linker, never_called).unwrap());
        let mut environment = Environment::new(Box::new(Both), runtime, ContextSource::PinnedRegister);
        environment.counters = Some(counters.clone());
        environment
    });
    let (function, _) = jit.define(&CodeMap::default(), |f: &mut FrontEnd<'_, '_>, [address, turns]| {
        let holder = f.kit.adopt(&mut f.builder, address, RefKind::Ref);
        f.repeat(turns, [], |f, index, []| {
            f.when(turns, |f| {
                if is_cold {
                    f.builder.set_cold_block(f.builder.current_block().unwrap());
                }
                f.builder.set_srcloc(SourceLoc::new(7));
                f.store(Place::field(holder, NEXT), Kind::I64, index, PLAIN.relaxed());
                f.builder.set_srcloc(SourceLoc::new(8));
            });
            []
        });
        f.builder.ins().load(I64, MemFlagsData::trusted(), address, NEXT)
    });
    let mut object = [0u64; 4];
    assert_eq!(function.call(&ThreadContext::default(), &[object.as_mut_ptr().expose_provenance() as u64, 10]), 9);
    assert!(counters.read().iter().all(|count| count.position == SourceLoc::new(7)));
    counters.read().iter().map(|count| (count.name, count.executed, count.slow_paths)).collect()
}

#[test]
fn each_barrier_counts_once_and_so_does_its_slow_path() {
    for opt_level in ["none", "speed"] {
        assert_eq!(count(opt_level, false), [("in place", 10, 5), ("nested", 10, 0), ("node", 10, 5)]);
    }
}

#[test]
fn in_a_cold_block_only_a_node_tells_its_slow_path_apart() {
    assert_eq!(count("none", true), [("in place", 10, 0), ("nested", 10, 0), ("node", 10, 5)]);
}
