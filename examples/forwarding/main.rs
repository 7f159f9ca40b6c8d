//! A barrier set written outside the library, which `docs/tutorial.md` explains, on a heap that never stops moving.

mod barriers;
mod heap;
mod jit;
mod rules;
#[cfg(test)]
mod tests;
mod twin;

use std::sync::atomic::Ordering::Relaxed;

use barriers::Forwarding;
use heap::{COUNT, Heap, NEXT, PREVIOUS, Thread};
use jit::{Function, TAGGING};
use tollgate_backends::Error;
use tollgate_backends::host::{Encoding, HostBarrierSet, Slot, Word};
use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{InstBuilder, Value, types::I64};
use tollgate_backends::ir::frontend::FunctionBuilder;
use tollgate_backends::ir::{BarrierSet, Decorators, Kind, Kit, Place, RefKind};
use twin::HostForwarding;

const PLAIN: Decorators = Decorators::PLAIN;
const TWIN: HostForwarding = HostForwarding { encoding: Encoding::Wide, tagging: TAGGING, evacuate: heap::evacuate };

/// Walks the ring for some turns, at least one, and counts at each node. Gives how often it was surprised.
fn walk(builder: &mut FunctionBuilder<'_>, kit: &mut Kit<'_>, [first, turns]: [Value; 2]) -> Value {
    let [turn, done] = [(); 2].map(|()| builder.create_block());
    let [node, left, mut surprises] = [(); 3].map(|()| builder.append_block_param(turn, I64));
    let [zero, one] = [0, 1].map(|number| builder.ins().iconst(I64, number));
    builder.ins().jump(turn, &[first, turns, zero].map(Into::into));
    builder.switch_to_block(turn);

    let next = kit.load_at(builder, Place::field(node, NEXT), Kind::Ref, PLAIN);
    kit.poll(builder);
    let back = kit.load_at(builder, Place::field(next, PREVIOUS), Kind::Ref, PLAIN);
    let leads_back = kit.ref_eq(builder, RefKind::Ref, back, node);
    let swapped = kit.atomic_cmpxchg_bool_at(builder, Place::field(next, PREVIOUS), Kind::Ref, node, node, PLAIN);
    let before = kit.atomic_add_at(builder, Place::field(node, COUNT), Kind::I64, one, PLAIN);
    let after = kit.load_at(builder, Place::field(node, COUNT), Kind::I64, PLAIN);
    let has_risen = builder.ins().icmp(IntCC::UnsignedGreaterThan, after, before);
    for expected in [leads_back, swapped, has_risen] {
        let surprise = builder.ins().select(expected, zero, one);
        surprises = builder.ins().iadd(surprises, surprise);
    }

    let left = builder.ins().isub(left, one);
    builder.ins().brif(left, turn, &[next, left, surprises].map(Into::into), done, &[]);
    builder.switch_to_block(done);
    surprises
}

/// Whether Rust code that walks the ring once comes back to where it began.
fn is_closed(thread: &Thread<'_>) -> bool {
    let (context, first) = (&thread.context, Word(thread.heap.node(0)));
    // SAFETY: the thread is this one and reaches no safepoint, and each node has that slot.
    let next =
        |node: Word, _| Some(unsafe { TWIN.load_at(context, Slot::field(node.object()?, NEXT as usize), PLAIN) });
    let last = (0..thread.heap.length).try_fold(first, next);
    // SAFETY: both are references.
    last.is_some_and(|last| unsafe { TWIN.ref_eq(context, RefKind::Ref, first, last) })
}

#[derive(Debug, PartialEq, Eq)]
struct Outcome {
    surprises: u64,
    counted: u64,
    cycles: usize,
    is_closed: bool,
}

fn run<S: BarrierSet + 'static>(turns: u64, wrap: impl FnOnce(Forwarding) -> S) -> Result<Outcome, Error> {
    let heap = Heap::with_ring(50);
    let (walk, thread) = (Function::new(&heap, wrap, [Kind::Ref, Kind::I64], walk)?, Thread::new(&heap));
    // It is never cleared, so the collector takes a step at each poll.
    thread.context.interrupt();
    // SAFETY: the function takes a node and a number.
    let surprises = unsafe { walk.call(&thread, [heap.node(0), turns]) };
    Ok(Outcome { surprises, is_closed: is_closed(&thread), counted: heap.total(), cycles: heap.cycles.load(Relaxed) })
}

fn main() -> Result<(), Error> {
    const TURNS: u64 = 100_000;
    let outcome = run(TURNS, |set| set)?;
    println!("{outcome:?}");
    assert_eq!((outcome.surprises, outcome.counted, outcome.is_closed), (0, TURNS, true));
    Ok(())
}
