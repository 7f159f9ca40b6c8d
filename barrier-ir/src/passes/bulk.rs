//! Cuts long copies and fills into chunks with polls between them.
//!
//! A short one stays a single chunk on a path with no safepoint, so that its holder can still be fresh.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use smallvec::smallvec;

use crate::emit::Compilation;
use crate::node::{AccessNode, Node, Operation};
use crate::place::Shape;
use crate::{Body, Emitter, Likelihood, Poll, Slot, Values};

const CHUNK_BYTES: i64 = 64 << 10;

pub(crate) fn run(body: &mut Body, compilation: &mut Compilation<'_>) {
    for inst in body.insts().into_iter().rev() {
        let Some(Node::Access(node)) = body.node(inst) else { continue };
        let (from, value) = match node.operation {
            Operation::Copy { from } => (Some(body.slot(inst, 3, from)), None),
            Operation::Fill => (None, Some(body.operand(inst, 3))),
            _ => continue,
        };
        let operands = body.func.dfg.inst_args(inst).to_vec();
        let range = Range { node, to: body.slot(inst, 0, node.shape), from, value };
        let count = body.operand(inst, 2);
        let emit = &mut Emitter::new(body, compilation, inst);
        let shift = emit.environment().slot_bytes(node.kind, node.shape.location).ilog2();
        // One comparison sends both an empty range and a long one the slow way.
        let last = emit.ins().iadd_imm_s(count, -1);
        let is_unusual = emit.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, last, CHUNK_BYTES >> shift);
        let unusual = |emit: &mut Emitter<'_>| {
            emit.when(count, Likelihood::Even, |emit| range.in_chunks(emit, count, shift));
            Values::new()
        };
        emit.choose(is_unusual, Likelihood::Rare, unusual, |emit| {
            emit.node(Node::Access(node), &operands, None);
            Values::new()
        });
        body.replace(inst, None);
    }
}

struct Range {
    node: AccessNode,
    to: Slot,
    from: Option<Slot>,
    value: Option<Value>,
}

impl Range {
    fn in_chunks(&self, emit: &mut Emitter<'_>, count: Value, shift: u32) {
        let to_start = emit.slot_offset(&self.to);
        let from_start = self.from.map(|from| emit.slot_offset(&from));
        // Direction matters only within one array, and there the offsets tell.
        let is_backward = emit.ins().icmp(IntCC::SignedGreaterThan, to_start, from_start.unwrap_or(to_start));
        let in_bytes = |shape: Shape| Shape { shift: 0, offset: 0, ..shape };
        emit.repeat(&[count], |emit, left| {
            let most = emit.ins().iconst(types::I64, CHUNK_BYTES >> shift);
            let now = emit.ins().umin(left[0], most);
            let (after, done) = (emit.ins().isub(left[0], now), emit.ins().isub(count, left[0]));
            let first = emit.ins().select(is_backward, after, done);
            let skipped = emit.ins().ishl_imm_u(first, i64::from(shift));
            let mut operands = vec![self.to.base, emit.ins().iadd(to_start, skipped), now];
            operands.extend(self.value);
            let mut operation = Operation::Fill;
            if let Some((from, start)) = self.from.zip(from_start) {
                operands.extend([from.base, emit.ins().iadd(start, skipped)]);
                operation = Operation::Copy { from: in_bytes(from.shape) };
            }
            emit.node(
                Node::Access(AccessNode { operation, shape: in_bytes(self.to.shape), ..self.node }),
                &operands,
                None,
            );
            if emit.environment().runtime.wants_polls() {
                emit.node(Node::Poll(Poll::Loop), &[], None);
            }
            (after, smallvec![after])
        });
    }
}
