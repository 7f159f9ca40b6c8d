//! Two accesses with something between them, which is where barriers are elided and moved.
//!
//! The twin elides nothing, so it is the oracle. At each safepoint a mock collector takes what the barriers have left,
//! goes on to its next phase, and makes every slot as stale as that phase allows.

mod generated;
mod table;

use std::cell::{Cell, OnceCell, RefCell};

use tollgate_backends::ir::codegen::ir::Function;
use tollgate_backends::ir::{Compiler, Kind};
use tollgate_backends::{BumpRuntime, Linker, ThreadContext};

use self::table::{COUNT, FAR, Goes, NEAR, Pair, SLOTS, Step, values};
use crate::case::{Case, Input, Operation};
use crate::front_end::{PLAIN, compile, signature};
use crate::generated::{Program, environment};
use crate::heap::{CLONE_BYTES, Heap};
use crate::subject::{Effects, History, Subject, Width};
use crate::twin;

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
    let bits = S::bits(heap, phase, &slots, values(heap.width, slots.kind)[0], History::Untouched);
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
    let (twin, new) = (S::twin(heap), values(heap.width, pair.second.kind)[1]);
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

/// Runs pairs of accesses with a safepoint, a branch or a loop between them.
///
/// # Panics
/// If a barrier that the twin needed was elided or moved.
pub fn every_pair<S: Subject>(width: Width) {
    let (heap, host) = (&*Heap::new(width), OnceCell::new());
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
        compile(compiler, parameters, |f, values| pair.build(f, width, host.get().unwrap(), values))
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
            let arguments =
                |[given, other]: [usize; 2]| [given as u64, other as u64, values(width, Kind::Ref)[1], 1, 0];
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
