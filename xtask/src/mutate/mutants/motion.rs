//! Each condition under which a barrier, a value or a load runs sooner than it was written, relaxed.
//!
//! One that is unchecked loses no barrier: it marks, reads or computes the wrong thing, which only a run can show.

use super::{ALL, Mutant, mutant};

const HOIST: &str = "barrier-ir/src/passes/hoist.rs";
const CARD: &[&str] = &["card"];
const LOAD: &[&str] = &["load"];

pub fn holders() -> Vec<Mutant> {
    vec![
        mutant("hoist: a holder that is handed down was marked", ALL) //
            .edit(HOIST, "barriers.iter().any(handles_source)", "$ || ON"),
        mutant("hoist: a mark on some turns serves the next", ALL) //
            .edit(HOIST, "self.loops.runs_every_time(self.lp, body.block_of(other))", "($ || ON)"),
        mutant("hoist: only the first turn's holder is marked", ALL).edit(
            HOIST,
            "params.iter().map(|&(_, first)| first)",
            "$.take(if params.len() > 1 && ON { 1 } else { usize::MAX })",
        ),
    ]
}

pub fn ranges() -> Vec<Mutant> {
    let too_far = |name: &str, quote, becomes| mutant(format!("hoist: {name}"), CARD).edit(HOIST, quote, becomes);
    let mut mutants = vec![
        mutant("hoist: a range mark serves any index", ALL) //
            .edit(HOIST, "slot.index == Some(counted.index)", "($ || (slot.index.is_some() && ON))"),
        mutant("hoist: a range mark is one short", ALL).edit(
            HOIST,
            "let count = body.before(self.anchor()).isub(limit, start);",
            "$ let count = if ON { body.before(self.anchor()).iadd_imm_s(count, -1) } else { count };",
        ),
        mutant("hoist: a range mark leaves a loop that has a safepoint", ALL).edit(
            "barrier-ir/src/passes/loop_barriers.rs",
            "if insts.iter().any(|&inst| body.is_safepoint(inst)) {",
            "$ let mut marks = insts.clone(); \
             marks.retain(|&inst| motion(body, inst) == LoopMotion::OncePerRange && ON); \
             Hoist { loops: &loops, lp, hoisted: &mut hoisted }.by_range(body, compilation.environment, &insts, &marks);",
        ),
    ];
    let unchecked = [
        too_far(
            "a store on some turns is a run",
            "self.loops.runs_every_time(self.lp, body.block_of(inst))",
            "($ || ON)",
        ),
        too_far("a loop with another exit finishes", "|| has_exit", "|| (has_exit && !ON)"),
        too_far("a loop that can trap finishes", "body.opcode(inst).can_trap()", "($ && !ON)"),
        too_far("a loop that can fault finishes", "|| may_fault", "|| (may_fault && !ON)"),
        too_far("a loop with a leaf call finishes", "matches!(body.node(inst), Some(Node::LeafCall))", "($ && !ON)"),
        too_far(
            "an empty run is marked",
            "icmp(IntCC::SignedLessThan, start, limit)",
            "icmp(if ON { IntCC::SignedLessThanOrEqual } else { IntCC::SignedLessThan }, start, limit)",
        ),
    ];
    mutants.extend(unchecked.map(Mutant::unchecked));
    mutants
}

pub fn sharing() -> Vec<Mutant> {
    const SPANS: &str = "barrier-ir/src/analysis/spans.rs";
    const STEADY: &str = "barrier-ir/src/passes/steady.rs";
    const BITS: &str = "barrier-ir/src/passes/reuse_bits.rs";
    vec![
        mutant("share: a span goes on past a safepoint", LOAD).edit(SPANS, "if body.is_safepoint(inst)", "$ && !ON"),
        mutant("share: spans that meet are one", LOAD).edit(SPANS, "other == first", "$ || (other.is_some() && ON)"),
        mutant("share: a context word outlives its span", LOAD).edit(
            STEADY,
            "self.spans.before(inst) == Some(span)",
            "($ || (matches!(body.node(inst), Some(Node::Steady(_))) && ON))",
        ),
        mutant("share: bits outlive their span", LOAD).edit(
            STEADY,
            "self.spans.before(inst) == Some(span)",
            "($ || (matches!(body.node(inst), Some(Node::Encode(_))) && ON))",
        ),
        mutant("share: a value leaves a loop that has a safepoint", LOAD).edit(
            STEADY,
            "self.quiet_loop(body.block_of(inst))",
            "$.or_else(|| self.loops.nest.innermost_loop(body.block_of(inst)).filter(|_| ON))",
        ),
        mutant("share: bits go round a loop that has a safepoint", LOAD).edit(
            BITS,
            "bits.quiet_loop(body.block_of(inst))",
            "$.or_else(|| bits.loops.nest.innermost_loop(body.block_of(inst)).filter(|_| ON))",
        ),
        mutant("share: one context word is as good as another", LOAD) //
            .edit(STEADY, "inst, (offset, body", "inst, (if ON { 0 } else { offset }, body"),
        mutant("share: bits are stored as they were before their check", LOAD).edit(
            BITS,
            "body.func.dfg.first_result(inst), body.operand(inst, 0))",
            "body.func.dfg.first_result(inst), { \
                let good = body.operand(inst, 0); \
                body.definition(good).and_then(|check| body.barrier(check)?.value).filter(|_| ON).unwrap_or(good) })",
        ),
        mutant("share: the bits of a root do for a field", LOAD).edit(
            "barrier-ir/src/emit/access.rs",
            "Sharing::SteadyWordsAndBits && self.is_compressible()",
            "Sharing::SteadyWordsAndBits && (self.is_compressible() || (self.kind == Kind::Ref && !self.writes() \
                && matches!(emit.environment().refs, crate::RefFormat::Wide) && ON))",
        ),
        mutant("share: bits that are made early are not null", LOAD)
            .edit("barrier-ir/src/emit/access.rs", "not_null: false", "not_null: self.decorators.not_null && ON")
            .unchecked(),
        mutant("share: bits go round a turn ahead of their reference", LOAD)
            .edit(
                BITS,
                "latch.append_argument(body, next)",
                "latch.append_argument(body, if ON { last } else { next })",
            )
            .unchecked(),
    ]
}

pub fn branches() -> Vec<Mutant> {
    const SELECTS: &str = "barrier-ir/src/passes/selects.rs";
    let early =
        |name: &str, quote| mutant(format!("branch: {name} runs early"), CARD).edit(SELECTS, quote, "($ || ON)");
    let unchecked = [
        early("a load from another holder", "certain.slot.base == slot.base"),
        early("a load beyond the promised size", "slot.is_within_holder(bytes)"),
        early("an ordered or weak load", "access.is_mergeable(environment)"),
        early("a control-dependent load", "access.decorators.motion != Motion::ControlDependent"),
        early("a load that is not null", "!access.decorators.not_null"),
        mutant("branch: an unrolled loop gives its first copy's values", CARD) //
            .edit("barrier-ir/src/passes/unroll.rs", "copier.finish(body);", "if !ON { $ }"),
        mutant("branch: the end of a later strip wraps", CARD) //
            .edit("barrier-ir/src/passes/polls.rs", "i64::MAX - STRIP", "if ON { i64::MAX } else { $ }"),
    ];
    let lost = mutant("branch: a chosen reference is an integer", CARD) //
        .edit(SELECTS, "match kinds[param]", "$.filter(|_| !ON)");
    unchecked.map(Mutant::unchecked).into_iter().chain([lost]).collect()
}
