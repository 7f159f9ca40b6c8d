//! The least heap that can take an archive: an arena that never collects, with 8-byte headers and 64-bit references.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use tollgate_heap_loader::backends::host::{Encoding, HostBarrierSet, ObjectRef};
use tollgate_heap_loader::backends::ir::BarrierSet;
use tollgate_heap_loader::backends::none::{HostNoBarriers, NoBarriers};
use tollgate_heap_loader::backends::{Error, Linker, ThreadContext};
use tollgate_heap_loader::{Heap, Layout, Model, Reference, Shape, Type};

const WORD: usize = size_of::<u64>();
const ARENA_WORDS: usize = 1 << 16;

/// Every object is a header, which is the index of its class, a number and a reference.
pub const CLASSES: [&str; 3] = ["Plugin", "Codec", "Theme"];

pub fn describe(class: usize) -> Type {
    let shape = Shape::Struct { plain_bytes: WORD as u32, strong: vec![Reference::ANY], weak: Vec::new() };
    Type { name: CLASSES[class].into(), shape, is_string: false }
}

pub struct Arena {
    words: Box<[AtomicU64]>,
    used: AtomicUsize,
    /// The classes whose initialisers have run, in order.
    pub initialised: Mutex<Vec<String>>,
    /// A class whose initialiser fails.
    broken: Option<&'static str>,
}

impl Arena {
    pub fn new(broken: Option<&'static str>) -> Self {
        let words = (0..ARENA_WORDS).map(|_| AtomicU64::new(0)).collect();
        Self { words, used: 0.into(), initialised: Mutex::default(), broken }
    }

    pub fn used_bytes(&self) -> usize {
        self.used.load(Relaxed) * WORD
    }

    /// An object's class, number and reference.
    pub fn read(&self, object: ObjectRef) -> (&'static str, u64, Option<ObjectRef>) {
        let first = (object.address() - self.words.as_ptr().addr()) / WORD;
        let [class, number, next] = [0, 1, 2].map(|index| self.words[first + index].load(Relaxed));
        (CLASSES[class as usize], number, ObjectRef::from_address(next as usize))
    }
}

// SAFETY: rooms are distinct, zeroed parts of the arena, nothing ever moves, and the layouts fit their types.
unsafe impl Heap for Arena {
    type Thread = ThreadContext;
    type Table = ObjectRef;

    fn model(&self) -> Model {
        Model { run_bytes: 4096, elements_offset: 2 * WORD }
    }

    fn host_barriers(&self) -> &dyn HostBarrierSet {
        &HostNoBarriers(Encoding::Wide)
    }

    fn barrier_set(&self, _linker: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, Error> {
        Ok(Box::new(NoBarriers))
    }

    fn attach(&self) -> ThreadContext {
        ThreadContext::default()
    }

    fn context<'t>(&self, thread: &'t ThreadContext) -> &'t ThreadContext {
        thread
    }

    fn poll(&self, _thread: &mut ThreadContext) {}

    fn blocking<R>(&self, _thread: &mut ThreadContext, wait: impl FnOnce() -> R) -> R {
        wait()
    }

    fn resolve(&self, name: &str) -> Option<(Type, Layout)> {
        let class = CLASSES.iter().position(|&known| known == name)?;
        Some((describe(class), Layout { header: class as u64, body: WORD, tail: 2 * WORD, size: 3 * WORD }))
    }

    fn initialise(&self, _thread: &mut ThreadContext, ty: &Type) -> Result<(), String> {
        if self.broken == Some(&ty.name) {
            return Err("its library is missing".into());
        }
        self.initialised.lock().unwrap().push(ty.name.clone());
        Ok(())
    }

    fn new_table(&self, thread: &mut ThreadContext, length: usize) -> Option<ObjectRef> {
        self.allocate(thread, (2 + length) * WORD)
    }

    fn locate(&self, _thread: &ThreadContext, table: &ObjectRef) -> ObjectRef {
        *table
    }

    fn allocate(&self, _thread: &mut ThreadContext, bytes: usize) -> Option<ObjectRef> {
        let room = self.words.get(self.used.fetch_add(bytes / WORD, Relaxed)..)?.get(..bytes / WORD)?;
        ObjectRef::from_address(room.as_ptr().expose_provenance())
    }

    /// No class is a string, so there are none.
    unsafe fn intern(&self, _thread: &ThreadContext, _strings: &mut [ObjectRef]) {}
}
