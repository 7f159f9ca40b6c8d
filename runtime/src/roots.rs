//! Strong references from outside the heap.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::heap::Shared;
use crate::{Decorators, Mutator, Place, Ref};

/// Root cells at fixed addresses, which any thread of the heap may use. They are roots until the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Globals {
    heap: Weak<Shared>,
    cells: Arc<[AtomicU64]>,
}

impl Globals {
    pub(crate) fn new(heap: &Arc<Shared>, count: usize) -> Self {
        let cells: Arc<[AtomicU64]> = (0..count).map(|_| AtomicU64::new(0)).collect();
        let mut tables = heap.root_tables.0.lock();
        if tables.len() == tables.capacity() {
            tables.retain(|table| table.strong_count() > 0);
            let live = tables.len();
            tables.reserve(live);
        }
        tables.push(Arc::downgrade(&cells));
        Self { heap: Arc::downgrade(heap), cells }
    }

    /// The address of a cell, for generated code. It holds an uncompressed 64-bit reference, or zero.
    pub fn address(&self, index: usize) -> usize {
        self.cells[index].as_ptr().expose_provenance()
    }

    /// A cell, for host code.
    #[inline]
    pub fn place<'m>(&'m self, mutator: &'m Mutator, index: usize) -> Place<'m> {
        assert!(self.heap.as_ptr() == Arc::as_ptr(&mutator.heap().shared), "the root belongs to another heap");
        Place::root(mutator.thread(), &self.cells[index])
    }
}

/// Keeps an object alive, and can be sent to another thread.
#[derive(Clone, Debug)]
pub struct Handle(Globals);

impl Handle {
    /// A handle on `object`.
    pub fn new(object: Ref<'_>) -> Self {
        let globals = object.thread().heap.new_globals(1);
        Place::root(object.thread(), &globals.cells[0]).store_ref(Some(object), Decorators::PLAIN);
        Self(globals)
    }

    /// The object.
    pub fn get<'m>(&self, mutator: &'m Mutator) -> Ref<'m> {
        let object = self.0.place(mutator, 0).load_ref(Decorators::PLAIN).expect("a handle is never null");
        Ref::new(mutator.thread(), object.object())
    }
}

/// The cells of every [`Globals`] of a heap.
#[derive(Default)]
pub(crate) struct RootTables(Mutex<Vec<Weak<[AtomicU64]>>>);
