//! A heap's types, and the short description of each that the collectors read.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustc_hash::FxHashMap;
use tollgate_backends::host::ObjectRef;
use tollgate_backends::sync::Mutex;

use super::{ALIGNMENT, ArrayType, Field, FieldKind, Header, StructType, TypeId};
use crate::memory::{Mapping, pointer};
use crate::{Encoding, TypeError};

pub(crate) const MAX_TYPES: usize = 1 << 20;
pub(crate) const MAX_FIELDS: usize = u16::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Struct,
    Array(FieldKind),
}

/// Gives an object's size and its references by one formula for structs and arrays, with no branch.
#[derive(Clone, Copy, Debug)]
#[repr(align(16))]
pub(crate) struct Shape {
    /// The size without elements.
    fixed_bytes: u32,
    /// Where the plain part ends.
    refs_offset: u32,
    strong_fields: u16,
    weak_fields: u16,
    element_bytes: u8,
    refs_per_element: u8,
    pub class: Class,
}

impl Shape {
    #[inline(always)]
    pub fn size(&self, header: Header) -> usize {
        (self.fixed_bytes as usize + header.length() * self.element_bytes() + ALIGNMENT - 1) & !(ALIGNMENT - 1)
    }

    #[inline(always)]
    pub fn element_bytes(&self) -> usize {
        self.element_bytes.into()
    }

    /// The offsets that the strong references cover.
    #[inline(always)]
    pub fn strong(&self, header: Header, ref_bytes: usize) -> Range<usize> {
        let count = usize::from(self.strong_fields) + header.length() * usize::from(self.refs_per_element);
        self.refs_offset as usize..self.refs_offset as usize + count * ref_bytes
    }

    #[inline(always)]
    pub fn has_weak_fields(&self) -> bool {
        self.weak_fields != 0
    }

    /// The offsets that the weak references cover.
    #[inline(always)]
    pub fn weak(&self, ref_bytes: usize) -> Range<usize> {
        let start = self.refs_offset as usize + usize::from(self.strong_fields) * ref_bytes;
        start..start + usize::from(self.weak_fields) * ref_bytes
    }

    /// Whether a struct of this shape has room of the right kind at the field's offset.
    #[inline]
    pub fn has(&self, field: Field, encoding: Encoding) -> bool {
        let (weak, bytes) = (self.weak(encoding.ref_bytes()), field.kind().bytes(encoding));
        let part = match field.kind() {
            FieldKind::Ref => self.refs_offset as usize..weak.start,
            FieldKind::WeakRef => weak,
            _ => Header::BYTES..self.refs_offset as usize,
        };
        let inside = part.start <= field.offset() && field.offset() + bytes <= part.end;
        self.class == Class::Struct && inside && field.offset() & (bytes - 1) == 0
    }
}

/// The types of one heap. They can be defined at any time, and a shape never moves or changes.
pub(crate) struct Types {
    encoding: Encoding,
    /// Indexed by type. No type is zero.
    shapes: Mapping,
    next_id: AtomicU32,
    /// Its lock also orders definitions.
    structs: Mutex<FxHashMap<TypeId, StructType>>,
}

impl Types {
    pub fn new(encoding: Encoding) -> io::Result<Self> {
        let shapes = Mapping::new((MAX_TYPES + 1) * size_of::<Shape>())?;
        let types = Self { encoding, shapes, next_id: 1.into(), structs: Mutex::default() };
        let built_in = [
            types.define_struct(&[FieldKind::Ref]).map(|string| string.id()),
            types.define_array(FieldKind::U8).map(ArrayType::id),
            types.define_array(FieldKind::I64).map(ArrayType::id),
        ];
        assert_eq!(built_in, [TypeId::STRING, TypeId::STRING_BYTES, TypeId::UNFINISHED].map(Ok));
        // A string shows no field, so that its bytes stay out of reach.
        types.structs.lock().clear();
        Ok(types)
    }

    pub fn define_struct(&self, kinds: &[FieldKind]) -> Result<StructType, TypeError> {
        if kinds.len() > MAX_FIELDS {
            return Err(TypeError::TooManyFields);
        }
        let mut structs = self.structs.lock();
        let layout = StructType::lay_out(TypeId(self.next_id.load(Acquire)), kinds, self.encoding);
        let refs = layout.fields().iter().filter(|field| field.kind().is_ref());
        let count = |kind| kinds.iter().filter(|&&other| other == kind).count() as u16;
        let id = self.add(Shape {
            fixed_bytes: layout.size() as u32,
            refs_offset: refs.map(|field| field.offset()).min().unwrap_or(layout.size()) as u32,
            strong_fields: count(FieldKind::Ref),
            weak_fields: count(FieldKind::WeakRef),
            element_bytes: 0,
            refs_per_element: 0,
            class: Class::Struct,
        })?;
        structs.insert(id, layout.clone());
        Ok(layout)
    }

    pub fn define_array(&self, element: FieldKind) -> Result<ArrayType, TypeError> {
        if element == FieldKind::WeakRef {
            return Err(TypeError::WeakElements);
        }
        let _definitions = self.structs.lock();
        let element_bytes = element.bytes(self.encoding);
        let id = self.add(Shape {
            fixed_bytes: ArrayType::ELEMENTS_OFFSET as u32,
            refs_offset: ArrayType::ELEMENTS_OFFSET as u32,
            strong_fields: 0,
            weak_fields: 0,
            element_bytes: element_bytes as u8,
            refs_per_element: element.is_ref().into(),
            class: Class::Array(element),
        })?;
        Ok(ArrayType { id, element, element_bytes })
    }

    /// The caller holds the lock.
    fn add(&self, shape: Shape) -> Result<TypeId, TypeError> {
        let id = self.next_id.load(Acquire);
        if id as usize > MAX_TYPES {
            return Err(TypeError::TooManyTypes);
        }
        // SAFETY: the entry is in the mapping, and nobody reads it until the store below.
        unsafe { pointer::<Shape>(self.shapes.start()).add(id as usize).write(shape) };
        self.next_id.store(id + 1, Release);
        Ok(TypeId(id))
    }

    /// The shape of `id`, if there is such a type.
    #[inline]
    pub fn shape(&self, id: TypeId) -> Option<&Shape> {
        // SAFETY: the type is defined.
        (1..self.next_id.load(Acquire)).contains(&id.0).then(|| unsafe { self.shape_of(Header::new(id, 0)) })
    }

    /// # Safety
    /// The header's type is one of this heap's.
    #[inline(always)]
    pub unsafe fn shape_of(&self, header: Header) -> &Shape {
        // SAFETY: the entry was written when the type was defined.
        unsafe { &*pointer::<Shape>(self.shapes.start()).add(header.type_id().0 as usize) }
    }

    /// An object's header and shape. Both are read at once, so they agree even if it is just being finished.
    ///
    /// # Safety
    /// `object` is an object of this heap.
    #[inline(always)]
    pub unsafe fn describe(&self, object: ObjectRef) -> (Header, &Shape) {
        // SAFETY: the caller's promise.
        unsafe {
            let header = Header(AtomicU64::from_ptr(object.pointer(0)).load(Relaxed));
            (header, self.shape_of(header))
        }
    }

    pub fn struct_type(&self, id: TypeId) -> Option<StructType> {
        self.structs.lock().get(&id).cloned()
    }

    #[inline]
    pub fn string_bytes_offset(&self) -> usize {
        // The first place after the header that is aligned for a reference.
        self.encoding.ref_bytes()
    }
}
