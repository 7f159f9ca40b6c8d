//! Unrolls tiny counted loops, whose time would go on the jump back and on moving values between registers.
//!
//! Each copy keeps its test, so a short run costs no more than before.

use cranelift_codegen::ir::{Block, Inst, InstBuilder, Opcode, Value, types};
use cranelift_codegen::loop_analysis::Loop;

use super::loop_copy::{Copier, Copy, insts_if_small};
use crate::analysis::flow::Flow;
use crate::analysis::loops::Loops;
use crate::{Body, Environment, LoopMotion};

/// In machine instructions, roughly. The second is for a loop that passes values from one variable to the next.
const HEAVIEST_LOOP: usize = 10;
const HEAVIEST_ROTATING_LOOP: usize = 24;
const BARRIER: usize = 3;

struct Choice {
    lp: Loop,
    header: Block,
    index: Value,
    turns: usize,
}

pub(crate) fn run(body: &mut Body, environment: &Environment) {
    let mut loops = Loops::find(body);
    let chosen: Vec<Choice> = loops.innermost().filter_map(|lp| choose(body, environment, &loops, lp)).collect();
    if !chosen.is_empty() {
        repeat(body, &loops, &chosen);
        loops = Loops::find(body);
    }
    for choice in chosen {
        step_from_the_start(body, &loops, choice.header, choice.index);
    }
    super::branch_order::set_exits_apart(body, &loops);
}

fn choose(body: &Body, environment: &Environment, loops: &Loops, lp: Loop) -> Option<Choice> {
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
    let insts = insts_if_small(body, loops, lp, 3 * HEAVIEST_ROTATING_LOOP)?;
    let weight: usize = insts.iter().map(weight).sum::<Option<_>>()?;
    let chains =
        body.func.dfg.block_params(header).iter().filter_map(|&param| loops.handed_down(body, lp, param, |_| false));
    let longest = chains.max_by_key(|chain| chain.params.len())?;
    // After this many turns each value is back in its register, so none need be moved.
    let period = longest.params.len() + usize::from(!longest.goes_round());
    let heaviest = if longest.params.len() > 1 { HEAVIEST_ROTATING_LOOP } else { HEAVIEST_LOOP };
    (weight <= heaviest).then_some(Choice { lp, header, index: counted.index, turns: if period == 3 { 3 } else { 4 } })
}

fn repeat(body: &mut Body, loops: &Loops, chosen: &[Choice]) {
    let (mut copier, mut headers) = (Copier::default(), Vec::new());
    for &Choice { lp, header, turns, .. } in chosen {
        let mut copies = vec![Copy { header, blocks: loops.own_blocks(lp).to_vec() }];
        copies.extend((1..turns).map(|_| copier.copy(body, loops, lp)));
        for (copy, next) in copies.iter().zip(copies.iter().cycle().skip(1)) {
            copy.blocks.iter().for_each(|&block| body.retarget(body.terminator(block), copy.header, next.header));
        }
        headers.extend(copies[1..].iter().map(|copy| copy.header));
    }
    copier.finish(body);
    super::simplify::remove_trivial_params(body, &Flow::new(body), &headers);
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
