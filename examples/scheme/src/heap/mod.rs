//! The heap as Rust sees it: its roots, and making objects. One thread runs Scheme, and only it calls these methods.

pub mod archive;
mod binding;
mod trigger;
pub mod value;

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock};

use binding::{Pauses, Scheme};
use tollgate_backends::host::{Encoding, HostBarrierSet, ObjectRef, Slot, Word};
use tollgate_backends::ir::{BarrierSet, Decorators};
use tollgate_backends::none::NoBarriers;
use tollgate_backends::{CodeMap, HandlerMap, Linker};
use tollgate_mmtk::mmtk::MMTKBuilder;
use tollgate_mmtk::mmtk::util::constants::BYTES_IN_PAGE;
use tollgate_mmtk::mmtk::util::{VMMutatorThread, VMThread};
use tollgate_mmtk::{Collector, Thread};
use value::{Object, TAGGING, Tag, Value, WORD, offset_of_slot};

/// MMTk calls its binding with no arguments to find a heap by, so there is one.
static HEAP: OnceLock<Heap> = OnceLock::new();

pub fn heap() -> &'static Heap {
    HEAP.get().expect("the heap is started first")
}

#[derive(Debug)]
pub struct OutOfMemory;

impl From<OutOfMemory> for String {
    fn from(_: OutOfMemory) -> Self {
        "out of memory".into()
    }
}

/// A value outside the heap that the collector keeps up to date. Like code, it is never freed.
#[derive(Clone, Copy)]
pub struct Root(&'static AtomicU64);

impl Root {
    pub fn get(self) -> Value {
        Value(self.0.load(Relaxed))
    }

    /// MMTk has no barrier on roots.
    pub fn set(self, value: Value) {
        self.0.store(value.0, Relaxed);
    }

    pub fn address(self) -> usize {
        self.0.as_ptr().expose_provenance()
    }
}

#[derive(Default)]
struct Roots {
    all: Vec<Root>,
    globals: HashMap<String, Root>,
    symbols: HashMap<String, Root>,
    /// The parts of the objects that Rust is building.
    stack: Vec<Value>,
}

impl Roots {
    fn add(all: &mut Vec<Root>, value: Value) -> Root {
        let root = Root(Box::leak(Box::new(value.0.into())));
        all.push(root);
        root
    }
}

pub struct Heap {
    pub thread: Thread<Scheme>,
    pub stack_maps: CodeMap,
    pub handlers: HandlerMap,
    pub pauses: Pauses,
    collector: Collector<Scheme>,
    barriers: Box<dyn HostBarrierSet>,
    omits_barriers: bool,
    roots: Mutex<Roots>,
}

impl Heap {
    pub fn start(plan: &str, megabytes: u32, omits_barriers: bool) -> Result<(), String> {
        let mut builder = MMTKBuilder::new_no_env_vars();
        let bytes = (megabytes as usize) << 20;
        trigger::HEAP_PAGES.store(bytes / BYTES_IN_PAGE, Relaxed);
        let options = format!("plan={plan} gc_trigger=Delegated nursery=Fixed:{}", bytes / 8);
        if !builder.set_options_bulk_by_str(&options) {
            return Err(format!("MMTk refuses the options {options}"));
        }
        let collector = Collector::new(Box::leak(Box::new(builder.build()))).map_err(|error| error.to_string())?;
        let heap = HEAP.get_or_init(|| Self {
            thread: collector.bind(VMMutatorThread(VMThread::UNINITIALIZED)),
            barriers: collector.host_barriers(Encoding::Wide, Some(TAGGING)),
            collector,
            omits_barriers,
            stack_maps: CodeMap::default(),
            handlers: HandlerMap::default(),
            pauses: Pauses::default(),
            roots: Mutex::default(),
        });
        heap.collector.mmtk().initialize_collection(VMThread::UNINITIALIZED);
        Ok(())
    }

    pub fn barrier_set(&self, linker: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, tollgate_backends::Error> {
        if self.omits_barriers { Ok(Box::new(NoBarriers)) } else { self.collector.barrier_set(linker) }
    }

    /// Never hold this across an allocation: the collector needs it.
    fn roots(&self) -> MutexGuard<'_, Roots> {
        self.roots.lock().expect("a panic ends the process")
    }

    pub fn root(&self, value: Value) -> Root {
        Roots::add(&mut self.roots().all, value)
    }

    pub fn global(&self, name: &str) -> Root {
        let Roots { all, globals, .. } = &mut *self.roots();
        *globals.entry(name.into()).or_insert_with(|| Roots::add(all, Value::UNBOUND))
    }

    /// The one symbol with the name of `symbol`.
    fn intern(&self, symbol: Object) -> Value {
        let Roots { all, symbols, .. } = &mut *self.roots();
        symbols.entry(symbol.text().into()).or_insert_with(|| Roots::add(all, symbol.into())).get()
    }

    /// This may collect. A failure abandons whatever was being built.
    ///
    /// # Safety
    /// The header tells the size, by the next allocation at the latest.
    pub unsafe fn allocate_raw(&self, bytes: usize, header: u64) -> Result<ObjectRef, OutOfMemory> {
        // SAFETY: this is the one thread, generated code reaches Rust only through the linker's stubs and exits, and
        // the caller's promise.
        unsafe { self.thread.allocate(bytes, header) }.ok_or(OutOfMemory).inspect_err(|_| self.roots().stack.clear())
    }

    fn allocate(&self, tag: Tag, length: usize) -> Result<Object, OutOfMemory> {
        u32::try_from(length).map_err(|_| OutOfMemory)?;
        // SAFETY: the size is the header's.
        unsafe { self.allocate_raw(tag.size(length), tag.header(length)) }.map(Object)
    }

    /// A new string, or the symbol with this name.
    pub fn text(&self, tag: Tag, text: &str) -> Result<Value, OutOfMemory> {
        let object = self.allocate(tag, text.len())?;
        // SAFETY: the object is new, and has room for the text.
        unsafe { object.0.pointer::<u8>(WORD).copy_from(text.as_ptr(), text.len()) };
        Ok(if tag == Tag::Symbol { self.intern(object) } else { object.into() })
    }

    pub fn push(&self, value: Value) {
        self.roots().stack.push(value);
    }

    /// An object of the last `length` values that were [pushed](Self::push), which it takes off the stack.
    pub fn build(&self, tag: Tag, length: usize) -> Result<Value, OutOfMemory> {
        let object = self.allocate(tag, length)?;
        let stack = &mut self.roots().stack;
        for (index, value) in stack.drain(stack.len() - length..).enumerate() {
            let slot = Slot::field(object.0, offset_of_slot(index)).maybe_ref();
            // SAFETY: this is the one thread, the slot is the object's, and the value was a root until now.
            unsafe {
                self.barriers.store_at(self.thread.context(), slot, Word(value.0), Decorators::PLAIN.uninitialised())
            };
        }
        Ok(object.into())
    }
}
