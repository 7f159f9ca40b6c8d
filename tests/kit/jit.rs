//! Compiles functions through the kit, and calls them.

use std::mem::ManuallyDrop;

use tollgate_backends::cranelift_jit::JITModule;
use tollgate_backends::cranelift_module::Module;
use tollgate_backends::ir::codegen::ir::{Function, UserExternalName, Value};
use tollgate_backends::ir::{BarrierRecord, Compiler, ContextSource, Environment, Kind, isa_with};
use tollgate_backends::{
    CodeMap, Entry, HandlerMap, Linker, MachineCode, ModuleLinker, Target, ThreadContext, jit_entry, jit_module,
};

use crate::front_end::{FrontEnd, compile, signature};

#[derive(Clone, Copy)]
pub struct Callable {
    entry: Entry,
    code: *const u8,
}

impl Callable {
    pub fn call(self, context: &ThreadContext, arguments: &[u64]) -> u64 {
        let mut words = [arguments, &[0]].concat();
        // SAFETY: the entry was made for this function, and the tests pass what it takes.
        unsafe { context.enter(self.entry, self.code, &mut words) };
        words[0]
    }
}

pub struct Jit {
    module: ManuallyDrop<JITModule>,
    compiler: Compiler,
}

impl Drop for Jit {
    fn drop(&mut self) {
        // SAFETY: the module is not used again, and none of its code is running.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}

impl Jit {
    pub fn new(opt_level: &str, environment: impl FnOnce(&mut dyn Linker) -> Environment) -> Self {
        Self::with_context(ContextSource::PinnedRegister, opt_level, environment)
    }

    pub fn with_context(
        source: ContextSource,
        opt_level: &str,
        environment: impl FnOnce(&mut dyn Linker) -> Environment,
    ) -> Self {
        let isa = isa_with(&*Target::native_isa(true).unwrap(), &[("opt_level", opt_level)]).unwrap();
        let mut module = jit_module(isa).unwrap();
        let mut environment = environment(&mut ModuleLinker::new(&mut module, source.clone()));
        environment.context = source;
        Self { compiler: Compiler::new(module.isa(), environment).unwrap(), module: ManuallyDrop::new(module) }
    }

    pub fn linker(&mut self) -> ModuleLinker<'_, JITModule> {
        ModuleLinker::new(&mut *self.module, self.compiler.environment().context.clone())
    }

    pub fn exit(&mut self, host: extern "C" fn(&ThreadContext) -> u64) -> UserExternalName {
        let mut like = Function::new();
        like.signature = self.module.make_signature();
        self.linker().exit("host", &signature(&like, 0), host as *const u8).unwrap()
    }

    /// Compiles a function of `N` integers, and puts its stack maps in `maps`.
    pub fn define<const N: usize>(
        &mut self,
        maps: &CodeMap,
        build: impl FnOnce(&mut FrontEnd<'_, '_>, [Value; N]) -> Value,
    ) -> (Callable, Vec<BarrierRecord>) {
        self.define_with_handlers(maps, None, build)
    }

    pub fn define_with_handlers<const N: usize>(
        &mut self,
        maps: &CodeMap,
        handlers: Option<&HandlerMap>,
        build: impl FnOnce(&mut FrontEnd<'_, '_>, [Value; N]) -> Value,
    ) -> (Callable, Vec<BarrierRecord>) {
        let (context, compiled) = compile(&self.compiler, [Kind::I64; N], build).unwrap();
        let id = self.module.declare_anonymous_function(&context.func.signature).unwrap();
        let entry = self.linker().entry(&context.func.signature).unwrap();
        MachineCode::new(&context, id).define(&mut *self.module).unwrap();
        self.module.finalize_definitions().unwrap();
        let code = self.module.get_finalized_function(id);
        handlers.inspect(|handlers| handlers.insert(code.addr(), &compiled).unwrap());
        maps.insert(code.addr(), compiled.stack_maps);
        let entry = jit_entry(&self.module, entry);
        (Callable { entry, code }, compiled.barriers)
    }
}
