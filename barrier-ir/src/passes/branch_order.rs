//! Keeps each loop's blocks together.
//!
//! Cranelift lays blocks out in reverse postorder, where a branch's second target comes first. If that is a loop's
//! exit, the rest of the function lands in the middle of the loop, and nothing is hoisted out of it.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode};

use crate::Body;
use crate::analysis::loops::Loops;

pub(crate) fn run(body: &mut Body) {
    let loops = Loops::find(body);
    for lp in loops.nest.loops() {
        for &block in loops.own_blocks(lp) {
            let inst = body.terminator(block);
            let InstructionData::Brif { arg, blocks: [first, second], .. } = body.func.dfg.insts[inst] else {
                continue;
            };
            if !loops.contains(lp, body.target(first)) || loops.contains(lp, body.target(second)) {
                continue;
            }
            let arg = match body.definition(arg).map(|test| body.func.dfg.insts[test]) {
                Some(InstructionData::IntCompare { cond, args: [left, right], .. }) => {
                    body.before(inst).icmp(cond.complement(), left, right)
                }
                _ => body.before(inst).icmp_imm_u(IntCC::Equal, arg, 0),
            };
            body.func.dfg.insts[inst] = InstructionData::Brif { opcode: Opcode::Brif, arg, blocks: [second, first] };
        }
    }
}

/// Gives a block of its own to each way out of an innermost loop that leads to a merge. The one that Cranelift would make
/// for the moves on that edge lies within the loop, which then has to jump over it.
pub(super) fn set_exits_apart(body: &mut Body, loops: &Loops) {
    for lp in loops.innermost() {
        for &block in loops.own_blocks(lp) {
            let inst = body.terminator(block);
            let InstructionData::Brif { blocks: [first, _], .. } = body.func.dfg.insts[inst] else { continue };
            let target = body.target(first);
            if !loops.contains(lp, target) && loops.flow.incoming(target).len() > 1 {
                body.split_edge(inst, 0);
            }
        }
    }
}
