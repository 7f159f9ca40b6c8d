//! When to pause.
//!
//! The concurrent plan asks for its final pause once a marker has *taken* its last packet of work, which for a few long
//! lists is at once. The program would then hardly run during marking, so here it first gets an eighth of the heap.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_mmtk::mmtk::util::heap::{GCTriggerPolicy, SpaceStats};
use tollgate_mmtk::mmtk::{MMTK, Plan};

use super::binding::Scheme;

/// The size of the heap. MMTk makes its trigger with no arguments, before there is a heap to ask.
pub static HEAP_PAGES: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct Trigger {
    /// While marking goes on, there is no pause until this many pages are in use.
    quiet_until: AtomicUsize,
}

impl GCTriggerPolicy<Scheme> for Trigger {
    fn on_gc_start(&self, mmtk: &'static MMTK<Scheme>) {
        let pages = HEAP_PAGES.load(Relaxed);
        self.quiet_until.store(pages.min(mmtk.get_plan().get_reserved_pages() + pages / 8), Relaxed);
    }

    fn on_gc_end(&self, _: &'static MMTK<Scheme>) {
        self.quiet_until.store(0, Relaxed);
    }

    fn is_gc_required(&self, is_full: bool, space: Option<SpaceStats<Scheme>>, plan: &dyn Plan<VM = Scheme>) -> bool {
        let may_pause = is_full || plan.get_reserved_pages() >= self.quiet_until.load(Relaxed);
        may_pause && plan.collection_required(is_full, space)
    }

    fn is_heap_full(&self, plan: &dyn Plan<VM = Scheme>) -> bool {
        plan.get_reserved_pages() > HEAP_PAGES.load(Relaxed)
    }

    fn get_current_heap_size_in_pages(&self) -> usize {
        HEAP_PAGES.load(Relaxed)
    }

    fn get_max_heap_size_in_pages(&self) -> usize {
        HEAP_PAGES.load(Relaxed)
    }

    fn can_heap_size_grow(&self) -> bool {
        false
    }
}
