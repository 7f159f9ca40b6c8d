//! What the loader asks of a heap.

use tollgate_backends::host::{HostBarrierSet, ObjectRef};
use tollgate_backends::ir::{BarrierSet, Tagging};
use tollgate_backends::{Linker, ThreadContext};

use crate::Type;

/// What holds for a whole heap.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    /// The most bytes of objects that may share one room. A larger room holds one object.
    pub run_bytes: usize,
    /// Where the elements of every array of references start, those of a [table](Heap::new_table) too.
    pub elements_offset: usize,
}

/// Where the parts of one type's objects go. Whatever is in no part is zero, or padding.
///
/// ```text
/// | header | ... | body: plain part, or u32 length | ... | tail: references, or elements | padded to 8
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The first 8 bytes of a new object. A body that starts within them overwrites the rest.
    pub header: u64,
    /// The offset of the body.
    pub body: usize,
    /// The offset of the tail.
    pub tail: usize,
    /// The size without elements.
    pub size: usize,
}

/// A heap that objects can be loaded into.
///
/// A *room* is memory, aligned to 8, that the loader fills with objects laid end to end. Null is stored as zero.
///
/// # Safety
/// The loader writes to memory on the strength of these answers, so each method does as it says. A method is a
/// safepoint only where it says so. Stores by either barrier set reach no safepoint.
pub unsafe trait Heap: Send + Sync + 'static {
    /// A thread that may touch the heap, and that collections wait for.
    type Thread;
    /// Keeps a table alive.
    type Table: Send + Sync;

    /// The constants of this heap.
    fn model(&self) -> Model;

    /// How the references of structs are tagged, if they are maybe-references. Those of arrays never are.
    ///
    /// A [`Layout`] may then put the plain part over the references, so that a slot can hold any value. Dump each word
    /// there with its address bits clear: the loader adds the address, unless the reference is null. Such a heap has
    /// 64-bit references, and no raw phase.
    fn tagging(&self) -> Option<Tagging> {
        None
    }

    /// The barriers for host code, which reads and writes the loader's own tables.
    fn host_barriers(&self) -> &dyn HostBarrierSet;

    /// The barriers for generated code, which does the careful copy. It has the thread context in the pinned register.
    fn barrier_set(&self, linker: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, tollgate_backends::Error>;

    /// Whether Cranelift's verifier and the [checker](tollgate_backends::ir::checker) read the careful copy's code, which
    /// delays the first careful object. Say yes where you check your own code.
    fn checks_code(&self) -> bool {
        false
    }

    /// Attaches the calling thread, which the loader has started, until the result is dropped.
    fn attach(&self) -> Self::Thread;

    /// What both barrier sets know `thread` by.
    fn context<'t>(&self, thread: &'t Self::Thread) -> &'t ThreadContext;

    /// A safepoint.
    fn poll(&self, thread: &mut Self::Thread);

    /// Runs `wait`, and lets collections go on meanwhile.
    fn blocking<R>(&self, thread: &mut Self::Thread, wait: impl FnOnce() -> R) -> R;

    /// The type called `name`, if there is one. An archive that describes it otherwise is refused.
    fn resolve(&self, name: &str) -> Option<(Type, Layout)>;

    /// Initialises a type. It runs once for each type of a sound archive, before any root is handed out, and may be
    /// a safepoint.
    fn initialise(&self, _thread: &mut Self::Thread, _ty: &Type) -> Result<(), String> {
        Ok(())
    }

    /// Allocates an array of `length` strong references to objects of any type, all null. It may be a safepoint.
    fn new_table(&self, thread: &mut Self::Thread, length: usize) -> Option<Self::Table>;

    /// Where `table` is now.
    fn locate(&self, thread: &Self::Thread, table: &Self::Table) -> ObjectRef;

    /// Takes back a table. It may be a safepoint.
    fn free_table(&self, _thread: &mut Self::Thread, _table: Self::Table) {}

    /// Allocates a room, or nothing if the heap is full. It may be a safepoint, and the room has its objects before
    /// the next. One above [`Model::run_bytes`] is zeroed.
    fn allocate(&self, thread: &mut Self::Thread, bytes: usize) -> Option<ObjectRef>;

    /// Replaces each string by the canonical one with its bytes, which it becomes if there is none.
    ///
    /// # Safety
    /// Each is a whole object, at its present address, of a type that [is a string](Type::is_string).
    unsafe fn intern(&self, thread: &Self::Thread, strings: &mut [ObjectRef]);

    /// Says how many strings are about to be interned.
    fn expect_strings(&self, _count: usize) {}

    /// Begins the raw phase, and gives its budget in bytes. The default is a heap that has none.
    ///
    /// Until [`allow_collections`](Self::allow_collections), nothing is collected, marked or moved. A thread that needs
    /// that calls `enable` first, which waits for the loader and then allows it.
    fn hold_collections(&self, _thread: &Self::Thread, _enable: Box<dyn Fn() + Send + Sync>) -> usize {
        0
    }

    /// Ends the raw phase. It runs once for each [`hold_collections`](Self::hold_collections), on any thread.
    fn allow_collections(&self) {}

    /// In the raw phase: allocates a room of each size, or none at all. References between such rooms, and to them
    /// from a table, need no barrier.
    fn reserve(&self, _thread: &mut Self::Thread, _sizes: &[usize]) -> Option<Vec<ObjectRef>> {
        None
    }

    /// In the raw phase: a reserved room has been made to refer, with no barrier, to an object outside such rooms.
    fn make_up_for_barriers(&self, _room: ObjectRef, _bytes: usize) {}
}
