//! The program: it builds a binary tree from the top down, and counts its pairs.
//!
//! Each frame of `build` holds a pair while its children are made, so the collector needs the stack maps. That pair is
//! often old by the time a young child is stored in it, so the collector needs the card marks too.

use tollgate_aot::pairs::{HEAD, HEADER, Pair, TAIL};
use tollgate_backends::ir::codegen::ir::{FuncRef, InstBuilder, Value, types::I64};
use tollgate_backends::ir::frontend::FunctionBuilder;
use tollgate_backends::ir::{Allocation, Decorators, Kind, Kit, Place, RefKind};

const PLAIN: Decorators = Decorators::PLAIN;

/// Emits a function of one word, and gives its result. It may call `build` and `count`.
pub type Body = fn(&mut FunctionBuilder<'_>, &mut Kit<'_>, [FuncRef; 2], Value) -> Value;

pub const FUNCTIONS: [(&str, Body); 3] = [("build", build), ("count", count), ("program", program)];

fn call(builder: &mut FunctionBuilder<'_>, callee: FuncRef, argument: Value) -> Value {
    let call = builder.ins().call(callee, &[argument]);
    builder.inst_results(call)[0]
}

fn return_if_zero(builder: &mut FunctionBuilder<'_>, value: Value) {
    let [rest, done] = [(); 2].map(|()| builder.create_block());
    builder.ins().brif(value, rest, &[], done, &[]);
    builder.switch_to_block(done);
    builder.ins().return_(&[value]);
    builder.switch_to_block(rest);
}

fn build(builder: &mut FunctionBuilder<'_>, kit: &mut Kit<'_>, [build, _]: [FuncRef; 2], depth: Value) -> Value {
    return_if_zero(builder, depth);
    let [size, header] = [size_of::<Pair>() as i64, HEADER as i64].map(|number| builder.ins().iconst(I64, number));
    let (pair, less) = (kit.allocate(builder, Allocation { size, header }), builder.ins().iadd_imm_s(depth, -1));
    for field in [HEAD, TAIL] {
        let child = call(builder, build, less);
        kit.declare(builder, child, RefKind::Ref);
        kit.store_at(builder, Place::field(pair, field), Kind::Ref, child, PLAIN);
    }
    pair
}

fn count(builder: &mut FunctionBuilder<'_>, kit: &mut Kit<'_>, [_, count]: [FuncRef; 2], tree: Value) -> Value {
    kit.declare(builder, tree, RefKind::Ref);
    return_if_zero(builder, tree);
    let [head, tail] = [HEAD, TAIL].map(|field| {
        let child = kit.load_at(builder, Place::field(tree, field), Kind::Ref, PLAIN);
        call(builder, count, child)
    });
    let below = builder.ins().iadd(head, tail);
    builder.ins().iadd_imm_s(below, 1)
}

fn program(builder: &mut FunctionBuilder<'_>, kit: &mut Kit<'_>, [build, count]: [FuncRef; 2], depth: Value) -> Value {
    let tree = call(builder, build, depth);
    kit.declare(builder, tree, RefKind::Ref);
    call(builder, count, tree)
}
