//! The careful copy's stores, built through the kit and compiled with the heap's own barrier set.
//!
//! ```text
//! fn stub(table, links, end):
//!     for link in links..end:
//!         table[link.holder].at(link.position) = table[link.target]     // destination uninitialised
//! ```
//!
//! One call stores many references, and none is a safepoint.

use std::mem::offset_of;

use parking_lot::Mutex;
use tollgate_backends::cranelift_jit::JITModule;
use tollgate_backends::cranelift_module::Module;
use tollgate_backends::host::Encoding;
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Signature, Value, types};
use tollgate_backends::ir::codegen::isa::TargetIsa;
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_backends::ir::{
    BarrierSet, Compiled, Compiler, ContextSource, Decorators, Emitter, Environment, Kind, Place, Poll, RefKind,
    Runtime, Tagging,
};
use tollgate_backends::{Entry, Error, Linker, MachineCode, ModuleLinker, Target, jit_entry, jit_module};

use super::table::View;
use crate::Heap;

/// One reference to store.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Link {
    pub holder: u32,
    /// A field's offset, or an element's index.
    pub position: u32,
    pub target: u32,
}

/// Barriers differ by the kind of slot, so each has its stub.
#[derive(Clone, Copy)]
pub(super) enum SlotKind {
    Field,
    WeakField,
    Element,
}

impl SlotKind {
    pub const ALL: [Self; 3] = [Self::Field, Self::WeakField, Self::Element];
}

/// One of the functions that the careful copy stores references with.
#[non_exhaustive]
pub struct StubFunction {
    /// What it stores to.
    pub name: &'static str,
    /// Its machine code.
    pub context: Context,
    /// Its barriers, and where each instruction came from.
    pub compiled: Compiled,
}

/// Compiles the careful copy's stubs as a loader does, for a heap with this [tagging](Heap::tagging), whose arrays of
/// references have their elements from `elements_offset` on. With a linker for listings, this shows them for any target.
pub fn stub_functions(
    isa: &dyn TargetIsa,
    barriers: Box<dyn BarrierSet>,
    encoding: Encoding,
    tagging: Option<Tagging>,
    elements_offset: usize,
    linker: &mut dyn Linker,
) -> Result<Vec<StubFunction>, Error> {
    let mut environment = Environment::new(barriers, Box::new(NoSafepoints), ContextSource::PinnedRegister);
    (environment.refs, environment.tagging) = (encoding.format(linker), tagging);
    let compiler = Compiler::new(isa, environment)?;
    SlotKind::ALL.into_iter().map(|kind| compile(&compiler, kind, elements_offset as i32)).collect()
}

fn signature(isa: &dyn TargetIsa) -> Signature {
    Signature { params: vec![AbiParam::new(types::I64); 3], ..Signature::new(isa.default_call_conv()) }
}

fn compile(compiler: &Compiler, kind: SlotKind, first: i32) -> Result<StubFunction, Error> {
    let (mut context, mut scratch) = (Context::new(), FunctionBuilderContext::new());
    context.func.signature = signature(compiler.isa());
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let mut kit = compiler.kit(&mut builder);
    let [entry, each, done] = std::array::from_fn(|_| builder.create_block());
    builder.append_block_params_for_function_params(entry);
    let [table, links, end] = std::array::from_fn(|index| builder.block_params(entry)[index]);
    let link = builder.append_block_param(each, types::I64);

    builder.switch_to_block(entry);
    kit.declare(&builder, table, RefKind::Ref);
    builder.ins().jump(each, &[links.into()]);

    builder.switch_to_block(each);
    let [holder, position, target] = [offset_of!(Link, holder), offset_of!(Link, position), offset_of!(Link, target)]
        .map(|offset| builder.ins().uload32(MemFlagsData::trusted(), link, offset as i32));
    let how = Decorators::PLAIN.not_null();
    let [holder, target] =
        [holder, target].map(|number| kit.load_at(&mut builder, Place::element(table, first, number), Kind::Ref, how));
    let (name, place, how) = match kind {
        SlotKind::Field => ("store_field", Place::field_at(holder, position), how),
        SlotKind::WeakField => ("store_weak_field", Place::field_at(holder, position), how.weak()),
        SlotKind::Element => ("store_element", Place::element(holder, first, position), how),
    };
    if compiler.environment().tagging.is_some() && !matches!(kind, SlotKind::Element) {
        super::tagged::store(&mut builder, &mut kit, place, target, how);
    } else {
        kit.store_at(&mut builder, place, Kind::Ref, target, how.uninitialised());
    }
    let next = builder.ins().iadd_imm_s(link, size_of::<Link>() as i64);
    let is_last = builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, next, end);
    builder.ins().brif(is_last, done, &[], each, &[next.into()]);

    builder.switch_to_block(done);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(compiler.isa().frontend_config());
    let compiled = compiler.compile(&mut context, kit)?;
    Ok(StubFunction { name, context, compiled })
}

/// The runtime of functions that only load and store.
struct NoSafepoints;

impl Runtime for NoSafepoints {
    fn allocate(&self, _emit: &mut Emitter<'_>, _size: Value, _header: Value) -> Value {
        unreachable!("a stub allocates nothing")
    }

    fn wants_polls(&self) -> bool {
        false
    }

    fn poll(&self, _emit: &mut Emitter<'_>, _poll: Poll) {}

    fn copy(&self, _emit: &mut Emitter<'_>, _to: Value, _from: Value, _bytes: Value) {
        unreachable!("a stub copies no range")
    }
}

/// The stubs of one heap, ready to run.
pub(super) struct Stubs {
    module: Mutex<Option<JITModule>>,
    entry: Entry,
    /// By [`SlotKind`], the address of each.
    code: Vec<usize>,
}

impl Stubs {
    pub fn new(heap: &impl Heap) -> Result<Self, Error> {
        let isa = Target::native_isa(heap.checks_code())?;
        let (mut module, signature) = (jit_module(isa.clone())?, signature(&*isa));
        let mut linker = ModuleLinker::new(&mut module, ContextSource::PinnedRegister);
        let (entry, barriers) = (linker.entry(&signature)?, heap.barrier_set(&mut linker)?);
        let (encoding, elements_offset) = (heap.host_barriers().encoding(), heap.model().elements_offset);
        let mut ids = Vec::new();
        for function in stub_functions(&*isa, barriers, encoding, heap.tagging(), elements_offset, &mut linker)? {
            let id = module.declare_anonymous_function(&signature)?;
            MachineCode::new(&function.context, id).define(&mut module)?;
            ids.push(id);
        }
        module.finalize_definitions()?;
        let entry = jit_entry(&module, entry);
        let code = ids.into_iter().map(|id| module.get_finalized_function(id).expose_provenance()).collect();
        Ok(Self { module: Mutex::new(Some(module)), entry, code })
    }

    /// # Safety
    /// The table is of the heap that the stubs were made for. Each link names two of its objects, and a null slot of
    /// this kind in the first.
    pub unsafe fn store(&self, kind: SlotKind, table: &View<'_>, links: &[Link]) {
        if links.is_empty() {
            return;
        }
        let (links, code) = (links.as_ptr_range(), std::ptr::with_exposed_provenance(self.code[kind as usize]));
        let arguments = [table.array.address(), links.start.expose_provenance(), links.end.addr()];
        // SAFETY: the entry was made for the stubs' signature, and the caller's promise.
        unsafe { table.context.enter(self.entry, code, &mut arguments.map(|word| word as u64)) }
    }
}

impl Drop for Stubs {
    fn drop(&mut self) {
        if let Some(module) = self.module.get_mut().take() {
            // SAFETY: the code runs only within `store`, which borrows the stubs.
            unsafe { module.free_memory() };
        }
    }
}
