//! Straightens the control flow that front ends and inlining leave.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, InstBuilder, InstructionData, Opcode, Value};
use smallvec::SmallVec;

use crate::Body;
use crate::analysis::flow::Flow;

/// Threading one test exposes the next, as in `a && (b || c)` after inlining.
const THREADING_ROUNDS: usize = 4;

pub(crate) fn run(body: &mut Body) {
    fold_constant_branches(body);
    for round in 0..=THREADING_ROUNDS {
        let flow = remove_unreachable(body);
        remove_trivial_params(body, &flow, &flow.order[1..]);
        let changed = merge_blocks(body, &flow);
        body.func.dfg.resolve_all_aliases();
        if round == THREADING_ROUNDS || !thread_tests(body, (!changed).then_some(flow)) {
            break;
        }
    }
}

fn fold_constant_branches(body: &mut Body) {
    for block in body.func.layout.blocks().collect::<Vec<_>>() {
        let inst = body.terminator(block);
        if let InstructionData::Brif { arg, blocks, .. } = body.func.dfg.insts[inst]
            && let Some(constant) = body.constant(arg)
        {
            let destination = blocks[usize::from(constant == 0)];
            body.func.dfg.insts[inst] = InstructionData::Jump { opcode: Opcode::Jump, destination };
        }
    }
}

pub(crate) fn remove_unreachable(body: &mut Body) -> Flow {
    let flow = Flow::new(body);
    let dead: Vec<Block> = body.func.layout.blocks().filter(|&block| !flow.domtree.is_reachable(block)).collect();
    for block in dead {
        body.func.layout.remove_block_and_insts(block);
    }
    flow
}

/// Removes each parameter of `blocks` that always gets one value, or itself.
pub(super) fn remove_trivial_params(body: &mut Body, flow: &Flow, blocks: &[Block]) {
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in blocks {
            let params: SmallVec<[Value; 8]> = body.func.dfg.block_params(block).into();
            let mut only: SmallVec<[_; 8]> = params.iter().map(|_| Only::Nothing).collect();
            for edge in flow.incoming(block).iter().filter(|_| !params.is_empty()) {
                for (position, argument) in body.arguments(body.edges(edge.inst)[edge.index]).into_iter().enumerate() {
                    only[position] = only[position].meet(argument, params[position]);
                }
            }
            let keep: SmallVec<[bool; 8]> = only.iter().map(|only| !matches!(only, Only::Value(_))).collect();
            if keep.contains(&false) {
                flow.retain_params(body, block, &keep);
                for (&param, only) in params.iter().zip(only) {
                    if let Only::Value(value) = only {
                        body.func.dfg.change_to_alias(param, value);
                    }
                }
                changed = true;
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Only {
    Nothing,
    Value(Value),
    Several,
}

impl Only {
    fn meet(self, argument: BlockArg, param: Value) -> Self {
        match argument.as_value() {
            Some(value) if value == param => self,
            Some(value) if self == Self::Nothing || self == Self::Value(value) => Self::Value(value),
            _ => Self::Several,
        }
    }
}

/// Appends each block that only one jump reaches to the block of that jump. Gives whether there was any.
fn merge_blocks(body: &mut Body, flow: &Flow) -> bool {
    let mut changed = false;
    for &block in &flow.order[1..] {
        let &[edge] = flow.incoming(block) else { continue };
        let into = body.block_of(edge.inst);
        let stays_apart = body.func.layout.is_cold(block) && !body.func.layout.is_cold(into);
        if body.opcode(edge.inst) != Opcode::Jump || stays_apart {
            continue;
        }
        body.func.layout.remove_inst(edge.inst);
        for inst in body.block_insts(block) {
            body.func.layout.remove_inst(inst);
            body.func.layout.append_inst(inst, into);
        }
        body.func.layout.remove_block(block);
        changed = true;
    }
    changed
}

/// Where a block does nothing but test one of its parameters, has its predecessors do the test themselves.
fn thread_tests(body: &mut Body, flow: Option<Flow>) -> bool {
    let tests: Vec<Block> = body.func.layout.blocks().filter(|&block| tested_param(body, block).is_some()).collect();
    if tests.is_empty() {
        return false;
    }
    let flow = flow.unwrap_or_else(|| Flow::new(body));
    let mut is_used_elsewhere = SecondaryMap::<Value, bool>::new();
    for inst in body.insts() {
        for value in body.func.dfg.inst_values(inst) {
            is_used_elsewhere[value] |= body.defining_block(value) != body.block_of(inst);
        }
    }
    let mut changed = false;
    for block in tests {
        let Some((position, arms)) = tested_param(body, block) else { continue };
        let params = body.func.dfg.block_params(block).to_vec();
        let incoming = flow.incoming(block);
        if params.iter().any(|&param| is_used_elsewhere[param])
            || incoming.iter().any(|&edge| flow.retreats(edge, block))
        {
            continue;
        }
        for edge in incoming {
            // An earlier step may have rewritten this edge.
            let Some(&call) = body.edges(edge.inst).get(edge.index).filter(|&&call| body.target(call) == block) else {
                continue;
            };
            let given = body.arguments(call);
            let Some(condition) = given[position].as_value() else { continue };
            let substitute = |argument: &BlockArg| {
                params.iter().position(|&param| argument.as_value() == Some(param)).map_or(*argument, |at| given[at])
            };
            let [then, otherwise] = arms.map(|arm| {
                (body.target(arm), body.arguments(arm).iter().map(substitute).collect::<SmallVec<[_; 8]>>())
            });
            if let Some(constant) = body.constant(condition) {
                let (target, arguments) = if constant != 0 { then } else { otherwise };
                body.set_edge(edge.inst, edge.index, target, &arguments);
            } else if body.opcode(edge.inst) == Opcode::Jump {
                body.func.replace(edge.inst).brif(condition, then.0, &then.1, otherwise.0, &otherwise.1);
            } else {
                continue;
            }
            changed = true;
        }
    }
    changed
}

fn tested_param(body: &Body, block: Block) -> Option<(usize, [BlockCall; 2])> {
    let InstructionData::Brif { arg, blocks, .. } = body.func.dfg.insts[body.first_inst(block)] else { return None };
    Some((body.func.dfg.block_params(block).iter().position(|&param| param == arg)?, blocks))
}
