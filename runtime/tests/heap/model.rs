//! Random operations on a heap and on a plain model of it, which must stay the same graph.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};
use tollgate_runtime::FieldKind::{self, I32, I64, Ref as Strong, U8, WeakRef};
use tollgate_runtime::{ArrayType, Heap, HeapConfig, Local, Mutator, Place, Ref, StructType, collector_names};

use crate::{ENCODINGS, MB, PLAIN, config};

const LOCALS: usize = 8;
const STRUCTS: [&[FieldKind]; 5] =
    [&[], &[Strong, Strong], &[U8, WeakRef, I64, Strong, I32, U8], &[WeakRef], &[I64, Strong, Strong, WeakRef, Strong]];
const ARRAYS: [FieldKind; 4] = [U8, I32, I64, Strong];

#[derive(Clone, Debug)]
enum Op {
    Struct { to: usize, kind: usize },
    Array { to: usize, kind: usize, length: usize },
    String { to: usize, text: u8 },
    Intern { local: usize },
    Store { holder: usize, at: usize, value: usize, exchange: bool },
    Load { to: usize, holder: usize, at: usize },
    Copy { from: usize, to: usize, at: [usize; 3] },
    Clone { to: usize, from: usize },
    Garbage { bytes: usize },
    Collect,
}

fn op() -> impl Strategy<Value = Op> {
    let (local, at) = (|| 0..LOCALS, || 0..1usize << 20);
    let length = prop_oneof![8 => 0..40usize, 3 => 0..2_000usize, 1 => 4_000..40_000usize];
    prop_oneof![
        20 => (local(), 0..STRUCTS.len()).prop_map(|(to, kind)| Op::Struct { to, kind }),
        8 => (local(), 0..ARRAYS.len() + 3, length).prop_map(|(to, kind, length)| Op::Array { to, kind: kind.min(3), length }),
        5 => (local(), 0..4u8).prop_map(|(to, text)| Op::String { to, text }),
        12 => local().prop_map(|local| Op::Intern { local }),
        60 => (local(), at(), local(), any::<bool>()).prop_map(|(holder, at, value, exchange)| Op::Store { holder, at, value, exchange }),
        15 => (local(), local(), at()).prop_map(|(to, holder, at)| Op::Load { to, holder, at }),
        10 => (local(), local(), [at(), at(), at()]).prop_map(|(from, to, at)| Op::Copy { from, to, at }),
        4 => (local(), local()).prop_map(|(to, from)| Op::Clone { to, from }),
        4 => (0..MB).prop_map(|bytes| Op::Garbage { bytes }),
        1 => Just(Op::Collect),
    ]
}

/// An index into the model's objects.
type Id = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Int(i64),
    Strong(Option<Id>),
    Weak(Option<Id>),
}

impl Value {
    fn zero(kind: FieldKind) -> Self {
        match kind {
            Strong => Self::Strong(None),
            WeakRef => Self::Weak(None),
            _ => Self::Int(0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Type {
    Struct(usize),
    Array(usize),
    String(u8),
}

struct Run {
    mutator: Mutator,
    structs: Vec<StructType>,
    arrays: Vec<ArrayType>,
    objects: Vec<(Type, Vec<Value>)>,
    locals: [Option<Id>; LOCALS],
    interned: HashMap<u8, Id>,
}

impl Run {
    fn new(heap: &Heap) -> Self {
        let mutator = heap.attach();
        mutator.resize_locals(LOCALS);
        Self {
            mutator,
            structs: STRUCTS.map(|fields| heap.define_struct(fields).unwrap()).into(),
            arrays: ARRAYS.map(|element| heap.define_array(element).unwrap()).into(),
            objects: Vec::new(),
            locals: [None; LOCALS],
            interned: HashMap::new(),
        }
    }

    fn add(&mut self, to: usize, object: (Type, Vec<Value>)) {
        self.locals[to] = Some(self.objects.len());
        self.objects.push(object);
    }

    /// The object in a local, an index into it, and that place in the heap.
    fn place(&self, holder: usize, at: usize) -> Option<(Id, usize, Place<'_>)> {
        let (id, object) = (self.locals[holder]?, self.mutator.get(Local(holder))?);
        let index = at.checked_rem(self.objects[id].1.len())?;
        let place = match self.objects[id].0 {
            Type::Struct(kind) => object.field(self.structs[kind].field(index)),
            _ => object.element(index).unwrap(),
        };
        Some((id, index, place))
    }

    fn apply(&mut self, op: &Op) -> Option<()> {
        match *op {
            Op::Struct { to, kind } => {
                self.mutator.new_struct(&self.structs[kind]).unwrap().root_in(Local(to));
                self.add(to, (Type::Struct(kind), STRUCTS[kind].iter().map(|&field| Value::zero(field)).collect()));
            }
            Op::Array { to, kind, length } => {
                self.mutator.new_array(self.arrays[kind], length).unwrap().root_in(Local(to));
                self.add(to, (Type::Array(kind), vec![Value::zero(ARRAYS[kind]); length]));
            }
            Op::String { to, text } => {
                self.mutator.new_string(&[text; 11]).unwrap().root_in(Local(to));
                self.add(to, (Type::String(text), vec![]));
            }
            Op::Intern { local } => self.intern(local)?,
            Op::Store { holder, at, value, exchange } => self.store(holder, at, value, exchange)?,
            Op::Load { to, holder, at } => {
                let (id, index, place) = self.place(holder, at)?;
                let (Value::Strong(expected) | Value::Weak(expected)) = self.objects[id].1[index] else { return None };
                let found = place.load_ref(PLAIN);
                if let (Some(target), None) = (expected, found) {
                    assert!(!self.reachable().contains(&target), "a reference to a live object was cleared");
                }
                self.mutator.set(Local(to), found);
                self.locals[to] = found.and(expected);
            }
            Op::Copy { from, to, at } => {
                let ((source, i, _), (target, j, _)) = (self.place(from, at[0])?, self.place(to, at[1])?);
                let kind = self.objects[source].0;
                (matches!(kind, Type::Array(_)) && kind == self.objects[target].0).then_some(())?;
                let count = at[2] % ((self.objects[source].1.len() - i).min(self.objects[target].1.len() - j) + 1);
                self.mutator.copy_array((Local(from), i), (Local(to), j), count).unwrap();
                let values = self.objects[source].1[i..i + count].to_vec();
                self.objects[target].1[j..j + count].copy_from_slice(&values);
            }
            Op::Clone { to, from } => {
                let copy = self.objects[self.locals[from]?].clone();
                self.mutator.clone_object(Local(from)).unwrap().root_in(Local(to));
                self.add(to, copy);
            }
            Op::Garbage { bytes } => {
                (0..8).for_each(|_| _ = self.mutator.new_array(self.arrays[0], bytes / 8).unwrap())
            }
            Op::Collect => self.collect(),
        }
        Some(())
    }

    fn store(&mut self, holder: usize, at: usize, value: usize, exchange: bool) -> Option<()> {
        let ((id, index, place), target) = (self.place(holder, at)?, self.mutator.get(Local(value)));
        let number = (at as i64).wrapping_mul(0x1234_5678_9abc_def1);
        match place.kind() {
            Strong if exchange => _ = place.compare_exchange_ref(place.exchange_ref(None).and(None), target).unwrap(),
            Strong | WeakRef => place.store_ref(target, PLAIN),
            _ => place.store_int(number, PLAIN),
        }
        self.objects[id].1[index] = match place.kind() {
            Strong => Value::Strong(self.locals[value]),
            WeakRef => Value::Weak(self.locals[value]),
            U8 => Value::Int((number as u8).into()),
            I32 => Value::Int((number as i32).into()),
            I64 => Value::Int(number),
        };
        Some(())
    }

    fn intern(&mut self, local: usize) -> Option<()> {
        let (id, string) = (self.locals[local]?, self.mutator.get(Local(local))?);
        let Type::String(text) = self.objects[id].0 else { return None };
        if string.intern() == string {
            let old = self.interned.insert(text, id).filter(|&old| old != id);
            assert!(old.is_none_or(|old| !self.reachable().contains(&old)), "a live canonical string was forgotten");
        } else {
            string.intern().root_in(Local(local));
            self.locals[local] = Some(*self.interned.get(&text).expect("a dead string was still in the table"));
        }
        Some(())
    }

    fn collect(&mut self) {
        self.mutator.collect();
        if self.mutator.heap().config().collector != "none" {
            let live = self.reachable();
            self.interned.retain(|_, id| live.contains(id));
            for value in self.objects.iter_mut().flat_map(|(_, values)| values) {
                if let Value::Weak(target) = value {
                    *target = target.filter(|target| live.contains(target));
                }
            }
        }
        self.compare();
    }

    fn reachable(&self) -> HashSet<Id> {
        let (mut live, mut stack) = (HashSet::new(), Vec::from_iter(self.locals.into_iter().flatten()));
        while let Some(id) = stack.pop() {
            if live.insert(id) {
                let targets = self.objects[id].1.iter();
                stack
                    .extend(targets.filter_map(|value| if let Value::Strong(target) = *value { target } else { None }));
            }
        }
        live
    }

    /// Walks both graphs together, weak edges included.
    fn compare(&self) {
        let live = self.reachable();
        let mut stack: Vec<_> = (0..LOCALS).map(|local| (self.locals[local], self.mutator.get(Local(local)))).collect();
        let (mut seen, mut addresses) = (HashMap::<Id, Ref<'_>>::new(), HashSet::new());
        while let Some((id, object)) = stack.pop() {
            assert_eq!(id.is_some(), object.is_some(), "only one of {id:?} and {object:?} is null");
            let (Some(id), Some(object)) = (id, object) else { continue };
            if let Some(before) = seen.insert(id, object) {
                assert_eq!(before, object, "one object became two");
                continue;
            }
            assert!(addresses.insert(object.word()), "two objects became one");
            let (kind, values) = &self.objects[id];
            match *kind {
                Type::Struct(kind) => assert_eq!(object.type_id(), self.structs[kind].id()),
                Type::Array(kind) => {
                    assert_eq!((object.type_id(), object.length()), (self.arrays[kind].id(), values.len()))
                }
                Type::String(text) => assert_eq!(object.string_bytes(), [text; 11]),
            }
            for (&value, place) in values.iter().zip(object.places()) {
                match value {
                    Value::Int(number) => assert_eq!(place.load_int(PLAIN), number),
                    // One load decides, since a concurrent collector may clear the field between two.
                    Value::Weak(Some(target)) if !live.contains(&target) => {
                        stack.extend(place.load_ref(PLAIN).map(|object| (Some(target), Some(object))));
                    }
                    Value::Strong(target) | Value::Weak(target) => stack.push((target, place.load_ref(PLAIN))),
                }
            }
        }
    }
}

fn agrees_with_the_model(stress: bool) {
    for (seed, (collector, encoding)) in
        collector_names().flat_map(|name| ENCODINGS.map(|refs| (name, refs))).enumerate()
    {
        let (limit, cases) = if collector == "none" { (256 * MB, 2) } else { (12 * MB, 24) };
        let rng_seed = RngSeed::Fixed(seed as u64 * 2 + u64::from(stress));
        let moved = std::cell::Cell::new(0);
        let mut runner = TestRunner::new(contextualize_config(Config {
            cases,
            rng_seed,
            failure_persistence: None,
            ..Config::default()
        }));
        let outcome = runner.run(&prop::collection::vec(op(), 1..800), |ops| {
            let heap = Heap::new(&HeapConfig { stress, ..config(collector, limit, encoding) }).unwrap();
            let mut run = Run::new(&heap);
            for (step, op) in ops.iter().enumerate() {
                run.apply(op);
                if step % 50 == 0 {
                    run.compare();
                }
            }
            run.compare();
            run.collect();
            moved.set(moved.get() + heap.stats().objects_moved);
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("{collector} {encoding:?}: {failure}"));
        assert_eq!(moved.get() > 0, collector != "none");
    }
}

#[test]
fn the_heap_agrees_with_the_model() {
    agrees_with_the_model(false);
}

#[test]
fn the_heap_agrees_with_the_model_under_stress() {
    agrees_with_the_model(true);
}
