//! Removes unused values, Cranelift's optimiser being unable to tell which nodes have no effect.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{ExceptionTableItem, Inst, Value, ValueDef};
use smallvec::SmallVec;

use crate::analysis::flow::Flow;
use crate::node::Node;
use crate::{Body, Environment};

pub(crate) fn run(body: &mut Body, environment: &Environment) {
    let flow = super::simplify::remove_unreachable(body);
    let insts = body.insts();
    let live = live_values(body, environment, &flow, &insts);
    for inst in insts {
        if is_removable(body, environment, inst) && !live.contains(body.func.dfg.first_result(inst)) {
            body.func.layout.remove_inst(inst);
        }
    }
    for &block in &flow.order[1..] {
        let keep: SmallVec<[bool; 8]> =
            body.func.dfg.block_params(block).iter().map(|&param| live.contains(param)).collect();
        if keep.contains(&false) {
            flow.retain_params(body, block, &keep);
        }
    }
}

fn is_removable(body: &Body, environment: &Environment, inst: Inst) -> bool {
    match body.node(inst) {
        Some(Node::Access(_)) => {
            body.access(inst).is_some_and(|access| !access.writes() && !access.is_pinned(environment))
        }
        Some(Node::RefEq(_) | Node::Box | Node::Unbox | Node::Adopt | Node::Select | Node::AddressOf) => true,
        Some(_) => false,
        None => body.is_pure(inst),
    }
}

fn live_values(body: &Body, environment: &Environment, flow: &Flow, insts: &[Inst]) -> EntitySet<Value> {
    let dfg = &body.func.dfg;
    let mut work = Vec::new();
    for &inst in insts.iter().filter(|&&inst| !is_removable(body, environment, inst)) {
        work.extend_from_slice(dfg.inst_args(inst));
        if let Some(table) = dfg.insts[inst].exception_table() {
            work.extend(dfg.exception_tables[table].items().filter_map(|item| match item {
                ExceptionTableItem::Context(context) => Some(context),
                _ => None,
            }));
        }
    }
    let mut live = EntitySet::with_capacity(dfg.num_values());
    while let Some(value) = work.pop() {
        let value = body.resolve(value);
        if !live.insert(value) {
            continue;
        }
        match dfg.value_def(value) {
            ValueDef::Result(inst, _) => work.extend_from_slice(dfg.inst_args(inst)),
            ValueDef::Param(block, position) => {
                work.extend(flow.incoming(block).iter().filter_map(|edge| edge.argument(body, position).as_value()));
            }
            ValueDef::Union(..) => unreachable!("unions exist only inside Cranelift's optimiser"),
        }
    }
    live
}
