//! Object graphs as plain data: what is dumped, and what a loaded heap is compared with.

use std::collections::{BTreeSet, HashMap};

use proptest::prelude::*;
use proptest::sample::Index;
use tollgate_heap_loader::backends::host::ObjectRef;
use tollgate_heap_loader::{Loader, Reference, RootType, Schema, Shape, Source, Type, Value};

use crate::heap::{TestHeap, Thread};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Node,
    List,
    Boxed,
    Bytes,
    String,
    Text,
    /// An array of references to anything.
    Bag,
    /// An array whose elements take no bytes. Here each is a zero.
    Units,
}

impl Kind {
    pub const ALL: [Self; 8] =
        [Self::Node, Self::List, Self::Boxed, Self::Bytes, Self::String, Self::Text, Self::Bag, Self::Units];

    pub fn describe(self) -> Type {
        let to = |kind: Self| Reference::to(format!("{kind:?}"));
        let fields = |plain_bytes, strong, weak| Shape::Struct { plain_bytes, strong, weak };
        let shape = match self {
            Self::Node => fields(7, vec![to(Self::Node), to(Self::String), to(Self::List)], vec![to(Self::Node)]),
            Self::List => Shape::References(to(Self::Node)),
            Self::Bag => Shape::References(Reference::ANY),
            Self::Units => Shape::Plain(0),
            Self::Boxed => fields(0, vec![Reference::ANY], vec![]),
            Self::Bytes | Self::Text => Shape::Plain(1),
            Self::String => fields(0, vec![Reference { nullable: false, ..to(Self::Text) }], vec![]),
        };
        Type { name: format!("{self:?}"), shape, is_string: self == Self::String }
    }

    pub fn is_weak(self, index: usize) -> bool {
        self == Self::Node && index == 3
    }

    /// What reference `index` must lead to, if not to anything.
    pub fn target(self, index: usize) -> Option<Self> {
        match self {
            Self::Node => Some([Self::Node, Self::String, Self::List, Self::Node][index]),
            Self::List => Some(Self::Node),
            Self::String => Some(Self::Text),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: Kind,
    pub plain: Vec<u8>,
    pub references: Vec<Option<usize>>,
    pub is_interned: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub objects: Vec<Object>,
    pub roots: Vec<Value<usize>>,
}

impl Graph {
    pub fn add(&mut self, kind: Kind, plain: &[u8], references: &[Option<usize>]) -> usize {
        self.objects.push(Object { kind, plain: plain.into(), references: references.into(), is_interned: false });
        self.objects.len() - 1
    }

    pub fn add_string(&mut self, text: &[u8], is_interned: bool) -> usize {
        let text = self.add(Kind::Text, text, &[]);
        let string = self.add(Kind::String, &[], &[Some(text)]);
        self.objects[string].is_interned = is_interned;
        string
    }

    /// Adds a root that holds a list of `length` nodes, the last of which leads to `tail`. Gives the first.
    pub fn add_chain(&mut self, length: u8, tail: Option<usize>) -> usize {
        let link = |next, value| Some(self.add(Kind::Node, &[value; 7], &[next, None, None, None]));
        let head = (0..length).fold(tail, link);
        self.roots.push(Value::Reference(head));
        head.unwrap()
    }

    pub fn schema(&self) -> Schema {
        let root = |(index, value): (usize, &Value<usize>)| RootType {
            name: format!("root {index}"),
            reference: matches!(value, Value::Reference(_)).then_some(Reference::ANY),
        };
        Schema { fingerprint: [7; 32], roots: self.roots.iter().enumerate().map(root).collect() }
    }

    pub fn dump(&self) -> Vec<u8> {
        tollgate_heap_loader::dump(self, &self.schema(), &self.roots).unwrap()
    }

    /// What some roots reach, through strong references and through weak ones to any of `kept`.
    pub fn reached(&self, roots: &[Value<usize>], kept: &BTreeSet<usize>) -> BTreeSet<usize> {
        let objects = roots.iter().filter_map(|root| if let Value::Reference(object) = *root { object } else { None });
        let (mut pending, mut seen) = (objects.collect::<Vec<_>>(), BTreeSet::new());
        while let Some(object) = pending.pop() {
            if seen.insert(object) {
                pending.extend(self.dumped_references(object, kept).flatten());
            }
        }
        seen
    }

    /// The objects that a dump keeps.
    pub fn kept(&self) -> BTreeSet<usize> {
        self.reached(&self.roots, &BTreeSet::new())
    }

    pub fn dumped_references(&self, object: usize, kept: &BTreeSet<usize>) -> impl Iterator<Item = Option<usize>> {
        let Object { kind, references, .. } = &self.objects[object];
        let targets = references.iter().enumerate();
        targets.map(|(index, target)| target.filter(|target| !kind.is_weak(index) || kept.contains(target)))
    }

    /// Panics unless what these roots reach in the heap is this graph, object for object.
    pub fn assert_loaded(&self, heap: &TestHeap, loader: &Loader<TestHeap>, thread: &mut Thread, roots: &[usize]) {
        self.copies(heap, loader, thread, roots);
    }

    /// The same, and gives where each object is.
    pub fn copies(
        &self,
        heap: &TestHeap,
        loader: &Loader<TestHeap>,
        thread: &mut Thread,
        roots: &[usize],
    ) -> HashMap<usize, ObjectRef> {
        // Once every root is ready, asking again moves nothing.
        roots.iter().for_each(|&root| _ = loader.root(thread, root).unwrap());
        let mut pending = Vec::new();
        for &root in roots {
            match (self.roots[root], loader.root(thread, root).unwrap().unwrap()) {
                (Value::Scalar(dumped), Value::Scalar(loaded)) => assert_eq!(dumped, loaded),
                (Value::Reference(dumped), Value::Reference(loaded)) => pending.push((dumped, loaded)),
                other => panic!("root {root} has changed its kind: {other:?}"),
            }
        }
        let (kept, mut copies, mut originals) = (self.kept(), HashMap::<usize, ObjectRef>::new(), HashMap::new());
        while let Some((dumped, loaded)) = pending.pop() {
            assert_eq!(dumped.is_some(), loaded.is_some());
            let (Some(dumped), Some(loaded)) = (dumped, loaded) else { continue };
            assert_eq!(*originals.entry(loaded).or_insert(dumped), dumped, "two objects have become one");
            if let Some(earlier) = copies.insert(dumped, loaded) {
                assert_eq!(earlier, loaded, "a shared object was built twice");
                continue;
            }
            let (object, (kind, plain, references)) = (&self.objects[dumped], heap.read(loaded));
            assert_eq!((kind, &plain, references.len()), (object.kind, &object.plain, object.references.len()));
            assert_eq!(heap.is_canonical(loaded), object.is_interned);
            pending.extend(self.dumped_references(dumped, &kept).zip(references));
        }
        copies
    }
}

impl Source for Graph {
    type Object = usize;
    type TypeId = Kind;

    fn type_of(&self, object: usize) -> Kind {
        self.objects[object].kind
    }

    fn describe(&self, kind: Kind) -> Type {
        kind.describe()
    }

    fn length(&self, array: usize) -> u32 {
        (self.objects[array].plain.len() + self.objects[array].references.len()) as u32
    }

    fn read_plain(&self, object: usize, bytes: &mut [u8]) {
        if self.objects[object].kind != Kind::Units {
            bytes.copy_from_slice(&self.objects[object].plain);
        }
    }

    fn reference(&self, object: usize, index: usize) -> Option<usize> {
        self.objects[object].references[index]
    }

    fn is_interned(&self, string: usize) -> bool {
        self.objects[string].is_interned
    }
}

/// Graphs with sharing, cycles, garbage, weak fields, strings and long arrays, under roots of every sort.
pub fn graphs(most_objects: usize) -> impl Strategy<Value = Graph> {
    let length = prop_oneof![60 => 0..6usize, 6 => 0..90usize, 1 => 1000..5000usize];
    let object = (0..9usize, length, any::<u8>(), any::<[Option<Index>; 4]>(), any::<[Index; 4]>());
    let root = prop_oneof![1 => any::<u64>().prop_map(Value::Scalar), 1 => Just(Value::Reference(None)),
        8 => any::<Index>().prop_map(|index| Value::Reference(Some(index)))];
    let parts = (prop::collection::vec(object, 1..most_objects), prop::collection::vec(root, 0..12));
    parts.prop_map(|(objects, roots)| {
        let mut graph = Graph::default();
        let mut ids = Vec::new();
        for (number, &(kind, length, fill, ..)) in objects.iter().enumerate() {
            let bytes: Vec<u8> = (0..length.max(7)).map(|at| fill.wrapping_add(at as u8)).collect();
            ids.push(match kind {
                0 => graph.add(Kind::List, &[], &vec![None; length]),
                1 => graph.add(Kind::Boxed, &[], &[None]),
                2 => graph.add(Kind::Bytes, &bytes[..length], &[]),
                3 | 4 => graph.add_string(&[&number.to_le_bytes(), &bytes[..length]].concat(), fill % 4 != 0),
                _ => graph.add(Kind::Node, &bytes[..7], &[None; 4]),
            });
        }
        let of_kind = |kind: Option<Kind>| -> Vec<usize> {
            ids.iter().copied().filter(|&id| kind.is_none_or(|kind| graph.objects[id].kind == kind)).collect()
        };
        let kinds = [None, Some(Kind::Node), Some(Kind::String), Some(Kind::List)];
        let candidates: HashMap<_, _> = kinds.into_iter().map(|kind| (kind, of_kind(kind))).collect();
        for (&id, (.., first, second)) in ids.iter().zip(&objects) {
            let Object { kind, references, .. } = &mut graph.objects[id];
            for (index, slot) in references.iter_mut().enumerate().filter(|_| *kind != Kind::String) {
                let (choices, is_null) =
                    (&candidates[&kind.target(index)], first[index % 4].is_none() && index % 2 == 0);
                let chosen = (!choices.is_empty() && !is_null).then(|| second[index % 4].index(choices.len()) + index);
                *slot = chosen.map(|chosen| choices[chosen % choices.len()]);
            }
        }
        let root = |root: Value<Index>| match root {
            Value::Scalar(bits) => Value::Scalar(bits),
            Value::Reference(index) => Value::Reference(index.map(|index| *index.get(&ids))),
        };
        Graph { roots: roots.into_iter().map(root).collect(), ..graph }
    })
}
