//! The heap, and the parts of it that every collector shares.

use std::fmt;
use std::sync::Arc;

use tollgate_backends::ir::BarrierSet;
use tollgate_backends::sync::Mutex;
use tollgate_backends::{CodeMap, Linker};

use crate::collector::{self, Collector};
use crate::events::Events;
use crate::intern::InternTable;
use crate::memory::Arena;
use crate::object::Types;
use crate::roots::RootTables;
use crate::threads::Threads;
use crate::{
    ArrayType, Encoding, FieldKind, Globals, HeapConfig, HeapError, HeapStats, Mutator, StringLayout, StructType,
    TypeError,
};

/// All of a heap but its collector.
pub(crate) struct Shared {
    pub config: HeapConfig,
    pub arena: Arena,
    pub types: Types,
    pub threads: Threads,
    pub root_tables: RootTables,
    pub interned: InternTable,
    pub code_map: CodeMap,
    pub stats: Mutex<HeapStats>,
    pub events: Events,
    #[cfg(test)]
    pub observer: crate::steps::Observer,
}

/// A garbage-collected heap. Clones refer to the same heap, which lives until the last clone and mutator are gone.
#[derive(Clone)]
pub struct Heap {
    pub(crate) collector: Arc<dyn Collector>,
    pub(crate) shared: Arc<Shared>,
}

impl Heap {
    /// Reserves a heap's addresses. It touches almost no memory.
    pub fn new(config: &HeapConfig) -> Result<Self, HeapError> {
        let (create, pointers) = collector::find(&config.collector)?;
        config.check(pointers)?;
        let arena = Arena::reserve(config, pointers)?;
        let shared = Arc::new(Shared {
            config: config.clone(),
            types: Types::new(arena.encoding)?,
            arena,
            threads: Threads::default(),
            root_tables: RootTables::default(),
            interned: InternTable::new(config.limit),
            code_map: CodeMap::default(),
            stats: Mutex::default(),
            events: Events::default(),
            #[cfg(test)]
            observer: Default::default(),
        });
        Ok(Self { collector: create(Arc::clone(&shared))?.into(), shared })
    }

    /// What the heap was made with.
    pub fn config(&self) -> &HeapConfig {
        &self.shared.config
    }

    /// Makes the calling thread one of the heap's, until the mutator is dropped.
    ///
    /// Collections wait for every attached thread. So it polls often, waits only in [`Mutator::blocking`], and has
    /// no other mutator of this heap outside that.
    pub fn attach(&self) -> Mutator {
        Mutator::attach(self)
    }

    /// Defines a struct type with these fields, and lays it out.
    pub fn define_struct(&self, fields: &[FieldKind]) -> Result<StructType, TypeError> {
        self.shared.types.define_struct(fields)
    }

    /// Defines an array type, distinct from every other.
    pub fn define_array(&self, element: FieldKind) -> Result<ArrayType, TypeError> {
        self.shared.types.define_array(element)
    }

    /// How strings are laid out, for generated code.
    pub fn string_layout(&self) -> StringLayout {
        StringLayout::new(self.encoding())
    }

    /// The barrier set that code for this heap must be compiled with.
    pub fn barrier_set(&self, linker: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, tollgate_backends::Error> {
        self.collector.barrier_set(linker)
    }

    /// Makes `count` root cells, all null.
    pub fn new_globals(&self, count: usize) -> Globals {
        Globals::new(&self.shared, count)
    }

    /// How references are stored in objects.
    pub fn encoding(&self) -> Encoding {
        self.shared.arena.encoding
    }

    /// The stack maps of the code that runs on this heap. Every collection visits the roots that they name.
    ///
    /// # Safety
    /// The caller inserts only true maps, and removes none whose code may be on a stack.
    pub unsafe fn code_map(&self) -> &CodeMap {
        &self.shared.code_map
    }

    /// Runs `action` while every attached thread stands still. The caller is not attached, or is blocking.
    pub fn pause<R>(&self, action: impl FnOnce() -> R) -> R {
        let _world = self.shared.stop_world();
        action()
    }

    /// What the collector has done so far.
    pub fn stats(&self) -> HeapStats {
        *self.shared.stats.lock()
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Heap").field("config", self.config()).finish_non_exhaustive()
    }
}
