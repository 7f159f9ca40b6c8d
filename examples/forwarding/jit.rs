//! Compiles one function for the heap, and calls it.

use tollgate_backends::cranelift_module::Module;
use tollgate_backends::ir::codegen::ir::{AbiParam, InstBuilder, Value, types::I64};
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_backends::ir::{BarrierSet, Compiler, ContextSource, Environment, Kind, Kit, Tagging};
use tollgate_backends::{
    BumpRuntime, Entry, Error, Linker, MachineCode, ModuleLinker, Target, ThreadContext, jit_entry, jit_module,
};

use crate::barriers::Forwarding;
use crate::heap::{self, Heap, Thread};

/// An odd word is a reference.
pub const TAGGING: Tagging = Tagging { mask: 1, pattern: 1, address_bits: !1 };

/// A function of two words. Its code is never freed.
pub struct Function {
    entry: Entry,
    code: usize,
}

extern "C" fn allocate(_: &ThreadContext) {
    unreachable!("the ring is made before any code runs");
}

impl Function {
    /// `wrap` lets a test tamper with the set, and `build` takes the parameters and gives the result.
    pub fn new<S: BarrierSet + 'static>(
        heap: &Heap,
        wrap: impl FnOnce(Forwarding) -> S,
        parameters: [Kind; 2],
        build: impl FnOnce(&mut FunctionBuilder<'_>, &mut Kit<'_>, [Value; 2]) -> Value,
    ) -> Result<Self, Error> {
        let mut module = jit_module(Target::native_isa(true)?)?;
        let mut context = module.make_context();
        context.func.signature.params = vec![AbiParam::new(I64); 2];
        context.func.signature.returns = vec![AbiParam::new(I64)];
        let id = module.declare_anonymous_function(&context.func.signature)?;

        let mut linker = ModuleLinker::new(&mut module, ContextSource::PinnedRegister);
        let entry = linker.entry(&context.func.signature)?;
        let linker: &mut dyn Linker = &mut linker;
        let barriers = wrap(Forwarding::new(linker, heap::evacuate_argument)?);
        let runtime = BumpRuntime::new(linker, allocate)?.with_polls(linker, heap::step)?;
        let mut environment = Environment::new(Box::new(barriers), Box::new(runtime), ContextSource::PinnedRegister);
        environment.tagging = Some(TAGGING);
        environment.counters = heap.counters.clone();
        let compiler = Compiler::new(module.isa(), environment)?;

        let mut scratch = FunctionBuilderContext::new();
        let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
        let (mut kit, block) = (compiler.kit(&mut builder), builder.create_block());
        builder.switch_to_block(block);
        let parameters = parameters.map(|kind| {
            let value = builder.append_block_param(block, I64);
            kind.as_ref_kind().inspect(|&kind| kit.declare(&builder, value, kind));
            value
        });
        let result = build(&mut builder, &mut kit, parameters);
        builder.ins().return_(&[result]);
        builder.seal_all_blocks();
        builder.finalize(module.target_config());
        let compiled = compiler.compile(&mut context, kit)?;
        MachineCode::new(&context, id).define(&mut module)?;
        module.finalize_definitions()?;

        let code = module.get_finalized_function(id).expose_provenance();
        heap.code.insert(code, compiled.stack_maps);
        let entry = jit_entry(&module, entry);
        std::mem::forget(module);
        Ok(Self { entry, code })
    }

    /// # Safety
    /// It was compiled for the heap of `thread`, which is the caller's own, and the arguments are valid for it.
    pub unsafe fn call(&self, thread: &Thread<'_>, mut words: [u64; 2]) -> u64 {
        // SAFETY: the caller's promise, and the trampoline is for its signature.
        unsafe { thread.context.enter(self.entry, std::ptr::with_exposed_provenance(self.code), &mut words) };
        words[0]
    }
}
