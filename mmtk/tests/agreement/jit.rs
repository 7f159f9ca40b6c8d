//! Compiles and runs one function of two objects and an integer.

use tollgate_mmtk::Thread;
use tollgate_mmtk::backends::cranelift_module::Module;
use tollgate_mmtk::backends::host::ObjectRef;
use tollgate_mmtk::backends::ir::codegen::ir::{AbiParam, InstBuilder, Value, types::I64};
use tollgate_mmtk::backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_mmtk::backends::ir::{BarrierSet, Compiler, ContextSource, Environment, Kit, RefKind};
use tollgate_mmtk::backends::{
    BumpRuntime, Entry, Linker, MachineCode, ModuleLinker, Target, ThreadContext, jit_entry, jit_module,
};

use crate::binding::Vm;

/// A zeroed object.
pub fn new_object(thread: &Thread<Vm>, bytes: usize) -> ObjectRef {
    // SAFETY: the thread is the caller's own, and the header is the size.
    unsafe { thread.allocate(bytes, bytes as u64) }.unwrap()
}

extern "C" fn allocate(context: &ThreadContext) {
    // SAFETY: code runs only on a thread's context.
    let thread = unsafe { Thread::of(context) };
    context.set_stub_result(new_object(thread, context.stub_argument(0)).address());
}

pub struct Function(Entry, usize);

impl Function {
    /// `body` gives the result.
    pub fn new(
        barriers: impl FnOnce(&mut dyn Linker) -> Box<dyn BarrierSet>,
        body: impl FnOnce(&mut FunctionBuilder<'_>, &mut Kit<'_>, [Value; 3]) -> Value,
    ) -> Self {
        let mut module = jit_module(Target::native_isa(true).unwrap()).unwrap();
        let (mut context, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
        context.func.signature.params = vec![AbiParam::new(I64); 3];
        context.func.signature.returns = vec![AbiParam::new(I64)];
        let id = module.declare_anonymous_function(&context.func.signature).unwrap();
        let linker = &mut ModuleLinker::new(&mut module, ContextSource::PinnedRegister);
        let (entry, runtime) = (linker.entry(&context.func.signature).unwrap(), BumpRuntime::new(linker, allocate));
        let environment = Environment::new(barriers(linker), Box::new(runtime.unwrap()), ContextSource::PinnedRegister);
        let compiler = Compiler::new(module.isa(), environment).unwrap();

        let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
        let (mut kit, block) = (compiler.kit(&mut builder), builder.create_block());
        let parameters = [(); 3].map(|()| builder.append_block_param(block, I64));
        builder.switch_to_block(block);
        parameters[..2].iter().for_each(|&object| kit.declare(&builder, object, RefKind::Ref));
        let result = body(&mut builder, &mut kit, parameters);
        builder.ins().return_(&[result]);
        builder.seal_all_blocks();
        builder.finalize(module.target_config());
        compiler.compile(&mut context, kit).unwrap();
        MachineCode::new(&context, id).define(&mut module).unwrap();
        module.finalize_definitions().unwrap();
        // The module's memory is never freed.
        Self(jit_entry(&module, entry), module.get_finalized_function(id).expose_provenance())
    }

    pub fn call(&self, thread: &Thread<Vm>, objects: [ObjectRef; 2], integer: usize) -> usize {
        let mut words = [objects[0].address(), objects[1].address(), integer].map(|word| word as u64);
        // SAFETY: the entry was made for this function, and each caller passes objects that suit its body.
        unsafe { thread.context().enter(self.0, std::ptr::with_exposed_provenance(self.1), &mut words) };
        words[0] as usize
    }
}
