//! A heap that moves every live object at every allocation and every poll, and poisons what it leaves.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use tollgate_backends::cranelift_jit::JITModule;
use tollgate_backends::cranelift_module::Module;
use tollgate_backends::host::Word;
use tollgate_backends::ir::codegen::ir::{Function, UserExternalName, Value};
use tollgate_backends::ir::{BarrierSet, Compiler, ContextSource, Environment, Kind, RefKind, isa_with};
use tollgate_backends::none::NoBarriers;
use tollgate_backends::{
    BumpRuntime, CodeMap, Entry, Linker, MachineCode, ModuleLinker, Target, ThreadContext, jit_module,
};

use crate::front_end::{FrontEnd, NAN_BOXING, NEXT, WORD, compile, signature};

const POISON: u64 = 0xdead_dead_dead_dead;
/// A byte of the header that a barrier may set.
pub const DIRTY_FLAG: i32 = 7;
type Object = Box<[Cell<u64>]>;

#[derive(Default)]
#[repr(C)]
pub struct Heap {
    context: ThreadContext,
    code: CodeMap,
    live: RefCell<Vec<Object>>,
    /// Kept so that no address is used twice.
    dead: RefCell<Vec<Object>>,
    /// Whether an object that has survived a collection must have its flag set when a reference is stored in it.
    pub demands_barriers: Cell<bool>,
    /// The reference fields of the survivors of the last collection.
    fields_then: RefCell<Vec<[u64; 2]>>,
    pub collections: Cell<usize>,
    pub callback: Cell<Option<Callable>>,
}

fn address(object: &Object) -> u64 {
    object.as_ptr().expose_provenance() as u64
}

fn references(object: &Object) -> [u64; 2] {
    [object[NEXT as usize / 8].get(), NAN_BOXING.address(object[WORD as usize / 8].get()).unwrap_or(0)]
}

impl Heap {
    pub fn of(context: &ThreadContext) -> &Self {
        // SAFETY: every context in these tests is the first field of a heap, whose address was exposed.
        unsafe { &*std::ptr::with_exposed_provenance(std::ptr::from_ref(context).addr()) }
    }

    pub fn live_objects(&self) -> usize {
        self.live.borrow().len()
    }

    /// Generated code is waiting in a stub or an exit.
    pub fn collect(&self) {
        let old = self.live.take();
        for (object, then) in old.iter().zip(self.fields_then.take()).filter(|_| self.demands_barriers.get()) {
            let is_written = references(object).into_iter().zip(then).any(|(now, then)| now != then && now != 0);
            assert!(!is_written || object[0].get() >> (8 * DIRTY_FLAG) != 0, "a store has lost its barrier");
        }
        old.iter().for_each(|object| object[0].set(object[0].get() & !(0xff << (8 * DIRTY_FLAG))));
        let mut copies = vec![None; old.len()];
        let mut forward = |word: u64, kind: RefKind| {
            let from = if kind == RefKind::Ref { Some(word) } else { NAN_BOXING.address(word) };
            let Some(from) = from.filter(|&from| from != 0) else { return word };
            let index =
                old.iter().position(|object| address(object) == from).expect("a root or a field is not a live object");
            let to = *copies[index].get_or_insert_with(|| self.keep(old[index].clone()));
            if kind == RefKind::Ref { to } else { NAN_BOXING.with_address(word, to) }
        };
        // SAFETY: the thread is in host code, and every function was inserted.
        unsafe { self.code.visit_roots(&self.context, |root| *root.word = Word(forward(root.word.0, root.kind))) };
        let mut scanned = 0;
        while scanned < self.live_objects() {
            for (offset, kind) in [(NEXT, RefKind::Ref), (WORD, RefKind::MaybeRef)] {
                let word = self.live.borrow()[scanned][offset as usize / 8].get();
                let word = forward(word, kind);
                self.live.borrow()[scanned][offset as usize / 8].set(word);
            }
            scanned += 1;
        }
        old.iter().flatten().for_each(|word| word.set(POISON));
        self.fields_then.replace(self.live.borrow().iter().map(references).collect());
        self.dead.borrow_mut().extend(old);
        self.collections.set(self.collections.get() + 1);
    }

    fn keep(&self, object: Object) -> u64 {
        let address = address(&object);
        self.live.borrow_mut().push(object);
        address
    }

    pub fn call(&self, function: Callable, arguments: &[u64]) -> u64 {
        let mut words = [arguments, &[0]].concat();
        // SAFETY: the entry was made for this function, and the tests pass what it takes.
        unsafe { self.context.enter(function.entry, function.code, &mut words) };
        words[0]
    }
}

extern "C" fn allocate(context: &ThreadContext) {
    let heap = Heap::of(context);
    heap.collect();
    let object: Object = vec![Cell::new(0); context.stub_argument(0) / 8].into();
    object[0].set(context.stub_argument(1) as u64);
    context.set_stub_result(heap.keep(object) as usize);
}

extern "C" fn poll(context: &ThreadContext) {
    Heap::of(context).collect();
}

#[derive(Clone, Copy)]
pub struct Callable {
    entry: Entry,
    code: *const u8,
}

pub struct Machine {
    pub heap: Box<Heap>,
    module: ManuallyDrop<JITModule>,
    compiler: Compiler,
}

impl Drop for Machine {
    fn drop(&mut self) {
        // SAFETY: the module is not used again, and none of its code is running.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}

impl Machine {
    /// One machine with the optimiser and one without.
    pub fn both() -> [Self; 2] {
        ["speed", "none"].map(|level| Self::new(level, NoBarriers))
    }

    pub fn new(opt_level: &str, barriers: impl BarrierSet + 'static) -> Self {
        let heap = Box::<Heap>::default();
        std::ptr::from_ref(&*heap).expose_provenance();
        // It is never cleared, so every poll takes its slow path.
        heap.context.interrupt();
        let isa = isa_with(&*Target::native_isa(true).unwrap(), &[("opt_level", opt_level)]).unwrap();
        let mut module = jit_module(isa).unwrap();
        let linker = &mut ModuleLinker::new(&mut module, ContextSource::PinnedRegister);
        let runtime = BumpRuntime::new(linker, allocate).and_then(|runtime| runtime.with_polls(linker, poll)).unwrap();
        let mut environment = Environment::new(Box::new(barriers), Box::new(runtime), ContextSource::PinnedRegister);
        environment.tagging = Some(NAN_BOXING);
        Self { heap, compiler: Compiler::new(module.isa(), environment).unwrap(), module: ManuallyDrop::new(module) }
    }

    pub fn exit(&mut self, host: extern "C" fn(&ThreadContext) -> u64) -> UserExternalName {
        let mut like = Function::new();
        like.signature = self.module.make_signature();
        let mut linker = ModuleLinker::new(&mut *self.module, ContextSource::PinnedRegister);
        linker.exit("host", &signature(&like, 0), host as *const u8).unwrap()
    }

    /// Compiles a function of `N` integers.
    pub fn define<const N: usize>(
        &mut self,
        build: impl FnOnce(&mut FrontEnd<'_, '_>, [Value; N]) -> Value,
    ) -> Callable {
        let (context, compiled) = compile(&self.compiler, [Kind::I64; N], build).unwrap();
        let id = self.module.declare_anonymous_function(&context.func.signature).unwrap();
        let entry =
            ModuleLinker::new(&mut *self.module, ContextSource::PinnedRegister).entry(&context.func.signature).unwrap();
        MachineCode::new(&context, id).define(&mut *self.module).unwrap();
        self.module.finalize_definitions().unwrap();
        let code = self.module.get_finalized_function(id);
        self.heap.code.insert(code.addr(), compiled.stack_maps);
        // SAFETY: this is an entry trampoline.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(self.module.get_finalized_function(entry)) };
        Callable { entry, code }
    }

    pub fn run<const N: usize>(
        &mut self,
        arguments: [u64; N],
        build: impl FnOnce(&mut FrontEnd<'_, '_>, [Value; N]) -> Value,
    ) -> u64 {
        let function = self.define(build);
        self.heap.call(function, &arguments)
    }
}
