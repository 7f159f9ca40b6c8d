//! An object, between two safepoints.

use std::fmt;

use tollgate_backends::host::{ObjectRef, Slot};

use super::Thread;
use crate::object::{Class, Header, Shape};
use crate::{ArrayType, Field, FieldKind, Local, OutOfBounds, Place, TypeId, Word};

/// An object. It borrows its [`Mutator`](crate::Mutator), so it cannot outlive a safepoint. `==` is identity.
#[derive(Clone, Copy)]
pub struct Ref<'m> {
    object: ObjectRef,
    thread: &'m Thread,
}

impl<'m> Ref<'m> {
    /// `object` is one of the running `thread`'s heap, at its present address.
    #[inline]
    pub(crate) fn new(thread: &'m Thread, object: ObjectRef) -> Self {
        Self { object, thread }
    }

    #[inline]
    pub(crate) fn object(self) -> ObjectRef {
        self.object
    }

    #[inline]
    pub(crate) fn thread(self) -> &'m Thread {
        self.thread
    }

    #[inline]
    pub(super) fn header(self) -> Header {
        // SAFETY: a `Ref` is an object.
        unsafe { Header::of(self.object) }
    }

    #[inline]
    pub(super) fn shape(self) -> &'m Shape {
        // SAFETY: a `Ref` is an object of its thread's heap.
        unsafe { self.thread.shared().types.shape_of(self.header()) }
    }

    /// Its address, as generated code holds it. That is good until the next safepoint.
    #[inline]
    pub fn word(self) -> Word {
        self.object.into()
    }

    /// Pushes it as a new local of its mutator.
    #[inline]
    pub fn root(self) -> Local {
        self.thread.push(self.word())
    }

    /// Writes it to a local of its mutator.
    #[inline]
    pub fn root_in(self, local: Local) {
        self.thread.set(local, self.word());
    }

    /// Its type.
    #[inline]
    pub fn type_id(self) -> TypeId {
        self.header().type_id()
    }

    /// The bytes that it takes in the heap.
    pub fn size(self) -> usize {
        self.shape().size(self.header())
    }

    /// A field. Panics if that belongs to another type.
    #[inline(always)]
    pub fn field(self, field: Field) -> Place<'m> {
        let fits = self.type_id() == field.holder && self.shape().has(field, self.thread.shared().arena.encoding);
        assert!(fits, "the field belongs to another type");
        assert!(field.holder != TypeId::STRING, "a string's bytes are not for host code to reach");
        Place::new(self.thread, Slot::field(self.object, field.offset()), field.kind())
    }

    #[inline]
    pub(super) fn element_kind(self) -> FieldKind {
        let Class::Array(kind) = self.shape().class else { panic!("the object is not an array") };
        kind
    }

    /// The number of elements. Panics if it is not an array.
    #[inline]
    pub fn length(self) -> usize {
        self.element_kind();
        self.header().length()
    }

    /// An element. Panics if it is not an array.
    #[inline]
    pub fn element(self, index: usize) -> Result<Place<'m>, OutOfBounds> {
        if index >= self.length() {
            return Err(OutOfBounds);
        }
        Ok(Place::new(self.thread, self.element_slot(index), self.element_kind()))
    }

    #[inline]
    pub(super) fn element_slot(self, index: usize) -> Slot {
        Slot::element(self.object, ArrayType::ELEMENTS_OFFSET + index * self.shape().element_bytes())
    }

    /// A struct's fields in the order of their definition, or an array's elements. A string has none.
    pub fn places(self) -> impl Iterator<Item = Place<'m>> {
        let layout = self.thread.shared().types.struct_type(self.type_id());
        let fields = layout.map(|layout| layout.fields().to_vec()).unwrap_or_default();
        let length = if self.shape().class == Class::Struct { 0 } else { self.length() };
        fields.into_iter().map(move |field| self.field(field)).chain((0..length).flat_map(move |at| self.element(at)))
    }
}

impl PartialEq for Ref<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.object == other.object
    }
}

impl Eq for Ref<'_> {}

impl fmt::Debug for Ref<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Ref({:#x}, {:?})", self.object.address(), self.type_id())
    }
}
