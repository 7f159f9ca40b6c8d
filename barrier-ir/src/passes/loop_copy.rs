//! Copying innermost loops.

use std::collections::BTreeMap;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Inst, Opcode, Value};
use cranelift_codegen::loop_analysis::Loop;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Body;
use crate::analysis::flow::Flow;
use crate::analysis::loops::Loops;
use crate::analysis::ssa;

/// The instructions of `lp`, if it can be copied and has at most `limit` of them.
pub(super) fn insts_if_small(body: &Body, loops: &Loops, lp: Loop, limit: usize) -> Option<Vec<Inst>> {
    let all = loops.own_blocks(lp).iter().flat_map(|&block| body.func.layout.block_insts(block));
    let insts: Vec<Inst> = all.take(limit + 1).collect();
    let has_table =
        |&inst: &Inst| matches!(body.opcode(inst), Opcode::BrTable | Opcode::TryCall | Opcode::TryCallIndirect);
    (insts.len() <= limit && !insts.iter().any(has_table)).then_some(insts)
}

/// Makes copies that leave by the original's exits. Wire each one in, then [`finish`](Self::finish).
#[derive(Default)]
pub(super) struct Copier {
    /// One for each copy of the value's loop.
    twins: SecondaryMap<Value, SmallVec<[Value; 3]>>,
    /// The loop that each original and each copied block belongs to.
    owners: SecondaryMap<Block, Option<Loop>>,
}

pub(super) struct Copy {
    pub header: Block,
    pub blocks: Vec<Block>,
}

impl Copier {
    pub fn copy(&mut self, body: &mut Body, loops: &Loops, lp: Loop) -> Copy {
        let originals = loops.own_blocks(lp);
        let mut blocks = FxHashMap::default();
        for &original in originals {
            let block = body.func.dfg.make_block();
            body.func.layout.append_block(block);
            if body.func.layout.is_cold(original) {
                body.func.layout.set_cold(block);
            }
            for param in body.func.dfg.block_params(original).to_vec() {
                let ty = body.func.dfg.value_type(param);
                let twin = body.func.dfg.append_block_param(block, ty);
                self.pair(body, param, twin);
            }
            (self.owners[original], self.owners[block]) = (Some(lp), Some(lp));
            blocks.insert(original, block);
        }
        for original in originals {
            for inst in body.block_insts(*original) {
                body.resolve_operands(inst);
                let twin = body.func.dfg.clone_inst(inst);
                body.func.layout.append_inst(twin, blocks[original]);
                (body.marks.nodes[twin], body.marks.sites[twin]) = (body.node(inst), body.marks.sites[inst]);
                body.set_origin(twin, body.origin(inst));
                let mapped: Vec<Value> =
                    body.func.dfg.inst_values(twin).map(|value| self.twin_in(body, lp, value)).collect();
                body.func.dfg.overwrite_inst_values(twin, mapped.into_iter());
                let (edges, pool) = body.edges_mut(twin);
                for edge in edges {
                    let target = edge.block(pool);
                    edge.set_block(blocks.get(&target).copied().unwrap_or(target), pool);
                }
                for position in 0..body.func.dfg.inst_results(inst).len() {
                    let [result, twin] = [inst, twin].map(|inst| body.func.dfg.inst_results(inst)[position]);
                    self.pair(body, result, twin);
                }
            }
        }
        Copy { header: blocks[&loops.header(lp)], blocks: originals.iter().map(|original| blocks[original]).collect() }
    }

    fn pair(&mut self, body: &mut Body, original: Value, twin: Value) {
        self.twins[original].push(twin);
        body.marks.sources[twin] = body.marks.sources[original];
    }

    fn twin_in(&self, body: &Body, lp: Loop, value: Value) -> Value {
        self.twins[value]
            .last()
            .copied()
            .filter(|_| self.owners[body.defining_block(value)] == Some(lp))
            .unwrap_or(value)
    }

    /// Merges each value with its twins for the uses outside their loop.
    pub fn finish(self, body: &mut Body) {
        let flow = Flow::new(body);
        let mut outside = BTreeMap::<Value, Vec<Inst>>::new();
        for inst in flow.order.iter().flat_map(|&block| body.block_insts(block)).collect::<Vec<_>>() {
            body.resolve_operands(inst);
            let owner = self.owners[body.block_of(inst)];
            for value in body.func.dfg.inst_values(inst) {
                if !self.twins[value].is_empty() && self.owners[body.defining_block(value)] != owner {
                    outside.entry(value).or_default().push(inst);
                }
            }
        }
        for (value, users) in outside {
            let at_end = |body: &mut Body, block| {
                self.twins[value].iter().copied().chain([value]).find(|&value| body.defining_block(value) == block)
            };
            let wanted: Vec<Block> = users.iter().map(|&user| body.block_of(user)).collect();
            let ty = body.func.dfg.value_type(value);
            for (user, merged) in users.into_iter().zip(ssa::values_at_start(body, &flow, ty, &wanted, at_end)) {
                body.func.dfg.map_inst_values(user, |operand| if operand == value { merged } else { operand });
            }
        }
    }
}
