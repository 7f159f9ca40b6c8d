//! The loader's zones, and its switch from raw pointers to handles.
//!
//! ```text
//! root 0 -> node 0 <- node 1 <- root 1        root 2 -> node 2
//! ```
//!
//! Each batch is one root. So a tracer of the second may find its nodes done, in the running batch or untouched, and a
//! tracer of the third can run beside a batch.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use super::{PLAIN, Thread, check, config, race};
use crate::archive::{Archive, ArchiveLoader, ArchiveTypes, Options, Reference, RootType, Schema, Stats, Value};
use crate::{FieldKind, Heap, HeapConfig, Local, Mutator, Ref, StructType};

const NODES: usize = 3;
const NUMBER: usize = 0;
const NEXT: usize = 1;

fn schema() -> Schema {
    let root = |index: usize| RootType { name: index.to_string(), reference: Some(Reference::to("Node")) };
    Schema { fingerprint: [0; 32], roots: (0..NODES).map(root).collect() }
}

fn new_world() -> (Mutator, StructType, ArchiveTypes) {
    let heap = Heap::new(&HeapConfig { verify: true, ..config("card") }).unwrap();
    let (node, mut types) = (heap.define_struct(&[FieldKind::I64, FieldKind::Ref]).unwrap(), ArchiveTypes::new(&heap));
    types.add(node.id(), "Node", ["Node".into()]);
    (heap.attach(), node, types)
}

/// Even this needs a model around it, and models do not nest.
static ARCHIVE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let dump = || {
        let (mut mutator, node, types) = new_world();
        let locals: [Local; NODES] = std::array::from_fn(|_| mutator.new_struct(&node).unwrap().root());
        let nodes = locals.map(|local| mutator.get(local).unwrap());
        nodes.iter().zip(0..).for_each(|(it, number)| it.field(node.field(NUMBER)).store_int(number, PLAIN));
        nodes[1].field(node.field(NEXT)).store_ref(Some(nodes[0]), PLAIN);
        types.dump(&mutator, &schema(), &nodes.map(|it| Value::Reference(Some(it)))).unwrap()
    };
    check(0, dump).remove(0)
});

#[derive(Clone)]
struct Load {
    loader: ArchiveLoader,
    node: StructType,
}

impl Load {
    fn finish(&self, mutator: &mut Mutator) {
        self.loader.finish(mutator).unwrap();
    }

    /// Asks for a root, and checks all that it reaches at once.
    fn root(&self, mutator: &mut Mutator, root: usize) -> Local {
        let Ok(Some(Value::Reference(Some(first)))) = self.loader.root(mutator, root) else { panic!("no root") };
        let nodes = std::iter::successors(Some(first), |&node| self.next(node));
        let numbers: Vec<_> = nodes.map(|node| node.field(self.node.field(NUMBER)).load_int(PLAIN)).collect();
        assert_eq!(numbers, [&[0][..], &[1, 0], &[2]][root]);
        first.root()
    }

    fn next<'m>(&self, node: Ref<'m>) -> Option<Ref<'m>> {
        node.field(self.node.field(NEXT)).load_ref(PLAIN)
    }
}

/// Gives each racer a thread, and checks afterwards that each node was built just once.
fn load(racers: &[fn(&Load, &mut Mutator)]) -> Stats {
    let (mut mutator, node, types) = new_world();
    let (archive, options) =
        (Archive::from_bytes(&ARCHIVE).unwrap(), Options { threads: NonZeroUsize::MIN, batch_bytes: 1 });
    let load = Load { loader: ArchiveLoader::new(&mut mutator, archive, types, &schema(), options).unwrap(), node };
    let heap = mutator.heap().clone();
    let spawn = |&racer: &fn(&Load, &mut Mutator)| {
        let (load, mut mutator) = (load.clone(), heap.attach());
        Thread::spawn(move || racer(&load, &mut mutator))
    };
    mutator.blocking(|| {
        let threads: Vec<_> = racers.iter().map(spawn).collect();
        race(|| threads.into_iter().for_each(Thread::join));
    });

    let roots: [Local; NODES] = std::array::from_fn(|root| load.root(&mut mutator, root));
    assert_eq!(load.next(mutator.get(roots[1]).unwrap()), mutator.get(roots[0]));
    let stats = load.loader.stats();
    assert_eq!([stats.raw + stats.careful, stats.iterated + stats.traced], [NODES; 2]);
    stats
}

#[test]
fn batches_and_a_tracer_build_each_object_once() {
    LazyLock::force(&ARCHIVE);
    let traced = check(2, || load(&[Load::finish, |load, mutator| _ = [2, 1].map(|at| load.root(mutator, at))]).traced);
    assert_eq!(traced, [0, 1, 2, 3]);
}

#[test]
fn two_tracers_and_the_batches_take_turns() {
    LazyLock::force(&ARCHIVE);
    let traced = check(1, || {
        load(&[Load::finish, |load, mutator| _ = load.root(mutator, 1), |load, mutator| _ = load.root(mutator, 0)])
            .traced
    });
    assert_eq!(traced, [0, 1, 2]);
}

#[test]
fn a_collection_ends_the_raw_phase_between_any_two_batches() {
    LazyLock::force(&ARCHIVE);
    assert_eq!(check(2, || load(&[Load::finish, |_, mutator| mutator.collect()]).raw), [0, 1, 2, 3]);
}

#[test]
fn a_collection_ends_the_raw_phase_before_or_after_a_trace() {
    LazyLock::force(&ARCHIVE);
    let raw = check(2, || load(&[|load, mutator| _ = load.root(mutator, 1), |_, mutator| mutator.collect()]).raw);
    assert_eq!(raw, [0, 2]);
}
