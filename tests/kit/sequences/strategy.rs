//! Generates programs whose decorators are all legal, and all true of their slots.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use tollgate_backends::ir::{AliasClass, Decorators, Kind, Motion, Ordering, Strength};

use super::loops::{advance, mark, on_a_ring, store};
use super::program::{Answer, BIASES, Block, Data, Guard, Link, Number, Route, Step, Turns, VARIABLES};
use crate::front_end::PLAIN;

/// One variable is favoured, so that accesses often meet.
fn v() -> impl Strategy<Value = usize> + Clone {
    select(&[0, 0, 1, 2][..])
}

fn route() -> impl Strategy<Value = Route> {
    prop_oneof![
        8 => any::<bool>().prop_map(|has_size| Route::Direct { has_size }),
        1 => select(&[i32::MIN, -8, i32::MAX - 7, i32::MAX][..]).prop_map(Route::Far),
        1 => select(&[-5, 1 << 28, -1 << 31, 1 << 40, i64::MIN][..]).prop_map(Route::Biased),
        1 => Just(Route::Folded),
        1 => Just(Route::Parameter),
    ]
}

fn number(below: u8) -> impl Strategy<Value = Number> {
    (0..below, option::of(v())).prop_map(|(constant, bit)| Number(constant, bit))
}

fn data() -> impl Strategy<Value = Data> {
    let slot = || prop_oneof![3 => 0..2u8, 1 => any::<u8>()];
    prop_oneof![
        7 => (v(), slot(), route()).prop_map(|(object, slot, route)| Data::Field { object, slot, route }),
        2 => (v(), v(), route()).prop_map(|(object, index, route)| Data::Element { object, index, route }),
        2 => Just(Data::Pointer),
        1 => slot().prop_map(|slot| Data::Root { slot }),
    ]
}

fn strong_link() -> impl Strategy<Value = Link> {
    prop_oneof![
        6 => (v(), route()).prop_map(|(object, route)| Link::Next(object, route)),
        4 => (v(), number(3), route()).prop_map(|(object, index, route)| Link::Element(object, index, route)),
        1 => v().prop_map(Link::Current),
        1 => Just(Link::Pointer),
        1 => Just(Link::Root),
    ]
}

/// Any ordering, motion and aliasing together. `one_way` is the ordering that suits the operation.
fn decorators(one_way: Ordering) -> impl Strategy<Value = Decorators> {
    let ordering =
        prop_oneof![5 => Just(Ordering::Unordered), 1 => select(vec![Ordering::Relaxed, one_way, Ordering::SeqCst])];
    let motion = prop_oneof![5 => Just(Motion::Ordinary), 1 => select(&[Motion::ControlDependent, Motion::Pinned, Motion::Unsafe][..])];
    let aliasing =
        prop_oneof![4 => Just(PLAIN), 4 => Just(PLAIN.in_class(AliasClass(0))), 1 => Just(PLAIN.mismatched())];
    (aliasing, ordering, motion).prop_map(|(mut how, ordering, motion)| {
        (how.ordering, how.motion) = (ordering, motion);
        how
    })
}

fn data_decorators(one_way: Ordering) -> impl Strategy<Value = Decorators> {
    prop_oneof![8 => decorators(one_way), 1 => Just(PLAIN.raw()), 1 => Just(PLAIN.unaligned())]
}

/// A slot that may be written, and decorators of a strength that it has.
fn mutable_link(one_way: Ordering) -> impl Strategy<Value = (Link, Decorators)> {
    let weak = || (v(), route()).prop_map(|(object, route)| Link::Weak(object, route));
    let next = (v(), route()).prop_map(|(object, route)| Link::Next(object, route));
    let slot = prop_oneof![
        12 => (strong_link(), Just(Strength::Strong)),
        3 => (prop_oneof![3 => weak(), 1 => Just(Link::WeakRoot)], select(&[Strength::Weak, Strength::Phantom][..])),
        1 => (prop_oneof![weak(), next], Just(Strength::Unknown)),
    ];
    (slot, decorators(one_way)).prop_map(|((link, strength), mut how)| {
        how.strength = strength;
        (link, how)
    })
}

fn data_step() -> impl Strategy<Value = Step> {
    let integer = || prop_oneof![3 => Just(Kind::I64), 1 => select(vec![Kind::I8, Kind::I16, Kind::I32])];
    let kind = || prop_oneof![4 => integer(), 1 => select(vec![Kind::F32, Kind::F64])];
    prop_oneof![
        3 => (v(), v()).prop_map(|(to, from)| Step::Mix(to, from)),
        1 => (v(), -1..3i64).prop_map(|(to, value)| Step::Set(to, value)),
        8 => (v(), data(), kind(), data_decorators(Ordering::Acquire)).prop_map(|(to, at, kind, how)| Step::Load(to, at, kind, how)),
        7 => (data(), kind(), v(), data_decorators(Ordering::Release)).prop_map(|(at, kind, from, how)| Step::Store(at, kind, from, how)),
        2 => (data(), integer()).prop_map(|(at, kind)| Step::StoreZero(at, kind)),
        1 => (v(), data(), integer()).prop_map(|(with, at, kind)| Step::AtomicAdd(with, at, kind)),
        1 => (v(), data(), kind(), v()).prop_map(|(expected, at, kind, new)| Step::Cmpxchg(expected, at, kind, new)),
        1 => ([v(), v()], [0..4u8, 0..4u8], 0..5u8).prop_map(|(objects, starts, count)| Step::Copy(objects, starts, count)),
        1 => (v(), v(), 0..4u8, 0..5u8).prop_map(|(object, value, start, count)| Step::Fill(object, value, start, count)),
        1 => (v(), v()).prop_map(|(object, index)| Step::Point(object, index)),
        1 => (v(), v()).prop_map(|(object, test)| Step::PointIfOdd(object, test)),
    ]
}

fn link_step() -> impl Strategy<Value = Step> {
    let nullable = || option::weighted(0.8, v());
    let readable = prop_oneof![
        12 => mutable_link(Ordering::Acquire),
        1 => (v(), route()).prop_map(|(object, route)| (Link::Owner(object, route), PLAIN.immutable())),
        // A strong root is good under every set.
        1 => Just((Link::Root, PLAIN.raw())),
    ];
    let guard = select(&[Guard::Select, Guard::Branch, Guard::Select, Guard::Branch, Guard::Reread][..]);
    let exchange =
        select(vec![(PLAIN, Answer::Flag), (PLAIN, Answer::OldValue), (PLAIN.weak_exchange(), Answer::Flag)]);
    prop_oneof![
        10 => (mutable_link(Ordering::Release), nullable(), any::<bool>()).prop_map(|((link, how), value, says_so)| {
            Step::Link(link, value, if says_so && value.is_some() { how.not_null() } else { how })
        }),
        8 => (v(), readable, guard).prop_map(|(to, (link, how), guard)| {
            let is_clearable = how.strength != Strength::Strong;
            Step::Follow(to, link, how, if is_clearable && matches!(guard, Guard::Reread) { Guard::Branch } else { guard })
        }),
        2 => (mutable_link(Ordering::Acquire), v()).prop_map(|((link, how), other)| Step::Peek(link, other, how.no_keep_alive())),
        2 => (strong_link(), v()).prop_map(|(link, with)| Step::Swap(link, with)),
        2 => (strong_link(), option::of(v()), v(), exchange)
            .prop_map(|(link, expected, new, (how, answer))| Step::LinkIfSame(link, expected, new, how, answer)),
        1 => ([v(), v()], [0..2u8, 0..2u8], number(3), route()).prop_map(|(objects, starts, count, route)| Step::CopyLinks(objects, starts, count, route)),
        1 => (v(), nullable(), 0..2u8, number(3), route()).prop_map(|(object, value, start, count, route)| Step::FillLinks(object, value, start, count, route)),
        1 => v().prop_map(Step::PointAtLink),
    ]
}

fn object_step() -> impl Strategy<Value = Step> {
    // Only a holder that is still fresh can do without its barriers.
    let construction =
        select(vec![(true, PLAIN.uninitialised()), (false, PLAIN.uninitialised()), (false, PLAIN.raw())]);
    prop_oneof![
        3 => v().prop_map(Step::New),
        3 => (v(), v(), construction).prop_map(|(to, with, (polls, how))| Step::Construct { to, with, polls, how }),
        1 => (v(), v()).prop_map(|(to, from)| Step::Clone(to, from)),
        1 => (v(), v()).prop_map(|(to, from)| Step::CloneElements(to, from)),
        3 => (v(), v(), [v(), v()]).prop_map(|(to, test, arms)| Step::Select(to, test, arms)),
        1 => (v(), [v(), v()]).prop_map(|(to, objects)| Step::Same(to, objects)),
        2 => (v(), v()).prop_map(|(object, integer)| Step::Box(object, integer)),
        1 => v().prop_map(Step::Unbox),
        2 => (v(), route(), decorators(Ordering::Release)).prop_map(|(holder, route, how)| Step::StoreWord(holder, route, how)),
        1 => (v(), route(), decorators(Ordering::Acquire)).prop_map(|(holder, route, how)| Step::LoadWord(holder, route, how)),
        1 => (v(), route()).prop_map(|(holder, route)| Step::SwapWord(holder, route)),
        1 => prop_oneof![v().prop_map(Step::KeepAlive), Just(Step::Publish)],
        1 => Just(Step::Poll),
        1 => Just(Step::Call),
    ]
}

/// A tight loop that hands references down and stores them. No link that it follows is null.
fn tight_loop() -> impl Strategy<Value = Step> {
    let pair = || (0..VARIABLES, 0..VARIABLES);
    let simple = prop_oneof![
        6 => pair().prop_map(|(to, from)| Step::Move(to, from)),
        5 => pair().prop_map(|(to, from)| advance(to, from)),
        3 => pair().prop_map(|(holder, value)| mark(holder, value)),
        4 => (pair(), route()).prop_map(|((holder, value), route)| store(Link::Next(holder, route), value)),
        5 => pair().prop_map(|(holder, value)| store(Link::Current(holder), value)),
        2 => pair().prop_map(|(to, from)| Step::Mix(to, from)),
        1 => Just(Step::Poll),
    ]
    .boxed();
    let guarded = (v(), vec(simple.clone(), 1..3)).prop_map(|(test, steps)| Step::When(test, steps));
    (turns(), vec(prop_oneof![6 => simple, 1 => guarded], 1..6))
        .prop_map(|(turns, steps)| on_a_ring(Step::Count(turns, steps)))
}

fn turns() -> impl Strategy<Value = Turns> {
    (number(2), number(4), select(&BIASES[..]), option::weighted(0.2, v()))
        .prop_map(|(start, limit, bias, leaves)| Turns { start, limit, bias, leaves })
}

fn step() -> impl Strategy<Value = Step> {
    let simple = prop_oneof![8 => data_step().boxed(), 8 => link_step().boxed(), 8 => object_step().boxed(), 1 => tight_loop().boxed()];
    simple.prop_recursive(2, 12, 4, |inner| {
        prop_oneof![
            3 => (option::of(v()), vec(inner.clone(), 0..5)).prop_map(|(turns, steps)| Step::Repeat(turns, steps)),
            1 => (turns(), vec(inner.clone(), 0..4)).prop_map(|(turns, steps)| Step::Count(turns, steps)),
            1 => (v(), vec(inner, 1..3)).prop_map(|(test, steps)| Step::When(test, steps)),
        ]
    })
}

pub fn program() -> impl Strategy<Value = Vec<Block>> {
    let block = (vec(step(), 0..8), 0..VARIABLES, [0..6usize, 0..6usize]);
    vec(block.prop_map(|(steps, test, targets)| Block { steps, test, targets }), 1..6)
}
