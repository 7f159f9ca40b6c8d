//! Peels the first turn off each small loop that repeats an invariant check.
//!
//! A check cannot simply move out of a loop, since it must fail after the effects that come before it. Once the
//! first turn stands alone, the loop's own check is redundant, and so are the loads that it guarded.

use cranelift_codegen::ir::{Inst, Opcode};
use cranelift_codegen::loop_analysis::Loop;

use super::loop_copy::{Copier, insts_if_small};
use crate::Body;
use crate::analysis::loops::Loops;

const LARGEST_LOOP: usize = 90;

/// Gives whether it peeled any.
pub(super) fn run(body: &mut Body) -> bool {
    let loops = Loops::with_preheaders(body);
    let is_worth_it = |&lp: &Loop| {
        let insts = insts_if_small(body, &loops, lp, LARGEST_LOOP).unwrap_or_default();
        let is_invariant_check = |&inst: &Inst| {
            matches!(body.opcode(inst), Opcode::Trapz | Opcode::Trapnz)
                && loops.is_invariant(body, lp, body.operand(inst, 0))
                && loops.runs_every_time(lp, body.block_of(inst))
        };
        insts.iter().any(is_invariant_check) && !insts.iter().any(|&inst| body.is_collecting_call(inst))
    };
    let chosen: Vec<Loop> = loops.innermost().filter(is_worth_it).collect();
    if chosen.is_empty() {
        return false;
    }
    let mut copier = Copier::default();
    let copies: Vec<_> = chosen.iter().map(|&lp| copier.copy(body, &loops, lp)).collect();
    for (lp, first_turn) in chosen.into_iter().zip(copies) {
        body.retarget(loops.preheader(lp).inst, loops.header(lp), first_turn.header);
        for block in first_turn.blocks {
            body.retarget(body.terminator(block), first_turn.header, loops.header(lp));
        }
    }
    copier.finish(body);
    true
}
