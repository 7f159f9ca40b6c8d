//! The heap's types by name, and reading its objects for a dump.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tollgate_backends::host::{ObjectRef, Slot};
use tollgate_heap_loader::{Layout, Shape, Source, Type};

use super::{DumpError, Reference, Schema, Value};
use crate::mutator::Thread;
use crate::object::{Class, Header};
use crate::steps::Step;
use crate::{ArrayType, Decorators, FieldKind, Heap, Mutator, Ref, TypeId};

const STRING_BYTES: &str = "str.bytes";

/// The types that an archive may hold, under names that mean the same in every run.
pub struct ArchiveTypes {
    pub(super) heap: Heap,
    by_id: FxHashMap<TypeId, (Type, Layout)>,
    by_name: FxHashMap<String, TypeId>,
}

/// Only a string may refer to a string's bytes, or safe code could change them.
pub(super) fn check_target(reference: &Reference) {
    assert!(reference.target.as_ref().is_some_and(|name| name != STRING_BYTES), "a reference must name its type");
}

impl ArchiveTypes {
    /// The name of the type of strings.
    pub const STRING: &str = "str";

    /// Strings, and no other type yet.
    pub fn new(heap: &Heap) -> Self {
        let mut types = Self { heap: heap.clone(), by_id: FxHashMap::default(), by_name: FxHashMap::default() };
        let string = heap.string_layout().string;
        let bytes = Reference { nullable: false, ..Reference::to(STRING_BYTES) };
        let shape = Shape::Struct { plain_bytes: 0, strong: vec![bytes], weak: Vec::new() };
        types.insert(TypeId::STRING, Self::STRING, shape, string.field(0).offset(), string.size());
        types.add(TypeId::STRING_BYTES, STRING_BYTES, []);
        types
    }

    /// Names a type. `targets` are the names of the types that its references lead to, in the order of their
    /// definition.
    ///
    /// # Panics
    /// If the type is not the heap's, it or the name has been added already, or a target is missing.
    pub fn add(&mut self, id: TypeId, name: &str, targets: impl IntoIterator<Item = String>) {
        let mut targets = targets.into_iter().map(Reference::to).inspect(check_target);
        let mut target = || targets.next().expect("each reference needs a target");
        let types = &self.heap.shared.types;
        if let Class::Array(element) = types.shape(id).expect("the type belongs to another heap").class {
            let bytes = element.bytes(self.heap.encoding()) as u8;
            let shape = if element.is_ref() { Shape::References(target()) } else { Shape::Plain(bytes) };
            return self.insert(id, name, shape, ArrayType::ELEMENTS_OFFSET, ArrayType::ELEMENTS_OFFSET);
        }
        let layout = types.struct_type(id).expect("strings have been added already");
        let (mut strong, mut weak, mut plain_end, mut tail) = (Vec::new(), Vec::new(), Header::BYTES, layout.size());
        for field in layout.fields() {
            match field.kind() {
                FieldKind::Ref => strong.push(target()),
                FieldKind::WeakRef => weak.push(target()),
                kind => plain_end = plain_end.max(field.offset() + kind.bytes(self.heap.encoding())),
            }
            tail = if field.kind().is_ref() { tail.min(field.offset()) } else { tail };
        }
        let shape = Shape::Struct { plain_bytes: (plain_end - Header::BYTES) as u32, strong, weak };
        self.insert(id, name, shape, tail, layout.size());
    }

    fn insert(&mut self, id: TypeId, name: &str, shape: Shape, tail: usize, size: usize) {
        let ty = Type { name: name.to_owned(), shape, is_string: id == TypeId::STRING };
        let layout = Layout { header: Header::new(id, 0).0, body: Header::BYTES, tail, size };
        let is_new =
            self.by_name.insert(name.to_owned(), id).is_none() && self.by_id.insert(id, (ty, layout)).is_none();
        assert!(is_new, "the type or its name has been added already");
    }

    pub(super) fn named(&self, name: &str) -> Option<&(Type, Layout)> {
        self.by_id.get(self.by_name.get(name)?)
    }

    /// The archive of all that `roots` reach. Collections wait meanwhile, and no other thread should change those
    /// objects.
    ///
    /// # Panics
    /// If they reach a type that has no name, or the mutator or a root is of another heap.
    pub fn dump(&self, mutator: &Mutator, schema: &Schema, roots: &[Value<Ref<'_>>]) -> Result<Vec<u8>, DumpError> {
        let check = |thread: &Thread| {
            assert!(Arc::ptr_eq(&self.heap.shared, &thread.heap.shared), "the types belong to another heap");
        };
        check(mutator.thread());
        let address = |root: &Value<Ref<'_>>| match *root {
            Value::Scalar(bits) => Value::Scalar(bits),
            Value::Reference(object) => Value::Reference(object.inspect(|it| check(it.thread())).map(Ref::object)),
        };
        let objects = Objects { types: self, thread: mutator.thread() };
        tollgate_heap_loader::dump(&objects, schema, &roots.iter().map(address).collect::<Vec<_>>())
    }
}

/// The writer passes only objects that it got from the roots or from here, and asks only for parts that they have.
struct Objects<'m> {
    types: &'m ArchiveTypes,
    thread: &'m Thread,
}

impl Objects<'_> {
    fn entry(&self, id: TypeId) -> &(Type, Layout) {
        self.types.by_id.get(&id).expect("a root reaches a type that has no name")
    }
}

impl Source for Objects<'_> {
    type Object = ObjectRef;
    type TypeId = TypeId;

    fn type_of(&self, object: ObjectRef) -> TypeId {
        Ref::new(self.thread, object).type_id()
    }

    fn describe(&self, id: TypeId) -> Type {
        self.entry(id).0.clone()
    }

    fn length(&self, array: ObjectRef) -> u32 {
        Ref::new(self.thread, array).length() as u32
    }

    fn read_plain(&self, object: ObjectRef, bytes: &mut [u8]) {
        let (ty, layout) = self.entry(self.type_of(object));
        let offset = if matches!(ty.shape, Shape::Struct { .. }) { layout.body } else { layout.tail };
        // SAFETY: the part lies within the object. This copy tears no field that another thread is writing.
        unsafe { tollgate_backends::host::copy_elements(bytes.as_mut_ptr(), object.pointer(offset), bytes.len()) }
    }

    fn reference(&self, object: ObjectRef, index: usize) -> Option<ObjectRef> {
        let (ty, layout) = self.entry(self.type_of(object));
        let offset = layout.tail + index * self.types.heap.encoding().ref_bytes();
        let (slot, how) = match &ty.shape {
            Shape::Struct { strong, .. } if index < strong.len() => (Slot::field(object, offset), Decorators::PLAIN),
            Shape::Struct { .. } => (Slot::field(object, offset), Decorators::PLAIN.weak()),
            _ => (Slot::element(object, offset), Decorators::PLAIN),
        };
        // SAFETY: the thread is running, and the slot is a reference of this strength.
        unsafe { self.thread.barriers().load_at(&self.thread.context, slot, how) }.object()
    }

    fn is_interned(&self, string: ObjectRef) -> bool {
        self.thread.shared().reached(Step::DumpingString);
        self.thread.shared().interned.is_canonical(Ref::new(self.thread, string))
    }
}
