//! A heap that moves every live object at every allocation and every poll, and poisons what it leaves.

use std::cell::{Cell, RefCell};

use tollgate_backends::host::Word;
use tollgate_backends::ir::codegen::ir::{UserExternalName, Value};
use tollgate_backends::ir::{BarrierSet, ContextSource, Environment, RefKind};
use tollgate_backends::none::NoBarriers;
use tollgate_backends::{BumpRuntime, CodeMap, ThreadContext};

use crate::front_end::{FrontEnd, NAN_BOXING, NEXT, WORD};
use crate::jit::{Callable, Jit};

const POISON: u64 = 0xdead_dead_dead_dead;
type Object = Box<[Cell<u64>]>;

#[derive(Default)]
#[repr(C)]
pub struct Heap {
    context: ThreadContext,
    code: CodeMap,
    live: RefCell<Vec<Object>>,
    /// Kept so that no address is used twice.
    dead: RefCell<Vec<Object>>,
    pub collections: Cell<usize>,
    pub callback: Cell<Option<Callable>>,
}

fn address(object: &Object) -> u64 {
    object.as_ptr().expose_provenance() as u64
}

impl Heap {
    pub fn of(context: &ThreadContext) -> &Self {
        // SAFETY: every context in these tests is the first field of a heap, whose address was exposed.
        unsafe { context.owner() }
    }

    pub fn live_objects(&self) -> usize {
        self.live.borrow().len()
    }

    /// Generated code is waiting in a stub or an exit.
    pub fn collect(&self) {
        let old = self.live.take();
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
        self.dead.borrow_mut().extend(old);
        self.collections.set(self.collections.get() + 1);
    }

    fn keep(&self, object: Object) -> u64 {
        let address = address(&object);
        self.live.borrow_mut().push(object);
        address
    }

    pub fn call(&self, function: Callable, arguments: &[u64]) -> u64 {
        function.call(&self.context, arguments)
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

pub struct Machine {
    pub heap: Box<Heap>,
    jit: Jit,
}

impl Machine {
    /// One machine with the optimiser and one without.
    pub fn both() -> [Self; 2] {
        ["speed", "none"].map(|level| Self::new(level, NoBarriers))
    }

    pub fn new(opt_level: &str, barriers: impl BarrierSet + 'static) -> Self {
        let heap = Box::<Heap>::default();
        heap.context.expose_owner(&*heap);
        // It is never cleared, so every poll takes its slow path.
        heap.context.interrupt();
        let jit = Jit::new(opt_level, |linker| {
            let runtime =
                BumpRuntime::new(linker, allocate).and_then(|runtime| runtime.with_polls(linker, poll)).unwrap();
            let mut environment =
                Environment::new(Box::new(barriers), Box::new(runtime), ContextSource::PinnedRegister);
            environment.tagging = Some(NAN_BOXING);
            environment
        });
        Self { heap, jit }
    }

    pub fn exit(&mut self, host: extern "C" fn(&ThreadContext) -> u64) -> UserExternalName {
        self.jit.exit(host)
    }

    /// Compiles a function of `N` integers.
    pub fn define<const N: usize>(
        &mut self,
        build: impl FnOnce(&mut FrontEnd<'_, '_>, [Value; N]) -> Value,
    ) -> Callable {
        self.jit.define(&self.heap.code, build).0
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
