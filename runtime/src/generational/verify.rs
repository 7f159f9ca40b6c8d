//! Checking the heap and the card table.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::card::CLEAN;
use tollgate_backends::host::ObjectRef;

use super::regions::Regions;
use super::scavenge::TRANSIENT_BITS;
use super::space::{Space, Use};
use crate::TypeId;
use crate::memory::{Bitmap, REGION_BYTES};
use crate::object::{ALIGNMENT, Class, Header, object_at};
use crate::threads::World;
use crate::trace::{Refs, slots, with_refs};

pub(crate) struct Verifier {
    /// Where the objects that passed start.
    objects: Bitmap,
}

impl Verifier {
    pub fn new(space: &Space) -> io::Result<Self> {
        Ok(Self { objects: Bitmap::new(space.range())? })
    }

    /// Aborts the process unless every object is well formed, every root and slot holds null or the start of one, and
    /// every old slot that holds a young one is on a dirty card. No thread could go on safely with such a heap.
    pub fn verify(&self, world: &World<'_>, space: &Space, regions: &Regions, when: &str) {
        let check = Check { objects: &self.objects, space, used: regions.used() };
        let result = check.objects().and_then(|()| check.roots(world));
        if let Err(fault) = result.and_then(|()| with_refs!(world.shared.arena.encoding, |refs| check.slots(refs))) {
            fail_verification(when, &fault);
        }
        // SAFETY: the bitmap is this verifier's own, and the world is stopped.
        unsafe { self.objects.clear(regions.used()) };
    }
}

/// Names a fault, and aborts the process.
pub(crate) fn fail_verification(when: &str, fault: &str) -> ! {
    eprintln!("heap verification failed {when}: {fault}");
    std::process::abort()
}

/// One check of a heap whose world is stopped.
struct Check<'a> {
    objects: &'a Bitmap,
    space: &'a Space,
    used: Range<usize>,
}

impl Check<'_> {
    fn objects(&self) -> Result<(), String> {
        let mut end = self.used.start;
        for region in self.used.clone().step_by(REGION_BYTES) {
            let overhang = self.space.overhang(region);
            if overhang.is_some() != (end > region) {
                return Err(format!("the region at {region:#x} is wrong about the object that reaches into it"));
            }
            let mut admit = |object| self.admit(object, end).map(|object_end| end = object_end);
            match self.space.use_at(region) {
                Use::Free if overhang.is_none() => {}
                Use::Old => {
                    self.space.starts.addresses(region..region + REGION_BYTES).map(object_at).try_for_each(admit)?
                }
                Use::Young | Use::Promoted => {
                    // SAFETY: the world is stopped, and the walk ends at the first bad header.
                    unsafe { self.space.objects_end_to_end(region) }.try_for_each(&mut admit)?
                }
                other => return Err(format!("the region at {region:#x} should not be {other:?}")),
            }
        }
        Ok(())
    }

    /// Checks an object that must start at `previous_end` or later, and gives its end.
    #[inline]
    fn admit(&self, object: ObjectRef, previous_end: usize) -> Result<usize, String> {
        // SAFETY: the word is in the heap.
        let (address, header) = (object.address(), unsafe { Header::of(object) });
        let shape = self.space.shared.types.shape(header.type_id()).filter(|_| header.0 & TRANSIENT_BITS == 0);
        let Some(end) = shape.map(|shape| address + shape.size(header)).filter(|&end| end <= self.used.end) else {
            return Err(format!("the object at {address:#x} has the bad header {:#x}", header.0));
        };
        if address < previous_end {
            return Err(format!("the object at {address:#x} overlaps the one before it"));
        }
        // SAFETY: the object is in the heap.
        unsafe { self.objects.insert(address) };
        Ok(end)
    }

    #[inline]
    fn is_object(&self, target: ObjectRef) -> bool {
        let address = target.address();
        self.used.contains(&address) && address.is_multiple_of(ALIGNMENT) && self.objects.contains(address)
    }

    fn roots(&self, world: &World<'_>) -> Result<(), String> {
        let mut result = Ok(());
        world.visit_roots(|target| {
            if !self.is_object(target) {
                result = Err(format!("a root holds {:#x}, which is not an object", target.address()));
            }
            target
        });
        world.for_each_interned(|target| {
            // SAFETY: it is an object.
            if !self.is_object(target) || unsafe { Header::of(target) }.type_id() != TypeId::STRING {
                result = Err(format!("the intern table holds {:#x}, which is not a string", target.address()));
            }
        });
        result
    }

    fn slots<R: Refs>(&self, refs: R) -> Result<(), String> {
        let is_dirty = |address| self.space.cards.at(address).load(Relaxed) != CLEAN;
        self.objects.addresses(self.used.clone()).try_for_each(|address| {
            let holder = object_at(address);
            // SAFETY: the holder has passed.
            let (header, shape) = unsafe { (Header::of(holder), self.space.shared.types.shape_of(Header::of(holder))) };
            let (strong, weak) = (shape.strong(header, R::BYTES), shape.weak(R::BYTES));
            let remembered =
                !self.space.use_at(address).is_old() || (shape.class == Class::Struct && is_dirty(address));
            for slot in slots(holder, strong.start..strong.end.max(weak.end)).step_by(R::BYTES) {
                // SAFETY: the slot is one of the holder's.
                let Some(target) = (unsafe { refs.load(slot) }) else { continue };
                let fault = if !self.is_object(target) {
                    "which is not an object"
                } else if !remembered && self.space.use_at(target.address()).is_young() && !is_dirty(slot) {
                    "which is young, and its card is clean: a store has missed its barrier"
                } else {
                    continue;
                };
                let (id, offset, target) = (header.type_id(), slot - address, target.address());
                return Err(format!(
                    "the object at {address:#x} ({id:?}) holds {target:#x} at offset {offset}, {fault}"
                ));
            }
            Ok(())
        })
    }
}
