//! Asks the set what can leave each innermost loop that has no safepoint, such as one strip of a counted loop.

use cranelift_codegen::ir::{Inst, InstBuilder};

use super::hoist::{Hoist, Hoisted};
use super::loop_copy::{Copier, insts_if_small};
use crate::analysis::loops::Loops;
use crate::emit::Compilation;
use crate::{Body, Emitter, Likelihood, LoopMotion, Reason, Role};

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
        let those = |body: &Body, wanted| -> Vec<Inst> {
            insts.iter().copied().filter(|&inst| motion(body, inst) == wanted).collect()
        };
        let mut hoist = Hoist { loops: &loops, lp, hoisted: &mut hoisted };
        hoist.by_holder(body, &those(body, LoopMotion::OncePerHolder));
        hoist.by_range(body, compilation.environment, &insts, &those(body, LoopMotion::OncePerRange));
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
    for Hoisted { inst, is_entered } in hoisted {
        // Its holder is read only now: copying an earlier loop may have made that a merge.
        let barrier = body.barrier(inst).expect("only barriers are hoisted");
        let guard = is_entered.unwrap_or(barrier.access.slot.base);
        let emit = &mut Emitter::new(body, compilation, inst);
        emit.when(guard, Likelihood::Even, |emit| emit.lay_down(barrier));
        body.replace(inst, None);
    }
}
