//! Copies that may be long, and so let safepoints through.

use std::ops::Range;
use std::sync::atomic::Ordering::Release;

use tollgate_backends::host::{Slot, copy_elements};
use tollgate_backends::sync::fence;

use super::CHUNK_BYTES;
use crate::memory::pointer;
use crate::object::{ALIGNMENT, Class, Header};
use crate::{Decorators, FieldKind, Local, Mutator, OutOfBounds, OutOfMemory, Ref};

impl Mutator {
    /// Calls `action` on consecutive parts of `range`, and polls between them.
    #[inline]
    pub(super) fn in_chunks(&mut self, range: Range<usize>, step: usize, mut action: impl FnMut(&Self, Range<usize>)) {
        let mut start = range.start;
        while range.end - start > step {
            action(self, start..start + step);
            start += step;
            self.poll();
        }
        action(self, start..range.end);
    }

    /// Copies `count` elements between arrays, which may overlap. Panics unless both are arrays of one type.
    pub fn copy_array(
        &mut self,
        (from, from_index): (Local, usize),
        (to, to_index): (Local, usize),
        count: usize,
    ) -> Result<(), OutOfBounds> {
        assert!(self.object(from).type_id() == self.object(to).type_id(), "the arrays are of different types");
        let fits = |array, index: usize| index.checked_add(count).is_some_and(|end| end <= self.object(array).length());
        if !fits(from, from_index) || !fits(to, to_index) {
            return Err(OutOfBounds);
        }
        let backwards = self.get(from) == self.get(to) && to_index > from_index;
        self.copy_elements((from, from_index), (to, to_index), count, backwards, Decorators::PLAIN);
        Ok(())
    }

    /// The arrays are of one type, and hold both ranges.
    fn copy_elements(
        &mut self,
        (from, from_index): (Local, usize),
        (to, to_index): (Local, usize),
        count: usize,
        backwards: bool,
        decorators: Decorators,
    ) {
        self.in_chunks(0..count, CHUNK_BYTES / ALIGNMENT, |mutator, chunk| {
            let (thread, array) = (mutator.thread(), mutator.object(to));
            let first = if backwards { count - chunk.end } else { chunk.start };
            let source = mutator.object(from).element_slot(from_index + first);
            let target = array.element_slot(to_index + first);
            // SAFETY: both runs lie within their arrays, whose elements are of one kind.
            unsafe {
                if array.element_kind() == FieldKind::Ref {
                    thread.barriers().array_copy(&thread.context, source, target, chunk.len(), decorators);
                } else {
                    let bytes = chunk.len() * array.shape().element_bytes();
                    copy_elements(pointer(target.address()), pointer(source.address()), bytes);
                }
            }
        });
    }

    /// A shallow copy of an object. Panics if the local is null.
    pub fn clone_object(&mut self, original: Local) -> Result<Ref<'_>, OutOfMemory> {
        let (header, class) = (self.object(original).header(), self.object(original).shape().class);
        let copy = if class == Class::Struct {
            let copy = self.allocate(header.type_id(), 0)?;
            copy_fields(self.object(original), Ref::new(self.thread(), copy));
            copy
        } else {
            let copy = self.allocate(header.type_id(), header.length())?;
            let copy = self.thread().push(copy.into());
            self.copy_elements((original, 0), (copy, 0), header.length(), false, Decorators::PLAIN.uninitialised());
            self.pop_object()
        };
        fence(Release);
        Ok(Ref::new(self.thread(), copy))
    }
}

/// Fills a new struct from another of its type.
fn copy_fields(original: Ref<'_>, copy: Ref<'_>) {
    let (thread, shape, from, to) = (copy.thread(), copy.shape(), original.object(), copy.object());
    let ref_bytes = thread.shared().arena.encoding.ref_bytes();
    let (strong, weak) = (shape.strong(copy.header(), ref_bytes), shape.weak(ref_bytes));
    // SAFETY: each offset is within both objects. No field crosses a word, so copying words tears none.
    unsafe {
        let words_end = strong.start - strong.start % ALIGNMENT;
        let copy_plain =
            |part: Range<usize>| copy_elements(to.pointer(part.start), from.pointer(part.start), part.len());
        copy_plain(Header::BYTES..strong.start.min(ALIGNMENT));
        copy_plain(ALIGNMENT..words_end.max(ALIGNMENT));
        copy_plain(words_end.max(ALIGNMENT)..strong.start.max(ALIGNMENT));
        for (offsets, decorators) in [(strong, Decorators::PLAIN), (weak, Decorators::PLAIN.weak())] {
            for offset in offsets.step_by(ref_bytes) {
                let value = thread.barriers().load_at(&thread.context, Slot::field(from, offset), decorators);
                thread.barriers().store_at(&thread.context, Slot::field(to, offset), value, decorators.uninitialised());
            }
        }
    }
}
