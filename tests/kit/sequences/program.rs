//! What is generated: blocks of steps over a few variables of each sort.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tollgate_backends::ir::{Decorators, Kind};

use crate::front_end::{OBJECT_BYTES, PLAIN};

/// How many integer variables there are, and how many reference variables, which are never null.
pub const VARIABLES: usize = 3;
/// How many blocks run before the function returns.
pub const FUEL: i64 = 24;
/// After its fields, an object has this many bytes of plain data. Its two halves are in different alias classes.
pub const DATA_BYTES: i32 = 64;
pub const SIZE: i32 = OBJECT_BYTES + DATA_BYTES;
pub const ROOT_WORDS: usize = DATA_BYTES as usize / 8;
pub const MIX: i64 = 0x2545_f491_4f6c_dd1d;

/// A slot of plain data: number `slot` of its size, or else the one that an integer variable chooses.
#[derive(Clone, Copy, Debug)]
pub enum Data {
    Field {
        object: usize,
        slot: u8,
        has_class: bool,
        has_size: bool,
    },
    Element {
        object: usize,
        index: usize,
    },
    /// A huge offset, and a pointer far the other way that makes up for it.
    Far {
        object: usize,
        slot: u8,
        offset: i32,
    },
    /// At the pointer variable.
    Pointer,
    Root {
        slot: u8,
    },
}

#[derive(Clone, Debug)]
pub enum Step {
    Mix(usize, usize),
    Set(usize, i64),
    Load(usize, Data, Kind, Decorators),
    Store(Data, Kind, usize, Decorators),
    StoreZero(Data, Kind),
    AtomicAdd(usize, Data, Kind),
    Cmpxchg(usize, Data, Kind, usize),
    /// Copies or fills words: the objects or the value, the first indexes, and the count.
    Copy([usize; 2], [u8; 2], u8),
    Fill(usize, usize, u8, u8),
    New(usize),
    Clone(usize, usize),
    /// Stores a reference, or null.
    Link(usize, Option<usize>, Decorators),
    /// Follows a link unless it is null, by `select` or by a branch.
    Follow(usize, usize, Decorators, bool),
    Swap(usize, usize),
    LinkIfSame(usize, usize, usize),
    /// The target, the condition and the two arms.
    Select(usize, usize, [usize; 2]),
    Same(usize, [usize; 2]),
    /// Points at the word that an integer variable chooses.
    Point(usize, usize),
    PointIfOdd(usize, usize),
    /// The word variable becomes a reference if the integer is odd, and else that integer.
    Box(usize, usize),
    Unbox(usize),
    StoreWord(usize),
    LoadWord(usize),
    Poll,
    Call,
    /// A counted loop of up to three turns, or as many as an integer variable's low bits say.
    Repeat(Option<usize>, Vec<Step>),
}

#[derive(Clone, Debug)]
pub struct Block {
    pub steps: Vec<Step>,
    pub test: usize,
    /// Where an odd and an even test go, modulo the number of blocks.
    pub targets: [usize; 2],
}

fn data() -> impl Strategy<Value = Data> {
    let (v, slot) = (|| 0..VARIABLES, || prop_oneof![3 => 0..2u8, 1 => any::<u8>()]);
    let far = select(vec![i32::MIN, -8, i32::MAX - 7]);
    prop_oneof![
        6 => (v(), slot(), any::<bool>(), any::<bool>()).prop_map(|(object, slot, has_class, has_size)| Data::Field { object, slot, has_class, has_size }),
        2 => (v(), v()).prop_map(|(object, index)| Data::Element { object, index }),
        1 => (v(), slot(), far).prop_map(|(object, slot, offset)| Data::Far { object, slot, offset }),
        2 => Just(Data::Pointer),
        1 => slot().prop_map(|slot| Data::Root { slot }),
    ]
}

fn decorators(ordered: Decorators, others: &[Decorators]) -> impl Strategy<Value = Decorators> + use<> {
    let either_way = [
        PLAIN.relaxed(),
        PLAIN.seq_cst(),
        PLAIN.pinned(),
        PLAIN.control_dependent(),
        PLAIN.unsafe_access(),
        PLAIN.mismatched(),
    ];
    prop_oneof![2 => Just(PLAIN), 1 => select([&either_way, others, &[ordered]].concat())]
}

fn step() -> BoxedStrategy<Step> {
    let v = || 0..VARIABLES;
    let integer = || prop_oneof![3 => Just(Kind::I64), 1 => select(vec![Kind::I8, Kind::I16, Kind::I32])];
    let kind = || prop_oneof![4 => integer(), 1 => select(vec![Kind::F32, Kind::F64])];
    let plain_only = [PLAIN.raw(), PLAIN.unaligned()];
    let weakly = [PLAIN.weak(), PLAIN.phantom(), PLAIN.unknown_strength()];
    let simple = prop_oneof![
        3 => (v(), v()).prop_map(|(to, from)| Step::Mix(to, from)),
        1 => (v(), -1..3i64).prop_map(|(to, value)| Step::Set(to, value)),
        8 => (v(), data(), kind(), decorators(PLAIN.acquire(), &plain_only)).prop_map(|(to, at, kind, how)| Step::Load(to, at, kind, how)),
        7 => (data(), kind(), v(), decorators(PLAIN.release(), &plain_only)).prop_map(|(at, kind, from, how)| Step::Store(at, kind, from, how)),
        2 => (data(), integer()).prop_map(|(at, kind)| Step::StoreZero(at, kind)),
        1 => (v(), data(), integer()).prop_map(|(with, at, kind)| Step::AtomicAdd(with, at, kind)),
        1 => (v(), data(), kind(), v()).prop_map(|(expected, at, kind, new)| Step::Cmpxchg(expected, at, kind, new)),
        1 => ([v(), v()], [0..4u8, 0..4u8], 0..5u8).prop_map(|(objects, starts, count)| Step::Copy(objects, starts, count)),
        1 => (v(), v(), 0..4u8, 0..5u8).prop_map(|(object, value, start, count)| Step::Fill(object, value, start, count)),
        4 => v().prop_map(Step::New),
        1 => (v(), v()).prop_map(|(to, from)| Step::Clone(to, from)),
        6 => (v(), proptest::option::weighted(0.8, v()), decorators(PLAIN.release(), &[weakly[0], PLAIN.uninitialised()]))
            .prop_map(|(holder, next, how)| Step::Link(holder, next, how)),
        4 => (v(), v(), decorators(PLAIN.acquire(), &weakly), any::<bool>()).prop_map(|(to, from, how, branches)| Step::Follow(to, from, how, branches)),
        1 => (v(), v()).prop_map(|(holder, with)| Step::Swap(holder, with)),
        1 => (v(), v(), v()).prop_map(|(holder, expected, new)| Step::LinkIfSame(holder, expected, new)),
        2 => (v(), v(), [v(), v()]).prop_map(|(to, test, arms)| Step::Select(to, test, arms)),
        1 => (v(), [v(), v()]).prop_map(|(to, objects)| Step::Same(to, objects)),
        1 => (v(), v()).prop_map(|(object, index)| Step::Point(object, index)),
        1 => (v(), v()).prop_map(|(object, test)| Step::PointIfOdd(object, test)),
        1 => (v(), v()).prop_map(|(object, integer)| Step::Box(object, integer)),
        1 => v().prop_map(Step::Unbox),
        1 => v().prop_map(Step::StoreWord),
        1 => v().prop_map(Step::LoadWord),
        1 => Just(Step::Poll),
        1 => Just(Step::Call),
    ];
    simple
        .prop_recursive(2, 12, 4, move |inner| {
            (proptest::option::of(v()), vec(inner, 0..5)).prop_map(|(turns, steps)| Step::Repeat(turns, steps))
        })
        .boxed()
}

pub fn program() -> impl Strategy<Value = Vec<Block>> {
    let block = (vec(step(), 0..8), 0..VARIABLES, [0..6usize, 0..6usize]);
    vec(block.prop_map(|(steps, test, targets)| Block { steps, test, targets }), 1..6)
}

pub fn bytes(kind: Kind) -> i32 {
    kind.value_type().bytes() as i32
}

/// Where slot number `slot` of `kind` is within the data.
pub fn offset(slot: u64, kind: Kind) -> i32 {
    (slot % (DATA_BYTES / bytes(kind)) as u64) as i32 * bytes(kind)
}
