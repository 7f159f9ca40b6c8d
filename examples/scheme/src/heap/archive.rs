//! Dumping the values of some globals to a heap archive, and loading them.
//!
//! An object of values is described twice over: as plain words, which keep its numbers, constants and tags, and as
//! references in the same places. That makes it a struct, so each length of vector is a type of its own.

use std::cell::Cell;
use std::error::Error;
use std::num::NonZeroUsize;
use std::sync::Arc;

use tollgate_backends::host::{HostBarrierSet, ObjectRef};
use tollgate_backends::ir::{BarrierSet, Tagging};
use tollgate_backends::{Linker, ThreadContext};
use tollgate_heap_loader as loader;
use tollgate_heap_loader::{Archive, Layout, Loader, Model, Options, Reference, RootType, Schema, Shape, Source, Type};

use super::value::{LENGTH_SHIFT, Object, REFERENCE, TAGGING, Tag, Value, WORD};
use super::{Root, heap};

const LONGEST_VECTOR: usize = 1 << 20;

/// Which globals are archived.
pub struct Contents {
    /// A hash of the source that defines them.
    pub fingerprint: [u8; 32],
    pub globals: Vec<Root>,
}

impl Contents {
    /// The archive has one root, a vector of their values.
    fn schema(&self) -> Schema {
        let vector = Reference { target: Some(describe((Tag::Vector, self.globals.len())).name), nullable: false };
        Schema {
            fingerprint: self.fingerprint,
            roots: vec![RootType { name: "globals".into(), reference: Some(vector) }],
        }
    }

    pub fn dump(&self) -> Result<Vec<u8>, Box<dyn Error>> {
        self.globals.iter().for_each(|global| heap().push(global.get()));
        let vector = heap().build(Tag::Vector, self.globals.len()).map_err(String::from)?;
        let source = Dump::default();
        let bytes = loader::dump(&source, &self.schema(), &[loader::Value::Reference(vector.object())])?;
        match source.unfit.get() {
            None => Ok(bytes),
            Some((Tag::Vector, length)) => Err(format!("a vector of {length} is too long to archive").into()),
            Some(_) => Err("a procedure cannot be archived".into()),
        }
    }

    pub fn load(&self, bytes: &[u8]) -> Result<(), Box<dyn Error>> {
        let options = Options { threads: NonZeroUsize::MIN, ..Options::default() };
        let loader = Loader::new(Arc::new(Load), &mut (), Archive::from_bytes(bytes)?, &self.schema(), options)?;
        let Some(loader::Value::Reference(Some(vector))) = loader.root(&mut (), 0)? else {
            unreachable!("the schema says that the root is an object")
        };
        self.globals.iter().enumerate().for_each(|(index, global)| global.set(Object(vector).get(index)));
        loader.clear_root(&mut (), 0);
        Ok(())
    }
}

/// A tag and a length, which is zero for text.
type TypeId = (Tag, usize);

/// Code is not archived, so neither are procedures.
fn is_data(ty: TypeId) -> bool {
    matches!(ty, (Tag::Pair | Tag::Error, 2) | (Tag::Vector, ..=LONGEST_VECTOR) | (Tag::String | Tag::Symbol, 0))
}

fn describe((tag, length): TypeId) -> Type {
    let values =
        Shape::Struct { plain_bytes: (length * WORD) as u32, strong: vec![Reference::ANY; length], weak: vec![] };
    let shape = if tag.is_text() { Shape::Plain(1) } else { values };
    Type { name: format!("{tag:?}/{length}"), shape, is_string: tag == Tag::Symbol }
}

#[derive(Default)]
struct Dump {
    unfit: Cell<Option<TypeId>>,
}

impl Source for Dump {
    type Object = Object;
    type TypeId = TypeId;

    fn type_of(&self, object: Object) -> TypeId {
        (object.tag(), if object.tag().is_text() { 0 } else { object.length() })
    }

    fn describe(&self, ty: TypeId) -> Type {
        self.unfit.update(|unfit| unfit.or((!is_data(ty)).then_some(ty)));
        describe(ty)
    }

    fn length(&self, text: Object) -> u32 {
        text.length() as u32
    }

    fn read_plain(&self, object: Object, bytes: &mut [u8]) {
        if object.tag().is_text() {
            return bytes.copy_from_slice(object.bytes());
        }
        for (index, word) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
            let value = object.get(index);
            *word = if value.object().is_some() { REFERENCE } else { value.0 }.to_le_bytes();
        }
    }

    fn reference(&self, object: Object, index: usize) -> Option<Object> {
        object.get(index).object()
    }

    fn is_interned(&self, _symbol: Object) -> bool {
        true
    }
}

struct Load;

// SAFETY: the layouts are those of `Tag`. A room is zeroed memory from MMTk's bump allocator, which neither plan needs
// to hear of object by object, and a larger one holds one object.
unsafe impl loader::Heap for Load {
    /// There is one, and the loader is given no others.
    type Thread = ();
    type Table = Root;

    fn model(&self) -> Model {
        Model { run_bytes: 4096, elements_offset: WORD }
    }

    fn tagging(&self) -> Option<Tagging> {
        Some(TAGGING)
    }

    fn host_barriers(&self) -> &dyn HostBarrierSet {
        &*heap().barriers
    }

    fn barrier_set(&self, linker: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, tollgate_backends::Error> {
        heap().barrier_set(linker)
    }

    fn checks_code(&self) -> bool {
        true
    }

    fn attach(&self) {}

    fn context<'t>(&self, (): &'t ()) -> &'t ThreadContext {
        heap().thread.context()
    }

    fn poll(&self, (): &mut ()) {}

    fn blocking<R>(&self, (): &mut (), wait: impl FnOnce() -> R) -> R {
        wait()
    }

    fn resolve(&self, name: &str) -> Option<(Type, Layout)> {
        let (tag, length) = name.split_once('/')?;
        let (tag, length) = (Tag::ALL.into_iter().find(|known| format!("{known:?}") == tag)?, length.parse().ok()?);
        // The body of an array is its length, which is the upper half of our header.
        let body = if tag.is_text() { LENGTH_SHIFT as usize / 8 } else { WORD };
        let layout = || Layout { header: tag.header(length), body, tail: WORD, size: tag.size(length) };
        is_data((tag, length)).then(|| (describe((tag, length)), layout()))
    }

    fn new_table(&self, (): &mut (), length: usize) -> Option<Root> {
        Some(heap().root(heap().allocate(Tag::Table, length).ok()?.into()))
    }

    fn locate(&self, (): &(), table: &Root) -> ObjectRef {
        table.get().object().expect("the table has not been freed").0
    }

    fn free_table(&self, (): &mut (), table: Root) {
        table.set(Value::NIL);
    }

    fn allocate(&self, (): &mut (), bytes: usize) -> Option<ObjectRef> {
        // SAFETY: the loader writes the headers before it allocates again.
        unsafe { heap().allocate_raw(bytes, 0) }.ok()
    }

    unsafe fn intern(&self, (): &(), symbols: &mut [ObjectRef]) {
        for symbol in symbols {
            *symbol = heap().intern(Object(*symbol)).object().expect("a symbol is an object").0;
        }
    }
}
