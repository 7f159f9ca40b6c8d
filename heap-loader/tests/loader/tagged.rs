//! A heap of NaN-boxed pairs, whose slots hold numbers and references alike.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use tollgate_heap_loader::backends::host::{Encoding, HostBarrierSet, ObjectRef};
use tollgate_heap_loader::backends::ir::{BarrierSet, Tagging};
use tollgate_heap_loader::backends::none::{HostNoBarriers, NoBarriers};
use tollgate_heap_loader::backends::{Error, Linker, ThreadContext};
use tollgate_heap_loader::{
    Archive, Heap, Layout, Loader, Model, Reference, Refusal, RootType, Schema, Shape, Source, Type, Value, dump,
};

/// Two tags mark a reference.
const TAGS: [u64; 2] = [0xfffc << 48, 0xfffd << 48];
const TAGGING: Tagging = Tagging { mask: 0xfffe << 48, pattern: TAGS[0], address_bits: (1 << 48) - 1 };

fn pair_type() -> Type {
    let shape = Shape::Struct { plain_bytes: 16, strong: vec![Reference::ANY; 2], weak: Vec::new() };
    Type { name: "pair".into(), shape, is_string: false }
}

/// For each slot of each pair, its word without an address, and its target.
struct Pairs<'a>(&'a [[(u64, Option<usize>); 2]]);

impl Source for Pairs<'_> {
    type Object = usize;
    type TypeId = ();

    fn type_of(&self, _: usize) {}

    fn describe(&self, (): ()) -> Type {
        pair_type()
    }

    fn length(&self, _: usize) -> u32 {
        unreachable!("a pair is no array")
    }

    fn read_plain(&self, pair: usize, bytes: &mut [u8]) {
        bytes.copy_from_slice(self.0[pair].map(|(word, _)| word.to_le_bytes()).as_flattened());
    }

    fn reference(&self, pair: usize, index: usize) -> Option<usize> {
        self.0[pair][index].1
    }

    fn is_interned(&self, _: usize) -> bool {
        false
    }
}

struct Arena {
    words: [AtomicU64; 64],
    used: AtomicUsize,
    barriers: HostNoBarriers,
}

// SAFETY: rooms are distinct, zeroed parts of the arena, nothing moves, and the layout fits the type.
unsafe impl Heap for Arena {
    type Thread = ThreadContext;
    type Table = ObjectRef;

    fn model(&self) -> Model {
        Model { run_bytes: 4096, elements_offset: 8 }
    }

    fn tagging(&self) -> Option<Tagging> {
        Some(TAGGING)
    }

    fn host_barriers(&self) -> &dyn HostBarrierSet {
        &self.barriers
    }

    fn barrier_set(&self, _: &mut dyn Linker) -> Result<Box<dyn BarrierSet>, Error> {
        Ok(Box::new(NoBarriers))
    }

    fn checks_code(&self) -> bool {
        true
    }

    fn attach(&self) -> ThreadContext {
        ThreadContext::default()
    }

    fn context<'t>(&self, thread: &'t ThreadContext) -> &'t ThreadContext {
        thread
    }

    fn poll(&self, _: &mut ThreadContext) {}

    fn blocking<R>(&self, _: &mut ThreadContext, wait: impl FnOnce() -> R) -> R {
        wait()
    }

    fn resolve(&self, _: &str) -> Option<(Type, Layout)> {
        Some((pair_type(), Layout { header: 1, body: 8, tail: 8, size: 24 }))
    }

    fn new_table(&self, thread: &mut ThreadContext, length: usize) -> Option<ObjectRef> {
        self.allocate(thread, 8 + 8 * length)
    }

    fn locate(&self, _: &ThreadContext, table: &ObjectRef) -> ObjectRef {
        *table
    }

    fn allocate(&self, _: &mut ThreadContext, bytes: usize) -> Option<ObjectRef> {
        let room = self.words.get(self.used.fetch_add(bytes / 8, Relaxed)..)?.get(..bytes / 8)?;
        ObjectRef::from_address(room.as_ptr().expose_provenance())
    }

    unsafe fn intern(&self, _: &ThreadContext, _: &mut [ObjectRef]) {}

    fn hold_collections(&self, _: &ThreadContext, _: Box<dyn Fn() + Send + Sync>) -> usize {
        panic!("the raw copy knows nothing of tags")
    }
}

fn start(pairs: Pairs<'_>, first: Option<usize>, encoding: Encoding) -> Result<(Arc<Arena>, Loader<Arena>), Refusal> {
    let root = RootType { name: "first".into(), reference: Some(Reference::ANY) };
    let schema = Schema { fingerprint: [0; 32], roots: vec![root] };
    let archive = Archive::from_bytes(&dump(&pairs, &schema, &[Value::Reference(first)]).unwrap())?;
    let words = std::array::from_fn(|_| AtomicU64::new(0));
    let heap = Arc::new(Arena { words, used: 0.into(), barriers: HostNoBarriers(encoding) });
    let loader = Loader::new(Arc::clone(&heap), &mut heap.attach(), archive, &schema, crate::SINGLY)?;
    Ok((heap, loader))
}

/// Gives the heap, and the address of the first pair.
fn load(pairs: Pairs<'_>, encoding: Encoding) -> Result<(Arc<Arena>, u64), Refusal> {
    let (heap, loader) = start(pairs, Some(0), encoding)?;
    let Ok(Some(Value::Reference(Some(first)))) = loader.root(&mut heap.attach(), 0) else { panic!("no pair") };
    Ok((heap, first.address() as u64))
}

#[test]
fn numbers_stay_and_references_keep_their_tags() {
    let (half, minus_one) = (0.5f64.to_bits(), (-1f64).to_bits());
    let ring = Pairs(&[[(half, None), (TAGS[0], Some(1))], [(TAGS[1], Some(0)), (minus_one, None)]]);
    let (heap, first) = load(ring, Encoding::Wide).unwrap();
    let slots =
        |pair: u64| [1, 2].map(|at| heap.words[(pair as usize - heap.words.as_ptr().addr()) / 8 + at].load(Relaxed));
    let second = first + 24;
    assert_eq!(slots(first), [half, TAGS[0] | second]);
    assert_eq!(slots(second), [TAGS[1] | first, minus_one]);
}

#[test]
fn a_slot_whose_plain_word_disagrees_with_its_reference_is_refused() {
    for slot in [(TAGS[0] | 0x1000, None), (TAGS[0] | 0x1000, Some(0)), (0.5f64.to_bits(), Some(0))] {
        let refusal = load(Pairs(&[[(0, None), slot]]), Encoding::Wide).err().unwrap();
        assert_eq!(refusal.to_string(), "it is malformed: slot 1 of object 1 is wrongly tagged");
    }
}

#[test]
fn an_archive_with_no_object_is_loaded_at_once() {
    let (heap, loader) = start(Pairs(&[]), None, Encoding::Wide).unwrap();
    assert_eq!(loader.root(&mut heap.attach(), 0).unwrap(), Some(Value::Reference(None)));
    assert!(!loader.load_batch(&mut heap.attach()).unwrap());
}

#[test]
fn tagged_fields_cannot_be_narrow() {
    let refusal = load(Pairs(&[[(0, None); 2]]), Encoding::Narrow { base: 0, shift: 3 }).err().unwrap();
    assert!(refusal.to_string().contains("needs 64-bit references"));
}
