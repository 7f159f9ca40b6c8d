//! Inlining. Cranelift copies the instructions; this pass chooses the calls, and copies our marks after them.

use std::borrow::Cow;

use cranelift_codegen::Context;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::inline::{Inline, InlineCommand};
use cranelift_codegen::ir::{Block, FuncRef, Function, Inst, InstructionData, Opcode, Value};
use rustc_hash::FxHashMap;

use crate::analysis::flow::Flow;
use crate::analysis::loops::Loops;
use crate::analysis::references;
use crate::origin::Origin;
use crate::{Body, Callees, Error, OriginId, RefKind};

/// How deep inlined calls may nest.
const ROUNDS: usize = 6;
/// The weight of a call or an allocation.
const SAFEPOINT: usize = 6;
/// A callee of this weight costs no more than the call.
const TRIVIAL: usize = 12;
/// The heaviest callee that is inlined, outside and inside a loop. One with a loop of its own gains little.
const SMALL: usize = 60;
const SMALL_IN_LOOP: usize = 220;
/// What one function may gain from callees that are not trivial.
const GROWTH: usize = 400;
/// A function stops inlining at all when it has gained this many times its own weight, and `GROWTH` more.
const GROWTH_FACTOR: usize = 4;
/// How many copies of a function may be inlined within one another, beside the function itself.
const RECURSION: usize = 1;

/// What is known of a value that crosses a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passed {
    Zero,
    Integer,
    Reference(RefKind),
}

impl Passed {
    fn of(body: &Body, kinds: &SecondaryMap<Value, Option<RefKind>>, value: Value) -> Self {
        let value = body.resolve(value);
        kinds[value].map_or(if body.constant(value) == Some(0) { Self::Zero } else { Self::Integer }, Self::Reference)
    }

    /// Whether the side that receives it, having declared `declared`, takes it for what it is.
    fn suits(self, declared: Option<RefKind>) -> bool {
        match self {
            Self::Zero => true,
            Self::Integer => declared != Some(RefKind::Ref),
            Self::Reference(kind) => declared == Some(kind),
        }
    }
}

/// Notes in `body` what its callers need to know.
pub(crate) fn describe(body: &mut Body) {
    body.weight = weight(body);
    let flow = Flow::new(body);
    body.has_loop = flow.order.iter().any(|&block| flow.incoming(block).iter().any(|&edge| flow.retreats(edge, block)));
    let kinds = references::infer(body, &flow);
    let returns = body.insts().into_iter().filter(|&inst| body.opcode(inst) == Opcode::Return);
    let results = |inst| body.func.dfg.inst_args(inst).iter().map(|&value| Passed::of(body, &kinds, value)).collect();
    body.returns = returns.map(results).collect();
}

/// Declarations are lost with the call, so the two sides must agree without them.
fn agree(body: &Body, kinds: &SecondaryMap<Value, Option<RefKind>>, call: Inst, callee: &Body) -> bool {
    let (dfg, parameters) = (&body.func.dfg, callee.func.dfg.block_params(callee.entry()));
    let mut arguments = dfg.inst_args(call).iter().zip(parameters);
    let mut results = callee.returns.iter().flat_map(|given| given.iter().zip(dfg.inst_results(call)));
    arguments.all(|(&argument, &parameter)| Passed::of(body, kinds, argument).suits(callee.marks.sources[parameter]))
        && results.all(|(given, &result)| given.suits(body.marks.sources[result]))
}

/// Roughly the number of machine instructions. A function that would mean something else inside another, because
/// it makes tail calls or asks about its frame, is too heavy for any budget.
fn weight(body: &Body) -> usize {
    let cost = |inst: Inst| match body.opcode(inst) {
        Opcode::ReturnCall | Opcode::ReturnCallIndirect => GROWTH,
        Opcode::GetFramePointer | Opcode::GetReturnAddress | Opcode::GetStackPointer => GROWTH,
        _ if body.is_safepoint(inst) => SAFEPOINT,
        _ => usize::from(!body.is_free(inst)),
    };
    body.insts().into_iter().map(cost).sum()
}

/// Gives whether anything was inlined.
pub(crate) fn run(body: &mut Body, context: &mut Context, callees: Callees<'_>) -> Result<bool, Error> {
    let mut inliner =
        Inliner { chosen: FxHashMap::default(), done: Vec::new(), ancestry: FxHashMap::default(), gained: 0 };
    let mut changed = false;
    for _ in 0..ROUNDS {
        inliner.choose(body, callees);
        if inliner.chosen.is_empty() {
            break;
        }
        changed |= super::in_context(body, context, |context| context.inline(&mut inliner))?;
        for site in std::mem::take(&mut inliner.done) {
            inliner.copy_marks(body, site);
        }
    }
    Ok(changed)
}

struct Site<'a> {
    call: Inst,
    callee: &'a Body,
    /// The callee's blocks are copied in order, from this number on.
    first_block: u32,
}

struct Inliner<'a> {
    chosen: FxHashMap<Inst, &'a Body>,
    done: Vec<Site<'a>>,
    /// For each call that came in by inlining, the functions that it is inside.
    ancestry: FxHashMap<Inst, Vec<&'a Body>>,
    gained: usize,
}

impl<'a> Inliner<'a> {
    fn choose(&mut self, body: &Body, callees: Callees<'a>) {
        let mut calls: Vec<_> =
            body.insts().into_iter().filter_map(|inst| Some((inst, callee(body, inst, callees)?))).collect();
        if calls.is_empty() {
            return;
        }
        let loops = Loops::find(body);
        let kinds = references::infer(body, &loops.flow);
        calls.retain(|&(inst, callee)| callee.weight <= SMALL_IN_LOOP && agree(body, &kinds, inst, callee));
        let depth = |inst: Inst| loops.nest.loop_level(body.block_of(inst)).level();
        calls.sort_by_key(|&(inst, callee)| (std::cmp::Reverse(depth(inst)), callee.weight));
        for (inst, callee) in calls {
            let around = self.ancestry.get(&inst).into_iter().flatten();
            let copies = around.filter(|&&outer| std::ptr::eq(outer, callee)).count();
            let (heaviest, budget) = match callee.weight {
                ..=TRIVIAL => (TRIVIAL, GROWTH + GROWTH_FACTOR * body.weight),
                _ if body.func.is_effectively_cold(body.block_of(inst)) => continue,
                _ => (if depth(inst) > 0 && !callee.has_loop { SMALL_IN_LOOP } else { SMALL }, GROWTH),
            };
            if copies < RECURSION && callee.weight <= heaviest && self.gained + callee.weight <= budget {
                self.gained += callee.weight.max(1);
                self.chosen.insert(inst, callee);
            }
        }
    }

    fn copy_marks(&mut self, body: &mut Body, Site { call, callee, first_block }: Site<'a>) {
        let mut ancestry = self.ancestry.remove(&call).unwrap_or_default();
        ancestry.push(callee);
        let mut origins = FxHashMap::default();
        let call_origin = body.origin(call);
        let (from, from_layout) = (&callee.func.dfg, &callee.func.layout);
        for original in from_layout.blocks() {
            let block = Block::from_u32(first_block + original.as_u32());
            if from_layout.is_cold(original) || body.func.layout.is_cold(body.block_of(call)) {
                body.func.layout.set_cold(block);
            }
            let mut values: Vec<(Value, Value)> = Vec::new();
            if original != callee.entry() {
                values.extend(
                    from.block_params(original).iter().copied().zip(body.func.dfg.block_params(block).iter().copied()),
                );
            }
            for (original, inst) in from_layout.block_insts(original).zip(body.block_insts(block)) {
                let origin = nest(body, callee, callee.origin(original), call_origin, &mut origins);
                body.set_origin(inst, origin);
                body.marks.nodes[inst] = callee.node(original);
                values.extend(
                    from.inst_results(original).iter().copied().zip(body.func.dfg.inst_results(inst).iter().copied()),
                );
                if callee.is_collecting_call(original) {
                    self.ancestry.insert(inst, ancestry.clone());
                }
            }
            for (original, value) in values {
                body.marks.sources[value] = callee.marks.sources[original];
            }
        }
    }
}

/// The origin in `body` for the callee's `origin`. A prepared callee has nothing inlined in it.
fn nest(
    body: &mut Body,
    callee: &Body,
    origin: OriginId,
    call: OriginId,
    known: &mut FxHashMap<OriginId, OriginId>,
) -> OriginId {
    *known.entry(origin).or_insert_with(|| body.origins.intern(Origin { caller: Some(call), ..callee.origins[origin] }))
}

/// The function that `inst` calls, if it can be inlined there.
fn callee<'a>(body: &Body, inst: Inst, callees: Callees<'a>) -> Option<&'a Body> {
    let dfg = &body.func.dfg;
    let InstructionData::Call { opcode: Opcode::Call, func_ref, .. } = dfg.insts[inst] else { return None };
    let import = &dfg.ext_funcs[func_ref];
    let callee = callees(body.name_of(func_ref)?)?;
    let fits = callee.func.signature == dfg.signatures[import.signature] && !import.patchable;
    (fits && body.is_collecting_call(inst)).then_some(callee)
}

impl Inline for Inliner<'_> {
    fn inline(&mut self, caller: &Function, call: Inst, _: Opcode, _: FuncRef, _: &[Value]) -> InlineCommand<'_> {
        let Some(callee) = self.chosen.remove(&call) else { return InlineCommand::KeepCall };
        self.done.push(Site { call, callee, first_block: caller.dfg.num_blocks() as u32 });
        InlineCommand::Inline { callee: Cow::Borrowed(&callee.func), visit_callee: false }
    }
}
