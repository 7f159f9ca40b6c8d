//! Our JIT.

use std::error::Error;

use tollgate_backends::cranelift_module::Module;
use tollgate_backends::ir::codegen::ir::{AbiParam, Signature, types::I64};
use tollgate_backends::ir::codegen::isa::CallConv;
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_backends::ir::{BarrierSet, Compiler, ContextSource, Environment};
use tollgate_backends::{BumpRuntime, Linker, MachineCode, ModuleLinker, Target, jit_entry, jit_module};

use crate::front_end::FrontEnd;
use crate::pairs::{Pairs, TAGGING};
use crate::thread::{Collector, Thread, allocate};

pub type Barriers = fn(&mut dyn Linker, &Pairs) -> Box<dyn BarrierSet>;

/// Runs the program in a heap of `pairs` pairs.
pub fn run(
    n: u64,
    pairs: usize,
    collector: impl Collector + 'static,
    barriers: Barriers,
) -> Result<u64, Box<dyn Error>> {
    let thread = Thread::new(pairs, collector);

    // Once for the heap. `true` turns on Cranelift's verifier and Tollgate's checker.
    let mut module = jit_module(Target::native_isa(true)?)?;
    let signature =
        Signature { params: vec![AbiParam::new(I64); 2], returns: vec![AbiParam::new(I64)], call_conv: CallConv::Tail };
    let source = ContextSource::Parameter(0);
    let mut linker = ModuleLinker::new(&mut module, source.clone());
    let runtime = BumpRuntime::new(&mut linker, allocate)?;
    let mut environment = Environment::new(barriers(&mut linker, &thread.pairs), Box::new(runtime), source);
    environment.tagging = Some(TAGGING);
    let entry = linker.entry(&signature)?;
    let compiler = Compiler::new(module.isa(), environment)?;

    // Once for each function.
    let id = module.declare_anonymous_function(&signature)?;
    let (mut function, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    function.func.signature = signature;
    let mut builder = FunctionBuilder::new(&mut function.func, &mut scratch);
    let start = builder.create_block();
    builder.append_block_params_for_function_params(start);
    builder.switch_to_block(start);
    let argument = builder.block_params(start)[1];
    let mut front_end = FrontEnd { kit: compiler.kit(&mut builder), builder };
    front_end.program(argument);
    front_end.builder.seal_all_blocks();
    front_end.builder.finalize(module.target_config());
    let kit = front_end.kit;
    let compiled = compiler.compile(&mut function, kit)?;
    MachineCode::new(&function, id).define(&mut module)?;
    module.finalize_definitions()?;
    let code = module.get_finalized_function(id);
    thread.code.insert(code.addr(), compiled.stack_maps);

    let (entry, mut words) = (jit_entry(&module, entry), [n]);
    // SAFETY: `entry` is a trampoline for this function, which takes and gives one integer. Nothing runs afterwards.
    unsafe {
        thread.context.enter(entry, code, &mut words);
        module.free_memory();
    }
    Ok(words[0])
}
