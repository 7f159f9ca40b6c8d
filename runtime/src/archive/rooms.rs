//! Rooms for archived objects, cut from memory that the collector gives for objects that will last.

use std::ops::Range;

use tollgate_backends::host::ObjectRef;
use tollgate_backends::sync::Mutex;

use crate::collector::Grant;
use crate::memory::REGION_BYTES;
use crate::object::{Header, object_at};
use crate::{Heap, Mutator};

/// A room of several objects is no larger than this. Any collector puts that much into a thread's buffer.
pub(super) const RUN_BYTES: usize = REGION_BYTES / 4;
/// Once pauses have begun, a smaller room than this is not worth a region that the next may leave almost empty.
const LEAST_FOR_A_REGION: usize = REGION_BYTES / 32;

/// What is left of the last region, and how many pauses there had been when it was taken. The next pause ends it.
#[derive(Default)]
pub(super) struct Rooms(Mutex<(Range<usize>, u64)>);

impl Rooms {
    /// Not a safepoint. The caller is running.
    fn lasting(&self, heap: &Heap, bytes: usize) -> Option<Grant> {
        if bytes > REGION_BYTES {
            return Header::filler(bytes).and_then(|_| heap.collector.allocate_lasting(bytes));
        }
        let (pauses, (rest, taken_at)) = (heap.shared.threads.pauses(), &mut *self.0.lock());
        if std::mem::replace(taken_at, pauses) != pauses {
            *rest = 0..0;
        }
        let Range { start, end } = if rest.len() >= bytes {
            rest.clone()
        } else {
            let may_take_region = pauses == 0 || bytes >= LEAST_FOR_A_REGION;
            let start = may_take_region.then(|| heap.collector.allocate_lasting(REGION_BYTES))??.object.address();
            start..start + REGION_BYTES
        };
        let after = start + bytes..end;
        if after.end == rest.end || after.len() > rest.len() {
            *rest = after;
        }
        Some(Grant { object: object_at(start), zeroed: true })
    }

    /// Rooms of all these sizes, or none. Not a safepoint.
    pub fn reserve(&self, mutator: &Mutator, sizes: &[usize]) -> Option<Vec<ObjectRef>> {
        let rooms = sizes.iter().map_while(|&bytes| self.lasting(mutator.heap(), bytes));
        let rooms: Vec<_> = rooms.map(|grant| grant.object).collect();
        if rooms.len() == sizes.len() {
            return Some(rooms);
        }
        for (&room, &bytes) in rooms.iter().zip(sizes) {
            // SAFETY: the room is ours, and of that size.
            unsafe { Header::filler(bytes)?.write(room) };
        }
        None
    }

    /// A zeroed room, but for its first word. It may be a safepoint.
    pub fn allocate(&self, mutator: &mut Mutator, bytes: usize) -> Option<ObjectRef> {
        match self.lasting(mutator.heap(), bytes) {
            Some(Grant { object, zeroed: true }) => Some(object),
            Some(Grant { object, zeroed: false }) => Some(mutator.zero(object, bytes)),
            // SAFETY: the header is that of an array of this size.
            None => unsafe { mutator.allocate_slow(bytes, Header::filler(bytes)?.0) }.ok()?.object(),
        }
    }
}
