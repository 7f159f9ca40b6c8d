//! Hands each access to the barrier set, which emits it and lays down its barriers as macro nodes.

use cranelift_codegen::ir::{Inst, InstBuilder, MemFlagsData, Value};

use crate::barrier_set::{Raw, final_copy};
use crate::emit::Compilation;
use crate::node::{Node, Operation};
use crate::{Access, BarrierSet, Body, Emitter, RangeAccess, Treatment};

pub(crate) fn run(body: &mut Body, compilation: &mut Compilation<'_>) {
    let set = &*compilation.environment.barriers;
    // Backwards, so that splitting a block moves only what lies before the previous split.
    for inst in body.insts().into_iter().rev() {
        let operands = body.func.dfg.inst_args(inst);
        let operands: smallvec::SmallVec<[Value; 5]> = operands.iter().map(|&operand| body.resolve(operand)).collect();
        if let Some(access) = body.access(inst) {
            let source = match access.operation {
                Operation::Copy { from } => {
                    Some(Access { slot: body.slot(inst, 3, from), operation: Operation::Load, ..access })
                }
                _ => None,
            };
            let is_raw = access.decorators.treatment == Treatment::Raw
                || (access.operation.is_range() && !set.range_needs_barriers(&access));
            let set = if is_raw { &Raw } else { set };
            expand_node(body, compilation, inst, |emit| emit_access(set, emit, &access, source, &operands[2..]));
        } else if let Some(Node::RefEq(kind)) = body.node(inst) {
            expand_node(body, compilation, inst, |emit| Some(set.ref_eq(emit, kind, operands[0], operands[1])));
        } else if matches!(body.node(inst), Some(Node::AddressOf)) && !set.has_to_space_invariant() {
            let object = final_copy(set, &mut Emitter::new(body, compilation, inst), operands[0]);
            body.func.dfg.inst_args_mut(inst)[0] = object;
        }
    }
}

/// Replaces the node `inst` by what `build` emits.
pub(super) fn expand_node(
    body: &mut Body,
    compilation: &mut Compilation<'_>,
    inst: Inst,
    build: impl FnOnce(&mut Emitter<'_>) -> Option<Value>,
) {
    let first_new = body.func.dfg.num_values();
    let mut value = build(&mut Emitter::new(body, compilation, inst));
    let kind = body.func.dfg.inst_results(inst).first().and_then(|&result| body.marks.sources[result]);
    // An older value may be in use as something else. A bitcast gives it a second name, and no code.
    if let Some(old) = value.filter(|&value| (value.as_u32() as usize) < first_new && kind.is_some()) {
        let ty = body.func.dfg.value_type(old);
        value = Some(body.before(inst).bitcast(ty, MemFlagsData::new(), old));
    }
    body.replace_with_expansion(inst, value);
}

fn emit_access(
    set: &dyn BarrierSet,
    emit: &mut Emitter<'_>,
    access: &Access,
    source: Option<Access>,
    operands: &[Value],
) -> Option<Value> {
    let atomic = &(*access).into();
    let range = || RangeAccess { first: *access, count: operands[0] };
    match access.operation {
        Operation::Load => return Some(set.load_at(emit, access)),
        Operation::CmpxchgVal => return Some(set.atomic_cmpxchg_val_at(emit, atomic, operands[0], operands[1])),
        Operation::CmpxchgBool => return Some(set.atomic_cmpxchg_bool_at(emit, atomic, operands[0], operands[1])),
        Operation::Xchg => return Some(set.atomic_xchg_at(emit, atomic, operands[0])),
        Operation::Add => return Some(set.atomic_add_at(emit, atomic, operands[0])),
        Operation::Store => set.store_at(emit, access, operands[0]),
        Operation::Copy { .. } => set.array_copy(emit, &source.expect("a copy has a source"), &range()),
        Operation::Fill => set.array_fill(emit, &range(), operands[1]),
    }
    None
}
