//! Types as their users see them: where each field and element is.

use std::sync::Arc;

use super::{ALIGNMENT, Header};
use crate::Encoding;

/// A type of one heap. Each definition makes a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeId(pub(crate) u32);

impl TypeId {
    /// The type of strings.
    pub const STRING: Self = Self(1);
    /// A string's bytes. No [`Ref`](crate::Ref) points at them, so nothing can change them.
    pub(crate) const STRING_BYTES: Self = Self(2);
    /// An array of words, as which a large object passes while it is zeroed.
    pub(crate) const UNFINISHED: Self = Self(3);
}

/// What a field or an element holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FieldKind {
    /// One byte, which reads zero-extended.
    U8,
    /// Four bytes, which read sign-extended.
    I32,
    /// Eight bytes: an integer, or the bits of a float.
    I64,
    /// A reference.
    Ref,
    /// A reference that becomes null when nothing else keeps its target alive.
    WeakRef,
}

impl FieldKind {
    /// Its size and alignment in a heap with this encoding.
    #[inline]
    pub const fn bytes(self, encoding: Encoding) -> usize {
        match self {
            Self::U8 => 1,
            Self::I32 => 4,
            Self::I64 => 8,
            Self::Ref | Self::WeakRef => encoding.ref_bytes(),
        }
    }

    /// Whether it is a reference of either strength.
    #[inline]
    pub const fn is_ref(self) -> bool {
        matches!(self, Self::Ref | Self::WeakRef)
    }
}

/// A field of one struct type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub(crate) holder: TypeId,
    offset: u32,
    kind: FieldKind,
}

impl Field {
    /// Its distance from the start of the object.
    #[inline]
    pub const fn offset(self) -> usize {
        self.offset as usize
    }

    /// What it holds.
    #[inline]
    pub const fn kind(self) -> FieldKind {
        self.kind
    }
}

/// A struct type and its layout.
#[derive(Clone, Debug)]
pub struct StructType {
    id: TypeId,
    size: usize,
    fields: Arc<[Field]>,
}

impl StructType {
    /// Archives hold plain parts in this order and do not describe it, so a change would misread every existing one.
    pub(super) fn lay_out(id: TypeId, kinds: &[FieldKind], encoding: Encoding) -> Self {
        use FieldKind::{I32, I64, Ref, U8, WeakRef};
        let of_kind = |kind| (0..kinds.len()).filter(move |&index| kinds[index] == kind);
        // Small fields fill the rest of the header's word.
        let mut small = of_kind(I32).chain(of_kind(U8));
        let beside_header: Vec<_> = small.by_ref().take(if kinds.contains(&I32) { 1 } else { 4 }).collect();
        let order = beside_header.into_iter().chain(of_kind(I64)).chain(small);

        let mut fields: Vec<_> = kinds.iter().map(|&kind| Field { holder: id, offset: 0, kind }).collect();
        let mut end = Header::BYTES;
        for index in order.chain(of_kind(Ref)).chain(of_kind(WeakRef)) {
            let bytes = kinds[index].bytes(encoding);
            let offset = end.next_multiple_of(bytes);
            fields[index].offset = offset as u32;
            end = offset + bytes;
        }
        Self { id, size: end.next_multiple_of(ALIGNMENT), fields: fields.into() }
    }

    /// What [`Ref::type_id`](crate::Ref::type_id) gives for its objects.
    #[inline]
    pub fn id(&self) -> TypeId {
        self.id
    }

    /// The size of an object, a multiple of 8.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The first 8 bytes of a new object. The upper four are zero, and may belong to a field.
    pub fn header(&self) -> u64 {
        Header::new(self.id, 0).0
    }

    /// Its fields, in the order of their definition.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// One of [`fields`](Self::fields).
    #[inline]
    pub fn field(&self, index: usize) -> Field {
        self.fields[index]
    }
}

/// An array type and its layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayType {
    pub(super) id: TypeId,
    pub(super) element: FieldKind,
    pub(super) element_bytes: usize,
}

impl ArrayType {
    /// Where an array's length is, as a `u32`.
    pub const LENGTH_OFFSET: usize = Header::BYTES;
    /// Where its first element is.
    pub const ELEMENTS_OFFSET: usize = 8;
    /// The greatest length. Asking for more is [`OutOfMemory`](crate::OutOfMemory).
    pub const MAX_LENGTH: usize = u32::MAX as usize;

    /// What [`Ref::type_id`](crate::Ref::type_id) gives for its arrays.
    #[inline]
    pub fn id(self) -> TypeId {
        self.id
    }

    /// What its elements hold.
    pub fn element(self) -> FieldKind {
        self.element
    }

    /// The size of an element.
    pub fn element_bytes(self) -> usize {
        self.element_bytes
    }

    /// The size of an array: up to the end of its elements, rounded up to a multiple of 8.
    pub fn size(self, length: u32) -> usize {
        (Self::ELEMENTS_OFFSET + length as usize * self.element_bytes).next_multiple_of(ALIGNMENT)
    }

    /// The first 8 bytes of a new array: `header(0) | length << 32`.
    pub fn header(self, length: u32) -> u64 {
        Header::new(self.id, length).0
    }
}

/// A string is an object whose one field refers to its bytes. Neither changes once it is published.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StringLayout {
    /// The string itself.
    pub string: StructType,
    /// Its bytes.
    pub bytes: ArrayType,
}

impl StringLayout {
    pub(crate) fn new(encoding: Encoding) -> Self {
        Self {
            string: StructType::lay_out(TypeId::STRING, &[FieldKind::Ref], encoding),
            bytes: ArrayType { id: TypeId::STRING_BYTES, element: FieldKind::U8, element_bytes: 1 },
        }
    }
}
