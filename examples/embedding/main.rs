//! A runtime of one's own on Tollgate: its own builder, module, calling convention, tagged integers and collector.
//!
//! It compiles a function that appends the numbers up to `n` to a list and then sums them. The list's last pair is
//! soon old when a new one is stored into it, so without the card mark the collector loses the rest of the list.

mod heap;

use std::error::Error;

use heap::{HEAD, HEADER, Heap, PAIR_BYTES, TAGGING, TAIL};
use tollgate_backends::card::CardBarriers;
use tollgate_backends::cranelift_module::Module;
use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{AbiParam, InstBuilder, Signature, Value, types::I64};
use tollgate_backends::ir::codegen::isa::CallConv;
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_backends::ir::{
    Allocation, BarrierSet, Compiler, ContextSource, Decorators, Environment, Kind, Kit, Place,
};
use tollgate_backends::{BumpRuntime, Entry, Linker, MachineCode, ModuleLinker, Target, jit_module};

const PLAIN: Decorators = Decorators::PLAIN;

fn new_pair(builder: &mut FunctionBuilder<'_>, kit: &mut Kit<'_>, integer: Value) -> Value {
    let (size, header) = (builder.ins().iconst(I64, PAIR_BYTES as i64), builder.ins().iconst(I64, HEADER as i64));
    let pair = kit.allocate(builder, Allocation { size, header });
    let doubled = builder.ins().ishl_imm_u(integer, 1);
    let tagged = builder.ins().bor_imm_u(doubled, 1);
    kit.store_at(builder, Place::field(pair, HEAD), Kind::MaybeRef, tagged, PLAIN);
    pair
}

/// Emits `for i in 0..n { state = body(i, state) }`, and gives the last state.
fn repeat<const N: usize>(
    builder: &mut FunctionBuilder<'_>,
    n: Value,
    state: [Value; N],
    body: impl FnOnce(&mut FunctionBuilder<'_>, Value, [Value; N]) -> [Value; N],
) -> [Value; N] {
    let [header, turn, done] = [(); 3].map(|()| builder.create_block());
    let (i, current) =
        (builder.append_block_param(header, I64), state.map(|_| builder.append_block_param(header, I64)));
    let go_round = |builder: &mut FunctionBuilder<'_>, i: Value, state: [Value; N]| {
        builder.ins().jump(header, &[i].into_iter().chain(state).map(Into::into).collect::<Vec<_>>());
    };
    let zero = builder.ins().iconst(I64, 0);
    go_round(builder, zero, state);
    builder.switch_to_block(header);
    let is_done = builder.ins().icmp(IntCC::SignedGreaterThanOrEqual, i, n);
    builder.ins().brif(is_done, done, &[], turn, &[]);
    builder.switch_to_block(turn);
    let i = builder.ins().iadd_imm_s(i, 1);
    let next = body(builder, i, current);
    go_round(builder, i, next);
    builder.switch_to_block(done);
    current
}

fn build_and_sum(builder: &mut FunctionBuilder<'_>, kit: &mut Kit<'_>) {
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let (n, zero) = (builder.block_params(entry)[1], builder.ins().iconst(I64, 0));

    let first = new_pair(builder, kit, zero);
    repeat(builder, n, [first], |builder, i, [last]| {
        let pair = new_pair(builder, kit, i);
        let word = kit.box_ref(builder, pair, 0);
        kit.store_at(builder, Place::field(last, TAIL), Kind::MaybeRef, word, PLAIN);
        [pair]
    });
    let [_, sum] = repeat(builder, n, [first, zero], |builder, _, [pair, sum]| {
        let tail = kit.load_at(builder, Place::field(pair, TAIL), Kind::MaybeRef, PLAIN);
        let next = kit.unbox_ref(builder, tail);
        // A list that the collector has broken may end early.
        let next = builder.ins().select(next, next, pair);
        let head = kit.load_at(builder, Place::field(next, HEAD), Kind::MaybeRef, PLAIN);
        let integer = builder.ins().sshr_imm_u(head, 1);
        [next, builder.ins().iadd(sum, integer)]
    });
    builder.ins().return_(&[sum]);
    builder.seal_all_blocks();
}

fn card_marks(linker: &mut dyn Linker, heap: &Heap) -> Box<dyn BarrierSet> {
    Box::new(CardBarriers::new(linker, heap.card_table()))
}

/// Gives the sum, and how many pairs moved.
fn run(n: u64, barriers: fn(&mut dyn Linker, &Heap) -> Box<dyn BarrierSet>) -> Result<(u64, usize), Box<dyn Error>> {
    let heap = Heap::new(n as usize + 1);
    std::ptr::from_ref(&heap).expose_provenance();
    let mut module = jit_module(Target::native_isa(true)?)?;
    let signature =
        Signature { params: vec![AbiParam::new(I64); 2], returns: vec![AbiParam::new(I64)], call_conv: CallConv::Tail };

    let source = ContextSource::Parameter(0);
    let mut linker = ModuleLinker::new(&mut module, source.clone());
    let runtime = BumpRuntime::new(&mut linker, heap::allocate)?;
    let mut environment = Environment::new(barriers(&mut linker, &heap), Box::new(runtime), source);
    environment.tagging = Some(TAGGING);
    let entry = linker.entry(&signature)?;
    let compiler = Compiler::new(module.isa(), environment)?;

    let id = module.declare_anonymous_function(&signature)?;
    let (mut context, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    context.func.signature = signature;
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let mut kit = compiler.kit(&mut builder);
    build_and_sum(&mut builder, &mut kit);
    builder.finalize(module.target_config());
    let compiled = compiler.compile(&mut context, kit)?;
    MachineCode::new(&context, id).define(&mut module)?;
    module.finalize_definitions()?;

    let code = module.get_finalized_function(id);
    heap.code.insert(code.addr(), compiled.stack_maps);
    let mut words = [n];
    // SAFETY: `entry` is a trampoline for this function, which takes and gives one integer. Nothing runs afterwards.
    unsafe {
        let entry = std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(entry));
        heap.context.enter(entry, code, &mut words);
        module.free_memory();
    }
    Ok((words[0], heap.pairs_moved()))
}

fn main() -> Result<(), Box<dyn Error>> {
    let (sum, moved) = run(100_000, card_marks)?;
    println!("the sum is {sum}, and the collector moved {moved} pairs");
    Ok(())
}

#[test]
fn the_list_survives_moving() {
    assert_eq!(run(10_000, card_marks).unwrap(), (50_005_000, 10_000));
}

#[test]
fn the_list_is_lost_without_the_barrier() {
    let (sum, _) = run(10_000, |_, _| Box::new(tollgate_backends::none::NoBarriers)).unwrap();
    assert_ne!(sum, 50_005_000);
}
