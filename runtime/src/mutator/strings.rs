//! Strings: immutable objects with one reference, to their bytes.

use std::sync::atomic::Ordering::Release;

use tollgate_backends::host::{ObjectRef, Slot};
use tollgate_backends::sync::fence;

use super::CHUNK_BYTES;
use crate::object::Header;
use crate::{ArrayType, Decorators, Local, Mutator, OutOfMemory, Ref, TypeId};

impl<'m> Ref<'m> {
    /// A string's bytes. Panics if it is not a string.
    #[inline]
    pub fn string_bytes(self) -> &'m [u8] {
        assert!(self.type_id() == TypeId::STRING, "the object is not a string");
        let thread = self.thread();
        let slot = Slot::field(self.object(), thread.shared().types.string_bytes_offset());
        // SAFETY: a string refers to a byte array that never changes, and stays where it is until a safepoint.
        unsafe {
            let bytes = thread.barriers().load_at(&thread.context, slot, Decorators::PLAIN);
            let bytes = bytes.object().expect("a string has bytes");
            std::slice::from_raw_parts(bytes.pointer(ArrayType::ELEMENTS_OFFSET), Header::of(bytes).length())
        }
    }

    /// The one canonical string with this string's bytes: itself, if there was none. Panics if it is not a string.
    pub fn intern(self) -> Self {
        self.thread().shared().interned.intern(self)
    }
}

impl Mutator {
    /// A new string, not interned.
    pub fn new_string(&mut self, text: &[u8]) -> Result<Ref<'_>, OutOfMemory> {
        let bytes = self.new_bytes(text.len())?;
        self.in_chunks(0..text.len(), CHUNK_BYTES, |mutator, chunk| {
            // SAFETY: the new array is as long as the text.
            unsafe { write_bytes(mutator.object(bytes).object(), chunk.start, &text[chunk]) }
        });
        self.finish_string()
    }

    /// A new string with the bytes of one string and then another's. Panics unless both locals hold strings.
    pub fn concat(&mut self, first: Local, second: Local) -> Result<Ref<'_>, OutOfMemory> {
        let [split, rest] = [first, second].map(|part| self.object(part).string_bytes().len());
        let bytes = self.new_bytes(split + rest)?;
        for (part, start, length) in [(first, 0, split), (second, split, rest)] {
            self.in_chunks(0..length, CHUNK_BYTES, |mutator, chunk| {
                let (array, text) = (mutator.object(bytes).object(), mutator.object(part).string_bytes());
                // SAFETY: the new array is as long as both parts.
                unsafe { write_bytes(array, start + chunk.start, &text[chunk]) }
            });
        }
        self.finish_string()
    }

    /// Pushes a new byte array.
    #[inline]
    fn new_bytes(&mut self, length: usize) -> Result<Local, OutOfMemory> {
        let bytes = self.allocate(TypeId::STRING_BYTES, length)?;
        Ok(self.thread().push(bytes.into()))
    }

    /// Pops the byte array, and makes its string.
    #[inline]
    fn finish_string(&mut self) -> Result<Ref<'_>, OutOfMemory> {
        let string = self.allocate(TypeId::STRING, 0);
        let (thread, bytes) = (self.thread(), self.pop_object());
        let slot = Slot::field(string?, thread.shared().types.string_bytes_offset());
        // SAFETY: the slot is the new string's reference, and no safepoint has passed since both were read.
        unsafe { thread.barriers().store_at(&thread.context, slot, bytes.into(), Decorators::PLAIN.uninitialised()) };
        fence(Release);
        Ok(Ref::new(thread, string?))
    }
}

/// # Safety
/// `array` is a byte array that nobody else has seen, with room for `text` from `index` on.
#[inline]
unsafe fn write_bytes(array: ObjectRef, index: usize, text: &[u8]) {
    // SAFETY: the caller's promise.
    unsafe {
        array.pointer::<u8>(ArrayType::ELEMENTS_OFFSET + index).copy_from_nonoverlapping(text.as_ptr(), text.len())
    }
}
