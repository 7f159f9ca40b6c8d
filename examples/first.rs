//! The least that shows the library: one function, compiled with a card mark and printed.

use std::error::Error;

use tollgate_backends::card::CardBarriers;
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::{AbiParam, InstBuilder, types::I64};
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_backends::ir::{Address, Compiler, ContextSource, Decorators, Environment, Kind, Place, RefKind};
use tollgate_backends::{BumpRuntime, ModuleLinker, Target, ThreadContext, jit_module};

const NEXT: i32 = 8;
const CARDS: Address = Address::Constant(0x1000_0000);

extern "C" fn allocate(_: &ThreadContext) {
    unreachable!("the function is only printed");
}

fn main() -> Result<(), Box<dyn Error>> {
    let (isa, thread) = (Target::native_isa(true)?, ContextSource::PinnedRegister);
    let mut module = jit_module(isa.clone())?;
    let runtime = BumpRuntime::new(&mut ModuleLinker::new(&mut module, thread.clone()), allocate)?;
    let barriers = CardBarriers { biased_base: CARDS, conditional: false }; // or SatbBarriers, LoadBarriers, your own
    let compiler = Compiler::new(&*isa, Environment::new(Box::new(barriers), Box::new(runtime), thread))?;

    let (mut context, mut scratch) = (Context::new(), FunctionBuilderContext::new());
    context.func.signature.params.push(AbiParam::new(I64));
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let (mut kit, block) = (compiler.kit(&mut builder), builder.create_block());
    builder.switch_to_block(block);
    let node = builder.append_block_param(block, I64);
    kit.declare(&builder, node, RefKind::Ref);
    // node.next = node.next.next
    let next = kit.load_at(&mut builder, Place::field(node, NEXT), Kind::Ref, Decorators::PLAIN);
    let after = kit.load_at(&mut builder, Place::field(next, NEXT), Kind::Ref, Decorators::PLAIN);
    kit.store_at(&mut builder, Place::field(node, NEXT), Kind::Ref, after, Decorators::PLAIN);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(isa.frontend_config());
    let compiled = compiler.compile(&mut context, kit)?; // checked machine code, and its stack maps

    assert_eq!(compiled.barriers.len(), 1);
    println!("{}", context.func);
    Ok(())
}

#[test]
fn it_compiles_with_its_barrier() {
    main().unwrap();
}
