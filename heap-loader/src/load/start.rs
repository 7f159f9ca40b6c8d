//! Matching an archive with a program, before anything is loaded.

use std::sync::{Arc, OnceLock, Weak};

use tollgate_backends::sync::{Condvar, Mutex};

use super::build::Winners;
use super::placement::Placements;
use super::stubs::Stubs;
use super::table::Table;
use super::trace::{Marks, Walked};
use super::zones::Zones;
use super::{Loader, Options, Shared};
use crate::{Archive, Heap, Layout, LoadError, Refusal, Schema, Type};

/// What is needed only until the last object is built.
pub(super) struct Work<H: Heap> {
    pub archive: Archive,
    pub options: Options,
    pub placements: Placements,
    /// By number, each object that has been built.
    pub table: Table<H>,
    /// The objects that tracers have built, or are building.
    pub traced: Marks,
    pub walked: Walked,
    pub winners: Winners,
    /// Compiled when the careful copy first needs them.
    pub stubs: OnceLock<Result<Stubs, LoadError>>,
}

impl<H: Heap> Loader<H> {
    /// Checks that `archive` belongs to the program, initialises its types and begins the raw phase. It loads nothing.
    pub fn new(
        heap: Arc<H>,
        thread: &mut H::Thread,
        archive: Archive,
        schema: &Schema,
        options: Options,
    ) -> Result<Self, Refusal> {
        let catalogue = &archive.catalogue;
        if archive.header.fingerprint != schema.fingerprint {
            return Err(Refusal::Stale);
        }
        if !catalogue.roots.iter().map(|root| &root.declared).eq(&schema.roots) {
            return Err(Refusal::Mismatched("its roots are different".into()));
        }
        let layouts: Vec<Layout> = catalogue.types.iter().map(|ty| resolve(&*heap, ty)).collect::<Result<_, _>>()?;
        super::tagged::check(&*heap, &archive, &layouts)?;
        let mut waiting: Vec<_> = catalogue.types.iter().map(Some).collect();
        let reached = catalogue.roots.iter().flat_map(|root| &root.types);
        for ty in reached.filter_map(|&number| waiting[number as usize - 1].take()) {
            heap.initialise(thread, ty).map_err(|why| Refusal::Initialiser { name: ty.name.clone(), why })?;
        }

        let mut new_table = |length| Table::new(&heap, thread, length).ok_or(Refusal::HeapTooSmall);
        let (ready, table) = (new_table(catalogue.roots.len())?, new_table(archive.object_count() + 1)?);
        heap.expect_strings(archive.directory.interned_count());
        let placements = Placements::new(&archive, &layouts, heap.host_barriers().encoding().ref_bytes());
        let traced = Marks::new(archive.object_count() + 1);
        let work = Work {
            archive,
            options,
            placements,
            table,
            traced,
            walked: Walked::default(),
            winners: Winners::none(),
            stubs: OnceLock::new(),
        };
        let zones = Mutex::new(Zones::new(Arc::clone(&heap), work));
        let shared = Arc::new(Shared { heap, ready, zones, changed: Condvar::new() });

        let weak: Weak<Shared<H>> = Arc::downgrade(&shared);
        let enable = Box::new(move || weak.upgrade().iter().for_each(|shared| shared.enable_collections()));
        // If no root has an object, this also ends the load.
        shared.update(thread, |zones, thread| {
            if shared.heap.tagging().is_none() {
                zones.begin_raw_phase(shared.heap.hold_collections(thread, enable));
            }
        });
        Ok(Self(shared))
    }
}

fn resolve(heap: &impl Heap, ty: &Type) -> Result<Layout, Refusal> {
    match heap.resolve(&ty.name) {
        Some((own, layout)) if own == *ty => Ok(layout),
        Some(_) => Err(Refusal::Mismatched(format!("the type {:?} is different", ty.name))),
        None => Err(Refusal::Mismatched(format!("the type {:?} is unknown", ty.name))),
    }
}
