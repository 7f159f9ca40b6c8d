//! Heap archives, under any collector: this heap as `tollgate-heap-loader` sees it.

mod rooms;
mod target;
mod types;

use std::sync::Arc;

use target::Target;
use tollgate_heap_loader::Loader;
pub use tollgate_heap_loader::{
    Archive, DumpError, LoadError, Options, Reference, Refusal, RootState, RootType, Schema, Stats, Value,
};
pub use types::ArchiveTypes;

use crate::{Heap, Mutator, Ref};

/// A [`Loader`] for one of this crate's heaps. Clones share it. Each method panics on a mutator of another heap.
#[derive(Clone)]
pub struct ArchiveLoader {
    loader: Loader<Target>,
    heap: Heap,
}

impl ArchiveLoader {
    /// See [`Loader::new`].
    ///
    /// # Panics
    /// If a root of `schema` does not say what type it refers to.
    pub fn new(
        mutator: &mut Mutator,
        archive: Archive,
        types: ArchiveTypes,
        schema: &Schema,
        options: Options,
    ) -> Result<Self, Refusal> {
        schema.roots.iter().filter_map(|root| root.reference.as_ref()).for_each(types::check_target);
        let heap = types.heap.clone();
        let loader = Loader::new(Arc::new(Target::new(types)), own(&heap, mutator), archive, schema, options)?;
        Ok(Self { loader, heap })
    }

    /// See [`Loader::finish`].
    pub fn finish(&self, mutator: &mut Mutator) -> Result<(), LoadError> {
        self.loader.finish(own(&self.heap, mutator))
    }

    /// See [`Loader::load_batch`].
    pub fn load_batch(&self, mutator: &mut Mutator) -> Result<bool, LoadError> {
        self.loader.load_batch(own(&self.heap, mutator))
    }

    /// See [`Loader::root`].
    pub fn root<'m>(&self, mutator: &'m mut Mutator, root: usize) -> Result<Option<Value<Ref<'m>>>, LoadError> {
        Ok(self.loader.root(own(&self.heap, mutator), root)?.map(|value| match value {
            Value::Scalar(bits) => Value::Scalar(bits),
            Value::Reference(object) => Value::Reference(object.map(|object| Ref::new(mutator.thread(), object))),
        }))
    }

    /// See [`Loader::root_state`].
    pub fn root_state(&self, root: usize) -> RootState {
        self.loader.root_state(root)
    }

    /// See [`Loader::clear_root`].
    pub fn clear_root(&self, mutator: &mut Mutator, root: usize) {
        self.loader.clear_root(own(&self.heap, mutator), root);
    }

    /// See [`Loader::enable_collections`]. A thread that needs a collection does this by itself.
    pub fn enable_collections(&self, mutator: &mut Mutator) {
        self.loader.enable_collections(own(&self.heap, mutator));
    }

    /// See [`Loader::stats`].
    pub fn stats(&self) -> Stats {
        self.loader.stats()
    }
}

fn own<'m>(heap: &Heap, mutator: &'m mut Mutator) -> &'m mut Mutator {
    assert!(Arc::ptr_eq(&heap.shared, &mutator.heap().shared), "the mutator belongs to another heap");
    mutator
}
