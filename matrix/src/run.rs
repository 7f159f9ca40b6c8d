//! Runs the table for one set at one width.

use tollgate_backends::ir::{Compiler, Location, Treatment};

use crate::case::{Case, Input, Operation};
use crate::front_end::compile;
use crate::generated::{Program, build, environment, parameters};
use crate::heap::Heap;
use crate::subject::{Effects, History, Subject, Width};
use crate::{model, twin};

#[derive(Debug, PartialEq, Eq)]
struct Outcome {
    result: u64,
    slots: Vec<u64>,
    clone: Vec<u64>,
    effects: Effects,
}

fn expected<S: Subject>(heap: &Heap, phase: S::Phase, case: &Case, input: &Input, is_compiled: bool) -> Outcome {
    let fails = is_compiled && S::fails_spuriously(phase, case, input.before[input.index]);
    let input = &Input { expected: if fails { !input.before[input.index] } else { input.expected }, ..input.clone() };
    let trace = model::trace(heap, case, input, is_compiled);
    let bits = |slots: &[(u64, History)]| {
        slots.iter().map(|&(value, history)| S::bits(heap, phase, case, value, history)).collect()
    };
    let has_barriers = case.is_reference() && case.how.treatment != Treatment::Raw;
    Outcome {
        result: trace.result,
        slots: bits(&trace.slots),
        clone: bits(&trace.clone),
        effects: if has_barriers { S::effects(phase, case, &trace).sorted() } else { Effects::default() },
    }
}

fn observed<S: Subject>(
    heap: &Heap,
    phase: S::Phase,
    case: &Case,
    input: &Input,
    access: impl FnOnce(usize) -> u64,
) -> Outcome {
    let cloned = if case.operation == Operation::Clone { input.index..input.index + input.count } else { 0..0 };
    if case.operation == Operation::Clone {
        heap.prepare_allocation();
    }
    S::enter(heap, phase);
    heap.write_slots(
        heap.holder(),
        case,
        input.before.iter().map(|&value| S::bits(heap, phase, case, value, History::Untouched)),
    );
    let holder = if case.location == Location::Root || case.how.treatment == Treatment::Raw {
        heap.holder()
    } else {
        S::reference_to(heap, phase, heap.extent(heap.holder(), case, input.before.len()))
    };
    Outcome {
        result: access(holder),
        slots: heap.read_slots(heap.holder(), case, input.before.len()),
        clone: heap.read_slots(heap.clone_address(), case, cloned.end).split_off(cloned.start),
        effects: heap.take_effects().sorted(),
    }
}

/// Runs each operation, kind, decorator and place, in each phase, as machine code and through the twin.
///
/// # Panics
/// At the first that differs from the model, or that the checker refuses.
pub fn every_case<S: Subject>(width: Width) {
    let heap = &*Heap::new(width);
    let compile = |compiler: &Compiler, case: &Case| {
        compile(compiler, parameters(case), |f, values| build(f, width, case, values))
    };
    let (program, twin) = (Program::new(|linker| environment::<S>(heap, linker), Case::all(), compile), S::twin(heap));
    for (case, function) in &program.functions {
        let inputs = case.inputs(width.objects(), width.slot_bytes(case));
        assert!(!inputs.is_empty(), "{case:?} is never run");
        for (input, &phase) in inputs.iter().flat_map(|input| S::PHASES.iter().map(move |phase| (input, phase))) {
            let check = |who: &str, is_compiled: bool, access: &dyn Fn(usize) -> u64| {
                let ours = observed::<S>(heap, phase, case, input, access);
                let right = expected::<S>(heap, phase, case, input, is_compiled);
                assert!(ours == right, "{who}, {phase:?}: {case:?}\n{input:x?}\n gave {ours:x?}\n not {right:x?}");
            };
            let &Input { index, count, from, new, .. } = input;
            let arguments = |holder| [holder as u64, index as u64, count as u64, from as u64, input.expected, new];
            check("machine code", true, &|holder| program.run(heap, *function, arguments(holder)));
            if case.is_reference() {
                check("twin", false, &|holder| twin::run(&twin, heap, holder, case, input));
            }
        }
    }
}
