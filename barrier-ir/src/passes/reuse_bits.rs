//! Stores the bits that a reference was loaded from, where a set allows that, and so saves making them again.
//!
//! Bits are good only until the next safepoint. A loop that has none carries them round beside their reference.

use cranelift_codegen::ir::{Inst, Value};
use cranelift_codegen::loop_analysis::Loop;

use super::lay_down::expand_node;
use super::steady::Steady;
use crate::analysis::loops::Handed;
use crate::emit::{Compilation, Sharing};
use crate::node::{AccessNode, Node};
use crate::{Access, Body, Slot};

pub(crate) fn run(body: &mut Body, compilation: &mut Compilation<'_>) {
    if body.insts().into_iter().any(|inst| matches!(body.node(inst), Some(Node::Encode(_)))) {
        reuse(body);
    }
    compilation.sharing = Sharing::SteadyWords;
    for inst in body.insts() {
        let Some(node @ (Node::Encode(access) | Node::Decode(access))) = body.node(inst) else { continue };
        let AccessNode { operation, kind, decorators, shape } = access;
        // A colour depends on the sort of slot, and not on which it is.
        let operand = body.operand(inst, 0);
        let access = Access { slot: Slot { base: operand, index: None, shape }, kind, decorators, operation };
        let convert = if matches!(node, Node::Encode(_)) { Access::encode } else { Access::decode };
        expand_node(body, compilation, inst, |emit| Some(convert(&access, emit, operand)));
    }
}

fn reuse(body: &mut Body) {
    let mut bits = Steady::<Value>::new(body);
    for inst in bits.insts(body) {
        match body.node(inst) {
            Some(Node::Decode(_)) => bits.note(body, inst, body.func.dfg.first_result(inst), body.operand(inst, 0)),
            Some(Node::Encode(_)) => {
                let value = body.operand(inst, 0);
                if let Some(lp) = bits.quiet_loop(body.block_of(inst)) {
                    carry(body, &mut bits, lp, inst);
                }
                bits.share(body, inst, value);
            }
            _ => {}
        }
    }
}

/// If `encode` is given a parameter of the loop's header that only ever gets loaded references, adds one for its bits.
fn carry(body: &mut Body, bits: &mut Steady<Value>, lp: Loop, encode: Inst) {
    let (header, preheader) = (bits.loops.header(lp), bits.loops.preheader(lp));
    let latch = bits.loops.latches(lp).next().expect("a loop has a way round");
    let has_bits = |value| bits.find(body, latch.inst, value).is_some();
    let Some(Handed { params, source }) = bits.loops.handed_down(body, lp, body.operand(encode, 0), has_bits) else {
        return;
    };
    let is_decoded_here =
        |&inst: &Inst| matches!(body.node(inst), Some(Node::Decode(_))) && bits.loops.contains(lp, body.block_of(inst));
    let loaded = body.definition(source).filter(is_decoded_here).map(|decode| body.operand(decode, 0));
    if loaded.is_none() && !body.func.dfg.block_params(header).contains(&source) {
        return;
    }

    let (node, origin) = (body.node(encode).expect("it is a node"), body.origin(encode));
    let ty = body.func.dfg.value_type(body.func.dfg.first_result(encode));
    let mut twins = Vec::new();
    for (param, first) in params {
        let twin = body.func.dfg.append_block_param(header, ty);
        let first = body.insert_node(preheader.inst, node, &[first], Some(ty));
        body.set_origin(first, origin);
        preheader.append_argument(body, body.func.dfg.first_result(first));
        bits.note(body, body.terminator(header), param, twin);
        twins.push(twin);
    }
    let last = loaded.or_else(|| bits.find(body, latch.inst, source)).expect("a parameter that ends a chain has bits");
    twins[1..].iter().chain([&last]).for_each(|&next| latch.append_argument(body, next));
}
