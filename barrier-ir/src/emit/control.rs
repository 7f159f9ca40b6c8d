//! Structured control flow. Each construct splits the block at the anchor and comes back together there.

use cranelift_codegen::ir::{Block, BlockArg, Inst, InstBuilder, Value};
use smallvec::{SmallVec, smallvec};

use super::{Before, Emitter};

/// The values that a branch or a loop yields.
pub type Values = SmallVec<[Value; 2]>;

/// How often a branch is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likelihood {
    /// Often enough to stay in line.
    Even,
    /// So seldom that its code goes to the end of the function.
    Rare,
}

fn arguments(values: &[Value]) -> SmallVec<[BlockArg; 4]> {
    values.iter().map(|&value| value.into()).collect()
}

impl Emitter<'_> {
    /// Runs `then` if `condition` is not zero.
    pub fn when(&mut self, condition: Value, likelihood: Likelihood, then: impl FnOnce(&mut Self)) {
        let then = |emit: &mut Self| {
            then(emit);
            Values::new()
        };
        self.choose(condition, likelihood, then, |_| Values::new());
    }

    /// Gives what `then` yields if `condition` is not zero, and else `value`.
    pub fn replace_if(
        &mut self,
        condition: Value,
        likelihood: Likelihood,
        value: Value,
        then: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        self.choose(condition, likelihood, |emit| smallvec![then(emit)], |_| smallvec![value])[0]
    }

    /// Runs `then` if `condition` is not zero, which it is with `likelihood`, and else `otherwise`. Both yield
    /// values of the same types.
    pub fn choose(
        &mut self,
        condition: Value,
        likelihood: Likelihood,
        then: impl FnOnce(&mut Self) -> Values,
        otherwise: impl FnOnce(&mut Self) -> Values,
    ) -> Values {
        let (head, tail, fork) = self.split();
        let (else_block, else_jump) = self.side_block(head, tail, Likelihood::Even);
        let (then_block, then_jump) = self.side_block(head, tail, likelihood);
        self.body.func.replace(fork).brif(condition, then_block, &[], else_block, &[]);
        let from_then = self.inside(then_jump, then);
        let from_else = self.inside(else_jump, otherwise);
        self.body.set_edge(then_jump, 0, tail, &arguments(&from_then));
        self.body.set_edge(else_jump, 0, tail, &arguments(&from_else));
        if from_else.is_empty() && self.body.first_inst(else_block) == else_jump {
            self.body.set_edge(fork, 1, tail, &[]);
            self.body.func.layout.remove_block_and_insts(else_block);
        }
        self.params_like(tail, &from_then)
    }

    /// Runs `step` on `initial`, and then on what it yields, for as long as the condition that it also gives is not
    /// zero. Gives the values that it yielded last. Nothing adds a poll to such a loop, so it must be short.
    pub fn repeat(&mut self, initial: &[Value], step: impl FnOnce(&mut Self, &[Value]) -> (Value, Values)) -> Values {
        let (head, tail, enter) = self.split();
        let (header, latch) = self.side_block(head, tail, Likelihood::Even);
        self.body.set_edge(enter, 0, header, &arguments(initial));
        let params = self.params_like(header, initial);
        let (again, next) = self.inside(latch, |emit| step(emit, &params));
        self.body.func.replace(latch).brif(again, header, &arguments(&next), tail, &[]);
        next
    }

    /// Splits the block before the anchor. Gives both halves, and the jump between them.
    fn split(&mut self) -> (Block, Block, Inst) {
        let head = self.body.block_of(self.anchor);
        let tail = self.body.func.dfg.make_block();
        let jump = Before { func: &mut self.body.func, anchor: self.anchor, origin: self.origin }.jump(tail, &[]);
        self.body.func.layout.split_block(tail, self.anchor);
        if self.body.func.layout.is_cold(head) {
            self.body.func.layout.set_cold(tail);
        }
        (head, tail, jump)
    }

    fn side_block(&mut self, head: Block, tail: Block, likelihood: Likelihood) -> (Block, Inst) {
        let (block, jump) = self.body.jump_block(head, tail, &[]);
        self.body.set_origin(jump, self.origin);
        if likelihood == Likelihood::Rare || self.body.func.layout.is_cold(head) {
            self.body.func.layout.set_cold(block);
        }
        (block, jump)
    }

    fn inside<T>(&mut self, anchor: Inst, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (std::mem::replace(&mut self.anchor, anchor), self.origin);
        let result = build(self);
        (self.anchor, self.origin) = outer;
        result
    }

    fn params_like(&mut self, block: Block, values: &[Value]) -> Values {
        let dfg = &mut self.body.func.dfg;
        values.iter().map(|&value| dfg.append_block_param(block, dfg.value_type(value))).collect()
    }
}
