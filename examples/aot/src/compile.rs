//! Writes the program as an object file.

use tollgate_aot::pairs::Pairs;
use tollgate_aot::set_up;
use tollgate_backends::aot::ObjectLinker;
use tollgate_backends::card::CardBarriers;
use tollgate_backends::cranelift_module::{FuncId, Linkage, Module};
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::types::{I32, I64};
use tollgate_backends::ir::codegen::ir::{AbiParam, InstBuilder, Signature, Type};
use tollgate_backends::ir::codegen::isa::TargetIsa;
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_backends::ir::{BarrierSet, Compiled, Compiler, ContextSource, Environment};
use tollgate_backends::{Error, MachineCode};

use crate::program::FUNCTIONS;

/// What a test may break.
pub struct Tampering {
    pub barriers: fn(CardBarriers) -> Box<dyn BarrierSet>,
    pub compiled: fn(&mut Compiled),
}

impl Tampering {
    pub const NONE: Self = Self { barriers: |cards| Box::new(cards), compiled: |_| {} };
}

fn signature(module: &impl Module, words: usize, result: Type) -> Signature {
    Signature {
        params: vec![AbiParam::new(I64); words],
        returns: vec![AbiParam::new(result)],
        ..module.make_signature()
    }
}

fn start<'a>(
    context: &'a mut Context,
    scratch: &'a mut FunctionBuilderContext,
    signature: Signature,
) -> FunctionBuilder<'a> {
    context.func.signature = signature;
    let mut builder = FunctionBuilder::new(&mut context.func, scratch);
    let block = builder.create_block();
    builder.append_block_params_for_function_params(block);
    builder.switch_to_block(block);
    builder
}

pub fn object(isa: &dyn TargetIsa, tampering: &Tampering) -> Result<Vec<u8>, Error> {
    let mut linker = ObjectLinker::new(isa, "tree", ContextSource::PinnedRegister)?;
    let (cards, runtime) = set_up(&mut linker, &Pairs::new(0))?;
    let environment = Environment::new((tampering.barriers)(cards), Box::new(runtime), ContextSource::PinnedRegister);
    let compiler = Compiler::new(linker.module().isa(), environment)?;

    let signature = signature(linker.module(), 1, I64);
    let declare = |(name, _)| Ok(linker.module().declare_function(name, Linkage::Local, &signature)?);
    let ids = FUNCTIONS.into_iter().map(declare).collect::<Result<Vec<_>, Error>>()?;
    for (&id, (_, body)) in ids.iter().zip(FUNCTIONS) {
        let (mut context, mut scratch) = (Context::new(), FunctionBuilderContext::new());
        let mut builder = start(&mut context, &mut scratch, signature.clone());
        let mut kit = compiler.kit(&mut builder);
        let callees = [ids[0], ids[1]].map(|callee| linker.module().declare_func_in_func(callee, builder.func));
        let argument = builder.block_params(builder.current_block().expect("it has started"))[0];
        let result = body(&mut builder, &mut kit, callees, argument);
        builder.ins().return_(&[result]);
        builder.seal_all_blocks();
        builder.finalize(isa.frontend_config());
        let mut compiled = compiler.compile(&mut context, kit)?;
        (tampering.compiled)(&mut compiled);
        linker.define(&MachineCode::new(&context, id), &compiled)?;
    }
    let entry = linker.entry(&signature)?;
    define_main(&mut linker, [entry, ids[2]])?;
    linker.finish()
}

/// `main` hands the image, the trampoline and the program to the runtime. It touches no heap, so it is plain Cranelift.
fn define_main(linker: &mut ObjectLinker, functions: [FuncId; 2]) -> Result<(), Error> {
    let image = linker.define_image("image", Linkage::Local)?;
    let module = linker.module();
    let runtime = module.declare_function("example_start", Linkage::Import, &signature(module, 3, I32))?;
    let main = module.declare_function("main", Linkage::Export, &signature(module, 0, I32))?;

    let (mut context, mut scratch) = (Context::new(), FunctionBuilderContext::new());
    let mut builder = start(&mut context, &mut scratch, signature(module, 0, I32));
    let image = module.declare_data_in_func(image, builder.func);
    let image = builder.ins().symbol_value(I64, image);
    let [entry, program] = functions.map(|id| {
        let function = module.declare_func_in_func(id, builder.func);
        builder.ins().func_addr(I64, function)
    });
    let runtime = module.declare_func_in_func(runtime, builder.func);
    let call = builder.ins().call(runtime, &[image, entry, program]);
    let status = builder.inst_results(call)[0];
    builder.ins().return_(&[status]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());
    Ok(module.define_function(main, &mut context)?)
}
