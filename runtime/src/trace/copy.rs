//! Copying an object to a buffer of a collector's own.

use tollgate_backends::host::ObjectRef;

/// The unit of copying.
pub(crate) type Stride = [u64; 4];

/// Copies `size` bytes, and up to a stride more, which spares most objects a loop and a call.
///
/// # Safety
/// `from` is an object of that size, and `to` is apart from it, with a stride to spare. The arena has one after its end.
#[inline(always)]
pub(crate) unsafe fn copy_object(from: ObjectRef, to: ObjectRef, size: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        to.pointer::<Stride>(0).write(from.pointer::<Stride>(0).read());
        if size > 2 * size_of::<Stride>() {
            to.pointer::<u8>(0).copy_from_nonoverlapping(from.pointer(0), size);
        } else if size > size_of::<Stride>() {
            to.pointer::<Stride>(0).add(1).write(from.pointer::<Stride>(0).add(1).read());
        }
    }
}
