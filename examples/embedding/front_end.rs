//! Our compiler. It says what each access means, and is the same under every collector.

use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{InstBuilder, Value, types::I64};
use tollgate_backends::ir::frontend::FunctionBuilder;
use tollgate_backends::ir::{Allocation, Decorators, Kind, Kit, Place};

use crate::pairs::{HEAD, HEADER, Pair, TAIL};

pub struct FrontEnd<'a, 'k> {
    pub builder: FunctionBuilder<'a>,
    pub kit: Kit<'k>,
}

impl FrontEnd<'_, '_> {
    fn new_pair(&mut self, integer: Value) -> Value {
        let Self { builder, kit } = self;
        let [size, header] = [size_of::<Pair>() as i64, HEADER as i64].map(|bits| builder.ins().iconst(I64, bits));
        let pair = kit.allocate(builder, Allocation { size, header });
        let doubled = builder.ins().ishl_imm_u(integer, 1);
        let tagged = builder.ins().bor_imm_u(doubled, 1);
        kit.store_at(builder, Place::field(pair, HEAD), Kind::MaybeRef, tagged, Decorators::PLAIN);
        pair
    }

    fn head(&mut self, pair: Value) -> Value {
        let word = self.kit.load_at(&mut self.builder, Place::field(pair, HEAD), Kind::MaybeRef, Decorators::PLAIN);
        self.builder.ins().sshr_imm_u(word, 1)
    }

    fn link(&mut self, pair: Value, field: i32, target: Value) {
        let word = self.kit.box_ref(&mut self.builder, target, 0);
        self.kit.store_at(&mut self.builder, Place::field(pair, field), Kind::MaybeRef, word, Decorators::PLAIN);
    }

    /// The pair after this one, or this one if it is the last.
    fn next(&mut self, pair: Value) -> Value {
        let word = self.kit.load_at(&mut self.builder, Place::field(pair, TAIL), Kind::MaybeRef, Decorators::PLAIN);
        let next = self.kit.unbox_ref(&mut self.builder, word);
        self.builder.ins().select(next, next, pair)
    }

    /// `for i in 1..=n { state = body(i, state) }`, which gives the last state.
    fn repeat(
        &mut self,
        n: Value,
        state: [Value; 2],
        body: impl FnOnce(&mut Self, Value, [Value; 2]) -> [Value; 2],
    ) -> [Value; 2] {
        let [header, turn, done] = [(); 3].map(|()| self.builder.create_block());
        let [i, first, second] = [(); 3].map(|()| self.builder.append_block_param(header, I64));
        let zero = self.builder.ins().iconst(I64, 0);
        self.builder.ins().jump(header, &[zero, state[0], state[1]].map(Into::into));
        self.builder.switch_to_block(header);
        let is_done = self.builder.ins().icmp(IntCC::SignedGreaterThanOrEqual, i, n);
        self.builder.ins().brif(is_done, done, &[], turn, &[]);
        self.builder.switch_to_block(turn);
        let i = self.builder.ins().iadd_imm_s(i, 1);
        let state = body(self, i, [first, second]);
        self.builder.ins().jump(header, &[i, state[0], state[1]].map(Into::into));
        self.builder.switch_to_block(done);
        [first, second]
    }

    /// Appends 1 to `n` to a list, reverses it five times while making garbage, and returns its sum.
    pub fn program(&mut self, n: Value) {
        let [zero, five] = [0, 5].map(|number| self.builder.ins().iconst(I64, number));
        let anchor = self.new_pair(zero);
        self.repeat(n, [anchor, zero], |f, i, [last, _]| {
            let pair = f.new_pair(i);
            f.link(last, TAIL, pair);
            [pair, zero]
        });
        self.repeat(five, [zero, zero], |f, _, _| {
            let first = f.next(anchor);
            let [_, reversed] = f.repeat(n, [first, zero], |f, i, [pair, reversed]| {
                let (rest, garbage) = (f.next(pair), f.new_pair(i));
                f.link(anchor, HEAD, garbage);
                f.link(pair, TAIL, reversed);
                [rest, pair]
            });
            f.link(anchor, TAIL, reversed);
            [zero, zero]
        });
        let [_, sum] = self.repeat(n, [anchor, zero], |f, _, [previous, sum]| {
            let pair = f.next(previous);
            let head = f.head(pair);
            [pair, f.builder.ins().iadd(sum, head)]
        });
        self.builder.ins().return_(&[sum]);
    }
}
