//! Holds some values in place while Cranelift optimises, with an opaque node after each.
//!
//! Its optimiser computes a value just before the first use on each path, which does harm in two cases. A test of a
//! reference that sinks below a safepoint keeps a dead object alive. And a sum that grows through a function is computed
//! again from its start in both arms of every branch, which takes quadratic time and space.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Inst, Value};

use crate::Body;
use crate::analysis::flow::Flow;
use crate::analysis::references;
use crate::node::Node;

const LONGEST_CHAIN: u8 = 24;

pub(crate) fn insert(body: &mut Body) {
    let flow = Flow::new(body);
    let insts: Vec<Inst> = flow.order.iter().flat_map(|&block| body.block_insts(block)).collect();
    let travels = travelling_values(body, &insts);
    let kinds = references::infer(body, &flow);
    // For each value that is not held: the length of its chain, and whether a reference goes into it.
    let mut loose = SecondaryMap::<Value, (u8, bool)>::with_capacity(body.func.dfg.num_values());
    for inst in insts {
        if !body.is_pure(inst) {
            continue;
        }
        let (operands, result) = (body.func.dfg.inst_args(inst), body.func.dfg.first_result(inst));
        let depth = 1 + operands.iter().map(|&operand| loose[operand].0).max().unwrap_or(0);
        let needs_reference = operands.iter().any(|&operand| loose[operand].1 || kinds[operand].is_some());
        if depth >= LONGEST_CHAIN || (needs_reference && travels[result]) {
            hold(body, inst, result);
        } else {
            loose[result] = (depth, needs_reference);
        }
    }
}

/// The values that are used in another block than their own, or after a safepoint.
fn travelling_values(body: &Body, insts: &[Inst]) -> SecondaryMap<Value, bool> {
    let (mut stretch, mut born_in, mut travels) = (0u32, SecondaryMap::new(), SecondaryMap::new());
    for &inst in insts {
        body.func.dfg.inst_values(inst).for_each(|value| travels[value] |= born_in[value] != stretch);
        stretch += u32::from(body.is_safepoint(inst) || body.opcode(inst).is_terminator());
        body.func.dfg.inst_results(inst).iter().for_each(|&result| born_in[result] = stretch);
    }
    travels
}

fn hold(body: &mut Body, inst: Inst, result: Value) {
    let ty = body.func.dfg.value_type(result);
    let computed = body.func.dfg.replace_result(result, ty);
    let next = body.func.layout.next_inst(inst).expect("a pure instruction is not a terminator");
    let anchor = body.insert_node(next, Node::Anchor, &[computed], Some(ty));
    let held = body.func.dfg.first_result(anchor);
    body.func.dfg.change_to_alias(result, held);
}

pub(crate) fn remove(body: &mut Body) {
    for inst in body.insts() {
        if matches!(body.node(inst), Some(Node::Anchor)) {
            body.replace(inst, Some(body.operand(inst, 0)));
        }
    }
    body.func.dfg.resolve_all_aliases();
}
