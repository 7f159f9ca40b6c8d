//! Objects and their types.
//!
//! ```text
//! struct  | header: 4 | plain fields | strong references | weak references |
//! array   | header: 4 | length: 4    | elements                            |
//! ```

mod header;
mod layout;
mod types;

pub(crate) use header::Header;
pub use layout::{ArrayType, Field, FieldKind, StringLayout, StructType, TypeId};
use tollgate_backends::host::ObjectRef;
pub(crate) use types::{Class, MAX_FIELDS, MAX_TYPES, Shape, Types};

/// Every object's address and size are multiples of this.
pub(crate) const ALIGNMENT: usize = 8;

/// The object at an address in the heap.
#[inline(always)]
pub(crate) fn object_at(address: usize) -> ObjectRef {
    ObjectRef::from_address(address).expect("the heap does not start at zero")
}
