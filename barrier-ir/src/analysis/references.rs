//! Which values are references: the marked sources, and every block parameter that one flows into.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Value, ValueDef};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::flow::Flow;
use crate::{Body, RefKind};

/// For each value, the block parameters that it is an argument for.
pub(crate) fn flows_into(body: &Body, flow: &Flow) -> FxHashMap<Value, SmallVec<[Value; 2]>> {
    let mut params = FxHashMap::<Value, SmallVec<_>>::default();
    for &block in &flow.order {
        for edge in flow.incoming(block) {
            let arguments = body.arguments(body.edges(edge.inst)[edge.index]);
            for (argument, &param) in arguments.iter().zip(body.func.dfg.block_params(block)) {
                if let Some(argument) = argument.as_value() {
                    params.entry(argument).or_default().push(param);
                }
            }
        }
    }
    params
}

/// The marked values that are still in the function.
pub(crate) fn sources(body: &Body) -> impl Iterator<Item = (Value, RefKind)> + '_ {
    let (dfg, layout) = (&body.func.dfg, &body.func.layout);
    let is_present = |value: Value| {
        dfg.value_is_real(value)
            && dfg.value_is_attached(value)
            && match dfg.value_def(value) {
                ValueDef::Result(inst, _) => layout.inst_block(inst).is_some(),
                ValueDef::Param(block, _) => layout.is_block_inserted(block),
                ValueDef::Union(..) => false,
            }
    };
    body.marks.sources.iter().filter_map(move |(value, kind)| Some((value, kind.filter(|_| is_present(value))?)))
}

pub(crate) fn infer(body: &Body, flow: &Flow) -> SecondaryMap<Value, Option<RefKind>> {
    let params = flows_into(body, flow);
    let mut kinds = SecondaryMap::<Value, Option<RefKind>>::with_capacity(body.func.dfg.num_values());
    let mut work: Vec<_> = sources(body).collect();
    work.iter().for_each(|&(value, kind)| kinds[value] = Some(kind));
    while let Some((value, kind)) = work.pop() {
        for &param in params.get(&value).into_iter().flatten() {
            if kinds[param].is_none() {
                kinds[param] = Some(kind);
                work.push((param, kind));
            }
        }
    }
    kinds
}
