//! Host code throws to the handlers of `try_call`s.

use std::cell::Cell;

use tollgate_backends::cranelift_module::Module;
use tollgate_backends::ir::codegen::ir::{
    BlockArg, ExceptionTableData, ExceptionTableItem, ExceptionTag, Function, InstBuilder, Signature, TrapCode,
    UserExternalName, Value, types::I64,
};
use tollgate_backends::ir::codegen::isa::CallConv;
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_backends::ir::{Compiler, ContextSource, Environment, Kind, Place, RefKind, isa_with};
use tollgate_backends::none::NoBarriers;
use tollgate_backends::{
    BumpRuntime, CodeMap, Entry, Error, HandlerMap, Linker, MachineCode, ModuleLinker, Target, ThreadContext,
    cranelift_jit::JITModule, jit_entry, jit_module,
};

use crate::front_end::{FrontEnd, ID, PLAIN, never_called, signature};

const UNCAUGHT: u64 = 1;
const MOVED_BY: u64 = 16;

#[derive(Default)]
#[repr(C)]
struct Thread {
    context: ThreadContext,
    code: CodeMap,
    handlers: HandlerMap,
    /// What [`reenter`] calls.
    inner: Cell<Option<(Entry, *const u8)>>,
}

fn thread(context: &ThreadContext) -> &Thread {
    // SAFETY: each context here is the first field of a thread, whose address was exposed.
    unsafe { context.owner() }
}

/// Moves every object, and then throws `tag` with 20 and 300.
extern "C" fn throw(context: &ThreadContext, tag: u64) -> u64 {
    // SAFETY: an exit or a stub has called us, every function was inserted, and we return at once.
    unsafe {
        thread(context).code.visit_roots(context, |root| root.word.0 += MOVED_BY);
        let is_caught = thread(context).handlers.throw(context, Some(ExceptionTag::from_u32(tag as u32)), [20, 300]);
        if is_caught { 0 } else { UNCAUGHT }
    }
}

extern "C" fn trap(context: &ThreadContext) {
    assert_ne!(throw(context, 0), UNCAUGHT);
}

extern "C" fn reenter(context: &ThreadContext, argument: u64) -> u64 {
    let ((entry, code), mut words) = (thread(context).inner.get().unwrap(), [argument]);
    // SAFETY: the entry was made for this function.
    unsafe { context.enter(entry, code, &mut words) };
    words[0]
}

/// Functions of one word.
struct Program {
    thread: Box<Thread>,
    module: JITModule,
    compiler: Compiler,
    signature: Signature,
}

impl Program {
    fn new(opt_level: &str, convention: CallConv) -> Self {
        let thread = Box::<Thread>::default();
        thread.context.expose_owner(&*thread);
        let isa = isa_with(&*Target::native_isa(true).unwrap(), &[("opt_level", opt_level)]).unwrap();
        let mut module = jit_module(isa).unwrap();
        let linker = &mut ModuleLinker::new(&mut module, ContextSource::PinnedRegister);
        let runtime = BumpRuntime::new(linker, never_called).unwrap().with_traps(linker, trap).unwrap();
        let environment = Environment::new(Box::new(NoBarriers), Box::new(runtime), ContextSource::PinnedRegister);
        let signature = Signature { call_conv: convention, ..signature(&Function::new(), 1) };
        Self { thread, compiler: Compiler::new(module.isa(), environment).unwrap(), module, signature }
    }

    fn both() -> [Self; 2] {
        ["speed", "none"].map(|level| Self::new(level, CallConv::Tail))
    }

    fn exit(&mut self, host: extern "C" fn(&ThreadContext, u64) -> u64) -> UserExternalName {
        let mut linker = ModuleLinker::new(&mut self.module, ContextSource::PinnedRegister);
        linker.exit("host", &self.signature, host as *const u8).unwrap()
    }

    fn define(&mut self, build: impl FnOnce(&mut FrontEnd<'_, '_>, Value) -> Value) -> Result<UserExternalName, Error> {
        let (mut context, mut scratch) = (self.module.make_context(), FunctionBuilderContext::new());
        context.func.signature = self.signature.clone();
        let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
        let (kit, entry) = (self.compiler.kit(&mut builder), builder.create_block());
        let parameter = builder.append_block_param(entry, I64);
        builder.switch_to_block(entry);
        let mut f = FrontEnd { builder, kit };
        let result = build(&mut f, parameter);
        let FrontEnd { mut builder, kit } = f;
        builder.ins().return_(&[result]);
        builder.seal_all_blocks();
        builder.finalize(self.module.target_config());
        let compiled = self.compiler.compile(&mut context, kit)?;
        let id = self.module.declare_anonymous_function(&self.signature)?;
        MachineCode::new(&context, id).define(&mut self.module)?;
        self.module.finalize_definitions()?;
        let code = self.module.get_finalized_function(id).addr();
        self.thread.handlers.insert(code, &compiled)?;
        self.thread.code.insert(code, compiled.stack_maps);
        Ok(UserExternalName::new(0, id.as_u32()))
    }

    fn callable(&mut self, function: &UserExternalName) -> (Entry, *const u8) {
        let entry = ModuleLinker::new(&mut self.module, ContextSource::PinnedRegister).entry(&self.signature).unwrap();
        self.module.finalize_definitions().unwrap();
        let id = tollgate_backends::cranelift_module::FuncId::from_u32(function.index);
        let entry = jit_entry(&self.module, entry);
        (entry, self.module.get_finalized_function(id))
    }

    fn run(&mut self, function: &UserExternalName, argument: u64) -> u64 {
        let ((entry, code), mut words) = (self.callable(function), [argument]);
        // SAFETY: the entry was made for this function.
        unsafe { self.thread.context.enter(entry, code, &mut words) };
        words[0]
    }

    /// A function that gives what `callee` does, or `mark` and the payload if it catches a throw.
    fn catcher(&mut self, callee: &UserExternalName, tag: Option<u32>, mark: i64) -> UserExternalName {
        self.define(|f, argument| try_call(f, callee, argument, tag, mark)).unwrap()
    }
}

fn try_call(
    f: &mut FrontEnd<'_, '_>,
    callee: &UserExternalName,
    argument: Value,
    tag: Option<u32>,
    mark: i64,
) -> Value {
    let callee = f.import(callee.clone(), 1);
    let [caught, done] = [(); 2].map(|()| f.builder.create_block());
    let [first, second, result] = [caught, caught, done].map(|block| f.builder.append_block_param(block, I64));
    let dfg = &mut f.builder.func.dfg;
    let normal = dfg.block_call(done, &[BlockArg::TryCallRet(0)]);
    let thrown = dfg.block_call(caught, &[BlockArg::TryCallExn(0), BlockArg::TryCallExn(1)]);
    let handler = tag.map_or(ExceptionTableItem::Default(thrown), |tag| {
        ExceptionTableItem::Tag(ExceptionTag::from_u32(tag), thrown)
    });
    let table = dfg.exception_tables.push(ExceptionTableData::new(dfg.ext_funcs[callee].signature, normal, [handler]));
    f.builder.ins().try_call(callee, &[argument], table);
    f.builder.switch_to_block(caught);
    let payload = f.builder.ins().isub(second, first);
    let marked = f.builder.ins().iadd_imm_s(payload, mark);
    f.builder.ins().jump(done, &[marked.into()]);
    f.builder.switch_to_block(done);
    result
}

#[test]
fn a_throw_reaches_the_innermost_handler_of_its_tag() {
    for mut program in Program::both() {
        let thrower = program.exit(throw);
        let inner = program.catcher(&thrower, Some(1), 1000);
        let middle = program.catcher(&inner, Some(2), 2000);
        let outer = program.catcher(&middle, None, 3000);
        assert_eq!([1, 2, 3].map(|tag| program.run(&outer, tag)), [1280, 2280, 3280]);
        assert_eq!(program.run(&middle, 3), UNCAUGHT);
    }
}

#[test]
fn a_handler_sees_its_references_where_they_have_moved_to() {
    let objects: [u64; 4] = [0, 5000, 0, 7000];
    for mut program in Program::both() {
        let thrower = program.exit(throw);
        let function = program.define(|f, object| {
            f.kit.declare(&f.builder, object, RefKind::Ref);
            let tag = f.int(0);
            let payload = try_call(f, &thrower, tag, None, 0);
            let id = f.load(Place::field(object, ID), Kind::I64, PLAIN);
            f.builder.ins().iadd(id, payload)
        });
        assert_eq!(program.run(&function.unwrap(), objects.as_ptr().expose_provenance() as u64), 7280);
    }
}

#[test]
fn a_trap_can_throw() {
    for mut program in Program::both() {
        let checked = program.define(|f, argument| {
            f.builder.ins().trapz(argument, TrapCode::unwrap_user(1));
            argument
        });
        let outer = program.catcher(&checked.unwrap(), None, 1000);
        assert_eq!([0, 7].map(|argument| program.run(&outer, argument)), [1280, 7]);
    }
}

#[test]
fn a_throw_does_not_cross_host_code() {
    for mut program in Program::both() {
        let (thrower, host) = (program.exit(throw), program.exit(reenter));
        let (inner, outer) = (program.catcher(&thrower, Some(1), 1000), program.catcher(&host, None, 2000));
        let inner = program.callable(&inner);
        program.thread.inner.set(Some(inner));
        assert_eq!([1, 2].map(|tag| program.run(&outer, tag)), [1280, UNCAUGHT]);
    }
}

#[test]
fn a_removed_function_catches_nothing() {
    let mut program = Program::new("speed", CallConv::Tail);
    let thrower = program.exit(throw);
    let function = program.catcher(&thrower, None, 1000);
    let code = program.callable(&function).1.addr();
    program.thread.handlers.remove(code..code + 4096);
    assert_eq!(program.run(&function, 1), UNCAUGHT);
}

#[test]
fn a_handler_that_expects_saved_registers_is_refused() {
    let mut program = Program::new("speed", CallConv::SystemV);
    let thrower = program.exit(throw);
    let error = program.define(|f, argument| try_call(f, &thrower, argument, None, 0)).unwrap_err();
    assert!(error.to_string().contains("`tail` convention"), "{error}");
}
