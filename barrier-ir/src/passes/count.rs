//! Makes barriers count themselves, if the environment has counters.
//!
//! This comes after every decision about barriers, so those that are counted are those that run without counting.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{AtomicRmwOp, Inst, InstBuilder, MemFlagsData, types};
use rustc_hash::FxHashSet;

use crate::counters::Counted;
use crate::{Body, Counters, Environment, OriginId, Role};

/// Comes before `expand`.
pub(crate) fn executions(body: &mut Body, environment: &Environment) {
    let Some(counters) = &environment.counters else { return };
    let mut nodes = Vec::new();
    for inst in body.insts() {
        if let Some(barrier) = body.barrier(inst) {
            nodes.push((inst, body.origins.with_role(body.origin(inst), Role::Barrier(barrier.kind.name))));
        }
    }
    // Code that has a node's role already is the test that chooses between two copies of its loop.
    let of_nodes: FxHashSet<OriginId> = nodes.iter().map(|&(_, origin)| origin).collect();
    let dominators = DominatorTree::with_function(&body.func, &ControlFlowGraph::with_function(&body.func));
    let marked = body.insts().into_iter().map(|inst| (inst, body.origin(inst)));
    let marked: Vec<_> = marked
        .filter(|&(inst, origin)| !of_nodes.contains(&origin) && starts_barrier(body, &dominators, inst))
        .collect();
    for &(inst, origin) in marked.iter().chain(&nodes) {
        add_one(body, counters, inst, origin, Counted::Execution);
    }
    for (node, _) in nodes {
        warm(body, node);
    }
}

/// Comes after `expand`.
pub(crate) fn slow_paths(body: &mut Body, environment: &Environment) {
    let Some(counters) = &environment.counters else { return };
    for block in body.func.layout.blocks().filter(|&block| !body.func.layout.is_cold(block)).collect::<Vec<_>>() {
        let branch = body.terminator(block);
        let mut targets = body.edges(branch).iter().map(|&edge| body.target(edge));
        if let Some(rare) = targets.find(|&target| body.func.layout.is_cold(target)) {
            add_one(body, counters, body.first_inst(rare), body.origin(branch), Counted::SlowPath);
        }
    }
}

/// Whether `inst` is the first of a barrier that a set has emitted in place. Another barrier may be nested in that.
fn starts_barrier(body: &Body, dominators: &DominatorTree, inst: Inst) -> bool {
    let in_barrier = |&inst: &Inst| matches!(body.origins[body.origin(inst)].role, Role::Barrier(_));
    let previous = |&inst: &Inst| {
        body.func.layout.prev_inst(inst).or_else(|| Some(body.terminator(dominators.idom(body.block_of(inst))?)))
    };
    let earlier = std::iter::successors(Some(inst), previous).skip(1);
    in_barrier(&inst) && earlier.take_while(in_barrier).all(|earlier| body.origin(earlier) != body.origin(inst))
}

/// Gives a node in a cold block one of its own that is not, so that its rare branches can be told from the others.
fn warm(body: &mut Body, node: Inst) {
    if !body.func.layout.is_cold(body.block_of(node)) {
        return;
    }
    let (origin, next) = (body.origin(node), body.func.layout.next_inst(node).expect("a node is not a terminator"));
    for first in [node, next] {
        let block = body.func.dfg.make_block();
        let jump = body.before(first).jump(block, &[]);
        // With a barrier's role, the jump back into cold code would look like a slow path.
        let origin = body.origins.with_role(origin, Role::Program);
        body.set_origin(jump, origin);
        body.func.layout.split_block(block, first);
    }
    let rest = body.block_of(next);
    body.func.layout.set_cold(rest);
}

/// Counts before `anchor`, if `origin` is a barrier's.
fn add_one(body: &mut Body, counters: &Counters, anchor: Inst, origin: OriginId, counted: Counted) {
    let Role::Barrier(name) = body.origins[origin].role else { return };
    let address = counters.address(body.origins[origin].position, name, counted);
    let address = body.before(anchor).iconst(types::I64, address as i64);
    let one = body.before(anchor).iconst(types::I64, 1);
    body.before(anchor).atomic_rmw(types::I64, MemFlagsData::trusted(), AtomicRmwOp::Add, address, one);
}
