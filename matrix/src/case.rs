//! The table: which accesses are compiled, and what each is run on.

use tollgate_backends::ir::{AliasClass, Decorators, Kind, Location};

use self::Operation::*;
use crate::front_end::{NAN_BOXING, PLAIN};

/// An operation of the kit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// `load_at`.
    Load,
    /// `store_at`.
    Store,
    /// A store of the constant null, which the compiler can see.
    StoreNull,
    /// `atomic_cmpxchg_val_at`.
    CmpxchgVal,
    /// `atomic_cmpxchg_bool_at`.
    CmpxchgBool,
    /// `atomic_xchg_at`.
    Xchg,
    /// `atomic_add_at`.
    Add,
    /// `array_copy`, within one array.
    Copy,
    /// `array_fill`.
    Fill,
    /// `clone`, of one field or of a run of elements.
    Clone,
}

/// One function to compile.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// What it does.
    pub operation: Operation,
    /// What its slots hold.
    pub kind: Kind,
    /// Where they are.
    pub location: Location,
    /// Its decorators.
    pub how: Decorators,
}

/// One run of it. The holder has the slots of `before`, and the access goes to `count` of them from `index` on.
#[derive(Clone, Debug)]
pub struct Input {
    pub before: Vec<u64>,
    pub index: usize,
    pub count: usize,
    /// Where a copy reads.
    pub from: usize,
    pub expected: u64,
    pub new: u64,
}

const ALL: &[Operation] = &[Load, Store, StoreNull, CmpxchgVal, CmpxchgBool, Xchg, Add, Copy, Fill, Clone];
const ORDERED: &[Operation] = &[Load, Store, CmpxchgVal, CmpxchgBool, Xchg, Add, Copy, Fill];
const SINGLE: &[Operation] = &[Load, Store, StoreNull, Clone];
const ANY: &[Kind] = &[Kind::I8, Kind::I16, Kind::I32, Kind::I64, Kind::F32, Kind::F64, Kind::Ref, Kind::MaybeRef];
const NUMBERS: &[Kind] = ANY.split_at(6).0;
const INTEGERS: &[Kind] = ANY.split_at(4).0;
const REFERENCES: &[Kind] = ANY.split_at(6).1;

/// Each decorator, with the operations and the kinds for which it means something.
const TABLE: &[(Decorators, &[Operation], &[Kind])] = &[
    (PLAIN, ALL, ANY),
    (PLAIN.relaxed(), &[Load, Store], ANY),
    (PLAIN.acquire(), &[Load], ANY),
    (PLAIN.release(), &[Store], ANY),
    (PLAIN.seq_cst(), ORDERED, ANY),
    (PLAIN.weak(), SINGLE, REFERENCES),
    (PLAIN.weak().seq_cst(), &[Load, Store], REFERENCES),
    (PLAIN.phantom(), SINGLE, REFERENCES),
    (PLAIN.unknown_strength(), SINGLE, REFERENCES),
    (PLAIN.no_keep_alive(), &[Load], REFERENCES),
    (PLAIN.weak().no_keep_alive(), &[Load], REFERENCES),
    (PLAIN.phantom().no_keep_alive(), &[Load], REFERENCES),
    (PLAIN.raw(), ORDERED, REFERENCES),
    (PLAIN.weak().raw(), &[Load], REFERENCES),
    (PLAIN.not_null(), &[Load, Store, CmpxchgVal, CmpxchgBool, Xchg, Fill], &[Kind::Ref]),
    (PLAIN.uninitialised(), &[Store, Copy, Fill], ANY),
    (PLAIN.weak_exchange(), &[CmpxchgVal, CmpxchgBool], ANY),
    (PLAIN.unaligned(), &[Load, Store], NUMBERS),
    (PLAIN.mismatched(), &[Load, Store], ANY),
    (PLAIN.in_class(AliasClass(1)), &[Load, Store], REFERENCES),
    (PLAIN.control_dependent(), &[Load], ANY),
    (PLAIN.pinned(), &[Load], ANY),
    (PLAIN.immutable(), &[Load], ANY),
    (PLAIN.unsafe_access(), &[Load, Store], ANY),
];

/// A run of more bytes than this is cut into chunks.
const CHUNK_BYTES: usize = 64 << 10;

impl Case {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let cases = TABLE.iter().flat_map(|&(how, operations, kinds)| {
            let pairs = operations.iter().flat_map(move |&operation| kinds.iter().map(move |&kind| (operation, kind)));
            pairs.flat_map(move |(operation, kind)| {
                [Location::Field, Location::Element, Location::Root].map(|location| Self {
                    operation,
                    kind,
                    location,
                    how,
                })
            })
        });
        cases.filter(Self::is_possible)
    }

    fn is_possible(&self) -> bool {
        let is_strong = self.how.strength == PLAIN.strength;
        let has_holder = self.location != Location::Root;
        (has_holder || self.how != PLAIN.unknown_strength())
            && match self.operation {
                Add => INTEGERS.contains(&self.kind),
                StoreNull => self.kind == Kind::Ref,
                Copy | Fill => self.location == Location::Element,
                Clone => has_holder && (is_strong || self.location == Location::Field),
                _ => true,
            }
    }

    /// Whether it moves references or maybe-references.
    pub fn is_reference(&self) -> bool {
        REFERENCES.contains(&self.kind)
    }

    /// Whether it goes to a run of elements.
    pub fn is_range(&self) -> bool {
        matches!(self.operation, Copy | Fill) || (self.operation == Clone && self.location == Location::Element)
    }

    /// The values to try. They have their top bits set, which a wrong extension would spread or lose.
    fn values(&self, objects: [u64; 2]) -> Vec<u64> {
        match self.kind {
            Kind::Ref => vec![objects[0], objects[1], 0],
            Kind::MaybeRef => {
                let boxed = |address| NAN_BOXING.pattern | address;
                vec![boxed(objects[0]), boxed(objects[1]), boxed(0), 1.5f64.to_bits() | objects[0]]
            }
            number => [0xf1e2_d3c4_b5a6_9788, 0xffff_8081_8283_8485]
                .map(|bits| bits >> (64 - number.value_type().bits()))
                .into(),
        }
    }

    pub(crate) fn inputs(&self, objects: [u64; 2], slot_bytes: usize) -> Vec<Input> {
        let values = self.values(objects);
        let slots = |count: usize, first: usize| values.iter().copied().cycle().skip(first).take(count).collect();
        let input = |before, index, count, from| Input { before, index, count, from, expected: 0, new: 0 };
        let mut inputs = Vec::new();
        if self.is_range() {
            // Nothing, one slot, and several cards' worth that overlap in each direction.
            let mut shapes = vec![(1, 0, 0), (1, 1, 2), (2, 150, 1), (1, 150, 2)];
            if self.how == PLAIN && self.operation != Clone && self.is_reference() {
                shapes.push((2, CHUNK_BYTES / slot_bytes + 5, 1));
            }
            for (turn, (index, count, from)) in shapes.into_iter().enumerate() {
                let index = if self.operation == Clone { 0 } else { index };
                inputs.push(Input {
                    new: values[turn % values.len()],
                    ..input(slots(count + 3, turn), index, count, from)
                });
            }
        } else {
            for (first, &new) in (0..values.len()).flat_map(|first| values.iter().map(move |new| (first, new))) {
                let input = Input { new, ..input(slots(3, first), 1, 1, 1) };
                if matches!(self.operation, CmpxchgVal | CmpxchgBool) {
                    inputs.push(Input { expected: input.before[0], ..input.clone() });
                }
                inputs.push(Input { expected: input.before[1], ..input });
            }
        }
        inputs.retain(|input| !self.how.not_null || self.has_no_null(input));
        inputs
    }

    /// A store that is not null may still overwrite a null.
    fn has_no_null(&self, input: &Input) -> bool {
        input.new != 0
            && (matches!(self.operation, Store | Fill) || (input.before[input.index] != 0 && input.expected != 0))
    }
}
