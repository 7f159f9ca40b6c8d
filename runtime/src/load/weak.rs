//! Weak fields and interned strings, once the trace is closed. A thread that loads one first gets the same answer.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use tollgate_backends::host::ObjectRef;
use tollgate_backends::load::Colours;

use super::Core;
use super::tables::{Epoch, Scope};
use super::tracer::Coloured;
use crate::Word;
use crate::object::Header;
use crate::trace::{SharedRefs, slots};

/// How many holders are taken in one turn.
const HOLDERS: usize = 256;

/// Each method runs on the collector's thread, after the trace and before the sweep.
impl<R: SharedRefs> Core<R> {
    pub(super) unsafe fn clear_weak_fields(&self, epoch: Epoch) {
        loop {
            let holders: Vec<_> = {
                let mut tracer = self.tracer.take_last();
                std::iter::from_fn(|| tracer.weak_holders.pop()).take(HOLDERS).collect()
            };
            if holders.is_empty() {
                return;
            }
            // SAFETY: the contract of this block.
            holders.into_iter().for_each(|holder| unsafe { self.clear_weak_fields_of(epoch, holder) });
        }
    }

    unsafe fn clear_weak_fields_of(&self, epoch: Epoch, holder: ObjectRef) {
        // SAFETY: the contract of this block. The holder is old or was reached.
        unsafe {
            let shape = self.tables.shared().types.shape_of(Header::of(holder));
            for slot in slots(holder, shape.weak(R::BYTES)).step_by(R::BYTES) {
                let Some(seen) = self.refs.load(slot).filter(|seen| epoch.is_stale(seen.address())) else { continue };
                let good = self.survivor(epoch, Coloured(seen).object());
                self.refs.replace(slot, seen, good.map(|good| good.0));
                if good.is_some_and(|good| Colours::is_young(good.colour())) {
                    self.tables.dirty_cards(epoch, slot..slot + R::BYTES);
                }
            }
        }
    }

    pub(super) unsafe fn clear_interned(&self, epoch: Epoch, scope: Scope) {
        // The table's lock keeps other threads from the cell.
        let heal = |cell: &AtomicU64| {
            let seen = Coloured(Word(cell.load(Relaxed)).object()?);
            if !epoch.is_stale(seen.0.address()) {
                return Some(seen);
            }
            // SAFETY: the contract of this block.
            unsafe { self.survivor(epoch, seen.object()) }.inspect(|good| cell.store(Word::from(good.0).0, Release))
        };
        let interned = &self.tables.shared().interned;
        interned.sweep_young_concurrently(|cell| heal(cell).map(|good| Colours::is_young(good.colour())));
        if scope == Scope::Whole {
            interned.sweep_concurrently(|cell| heal(cell).is_some());
        }
    }
}
