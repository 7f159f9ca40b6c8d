//! Holds long chains of arithmetic in place while Cranelift optimises.
//!
//! Its optimiser computes a value just before the first use on each path. A sum that grows through a function is then
//! computed again from its start in both arms of every branch, which takes quadratic time and space. An opaque node
//! every so many steps bounds that.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Value;

use crate::Body;
use crate::analysis::flow::Flow;
use crate::node::Node;

const LONGEST_CHAIN: u8 = 24;

pub(crate) fn insert(body: &mut Body) {
    let mut depths = SecondaryMap::<Value, u8>::with_capacity(body.func.dfg.num_values());
    for block in Flow::new(body).order {
        for inst in body.block_insts(block) {
            if !body.is_pure(inst) {
                continue;
            }
            let dfg = &mut body.func.dfg;
            let result = dfg.first_result(inst);
            let depth = 1 + dfg.inst_args(inst).iter().map(|&operand| depths[operand]).max().unwrap_or(0);
            if depth < LONGEST_CHAIN {
                depths[result] = depth;
                continue;
            }
            let ty = dfg.value_type(result);
            let computed = dfg.replace_result(result, ty);
            let next = body.func.layout.next_inst(inst).expect("a pure instruction is not a terminator");
            let anchor = body.insert_node(next, Node::Anchor, &[computed], Some(ty));
            let held = body.func.dfg.first_result(anchor);
            body.func.dfg.change_to_alias(result, held);
        }
    }
}

pub(crate) fn remove(body: &mut Body) {
    for inst in body.insts() {
        if matches!(body.node(inst), Some(Node::Anchor)) {
            body.replace(inst, Some(body.operand(inst, 0)));
        }
    }
    body.func.dfg.resolve_all_aliases();
}
