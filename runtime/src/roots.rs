//! Strong references from outside the heap.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use tollgate_backends::host::ObjectRef;
use tollgate_backends::sync::Mutex;

use crate::heap::Shared;
use crate::threads::World;
use crate::{Decorators, Mutator, Place, Ref, Word};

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

    /// The address of the first cell, for generated code. Each is 64 bits, and holds an uncompressed reference or zero.
    pub fn base_address(&self) -> usize {
        self.cells.as_ptr().expose_provenance()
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

impl World<'_> {
    /// Replaces the object in each strong root by what `visit` gives for it: frames, locals, globals and handles.
    /// Gives the number of roots, null ones included.
    pub fn visit_roots(&self, mut visit: impl FnMut(ObjectRef) -> ObjectRef) -> usize {
        let mut count = 0;
        let mut visit_word = |word: &mut Word| {
            count += 1;
            *word = word.object().map(&mut visit).into();
        };
        for thread in self.threads() {
            // SAFETY: the world is stopped, so each thread is in host code and only this one looks at it.
            unsafe {
                self.shared.code_map.visit_roots(&thread.context, |root| visit_word(root.word));
                thread.with_locals(|locals| locals.iter_mut().for_each(&mut visit_word));
            }
        }
        self.shared.root_tables.0.lock().retain(|table| {
            let Some(cells) = table.upgrade() else { return false };
            for cell in cells.iter() {
                let mut word = Word(cell.load(Relaxed));
                visit_word(&mut word);
                cell.store(word.0, Relaxed);
            }
            true
        });
        count
    }
}
