//! Checking the invariants, in a pause. A fault aborts the process, since no thread could go on safely.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::card::CLEAN;
use tollgate_backends::host::ObjectRef;
use tollgate_backends::load::Colours;

use super::LoadCollector;
use super::tables::{Epoch, Tables};
use super::tracer::Coloured;
use crate::Word;
use crate::generational::Use;
use crate::memory::Bitmap;
use crate::object::{ALIGNMENT, Class, Header, Shape};
use crate::threads::World;
use crate::trace::{Refs, SharedRefs, slots};

pub(super) struct Verifier {
    /// Where the objects that were met start.
    met: Bitmap,
}

impl Verifier {
    pub fn new(heap: Range<usize>) -> io::Result<Self> {
        Ok(Self { met: Bitmap::new(heap)? })
    }
}

fn abort_on(result: Result<(), String>, when: &str) {
    if let Err(fault) = result {
        eprintln!("heap verification failed {when}: {fault}");
        std::process::abort();
    }
}

impl<R: SharedRefs> LoadCollector<R> {
    /// Between cycles: all that the roots and the intern table lead to, by strong or weak slots, survived the last
    /// cycle, every slot on the way has its target's colour, and every old one that holds a young object has its card.
    pub(super) fn verify_heap(&self, world: &World<'_>, when: &str) {
        let Some(Verifier { met }) = &self.verifier else { return };
        let (check, used) = (self.check(), self.core.pool.lock().regions.used());
        abort_on(check.heap(self.core.refs, world, met), when);
        // SAFETY: the bitmap is the verifier's own, and the world is stopped.
        unsafe { met.clear(used) };
    }

    /// After a flip: no frame, local, global or handle holds an object that was not reached, or was left behind.
    pub(super) fn verify_roots(&self, world: &World<'_>) {
        if self.verifier.is_some() {
            abort_on(self.check().roots(world).map(drop), "after a flip");
        }
    }

    fn check(&self) -> Check<'_> {
        Check { tables: &self.core.tables, epoch: self.core.pool.lock().epoch }
    }
}

struct Check<'a> {
    tables: &'a Tables,
    epoch: Epoch,
}

impl Check<'_> {
    fn object(&self, object: ObjectRef) -> Result<(Header, &Shape), &'static str> {
        let (address, space) = (object.address(), &self.tables.space);
        if !space.range().contains(&address) || !address.is_multiple_of(ALIGNMENT) {
            return Err("which is not an object");
        }
        let colour = self.tables.colour_at(address);
        if space.use_at(address) == Use::Free || self.epoch.is_stale(colour.into()) {
            return Err("which is stale: no cycle reached it there");
        }
        if !Colours::is_young(colour) && space.use_at(address) != Use::Promoted && !space.starts.contains(address) {
            return Err("which is old, and is not marked");
        }
        // SAFETY: the word is in the heap.
        let header = unsafe { Header::of(object) };
        let shape = space.shared.types.shape(header.type_id()).filter(|_| header.0 as u8 == 0);
        let shape = shape.filter(|shape| address + shape.size(header) <= space.range().end);
        shape.map(|shape| (header, shape)).ok_or("which has a bad header")
    }

    fn pointer(&self, pointer: Coloured) -> Result<ObjectRef, &'static str> {
        if pointer.0.address() < self.tables.space.range().start {
            return Err("which is not an object");
        }
        if self.epoch.is_stale(pointer.0.address()) {
            return Err("which the last cycle left stale");
        }
        self.object(pointer.object())?;
        if pointer.colour() != self.tables.colour_at(pointer.0.address()) {
            return Err("which has the wrong colour: a store has missed its barrier");
        }
        Ok(pointer.object())
    }

    fn roots(&self, world: &World<'_>) -> Result<Vec<ObjectRef>, String> {
        let mut roots = Vec::new();
        world.visit_roots(|root| (roots.push(root), root).1);
        for &root in &roots {
            self.object(root).map_err(|fault| format!("a root holds {:#x}, {fault}", root.address()))?;
        }
        Ok(roots)
    }

    fn heap<R: Refs>(&self, refs: R, world: &World<'_>, met: &Bitmap) -> Result<(), String> {
        let (mut stack, mut interned) = (self.roots(world)?, Vec::new());
        world.shared.interned.sweep_concurrently(|cell| (interned.push(Word(cell.load(Relaxed))), true).1);
        for word in interned {
            let string = word.object().ok_or("which is null").and_then(|pointer| self.pointer(Coloured(pointer)));
            stack.push(string.map_err(|fault| format!("the intern table holds {:#x}, {fault}", word.0))?);
        }
        // SAFETY: what passes a check is in the heap.
        let is_new = |object: &ObjectRef| unsafe { met.insert(object.address()) };
        stack.retain(is_new);
        let is_dirty = |address| self.tables.cards(self.epoch).at(address).load(Relaxed) != CLEAN;
        while let Some(holder) = stack.pop() {
            let ((header, shape), address) = (self.object(holder)?, holder.address());
            let (strong, weak) = (shape.strong(header, R::BYTES), shape.weak(R::BYTES));
            let is_remembered = Colours::is_young(self.tables.colour_at(address))
                || (shape.class == Class::Struct && is_dirty(address));
            for slot in slots(holder, strong.start..strong.end.max(weak.end)).step_by(R::BYTES) {
                // SAFETY: the slot is one of the holder's.
                let Some(pointer) = unsafe { refs.load(slot) }.map(Coloured) else { continue };
                let mut target = self.pointer(pointer);
                if Colours::is_young(pointer.colour()) && !is_remembered && !is_dirty(slot) {
                    target = target.and(Err("which is young, and its card is clean: a store has missed its barrier"));
                }
                let target = target.map_err(|fault| {
                    let (id, offset, bits) = (header.type_id(), slot - address, pointer.0.address());
                    format!("the object at {address:#x} ({id:?}) holds {bits:#x} at offset {offset}, {fault}")
                })?;
                stack.extend(Some(target).filter(is_new));
            }
        }
        Ok(())
    }
}
