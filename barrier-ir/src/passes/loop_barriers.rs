//! Asks the set what can leave each innermost loop that has no safepoint, such as one strip of a counted loop.

use cranelift_codegen::ir::{Inst, InstBuilder};
use cranelift_codegen::loop_analysis::Loop;

use super::loop_copy::{Copier, insts_if_small};
use crate::analysis::loops::Loops;
use crate::emit::Compilation;
use crate::node::Node;
use crate::{Body, Emitter, Fate, Likelihood, LoopMotion, Reason, Role};

const LARGEST_LOOP: usize = 256;

pub(crate) fn run(body: &mut Body, compilation: &mut Compilation<'_>) {
    let set = &*compilation.environment.barriers;
    let motion =
        |body: &Body, inst: Inst| body.barrier(inst).map_or(LoopMotion::Stay, |barrier| set.loop_motion(&barrier));
    if body.insts().into_iter().all(|inst| motion(body, inst) == LoopMotion::Stay) {
        return;
    }
    let loops = Loops::with_preheaders(body);
    let (mut hoisted, mut versioned) = (Vec::new(), Vec::new());
    for lp in loops.innermost() {
        let insts = insts_if_small(body, &loops, lp, LARGEST_LOOP).unwrap_or_default();
        if insts.iter().any(|&inst| body.is_safepoint(inst)) {
            continue;
        }
        for &inst in insts.iter().filter(|&&inst| motion(body, inst) == LoopMotion::OncePerHolder).collect::<Vec<_>>() {
            hoisted.extend(take_out(body, &loops, lp, inst));
        }
        if let Some(&first) = insts.iter().find(|&&inst| motion(body, inst) == LoopMotion::WhileActive) {
            versioned.push((lp, first));
        }
    }

    // The copy keeps its barriers and the original loses them, so each loop is copied before any is edited.
    let mut copier = Copier::default();
    let copies: Vec<_> = versioned.iter().map(|&(lp, _)| copier.copy(body, &loops, lp)).collect();
    for (&(lp, first), active) in versioned.iter().zip(&copies) {
        let enter = loops.preheader(lp).inst;
        let (name, origin) = (body.barrier(first).map(|barrier| barrier.kind.name), body.origin(first));
        body.set_origin(enter, origin);
        let emit = &mut Emitter::new(body, compilation, enter);
        emit.set_role(name.map_or(Role::Program, Role::Barrier));
        let is_active = set.barriers_active(emit);
        let arguments = body.arguments(body.edges(enter)[0]);
        body.func.replace(enter).brif(is_active, active.header, &arguments, loops.header(lp), &arguments);
    }
    if !versioned.is_empty() {
        copier.finish(body);
    }
    for inst in versioned
        .iter()
        .flat_map(|&(lp, _)| loops.own_blocks(lp))
        .flat_map(|&block| body.block_insts(block))
        .collect::<Vec<_>>()
    {
        if let Some(barrier) = body.barrier(inst).filter(|_| motion(body, inst) == LoopMotion::WhileActive) {
            body.elide(inst, &barrier, Reason::IdleInLoop);
        }
    }
    for inst in hoisted {
        // The loop might not have run, so the holder may be null here.
        let barrier = body.barrier(inst).expect("only barriers are hoisted");
        let emit = &mut Emitter::new(body, compilation, inst);
        emit.when(barrier.access.slot.base, Likelihood::Even, |emit| emit.lay_down(barrier));
        body.replace(inst, None);
    }
}

/// Moves the barrier `inst` before the loop if its holder is invariant, and gives it in its new form.
fn take_out(body: &mut Body, loops: &Loops, lp: Loop, inst: Inst) -> Option<Inst> {
    let Some(Node::Barrier(node)) = body.node(inst) else { return None };
    let holder = body.operand(inst, 0);
    if !loops.is_invariant(body, lp, holder) || body.func.dfg.has_results(inst) {
        return None;
    }
    let anchor = loops.preheader(lp).inst;
    let index = body.zero(anchor, crate::Kind::I64);
    let node = Node::Barrier(crate::node::BarrierNode { has_value: false, has_count: false, ..node });
    let moved = body.insert_node(anchor, node, &[holder, index], None);
    body.set_origin(moved, body.origin(inst));
    body.record(inst, body.barrier(moved)?.kind.name, Fate::Hoisted);
    body.replace(inst, None);
    body.marks.nodes[inst] = None;
    Some(moved)
}
