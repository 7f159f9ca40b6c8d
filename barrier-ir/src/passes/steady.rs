//! Shares values that can change only at safepoints, such as the address of a thread's cards.

use std::hash::Hash;

use cranelift_codegen::ir::{Block, Inst, Value};
use cranelift_codegen::loop_analysis::Loop;
use rustc_hash::FxHashMap;

use super::lay_down::expand_node;
use crate::Body;
use crate::analysis::loops::Loops;
use crate::analysis::spans::{Span, Spans};
use crate::emit::Compilation;
use crate::node::Node;

/// Reads each steady word of the context once between safepoints, and before a loop that has none.
pub(crate) fn run(body: &mut Body, compilation: &mut Compilation<'_>) {
    let offset_of =
        |body: &Body, inst| if let Some(Node::Steady(offset)) = body.node(inst) { Some(offset) } else { None };
    let reads: Vec<_> = body.insts().into_iter().filter_map(|inst| Some((inst, offset_of(body, inst)?))).collect();
    if reads.is_empty() {
        return;
    }
    let mut steady = Steady::new(body);
    for inst in steady.insts(body) {
        if let Some(offset) = offset_of(body, inst) {
            steady.share(body, inst, (offset, body.func.dfg.value_type(body.func.dfg.first_result(inst))));
        }
    }
    for (inst, offset) in reads {
        if body.func.layout.inst_block(inst).is_some() {
            let ty = body.func.dfg.value_type(body.func.dfg.first_result(inst));
            expand_node(body, compilation, inst, |emit| Some(emit.load_context_as(ty, offset)));
        }
    }
}

/// The values that are at hand, by what they stand for. Instructions are met in the order of [`Self::insts`].
pub(super) struct Steady<K> {
    pub loops: Loops,
    spans: Spans,
    known: FxHashMap<K, (Value, Block, Span)>,
}

impl<K: Copy + Eq + Hash> Steady<K> {
    pub fn new(body: &mut Body) -> Self {
        let loops = Loops::with_preheaders(body);
        Self { spans: Spans::find(body, &loops), loops, known: FxHashMap::default() }
    }

    /// Cold code is left out: a register is better spent elsewhere.
    pub fn insts(&self, body: &Body) -> Vec<Inst> {
        let layout = &body.func.layout;
        let warm = self.loops.flow.order.iter().filter(|&&block| !layout.is_cold(block));
        warm.flat_map(|&block| layout.block_insts(block)).collect()
    }

    /// The innermost loop around `block`, if it has no safepoint.
    pub fn quiet_loop(&self, block: Block) -> Option<Loop> {
        self.loops.nest.innermost_loop(block).filter(|&lp| !self.spans.has_safepoint[lp])
    }

    /// Notes that `value` stands for `key` from `inst` until the next safepoint.
    pub fn note(&mut self, body: &Body, inst: Inst, key: K, value: Value) {
        self.known.extend(self.spans.before(inst).map(|span| (key, (value, body.block_of(inst), span))));
    }

    pub fn find(&self, body: &Body, inst: Inst, key: K) -> Option<Value> {
        let &(value, block, span) = self.known.get(&key)?;
        (self.spans.before(inst) == Some(span) && self.loops.flow.dominates(block, body.block_of(inst)))
            .then_some(value)
    }

    /// Replaces `inst`, which computes `key`, by what is at hand, or else moves it out of its loop if it can.
    pub fn share(&mut self, body: &mut Body, inst: Inst, key: K) {
        if let Some(value) = self.find(body, inst, key) {
            return body.replace(inst, Some(value));
        }
        let is_invariant = |&lp: &Loop| self.loops.operands_are_invariant(body, lp, inst);
        let preheader =
            self.quiet_loop(body.block_of(inst)).filter(is_invariant).map(|lp| self.loops.preheader(lp).inst);
        preheader.inspect(|&anchor| body.move_before(inst, anchor));
        self.note(body, preheader.unwrap_or(inst), key, body.func.dfg.first_result(inst));
    }
}
