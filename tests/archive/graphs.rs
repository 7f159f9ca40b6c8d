//! Random graphs loaded into the real collectors, by several threads, while another collects.
//!
//! A dump depends on the graph alone. So a loaded graph is the dumped one just if it dumps to the same bytes.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tollgate_runtime::archive::{Archive, ArchiveLoader, ArchiveTypes, Options, Reference, RootType, Schema, Value};
use tollgate_runtime::{
    ArrayType, Decorators, FieldKind, Heap, HeapConfig, Local, Mutator, RefWidth, StructType, collector_names,
};

const ROOTS: usize = 8;
const PLAIN: Decorators = Decorators::PLAIN;

struct World {
    heap: Heap,
    node: StructType,
    list: ArrayType,
}

/// A node's three targets, the length of its list, and whether its name is interned.
type Node = ([Index; 3], usize, bool);

impl World {
    fn new(config: HeapConfig) -> Self {
        use FieldKind::{I64, Ref, WeakRef};
        let heap = Heap::new(&HeapConfig { limit: 32 << 20, ..config }).unwrap();
        let (node, list) =
            (heap.define_struct(&[Ref, WeakRef, Ref, Ref, I64]).unwrap(), heap.define_array(Ref).unwrap());
        Self { heap, node, list }
    }

    fn types(&self) -> ArchiveTypes {
        let mut types = ArchiveTypes::new(&self.heap);
        types.add(self.node.id(), "Node", ["Node", "Node", "List", ArchiveTypes::STRING].map(String::from));
        types.add(self.list.id(), "List", ["Node".into()]);
        types
    }

    /// Leaves the nodes in the mutator's locals.
    fn build(&self, mutator: &mut Mutator, nodes: &[Node]) {
        nodes.iter().for_each(|_| _ = mutator.new_struct(&self.node).unwrap().root());
        for (index, (targets, length, is_interned)) in nodes.iter().enumerate() {
            mutator.new_array(self.list, *length).unwrap().root();
            mutator.new_string(name(index).as_bytes()).unwrap().root();
            let (string, list) = (mutator.pop().unwrap(), mutator.pop().unwrap());
            let target = |which: usize, step: usize| {
                mutator.get(Local((targets[which].index(nodes.len()) + step) % nodes.len()))
            };
            (0..*length)
                .step_by(1 + length / 50)
                .for_each(|at| list.element(at).unwrap().store_ref(target(2, at), PLAIN));
            let field = |field| mutator.get(Local(index)).unwrap().field(self.node.field(field));
            let values =
                [target(0, 0), target(1, 0), Some(list), Some(if *is_interned { string.intern() } else { string })];
            values.into_iter().enumerate().for_each(|(at, value)| field(at).store_ref(value, PLAIN));
            field(4).store_int(index as i64, PLAIN);
        }
    }

    /// The archive whose roots are the first locals.
    fn dump(&self, mutator: &Mutator) -> Vec<u8> {
        let roots: Vec<_> = (0..ROOTS).map(|root| Value::Reference(mutator.get(Local(root)))).collect();
        self.types().dump(mutator, &schema(), &roots).unwrap()
    }
}

fn name(index: usize) -> String {
    format!("node {index}")
}

fn schema() -> Schema {
    let root = |index| RootType { name: name(index), reference: Some(Reference::to("Node")) };
    Schema { fingerprint: [0; 32], roots: (0..ROOTS).map(root).collect() }
}

fn load(world: &World, archive: &[u8], requests: &[Vec<usize>], raw_batches: usize) -> Vec<u8> {
    let (heap, mutator) = (&world.heap, &mut world.heap.attach());
    let options = Options { threads: NonZeroUsize::new(2).unwrap(), batch_bytes: 1 };
    let loader = ArchiveLoader::new(mutator, Archive::from_bytes(archive).unwrap(), world.types(), &schema(), options);
    let (loader, is_done) = (loader.unwrap(), AtomicBool::new(false));
    // These are young, and win over their archived twins.
    (0..40).for_each(|index| _ = mutator.new_string(name(3 * index).as_bytes()).unwrap().intern().root());
    (0..raw_batches).for_each(|_| _ = loader.load_batch(mutator).unwrap());
    let ask = |roots: &[usize]| roots.iter().for_each(|&root| assert!(loader.root(&mut heap.attach(), root).is_ok()));
    let churn = || {
        let mutator = &mut heap.attach();
        for turn in (0..200).take_while(|_| !is_done.load(Relaxed)) {
            (0..8).for_each(|_| _ = mutator.new_array(world.list, 2000));
            if turn % 16 == 0 { mutator.collect() } else { mutator.blocking(thread::yield_now) }
        }
    };
    mutator.blocking(|| {
        thread::scope(|scope| {
            scope.spawn(churn);
            requests.iter().for_each(|roots| _ = scope.spawn(|| ask(roots)));
            loader.finish(&mut heap.attach()).unwrap();
            is_done.store(true, Relaxed);
        });
    });
    // Enough garbage for a young collection, which needs every card.
    (0..300).for_each(|_| _ = mutator.new_array(world.list, 2000).unwrap());
    mutator.collect();
    mutator.resize_locals(0);
    for root in 0..ROOTS {
        let Some(Value::Reference(Some(node))) = loader.root(mutator, root).unwrap() else { panic!("it holds a node") };
        node.root();
    }
    world.dump(mutator)
}

fn nodes() -> impl Strategy<Value = Vec<Node>> {
    let length = prop_oneof![300 => Just(0), 100 => 0..3usize, 1 => 3000..30_000usize];
    prop::collection::vec((any::<[Index; 3]>(), length, any::<bool>()), ROOTS..3000)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(4), failure_persistence: None, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn a_loaded_graph_dumps_to_the_same_bytes(
        nodes in nodes(),
        requests in prop::collection::vec(prop::collection::vec(0..ROOTS, 1..4), 0..3),
        raw_batches in prop_oneof![Just(0), 0..ROOTS],
        refs in prop::sample::select(&[RefWidth::Bits32, RefWidth::Bits64][..]),
        lowest_address in prop::sample::select(&[0usize, 4 << 30, 64 << 30][..]),
    ) {
        let source = World::new(HeapConfig { collector: "none".into(), ..HeapConfig::default() });
        let mutator = &mut source.heap.attach();
        source.build(mutator, &nodes);
        let archive = source.dump(mutator);
        for collector in crate::property::chosen_sets(collector_names()).into_iter().map(String::from) {
            let world = World::new(HeapConfig { collector, refs, lowest_address, verify: true, ..HeapConfig::default() });
            assert!(load(&world, &archive, &requests, raw_batches) == archive, "{:?}", world.heap);
        }
    }
}
