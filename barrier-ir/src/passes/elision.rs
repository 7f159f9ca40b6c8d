//! Elision: this pass proves facts about each barrier, and the set decides which of them remove it.
//!
//! Two facts depend on the path: that a holder is fresh, and that an earlier barrier has run. Each holds only if it
//! does on every path, and any safepoint ends both. So a loop's header keeps them only if the loop has no safepoint.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Inst, Value};
use cranelift_codegen::loop_analysis::Loop;

use crate::analysis::loops::Loops;
use crate::node::Node;
use crate::{Barrier, Body, Environment, Fact, Kind, Location, Reason};

/// The most that is remembered of each sort, which keeps the pass linear.
const REMEMBERED: usize = 16;

#[derive(Clone, Default)]
struct SinceSafepoint {
    fresh: Vec<Value>,
    /// The barriers that ran and were kept.
    ran: Vec<Inst>,
}

fn remember<T>(list: &mut Vec<T>, item: T) {
    if list.len() == REMEMBERED {
        list.remove(0);
    }
    list.push(item);
}

pub(crate) fn run(body: &mut Body, environment: &Environment) {
    if !body.insts().into_iter().any(|inst| matches!(body.node(inst), Some(Node::Barrier(_)))) {
        return;
    }
    let loops = Loops::find(body);
    let has_safepoint = loops.with_safepoints(body);
    let mut at_end = SecondaryMap::<Block, SinceSafepoint>::new();
    for &block in &loops.flow.order {
        let mut state = at_start(&loops, block, &has_safepoint, &at_end);
        for inst in body.block_insts(block) {
            if body.is_safepoint(inst) {
                state = SinceSafepoint::default();
            }
            if matches!(body.node(inst), Some(Node::Allocate)) {
                state.fresh.push(body.func.dfg.first_result(inst));
            } else if let Some(barrier) = body.barrier(inst) {
                match reason(body, environment, &barrier, &state) {
                    Some(reason) => body.elide(inst, &barrier, reason),
                    None => remember(&mut state.ran, inst),
                }
            }
        }
        at_end[block] = state;
    }
}

fn at_start(
    loops: &Loops,
    block: Block,
    has_safepoint: &SecondaryMap<Loop, bool>,
    at_end: &SecondaryMap<Block, SinceSafepoint>,
) -> SinceSafepoint {
    // A predecessor that is not yet visited has an empty state, which is the safe answer.
    let mut states = loops.edges_that_count(block, has_safepoint).map(|edge| &at_end[edge.from]);
    let mut state = states.next().cloned().unwrap_or_default();
    for other in states {
        state.fresh.retain(|object| other.fresh.contains(object));
        state.ran.retain(|barrier| other.ran.contains(barrier));
    }
    state
}

fn reason(body: &Body, environment: &Environment, barrier: &Barrier, state: &SinceSafepoint) -> Option<Reason> {
    let Barrier { access, value, .. } = barrier;
    let is_null = value.and_then(|value| body.constant(value)).is_some_and(|bits| match environment.tagging {
        Some(tagging) if access.kind == Kind::MaybeRef => {
            tagging.address(bits as u64).is_none_or(|address| address == 0)
        }
        _ => bits == 0,
    });
    let is_fresh = access.slot.holder().is_some_and(|holder| state.fresh.contains(&holder));
    let own = [
        (is_null, Fact::NullValue),
        (is_fresh, Fact::FreshHolder),
        (access.decorators.uninitialised, Fact::Uninitialised),
    ];
    let removes = |fact: Fact<'_>| environment.barriers.may_eliminate(barrier, fact).then(|| fact.reason());
    own.into_iter().filter(|fact| fact.0).find_map(|fact| removes(fact.1)).or_else(|| {
        let is_single = |barrier: &Barrier| barrier.count.is_none();
        let earlier = state.ran.iter().filter_map(|&inst| body.barrier(inst));
        earlier.filter(|earlier| is_single(earlier) && is_single(barrier)).find_map(|earlier| {
            let (before, now) = (earlier.access.slot, access.slot);
            let are_fields = before.location() == Location::Field && now.location() == Location::Field;
            let same_slot =
                (before.same_as(&now) && before.location() == now.location()).then_some(Fact::SameSlot(&earlier));
            let same_object = (are_fields && before.base == now.base).then_some(Fact::SameObject(&earlier));
            same_slot.into_iter().chain(same_object).find_map(removes)
        })
    })
}
