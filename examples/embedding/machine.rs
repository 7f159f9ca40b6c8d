//! Our runtime: a thread, the slow path of allocation, and a JIT.

use std::cell::RefCell;
use std::error::Error;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::cranelift_module::Module;
use tollgate_backends::ir::codegen::ir::{AbiParam, Signature, types::I64};
use tollgate_backends::ir::codegen::isa::CallConv;
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_backends::ir::{BarrierSet, Compiler, ContextSource, Environment};
use tollgate_backends::{
    BumpRuntime, CodeMap, Entry, Linker, MachineCode, ModuleLinker, Target, ThreadContext, jit_module,
};

use crate::front_end::FrontEnd;
use crate::pairs::{HEADER, Pairs, TAGGING};

pub type Barriers = fn(&mut dyn Linker, &Pairs) -> Box<dyn BarrierSet>;
/// Calls its argument on each reference in the thread's frames, and stores what that gives.
pub type Roots<'a> = &'a dyn Fn(&mut dyn FnMut(u64) -> u64);

pub trait Collector {
    /// Gives some free pairs. The thread is at a safepoint.
    fn find_room(&mut self, thread: &Thread, roots: Roots<'_>) -> Range<usize>;
}

#[repr(C)]
pub struct Thread {
    /// First, so that a slow path can find the rest.
    pub context: ThreadContext,
    pub pairs: Arc<Pairs>,
    /// What an SATB barrier has logged.
    pub logged: RefCell<Vec<u64>>,
    code: CodeMap,
    collector: RefCell<Box<dyn Collector>>,
}

impl Thread {
    /// # Safety
    /// `context` is the one that `run` entered.
    pub unsafe fn of(context: &ThreadContext) -> &Self {
        // SAFETY: it is the first field of a thread, whose address `run` exposed.
        unsafe { &*std::ptr::with_exposed_provenance(std::ptr::from_ref(context).addr()) }
    }
}

unsafe extern "C" fn allocate(context: &ThreadContext) {
    // SAFETY: only the code that `run` entered calls this.
    let thread = unsafe { Thread::of(context) };
    // SAFETY: that code is waiting in its stub. With our tagging, a plain reference is a tagged one too.
    let roots: Roots<'_> =
        &|visit| unsafe { thread.code.visit_roots(context, |root| root.word.0 = visit(root.word.0)) };
    let (room, pairs) = (thread.collector.borrow_mut().find_room(thread, roots), &thread.pairs);
    assert!(!room.is_empty(), "out of memory");
    pairs.zero(room.clone());
    pairs.all[room.start][0].store(HEADER, Relaxed);
    context.set_stub_result(pairs.address(room.start));
    context.set_buffer(pairs.address(room.start + 1)..pairs.address(room.end));
}

/// Runs the program in a heap of `pairs` pairs.
pub fn run(
    n: u64,
    pairs: usize,
    collector: impl Collector + 'static,
    barriers: Barriers,
) -> Result<u64, Box<dyn Error>> {
    let (context, logged, code) = Default::default();
    let thread = Thread {
        context,
        pairs: Arc::new(Pairs::new(pairs)),
        logged,
        code,
        collector: RefCell::new(Box::new(collector)),
    };
    std::ptr::from_ref(&thread).expose_provenance();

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

    let mut words = [n];
    // SAFETY: `entry` is a trampoline for this function, which takes and gives one integer. Nothing runs afterwards.
    unsafe {
        let entry = std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(entry));
        thread.context.enter(entry, code, &mut words);
        module.free_memory();
    }
    Ok(words[0])
}
