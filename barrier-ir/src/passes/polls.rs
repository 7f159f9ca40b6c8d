//! Places polls, so that no thread runs long without reaching a safepoint.
//!
//! Recursion passes a function's entry poll and a cycle passes a poll on the edge that closes it. A poll would
//! double the time of a tiny loop, so a counted one is cut into strips, with the poll between them.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockArg, Inst, InstBuilder, Opcode, types};
use cranelift_codegen::loop_analysis::Loop;

use crate::analysis::flow::Edge;
use crate::analysis::loops::{Counted, Loops};
use crate::node::Node;
use crate::{Body, Environment, Poll};

/// The turns of a counted loop between two polls.
const STRIP: i64 = 1024;
/// In a longer loop the poll is lost among the other work.
const LARGEST_STRIP_MINED: usize = 64;

pub(crate) fn run(body: &mut Body, environment: &Environment, strip_mine: bool) {
    if !environment.runtime.wants_polls() {
        return;
    }
    let loops = Loops::with_preheaders(body);
    poll_at_entry(body, &loops);

    // For each block, the nearest one that dominates it and polls.
    let mut last_poll = SecondaryMap::<Block, Option<Block>>::new();
    let polls = |inst: Inst| match body.node(inst) {
        Some(Node::Allocate) => environment.runtime.allocation_polls(),
        node => matches!(node, Some(Node::Poll(_))),
    };
    for &block in &loops.flow.order {
        let inherited = loops.flow.domtree.idom(block).and_then(|dominator| last_poll[dominator]);
        last_poll[block] = if body.func.layout.block_insts(block).any(polls) { Some(block) } else { inherited };
    }
    let needs_poll =
        |edge: Edge, header: Block| !last_poll[edge.from].is_some_and(|poll| loops.flow.dominates(header, poll));

    let mut is_handled = SecondaryMap::<Block, bool>::new();
    let mut strips = Vec::new();
    for lp in loops.innermost().filter(|_| strip_mine) {
        let header = loops.header(lp);
        if let Some(counted) =
            can_strip_mine(body, &loops, lp).filter(|_| loops.latches(lp).any(|edge| needs_poll(edge, header)))
        {
            is_handled[header] = true;
            let turns = body
                .constant(counted.limit)
                .zip(body.constant(counted.start))
                .map(|(limit, start)| limit.saturating_sub(start));
            if turns.is_none_or(|turns| turns > STRIP) {
                strips.push((lp, counted));
            }
        }
    }
    for &block in loops.flow.order.iter().filter(|&&block| !is_handled[block]) {
        for &edge in loops.flow.incoming(block) {
            if loops.flow.retreats(edge, block) && needs_poll(edge, block) {
                let jump = if body.opcode(edge.inst) == Opcode::Jump {
                    edge.inst
                } else {
                    body.split_edge(edge.inst, edge.index)
                };
                body.insert_node(jump, Node::Poll(Poll::Loop), &[], None);
            }
        }
    }
    for (lp, counted) in strips {
        cut_into_strips(body, &loops, lp, counted);
    }
}

/// Polls at the last point outside loops that comes before every call, so that a base case pays nothing.
fn poll_at_entry(body: &mut Body, loops: &Loops) {
    let flow = &loops.flow;
    let insts = || flow.order.iter().flat_map(|&block| body.func.layout.block_insts(block));
    let mut calls = insts().filter(|&inst| body.opcode(inst).is_call() && body.node(inst).is_none());
    let Some(first_call) = calls.next() else { return };
    // A raw address is good until the next safepoint that the front end can see.
    let has_raw_address = insts().any(|inst| matches!(body.node(inst), Some(Node::AddressOf | Node::Adopt)));
    let mut block = if has_raw_address { body.entry() } else { body.block_of(first_call) };
    let parent = |block| flow.domtree.idom(block).expect("the entry block dominates all, and is in no loop");
    for call in calls {
        while !flow.dominates(block, body.block_of(call)) {
            block = parent(block);
        }
    }
    while loops.nest.innermost_loop(block).is_some() {
        block = parent(block);
    }
    // A parameter that is adopted is a reference from the start.
    let adopts_parameter = |inst: &Inst| {
        matches!(body.node(*inst), Some(Node::Adopt)) && body.definition(body.operand(*inst, 0)).is_none()
    };
    let adoptions: Vec<Inst> = body.block_insts(block).into_iter().filter(adopts_parameter).collect();
    let poll = body.insert_node(body.first_inst(block), Node::Poll(Poll::Entry), &[], None);
    body.set_origin(poll, body.origin(first_call));
    adoptions.into_iter().for_each(|adoption| body.move_before(adoption, poll));
}

fn can_strip_mine(body: &Body, loops: &Loops, lp: Loop) -> Option<Counted> {
    let counted = loops.counted(body, lp).filter(|counted| loops.is_invariant(body, lp, counted.limit))?;
    let insts = super::loop_copy::insts_if_small(body, loops, lp, LARGEST_STRIP_MINED)?;
    // The header runs twice at the end of a strip.
    let is_repeatable = loops.has_pure_header(body, lp);
    let is_slow = |&inst: &Inst| {
        body.is_collecting_call(inst) || body.access(inst).is_some_and(|access| access.operation.is_range())
    };
    (is_repeatable && !insts.iter().any(is_slow)).then_some(counted)
}

/// ```text
///                goto outer(start, start + STRIP)
/// outer(i, end): end = min(limit, end)
/// header(i):     if i >= end goto check; ...; goto header(i + 1)
/// check:         if i >= limit goto exit; poll; goto outer(i, saturating i + STRIP)
/// ```
///
/// If the first sum wraps, the first strip is empty.
fn cut_into_strips(body: &mut Body, loops: &Loops, lp: Loop, Counted { index, start, limit, exit }: Counted) {
    let (header, preheader) = (loops.header(lp), loops.preheader(lp));
    let test = body.terminator(header);
    let params = body.func.dfg.block_params(header).to_vec();

    let (outer, enter) = body.forwarding_block(preheader.from, header);
    body.set_origin(enter, body.origin(test));
    body.retarget(preheader.inst, header, outer);
    let end = body.func.dfg.append_block_param(outer, types::I64);
    let end = body.before(enter).smin(end, limit);
    let first_end = body.before(preheader.inst).iadd_imm_s(start, STRIP);
    preheader.append_argument(body, first_end);

    let (next_strip, again) = body.jump_block(header, outer, &[]);
    body.func.layout.set_cold(next_strip);
    body.set_origin(again, body.origin(test));
    body.insert_node(again, Node::Poll(Poll::Loop), &[], None);
    let last_start = body.before(again).iconst(types::I64, i64::MAX - STRIP);
    let next_start = body.before(again).smin(index, last_start);
    let next_end = body.before(again).iadd_imm_s(next_start, STRIP);
    let carried: Vec<BlockArg> = params.into_iter().chain([next_end]).map(BlockArg::from).collect();
    body.set_edge(again, 0, outer, &carried);

    let [leave, stay] =
        [exit, 1 - exit].map(|edge| body.edges(test)[edge]).map(|edge| (body.target(edge), body.arguments(edge)));
    let (check, decide) = body.jump_block(header, next_strip, &[]);
    body.set_origin(decide, body.origin(test));
    let is_done = body.before(decide).icmp(IntCC::SignedGreaterThanOrEqual, index, limit);
    body.func.replace(decide).brif(is_done, leave.0, &leave.1, next_strip, &[]);
    let is_strip_done = body.before(test).icmp(IntCC::SignedGreaterThanOrEqual, index, end);
    body.func.replace(test).brif(is_strip_done, check, &[], stay.0, &stay.1);
}
