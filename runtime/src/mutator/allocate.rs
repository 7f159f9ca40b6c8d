//! Making objects.

use std::sync::atomic::Ordering::Release;

use tollgate_backends::host::ObjectRef;
use tollgate_backends::sync::fence;

use super::CHUNK_BYTES;
use crate::object::{Class, Header};
use crate::steps::Step;
use crate::{ArrayType, Mutator, OutOfMemory, Ref, StructType, TypeId, Word};

impl Mutator {
    /// A struct whose fields are all zero or null.
    #[inline]
    pub fn new_struct(&mut self, layout: &StructType) -> Result<Ref<'_>, OutOfMemory> {
        let object = self.allocate(layout.id(), 0)?;
        Ok(Ref::new(self.thread(), object))
    }

    /// An array whose elements are all zero or null.
    #[inline]
    pub fn new_array(&mut self, layout: ArrayType, length: usize) -> Result<Ref<'_>, OutOfMemory> {
        let object = self.allocate(layout.id(), length)?;
        Ok(Ref::new(self.thread(), object))
    }

    /// The twin of inline allocation.
    #[inline]
    pub(super) fn allocate(&mut self, id: TypeId, length: usize) -> Result<ObjectRef, OutOfMemory> {
        let header = Header::new(id, length.try_into().map_err(|_| OutOfMemory)?);
        let shape = self.thread().shared().types.shape(id).filter(|shape| length == 0 || shape.class != Class::Struct);
        let bytes = shape.expect("the type belongs to another heap").size(header);
        let Some(object) = self.thread().context.bump(bytes) else {
            return self.allocate_outside_buffer(bytes, header);
        };
        // SAFETY: the buffer is zeroed heap memory of this thread's own.
        unsafe { header.write(object) };
        fence(Release);
        Ok(object)
    }

    /// The slow path of inline allocation: a zeroed object of `bytes` bytes whose first 8 are `first_word`. Until the
    /// next safepoint, stores into it need no card mark.
    ///
    /// # Safety
    /// `first_word` and `bytes` are the `header` and the `size` of one of this heap's types, for the same length.
    pub unsafe fn allocate_slow(&mut self, bytes: usize, first_word: u64) -> Result<Word, OutOfMemory> {
        self.allocate_outside_buffer(bytes, Header(first_word)).map(Word::from)
    }

    #[cold]
    fn allocate_outside_buffer(&mut self, bytes: usize, header: Header) -> Result<ObjectRef, OutOfMemory> {
        self.with_heap(|heap, mutator| heap.shared.interned.relieve(|| mutator.collect()));
        // An interrupt that is over may have left the buffer shut.
        if self.thread().context.buffer().len() >= bytes {
            self.poll_slow();
        } else {
            self.poll();
        }
        let object = match self.thread().context.bump(bytes) {
            Some(object) => object,
            None => {
                let grant = self.with_heap(|heap, mutator| heap.collector.allocate(mutator, bytes))?;
                if grant.zeroed { grant.object } else { self.zero(grant.object, bytes) }
            }
        };
        // SAFETY: the room is zeroed, and this thread's own.
        unsafe { header.write(object) };
        self.heap().collector.make_up_for_elided_barriers(object, bytes);
        fence(Release);
        Ok(object)
    }

    /// Zeroes all but the first word of new room, and gives its address afterwards. A collection that comes meanwhile
    /// sees an array with no references.
    pub(crate) fn zero(&mut self, room: ObjectRef, bytes: usize) -> ObjectRef {
        let filler = Header::filler(bytes).expect("no array has more words than it can have elements");
        // SAFETY: such an array has the size of the room, which is this thread's own.
        unsafe { filler.write(room) };
        let local = self.thread().push(room.into());
        self.in_chunks(ArrayType::ELEMENTS_OFFSET..bytes, CHUNK_BYTES, |mutator, chunk| {
            mutator.heap().shared.reached(Step::Zeroing);
            // SAFETY: the chunk lies within the object.
            unsafe { mutator.object(local).object().pointer::<u8>(chunk.start).write_bytes(0, chunk.len()) };
        });
        // A collector's thread that sees the final header must see the zeroes.
        fence(Release);
        self.pop_object()
    }

    /// Pops a local that must not be null.
    #[inline]
    pub(super) fn pop_object(&self) -> ObjectRef {
        self.pop().expect("the local is null").object()
    }
}
