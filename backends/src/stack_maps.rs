//! Finding the references in generated frames.

use std::collections::BTreeMap;
use std::ops::Range;

use parking_lot::RwLock;
use tollgate_barrier_ir::{RefKind, StackMap};

use crate::ThreadContext;
use crate::host::Word;

/// A slot of a generated frame that holds a reference. Write to it when its object moves.
#[derive(Debug)]
pub struct StackRoot<'a> {
    /// The slot: an uncompressed value, which may be null.
    pub word: &'a mut Word,
    /// Whether the word is certainly a reference.
    pub kind: RefKind,
}

/// The stack maps of all the code that runs on one heap, by return address.
#[derive(Debug, Default)]
pub struct CodeMap {
    calls: RwLock<BTreeMap<usize, StackMap>>,
}

impl CodeMap {
    /// Adds the maps of the function that starts at the address `code`. Do this before the function runs.
    pub fn insert(&self, code: usize, maps: impl IntoIterator<Item = StackMap>) {
        self.calls.write().extend(maps.into_iter().map(|map| (code + map.return_offset as usize, map)));
    }

    /// Forgets the functions in a range of addresses, before their memory is freed.
    pub fn remove(&self, code: Range<usize>) {
        self.calls.write().extract_if(code.start + 1..=code.end, |_, _| true).for_each(drop);
    }

    /// Calls `visit` on each reference in the generated frames of `thread`.
    ///
    /// # Safety
    /// As for [`ThreadContext::frames`]; each function on the stack was inserted at its true address; and nothing
    /// else visits this thread meanwhile.
    pub unsafe fn visit_roots(&self, thread: &ThreadContext, mut visit: impl FnMut(StackRoot<'_>)) {
        let calls = self.calls.read();
        // SAFETY: the caller's promise.
        for frame in unsafe { thread.frames() } {
            // A call with no live references has no map.
            let Some(map) = calls.get(&frame.return_address) else { continue };
            for &(below, kind) in &map.slots {
                let slot = std::ptr::with_exposed_provenance_mut::<Word>(frame.frame_pointer - below as usize);
                // SAFETY: the map names an aligned, initialised slot of a frame that is waiting in its call.
                visit(StackRoot { word: unsafe { &mut *slot }, kind });
            }
        }
    }
}
