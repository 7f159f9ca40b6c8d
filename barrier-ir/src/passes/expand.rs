//! Turns every remaining node into instructions, and traps into calls of the runtime's stub.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Inst, InstBuilder, InstructionData, Opcode, Value};
use smallvec::SmallVec;

use super::lay_down::expand_node;
use crate::emit::Compilation;
use crate::node::Node;
use crate::{Body, Emitter, Fate, Likelihood, Role};

pub(crate) fn run(body: &mut Body, compilation: &mut Compilation<'_>) {
    let set = &*compilation.environment.barriers;
    for inst in body.insts().into_iter().rev() {
        match (body.node(inst), body.barrier(inst)) {
            (_, Some(barrier)) => {
                body.record(inst, barrier.kind.name, Fate::Emitted);
                expand_node(body, compilation, inst, |emit| {
                    emit.set_role(Role::Barrier(barrier.kind.name));
                    set.expand_barrier(emit, &barrier)
                });
            }
            // The safepoint pass needs to see a keep-alive, and removes it.
            (Some(Node::KeepAlive | Node::LeafCall | Node::Steady(_)), _) => {}
            (Some(node), _) => {
                let allocated = matches!(node, Node::Allocate).then(|| body.func.dfg.first_result(inst));
                if matches!(node, Node::Publish) {
                    let request = body.before(inst).nop();
                    body.marks.publications.push(request);
                }
                let operands: SmallVec<[Value; 3]> =
                    body.func.dfg.inst_args(inst).iter().map(|&value| body.resolve(value)).collect();
                expand_node(body, compilation, inst, |emit| emit_node(emit, node, &operands));
                body.marks.allocations.extend(allocated.map(|object| body.func.dfg.resolve_aliases(object)));
            }
            (None, _) => redirect_trap(body, compilation, inst),
        }
    }
}

fn emit_node(emit: &mut Emitter<'_>, node: Node, operands: &[Value]) -> Option<Value> {
    let runtime = &emit.environment().runtime;
    match node {
        Node::Allocate => {
            emit.set_role(Role::Allocation);
            let object = runtime.allocate(emit, operands[0], operands[1]);
            emit.order_stores();
            return Some(object);
        }
        Node::Poll(poll) => {
            emit.set_role(Role::Poll);
            runtime.poll(emit, poll);
        }
        Node::Publish => emit.order_stores(),
        Node::Box if emit.constant(operands[1]) == Some(0) => return Some(operands[0]),
        Node::Box => return Some(emit.ins().bor(operands[0], operands[1])),
        Node::Unbox => return Some(emit.unbox(operands[0])),
        Node::Adopt => return Some(operands[0]),
        Node::Select => return Some(emit.ins().select(operands[0], operands[1], operands[2])),
        Node::AddressOf => return Some(emit.ins().iadd(operands[0], operands[1])),
        Node::BackOff => {
            let (stub, has_lost) = (runtime.back_off_stub()?, emit.ins().icmp_imm_u(IntCC::Equal, operands[0], 0));
            emit.when(has_lost, Likelihood::Rare, |emit| emit.call_leaf_stub(stub));
        }
        _ => unreachable!("{node:?} is handled elsewhere"),
    }
    None
}

fn redirect_trap(body: &mut Body, compilation: &mut Compilation<'_>, inst: Inst) {
    let (code, condition) = match body.func.dfg.insts[inst] {
        InstructionData::Trap { code, .. } => (code, None),
        InstructionData::CondTrap { opcode, arg, code } => (code, Some((arg, opcode == Opcode::Trapnz))),
        _ => return,
    };
    let Some(stub) = compilation.environment.runtime.trap_stub(code) else { return };
    let mut trap = inst;
    if let Some((condition, traps_if)) = condition {
        let (block, passed) = (body.block_of(inst), body.func.dfg.make_block());
        let next = body.func.layout.next_inst(inst).expect("a conditional trap is not a terminator");
        body.func.layout.split_block(passed, next);
        if body.func.layout.is_cold(block) {
            body.func.layout.set_cold(passed);
        }
        let failed;
        (failed, trap) = body.jump_block(block, passed, &[]);
        body.func.replace(trap).trap(code);
        body.set_origin(trap, body.origin(inst));
        let [then, otherwise] = if traps_if { [failed, passed] } else { [passed, failed] };
        body.func.replace(inst).brif(condition, then, &[], otherwise, &[]);
    }
    let emit = &mut Emitter::new(body, compilation, trap);
    emit.set_role(Role::Trap(code));
    emit.call_leaf_stub(stub);
}
