//! Unrolls tiny counted loops, whose time would go on the jump back and on moving values between registers.
//!
//! Each copy keeps its test, so a short run costs no more than before.

use cranelift_codegen::ir::{Block, Inst, InstBuilder, Opcode, Value, types};
use cranelift_codegen::loop_analysis::Loop;

use super::loop_copy::{Copier, insts_if_small};
use crate::analysis::flow::Flow;
use crate::analysis::loops::Loops;
use crate::{Body, Environment, LoopMotion};

/// Each doubles the loop.
const ROUNDS: usize = 2;
/// In machine instructions, roughly.
const HEAVIEST_LOOP: usize = 10;
const BARRIER: usize = 3;

pub(crate) fn run(body: &mut Body, environment: &Environment) {
    let mut loops = Loops::find(body);
    let chosen: Vec<(Block, Value)> =
        loops.innermost().filter_map(|lp| choose(body, environment, &loops, lp)).collect();
    for _ in (0..ROUNDS).filter(|_| !chosen.is_empty()) {
        double(body, &loops, &chosen);
        loops = Loops::find(body);
    }
    for &(header, index) in &chosen {
        step_from_the_start(body, &loops, header, index);
    }
    super::branch_order::set_exits_apart(body, &loops);
}

/// Gives the header and the index of a loop that is worth it.
fn choose(body: &Body, environment: &Environment, loops: &Loops, lp: Loop) -> Option<(Block, Value)> {
    let header = loops.header(lp);
    let is_simple = loops.flow.incoming(header).len() == 2 && !body.func.layout.is_cold(header);
    let counted = loops.counted(body, lp).filter(|_| is_simple)?;
    let weight = |&inst: &Inst| match body.barrier(inst) {
        // This is the copy that runs only now and then.
        Some(barrier) if environment.barriers.loop_motion(&barrier) == LoopMotion::WhileActive => None,
        Some(_) => Some(BARRIER),
        None if body.opcode(inst).is_call() && body.node(inst).is_none_or(|node| !node.is_one_instruction()) => None,
        None if matches!(body.opcode(inst), Opcode::AtomicCas | Opcode::AtomicRmw | Opcode::Srem | Opcode::Sdiv) => {
            None
        }
        None => Some(usize::from(!body.is_free(inst))),
    };
    let weight: usize = insts_if_small(body, loops, lp, 4 * HEAVIEST_LOOP)?.iter().map(weight).sum::<Option<_>>()?;
    (weight <= HEAVIEST_LOOP).then_some((header, counted.index))
}

fn double(body: &mut Body, loops: &Loops, chosen: &[(Block, Value)]) {
    let mut copier = Copier::default();
    let mut seconds = Vec::new();
    for &(header, _) in chosen {
        let lp = loops.nest.is_loop_header(header).expect("an unrolled loop keeps its header");
        let second = copier.copy(body, loops, lp);
        loops.latches(lp).for_each(|latch| body.retarget(latch.inst, header, second.header));
        second.blocks.iter().for_each(|&block| body.retarget(body.terminator(block), second.header, header));
        seconds.push(second.header);
    }
    copier.finish(body);
    super::simplify::remove_trivial_params(body, &Flow::new(body), &seconds);
    body.func.dfg.resolve_all_aliases();
}

/// Adds each copy's step to the loop's own index, so that none waits for the one before.
fn step_from_the_start(body: &mut Body, loops: &Loops, header: Block, index: Value) {
    let lp = loops.nest.is_loop_header(header).expect("an unrolled loop keeps its header");
    let sum_of =
        |body: &Body, value| body.binary(value, Opcode::Iadd).and_then(|[from, by]| Some((from, body.constant(by)?)));
    for inst in loops.own_blocks(lp).iter().flat_map(|&block| body.block_insts(block)).collect::<Vec<_>>() {
        if let &[result] = body.func.dfg.inst_results(inst)
            && let Some((from, step)) = sum_of(body, result)
            && let Some((_, earlier)) = sum_of(body, from).filter(|sum| sum.0 == index)
        {
            let distance = body.before(inst).iconst(types::I64, earlier.wrapping_add(step));
            body.func.replace(inst).iadd(index, distance);
        }
    }
}
