//! The loader's heap trait. All that it asks of a collector is in the `Collector` trait.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};

use rustix::mm::{Advice, madvise};
use tollgate_backends::host::{HostBarrierSet, ObjectRef, Slot};
use tollgate_backends::ir::BarrierSet;
use tollgate_backends::sync::fence;
use tollgate_backends::{Linker, ThreadContext};
use tollgate_heap_loader::{Layout, Model, Type};

use super::ArchiveTypes;
use super::rooms::{RUN_BYTES, Rooms};
use crate::memory::pointer;
use crate::object::Header;
use crate::{ArrayType, Decorators, FieldKind, Handle, Heap, Mutator, Ref, Word};

/// Clearing a table polls after this many elements.
const CLEARED_AT_ONCE: usize = 8192;

pub(super) struct Target {
    heap: Heap,
    types: ArchiveTypes,
    rooms: Rooms,
    /// Nothing if the heap has no room for another type.
    table_type: Option<ArrayType>,
    /// Another loader of the same heap may have closed the gate instead.
    has_closed_gate: AtomicBool,
}

impl Target {
    pub fn new(types: ArchiveTypes) -> Self {
        let heap = types.heap.clone();
        Self {
            table_type: heap.define_array(FieldKind::Ref).ok(),
            heap,
            types,
            rooms: Rooms::default(),
            has_closed_gate: false.into(),
        }
    }
}

// SAFETY: the layouts come from the heap's own types, the rooms from its collector, and every mutator that reaches
// these methods has been checked to be of this heap. Every collection begins with a pause, and the gate holds those.
unsafe impl tollgate_heap_loader::Heap for Target {
    type Thread = Mutator;
    type Table = Handle;

    fn model(&self) -> Model {
        Model { run_bytes: RUN_BYTES, elements_offset: ArrayType::ELEMENTS_OFFSET }
    }

    fn host_barriers(&self) -> &dyn HostBarrierSet {
        self.heap.collector.host_barriers()
    }

    fn barrier_set(&self, linker: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, tollgate_backends::Error> {
        self.heap.barrier_set(linker)
    }

    fn checks_code(&self) -> bool {
        self.heap.config().verify
    }

    fn attach(&self) -> Mutator {
        self.heap.attach()
    }

    fn context<'t>(&self, mutator: &'t Mutator) -> &'t ThreadContext {
        &mutator.thread().context
    }

    fn poll(&self, mutator: &mut Mutator) {
        mutator.poll();
    }

    fn blocking<R>(&self, mutator: &mut Mutator, wait: impl FnOnce() -> R) -> R {
        mutator.blocking(wait)
    }

    fn resolve(&self, name: &str) -> Option<(Type, Layout)> {
        self.types.named(name).cloned()
    }

    fn new_table(&self, mutator: &mut Mutator, length: usize) -> Option<Handle> {
        let (ty, length) = (self.table_type?, length.try_into().ok()?);
        let room = self.rooms.allocate(mutator, ty.size(length))?;
        // SAFETY: the room is zeroed, and of that size.
        unsafe { Header(ty.header(length)).write(room) };
        fence(Release);
        Some(Handle::new(Ref::new(mutator.thread(), room)))
    }

    fn locate(&self, mutator: &Mutator, table: &Handle) -> ObjectRef {
        table.get(mutator).object()
    }

    /// Clears the table, so that it keeps nothing alive until it is collected, and returns its pages to the system.
    fn free_table(&self, mutator: &mut Mutator, table: Handle) {
        let (length, bytes) = (table.get(mutator).length(), self.heap.encoding().ref_bytes());
        // Before the first pause no collector is at work, and none needs to hear of it.
        let is_watched = self.heap.shared.threads.pauses() > 0;
        for first in (0..length).step_by(CLEARED_AT_ONCE).filter(|_| is_watched) {
            mutator.poll();
            let slot = Slot::element(self.locate(mutator, &table), ArrayType::ELEMENTS_OFFSET + first * bytes);
            let (context, count) = (self.context(mutator), CLEARED_AT_ONCE.min(length - first));
            // SAFETY: the thread is running, and the run lies within the table.
            unsafe { self.host_barriers().array_fill(context, slot, count, Word::NULL, Decorators::PLAIN) };
        }
        let (start, page) =
            (self.locate(mutator, &table).address() + ArrayType::ELEMENTS_OFFSET, rustix::param::page_size());
        let pages = start.next_multiple_of(page)..(start + length * bytes) / page * page;
        if !pages.is_empty() {
            // SAFETY: the pages hold only elements, which read as null afterwards. A failure only costs memory.
            let _ = unsafe { madvise(pointer(pages.start), pages.len(), Advice::LinuxDontNeed) };
        }
    }

    fn allocate(&self, mutator: &mut Mutator, bytes: usize) -> Option<ObjectRef> {
        self.rooms.allocate(mutator, bytes)
    }

    unsafe fn intern(&self, mutator: &Mutator, strings: &mut [ObjectRef]) {
        let mut all: Vec<_> = strings.iter().map(|&string| Ref::new(mutator.thread(), string)).collect();
        self.heap.shared.interned.intern_all(&mut all);
        strings.iter_mut().zip(all).for_each(|(string, canonical)| *string = canonical.object());
    }

    fn expect_strings(&self, count: usize) {
        self.heap.shared.interned.reserve(count);
    }

    fn hold_collections(&self, _mutator: &Mutator, enable: Box<dyn Fn() + Send + Sync>) -> usize {
        self.has_closed_gate.store(self.heap.shared.threads.close_gate(enable.into()), Relaxed);
        if self.has_closed_gate.load(Relaxed) { self.heap.collector.lasting_budget() } else { 0 }
    }

    fn allow_collections(&self) {
        if self.has_closed_gate.swap(false, Relaxed) {
            self.heap.shared.threads.open_gate();
        }
    }

    fn reserve(&self, mutator: &mut Mutator, sizes: &[usize]) -> Option<Vec<ObjectRef>> {
        self.rooms.reserve(mutator, sizes)
    }

    fn make_up_for_barriers(&self, room: ObjectRef, bytes: usize) {
        self.heap.collector.make_up_for_elided_barriers(room, bytes);
    }
}
