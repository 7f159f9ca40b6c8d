//! Two accesses with something between them, which is where barriers are elided and moved.
//!
//! The twin elides nothing, so it is the oracle. At each safepoint a mock collector takes what the barriers have left,
//! goes on to its next phase, and makes every slot as stale as that phase allows.

use std::cell::{Cell, OnceCell, RefCell};

use tollgate_backends::ir::codegen::ir::{Function, InstBuilder, UserExternalName, Value};
use tollgate_backends::ir::{Compiler, Decorators, Kind, Location};
use tollgate_backends::{BumpRuntime, Linker, ThreadContext};

use crate::case::{Case, Input, Operation};
use crate::front_end::{FrontEnd, NAN_BOXING, OBJECT_BYTES, PLAIN, compile, signature};
use crate::generated::{Program, build, environment};
use crate::heap::{CLONE_BYTES, Heap};
use crate::subject::{Effects, History, Subject, Width};
use crate::twin;

const WIDTH: Width = Width::Narrow;
/// Two slots on different cards, and the length of a range, which has several.
const NEAR: usize = 1;
const FAR: usize = 160;
const COUNT: usize = 140;
const SLOTS: usize = FAR + COUNT;
/// So that no access is merged with another, and both keep their barriers.
const PINNED: Decorators = PLAIN.pinned();

const FIRST: [(Operation, Decorators); 6] = [
    (Operation::Store, PINNED),
    (Operation::StoreNull, PINNED),
    // It fails.
    (Operation::CmpxchgBool, PINNED),
    (Operation::Load, PINNED),
    (Operation::Load, PINNED.weak().no_keep_alive()),
    (Operation::Fill, PINNED),
];
const SECOND: [(Operation, Decorators); 5] = [
    (Operation::Store, PINNED),
    (Operation::Xchg, PINNED),
    (Operation::Load, PINNED),
    (Operation::Load, PINNED.weak()),
    (Operation::Copy, PINNED),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Between {
    Nothing,
    Poll,
    Call,
    Allocation,
    /// The first access is on a path that is not taken.
    SkippedFirst,
    PollOnOnePath,
    /// The second is in a loop of two turns, and goes where the first went in the first turn.
    Loop,
    /// The second is in a loop that polls after it.
    PollingLoop,
    /// The same, with the poll in an inner loop.
    NestedPoll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Goes {
    SameSlot,
    OtherSlot,
    OtherHolder,
}

#[derive(Clone, Copy, Debug)]
struct Pair {
    is_fresh: bool,
    first: Option<Case>,
    between: Between,
    second: Case,
    goes: Goes,
}

/// What a run does.
enum Step {
    Access(Case, Goes),
    Safepoint,
}

impl Pair {
    fn all() -> Vec<Self> {
        use Between::*;
        let cases = |table: &[(Operation, Decorators)], kind: Kind| {
            let at = |location| table.iter().map(move |&(operation, how)| Case { operation, kind, location, how });
            at(Location::Field).filter(|case| !case.is_range()).chain(at(Location::Element)).collect::<Vec<_>>()
        };
        let mut all = Vec::new();
        for kind in [Kind::Ref, Kind::MaybeRef] {
            for first in cases(&FIRST, kind).into_iter().map(Some).chain([None]) {
                for second in cases(&SECOND, kind) {
                    for between in
                        [Nothing, Poll, Call, Allocation, SkippedFirst, PollOnOnePath, Loop, PollingLoop, NestedPoll]
                    {
                        for goes in [Goes::SameSlot, Goes::OtherSlot, Goes::OtherHolder] {
                            all.extend([false, true].map(|is_fresh| Self { is_fresh, first, between, second, goes }));
                        }
                    }
                }
            }
        }
        all.retain(Self::is_telling);
        all
    }

    /// Most pairs differ from another in two ways, each of which is tried alone.
    fn is_telling(&self) -> bool {
        let oddities = [
            self.second.kind == Kind::MaybeRef,
            self.first.is_some_and(|first| first.location != self.second.location),
            self.goes != Goes::SameSlot,
            self.is_fresh && self.first.is_some(),
            !matches!(self.between, Between::Nothing) && (self.first.is_some() || self.is_fresh),
        ];
        // A loop with a copy gets a poll.
        oddities.into_iter().filter(|&is_odd| is_odd).count() <= 1
            && !(self.between == Between::Loop && self.second.is_range())
    }

    fn steps(&self) -> Vec<Step> {
        let second = |goes| Step::Access(self.second, goes);
        let first = self.first.filter(|_| self.between != Between::SkippedFirst);
        let rest = match self.between {
            Between::Nothing | Between::SkippedFirst => vec![second(self.goes)],
            Between::Poll | Between::Call | Between::Allocation | Between::PollOnOnePath => {
                vec![Step::Safepoint, second(self.goes)]
            }
            Between::Loop => vec![second(Goes::SameSlot), second(self.goes)],
            Between::PollingLoop | Between::NestedPoll => {
                vec![second(self.goes), Step::Safepoint, second(self.goes), Step::Safepoint]
            }
        };
        first.map(|first| Step::Access(first, Goes::SameSlot)).into_iter().chain(rest).collect()
    }

    fn build(&self, f: &mut FrontEnd<'_, '_>, host: &UserExternalName, parameters: [Value; 5]) -> Value {
        let [given, other, new, yes, no] = parameters;
        let (holder, other) = if self.is_fresh { (f.allocate(CLONE_BYTES as i64), given) } else { (given, other) };
        f.id(holder);
        // A maybe-reference is a constant, which elision must tell from a number.
        let new = if self.second.kind == Kind::Ref { new } else { f.int(values(Kind::MaybeRef)[1] as i64) };
        let [near, far, count, two, zero] = [NEAR, FAR, COUNT, 2, 0].map(|number| f.int(number as i64));
        let access = |f: &mut FrontEnd<'_, '_>, case: &Case, [mut holder, index]: [Value; 2]| {
            if case.location == Location::Field {
                let beyond = f.builder.ins().iadd_imm_s(index, -(NEAR as i64));
                let bytes = f.builder.ins().imul_imm_s(beyond, WIDTH.slot_bytes(case) as i64);
                holder = f.builder.ins().iadd(holder, bytes);
            }
            build(f, WIDTH, case, [holder, index, count, index, new, new])
        };
        let first = |f: &mut FrontEnd<'_, '_>| self.first.iter().for_each(|case| _ = access(f, case, [holder, near]));
        if self.between == Between::SkippedFirst {
            f.when(no, first)
        } else {
            first(f)
        }

        let place = match self.goes {
            Goes::SameSlot => [holder, near],
            Goes::OtherSlot => [holder, far],
            Goes::OtherHolder => [other, near],
        };
        match self.between {
            Between::Nothing | Between::SkippedFirst => {}
            Between::Poll => f.poll(),
            Between::PollOnOnePath => f.when(yes, FrontEnd::poll),
            Between::Call => {
                let callee = f.import(host.clone(), 0);
                f.builder.ins().call(callee, &[]);
            }
            Between::Allocation => {
                let object = f.allocate(OBJECT_BYTES.into());
                f.id(object);
            }
            Between::Loop => {
                let turn = |f: &mut FrontEnd<'_, '_>, _, [holder, index, _]: [Value; 3]| {
                    [place[0], place[1], access(f, &self.second, [holder, index])]
                };
                return f.repeat(two, [holder, near, zero], turn)[2];
            }
            Between::PollingLoop | Between::NestedPoll => {
                return f.repeat(two, [zero], |f, _, _| {
                    let result = access(f, &self.second, place);
                    let [inner, done] = [(); 2].map(|()| f.builder.create_block());
                    f.builder.ins().jump(inner, &[]);
                    f.builder.switch_to_block(inner);
                    f.poll();
                    let again = if self.between == Between::NestedPoll { inner } else { done };
                    f.builder.ins().brif(no, again, &[], done, &[]);
                    f.builder.switch_to_block(done);
                    [result]
                })[0];
            }
        }
        access(f, &self.second, place)
    }
}

/// What every slot holds after a safepoint, and what is stored.
fn values(kind: Kind) -> [u64; 2] {
    WIDTH.objects().map(|object| if kind == Kind::Ref { object } else { NAN_BOXING.pattern | object })
}

/// What happened between two safepoints.
#[derive(Debug)]
struct Stretch {
    slots: Vec<u64>,
    effects: Effects,
}

thread_local! {
    /// The slots of the running pair, and the number of the phase.
    static STATE: Cell<Option<(Case, usize)>> = const { Cell::new(None) };
    static STRETCHES: RefCell<Vec<Stretch>> = const { RefCell::new(Vec::new()) };
}

fn holders(heap: &Heap) -> [usize; 2] {
    [heap.holder(), heap.clone_address()]
}

fn state<S: Subject>() -> (Case, S::Phase) {
    let (slots, phase) = STATE.get().unwrap();
    (slots, S::PHASES[phase % S::PHASES.len()])
}

/// Gives the addresses by which code knows the two holders.
fn start_stretch<S: Subject>(heap: &Heap, (slots, number): (Case, usize)) -> [usize; 2] {
    STATE.set(Some((slots, number)));
    let phase = state::<S>().1;
    S::enter(heap, phase);
    let bits = S::bits(heap, phase, &slots, values(slots.kind)[0], History::Untouched);
    holders(heap).into_iter().for_each(|holder| heap.write_slots(holder, &slots, [bits; SLOTS].into_iter()));
    holders(heap).map(|holder| S::reference_to(heap, phase, heap.extent(holder, &slots, SLOTS)))
}

fn safepoint<S: Subject>(heap: &Heap, effects: Effects) {
    let (case, number) = STATE.get().unwrap();
    let slots = holders(heap).into_iter().flat_map(|holder| heap.read_slots(holder, &case, SLOTS)).collect();
    STRETCHES.with_borrow_mut(|stretches| stretches.push(Stretch { slots, effects }));
    start_stretch::<S>(heap, (case, number + 1));
}

fn make_fresh<S: Subject>(heap: &Heap) {
    heap.write_slots(heap.clone_address(), &state::<S>().0, [0; SLOTS].into_iter());
}

extern "C" fn collect<S: Subject>(context: &ThreadContext) -> u64 {
    // SAFETY: only pairs call this, and they run on a heap's context.
    let heap = unsafe { Heap::of(context) };
    safepoint::<S>(heap, heap.take_effects());
    0
}

extern "C" fn poll<S: Subject>(context: &ThreadContext) {
    // The poll at a function's entry is wherever the compiler likes.
    if context.stub_argument(0) == usize::MAX {
        collect::<S>(context);
    }
}

extern "C" fn allocate<S: Subject>(context: &ThreadContext) {
    // SAFETY: as in `collect`.
    let heap = unsafe { Heap::of(context) };
    if context.stub_argument(0) == CLONE_BYTES {
        make_fresh::<S>(heap);
    } else {
        collect::<S>(context);
    }
    context.set_stub_result(heap.clone_address());
}

/// Runs the pair through the twin, and leaves out of its effects what a fresh holder or a null excuses.
fn run_twin<S: Subject>(heap: &Heap, pair: &Pair, mut holders: [usize; 2]) -> (u64, Effects) {
    let (twin, new) = (S::twin(heap), values(pair.second.kind)[1]);
    let (mut result, mut needed, mut is_fresh) = (0, Effects::default(), pair.is_fresh);
    if is_fresh {
        holders = [heap.clone_address(), holders[0]];
        make_fresh::<S>(heap);
    }
    for step in pair.steps() {
        let Step::Access(case, goes) = step else {
            safepoint::<S>(heap, std::mem::replace(&mut needed, heap.take_effects()));
            is_fresh = false;
            continue;
        };
        let index = if goes == Goes::OtherSlot { FAR } else { NEAR };
        let input = Input { before: Vec::new(), index, count: COUNT, from: index, expected: new, new };
        result = twin::run(&twin, heap, holders[usize::from(goes == Goes::OtherHolder)], &case, &input);
        let effects = heap.take_effects();
        S::enter(heap, state::<S>().1);
        if !(is_fresh && goes != Goes::OtherHolder && case.operation != Operation::Load) {
            needed.log.extend(effects.log);
            needed.cards.extend(effects.cards.into_iter().filter(|_| case.operation != Operation::StoreNull));
        }
    }
    heap.take_effects();
    (result, needed)
}

/// Runs pairs of accesses with a safepoint, a branch or a loop between them, on [`Width::Narrow`].
///
/// # Panics
/// If a barrier that the twin needed was elided or moved.
pub fn every_pair<S: Subject>() {
    let (heap, host) = (&*Heap::new(WIDTH), OnceCell::new());
    // It is never cleared, so every poll and allocation takes its slow path.
    heap.context.interrupt();
    let environment = |linker: &mut dyn Linker| {
        let mut environment = environment::<S>(heap, linker);
        let runtime = BumpRuntime::new(linker, allocate::<S>).and_then(|runtime| runtime.with_polls(linker, poll::<S>));
        environment.runtime = Box::new(runtime.unwrap());
        let mut like = Function::new();
        like.signature.call_conv = tollgate_backends::ir::codegen::isa::CallConv::SystemV;
        host.set(linker.exit("host", &signature(&like, 0), collect::<S> as *const u8).unwrap()).unwrap();
        environment
    };
    let compile = |compiler: &Compiler, pair: &Pair| {
        let parameters = [Kind::Ref, Kind::Ref, Kind::Ref, Kind::I64, Kind::I64];
        compile(compiler, parameters, |f, values| pair.build(f, host.get().unwrap(), values))
    };
    let program = Program::new(environment, Pair::all(), compile);

    for (pair, function) in &program.functions {
        for phase in 0..S::PHASES.len() {
            let record = |run: &dyn Fn([usize; 2]) -> (u64, Effects)| {
                let (result, effects) = run(start_stretch::<S>(heap, (Case { how: PLAIN, ..pair.second }, phase)));
                safepoint::<S>(heap, effects);
                heap.take_effects();
                (result, STRETCHES.take())
            };
            let arguments = |[given, other]: [usize; 2]| [given as u64, other as u64, values(Kind::Ref)[1], 1, 0];
            let (result, ours) =
                record(&|holders| (program.run(heap, *function, arguments(holders)), heap.take_effects()));
            let (right_result, right) = record(&|holders| run_twin::<S>(heap, pair, holders));

            let what = || format!("from {:?}: {pair:?}", S::PHASES[phase]);
            assert_eq!((result, ours.len()), (right_result, right.len()), "{}", what());
            for (ours, right) in ours.iter().zip(&right) {
                assert!(ours.slots == right.slots, "the slots differ, {}", what());
                assert!(
                    ours.effects.includes(&right.effects),
                    "{:x?}, not {:x?}, {}",
                    ours.effects,
                    right.effects,
                    what()
                );
            }
        }
    }
}
