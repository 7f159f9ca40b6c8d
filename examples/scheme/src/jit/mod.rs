//! Setting Tollgate up, and compiling and running a form.
//!
//! Every function is in the `tail` convention. It takes its closure and its arguments, and gives one value. The thread
//! context is in the pinned register.

mod expr;
mod function;
mod host;
mod primitives;

use std::cell::RefCell;
use std::collections::HashMap;
use std::error::Error;

use function::Function;
pub use primitives::Primitive;
use tollgate_backends::cranelift_jit::JITModule;
use tollgate_backends::cranelift_module::Module;
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::{AbiParam, Signature, UserExternalName, types::I64};
use tollgate_backends::ir::codegen::isa::CallConv;
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_backends::ir::{Compiler, ContextSource, Environment};
use tollgate_backends::{BumpRuntime, Entry, Linker, MachineCode, ModuleLinker, Target, jit_entry, jit_module};

use crate::heap::heap;
use crate::heap::value::{TAGGING, Value};
use crate::print::Printed;
use crate::syntax::{Datum, Expr, Lambda, Variable, expand};

type Outcome<T> = Result<T, Box<dyn Error>>;

/// The global that receives what a form raises and does not catch. No program can spell its name.
const UNCAUGHT: &str = "uncaught error";

fn signature(words: usize) -> Signature {
    Signature { params: vec![AbiParam::new(I64); words], returns: vec![AbiParam::new(I64)], call_conv: CallConv::Tail }
}

pub struct Jit {
    module: RefCell<JITModule>,
    compiler: Compiler,
    /// Calls a function of no arguments from Rust.
    entry: Entry,
    /// By name, the exit to each function in [`host`].
    exits: HashMap<&'static str, UserExternalName>,
}

impl Jit {
    /// Scheme may use `stack_bytes` of the caller's stack.
    pub fn new(stack_bytes: usize) -> Outcome<Self> {
        // With Cranelift's verifier on, Tollgate's checker proves every function's barriers and roots.
        let mut module = jit_module(Target::native_isa(true)?)?;
        let linker = &mut ModuleLinker::new(&mut module, ContextSource::PinnedRegister);
        let runtime = BumpRuntime::new(linker, host::allocate)?.with_polls(linker, host::overflow)?;
        let mut environment =
            Environment::new(heap().barrier_set(linker)?, Box::new(runtime), ContextSource::PinnedRegister);
        environment.tagging = Some(TAGGING);
        let exit = |(name, words, code)| linker.exit(name, &signature(words), code).map(|exit| (name, exit));
        let exits = host::functions().into_iter().map(exit).collect::<Result<_, _>>()?;
        let entry = linker.entry(&signature(1))?;
        module.finalize_definitions()?;
        let entry = jit_entry(&module, entry);

        heap().thread.context().set_stack_limit((&raw const entry).addr() - stack_bytes);
        host::prepare().map_err(String::from)?;
        Ok(Self { compiler: Compiler::new(module.isa(), environment)?, module: module.into(), entry, exits })
    }

    pub fn evaluate(&self, form: &Datum) -> Outcome<Value> {
        let thunk = |body: Expr| Lambda { parameters: Vec::new(), captures: Vec::new(), body: body.into() };
        let (raised, uncaught) = (Variable::new(""), heap().global(UNCAUGHT));
        let handler = Expr::SetGlobal(UNCAUGHT.into(), Expr::Local(raised.clone()).into());
        let code = self.compile(&thunk(Expr::Try(thunk(expand(form)?), raised, handler.into())))?;
        let mut words = [Value::NIL.0];
        uncaught.set(Value::UNBOUND);
        // SAFETY: this is the one thread, and the function takes only a closure, which it has no use for.
        unsafe { heap().thread.context().enter(self.entry, code, &mut words) };
        match uncaught.get() {
            Value::UNBOUND => Ok(Value(words[0])),
            raised => Err(Printed::uncaught(raised).into()),
        }
    }

    fn compile(&self, lambda: &Lambda) -> Outcome<*const u8> {
        let (mut context, mut scratch) = (Context::new(), FunctionBuilderContext::new());
        let signature = signature(1 + lambda.parameters.len());
        context.func.signature = signature.clone();
        let mut function = Function::new(self, FunctionBuilder::new(&mut context.func, &mut scratch));
        function.lambda(lambda)?;
        let kit = function.finish();
        let compiled = self.compiler.compile(&mut context, kit)?;

        let module = &mut *self.module.borrow_mut();
        let id = module.declare_anonymous_function(&signature)?;
        MachineCode::new(&context, id).define(module)?;
        module.finalize_definitions()?;
        let code = module.get_finalized_function(id);
        heap().handlers.insert(code.addr(), &compiled)?;
        heap().stack_maps.insert(code.addr(), compiled.stack_maps);
        Ok(code)
    }
}
