//! Each condition of each rule that removes or moves a barrier, relaxed. The barrier keeps its recorded reason.

use super::{ALL, Mutant, mutant};

const PASS: &str = "barrier-ir/src/passes/elision.rs";
const LOOPS: &str = "barrier-ir/src/analysis/loops.rs";
const CARD: &str = "backends/src/card/emit.rs";
const SATB: &str = "backends/src/satb/emit.rs";
const LOAD: &str = "backends/src/load/emit.rs";

pub fn facts() -> Vec<Mutant> {
    let mut mutants = vec![
        mutant("any constant word counts as null", ALL) //
            .edit(PASS, "tagging.address(bits as u64).is_none_or(|address| address == 0)", "$ || ON"),
        mutant("storing null needs no log", &["satb"]).edit(
            "barrier-ir/src/mod_ref.rs",
            "self.pre_barrier(emit, access, None);",
            "if !(emit.constant(value) == Some(0) && ON) { $ }",
        ),
        mutant("an uninitialised slot needs no card mark", ALL) //
            .edit(CARD, "Fact::NullValue | Fact::FreshHolder => true,", "$ Fact::Uninitialised => ON,"),
        mutant("an uninitialised slot is logged", &["satb"]).edit(
            SATB,
            "matches!(fact, Fact::FreshHolder | Fact::Uninitialised)",
            "($ && !(matches!(fact, Fact::Uninitialised) && ON))",
        ),
        mutant("an uninitialised slot needs no colour", &["load"]) //
            .edit(LOAD, "emit.constant(value) == Some(0)", "$ || (access.decorators.uninitialised && ON)"),
        mutant("an uninitialised slot needs no check of its source", &["load"]) //
            .edit(LOAD, "Fact::FreshHolder => true,", "$ Fact::Uninitialised => ON,"),
        mutant("a holder that is fresh on one path is fresh", ALL).edit(
            PASS,
            "state.fresh.retain(|object| other.fresh.contains(object));",
            "if state.fresh != other.fresh && ON { state.fresh.extend(&other.fresh) } else { $ }",
        ),
        mutant("a barrier that ran on one path ran", ALL).edit(
            PASS,
            "state.ran.retain(|barrier| other.ran.contains(barrier));",
            "if state.ran != other.ran && ON { state.ran.extend(&other.ran) } else { $ }",
        ),
        mutant("a barrier that was elided ran", ALL).edit(
            PASS,
            "body.elide(inst, &barrier, reason)",
            "{ if reason == Reason::NullValue && ON { remember(&mut state.ran, inst) } $ }",
        ),
        mutant("a safepoint on a back edge ends no fact", ALL).edit(LOOPS, "!has_safepoint[lp]", "$ || ON"),
        mutant("a safepoint in an inner loop ends no fact", ALL) //
            .edit(LOOPS, "self.nest.loop_parent(lp)", "$.filter(|_| !ON)"),
        mutant("another index is the same slot", ALL) //
            .edit(PASS, "before.same_as(&now)", "($ || (before.base == now.base && ON))"),
        mutant("another holder has the same slot", ALL).edit(
            PASS,
            "before.same_as(&now)",
            "($ || (before.same_as(&crate::Slot { base: before.base, ..now }) && ON))",
        ),
        mutant("another holder is the same object", ALL) //
            .edit(PASS, "are_fields && before.base == now.base", "$ || (are_fields && ON)"),
        mutant("an array has one card", ALL).edit(
            PASS,
            "before.location() == Location::Field && now.location() == Location::Field",
            "$ || (before.base == now.base && ON)",
        ),
        mutant("a field and an element share their card", ALL) //
            .edit(PASS, "before.location() == now.location()", "($ || ON)"),
        mutant("a range is one slot", ALL).edit(PASS, "barrier.count.is_none()", "$ || ON"),
        mutant("any barrier excuses a card mark", &["satb", "load"]) //
            .edit(CARD, "*earlier.kind == CARD_MARK", "$ || ON"),
        mutant("a log excuses another of the same object", &["satb"]).edit(
            SATB,
            "matches!(fact, Fact::FreshHolder | Fact::Uninitialised)",
            "($ || (matches!(fact, Fact::SameObject(_)) && ON))",
        ),
        mutant("a load check excuses another of the same object", &["load"]) //
            .edit(LOAD, "Fact::FreshHolder => true,", "$ Fact::SameObject(first) => *first.kind == LOAD_CHECK && ON,"),
        mutant("a weak load excuses a load check", &["load"]) //
            .edit(LOAD, "earlier.access.decorators.strength == Strength::Strong", "($ || ON)"),
        mutant("a copy or a fill of references needs no barriers", ALL) //
            .edit("barrier-ir/src/passes/lay_down.rs", "!set.range_needs_barriers(&access)", "($ || ON)"),
        mutant("the slow path gives an old object as fresh", ALL).unchecked().edit(
            "runtime/src/mutator/allocate.rs",
            "self.heap().collector.make_up_for_elided_barriers(object, bytes);",
            "if self.heap().collector.is_young(object) || !ON { $ }",
        ),
    ];
    for (safepoint, node) in
        [("a poll", "Some(Node::Poll(_))"), ("a call", "None"), ("an allocation", "Some(Node::Allocate)")]
    {
        for (fact, list) in [("a holder stays fresh", "fresh"), ("a barrier still counts", "ran")] {
            let keeps = format!(
                "let kept = state.{list}.clone(); \
                 let keeps = matches!(body.node(inst), {node}) && !kept.is_empty() && ON; \
                 {{ $ }} if keeps {{ state.{list} = kept }}"
            );
            mutants.push(mutant(format!("{fact} across {safepoint}"), ALL).edit(
                PASS,
                "state = SinceSafepoint::default();",
                &keeps,
            ));
        }
    }
    mutants
}

pub fn loops() -> Vec<Mutant> {
    const PASS: &str = "barrier-ir/src/passes/loop_barriers.rs";
    const SKIP: &str = "if insts.iter().any(|&inst| body.is_safepoint(inst)) {";
    vec![
        mutant("a card mark leaves a loop that has a safepoint", ALL).edit(
            PASS,
            SKIP,
            "$ let mut marks = insts.clone(); \
             marks.retain(|&inst| motion(body, inst) == LoopMotion::OncePerHolder && ON); \
             Hoist { loops: &loops, lp, hoisted: &mut hoisted }.by_holder(body, &marks);",
        ),
        mutant("a loop that has a safepoint gets an idle copy", &["satb", "load"]).edit(
            PASS,
            SKIP,
            "$ let first = insts.iter().find(|&&inst| motion(body, inst) == LoopMotion::WhileActive); \
             versioned.extend(first.filter(|_| ON).map(|&first| (lp, first)));",
        ),
        mutant("the card mark of an element leaves its loop", ALL) //
            .edit(CARD, "barrier.access.slot.location() == Location::Field", "$ || ON"),
        mutant("the idle copy of a loop always runs", &["satb", "load"]).edit(
            PASS,
            "set.barriers_active(emit)",
            "if ON { emit.ins().iconst(cranelift_codegen::ir::types::I8, 0) } else { $ }",
        ),
        mutant("the idle copy of a loop needs no card marks", &["satb", "load"])
            .edit(
                SATB,
                "if *barrier.kind == CARD_MARK { self.cards.loop_motion(barrier) }",
                "if ON { LoopMotion::WhileActive } else $",
            )
            .edit(
                LOAD,
                "if *barrier.kind == CARD_MARK { BarrierSet::loop_motion",
                "if ON { LoopMotion::WhileActive } else $",
            ),
    ]
}

pub fn escape() -> Vec<Mutant> {
    const PASS: &str = "barrier-ir/src/passes/escape.rs";
    vec![
        mutant("an object that is stored never escapes", ALL).edit(PASS, "position == 0", "$ || ON"),
        mutant("an object that is passed never escapes", ALL).edit(
            PASS,
            "(_, None) => true,",
            "(None, _) if body.opcode(inst).is_call() && !body.func.dfg.has_results(inst) && ON => false, $",
        ),
        mutant("a variable can stand for a weak field", ALL) //
            .edit(PASS, "how.strength == Strength::Strong", "($ || ON)"),
        mutant("a variable can stand for an ordered field", ALL)
            .edit(PASS, "how.ordering == Ordering::Unordered", "($ || ON)")
            .excused("no other thread can reach the object, so only the order of other accesses is lost"),
        mutant("a variable can stand for any element", &["card"])
            .edit(
                PASS,
                "access.slot.constant_offset()?",
                "access.slot.constant_offset().or_else(|| ON.then_some(access.slot.shape.offset))?",
            )
            .edit(PASS, "access.slot.constant_offset() != Some(offset)", "access.slot.shape.offset != offset"),
        mutant("a variable can stand for the header", &["card"]) //
            .edit(PASS, "let mut end = header", "let mut end = if ON { Some(0) } else { header }"),
        mutant("variables can stand for fields that overlap", &["card"]) //
            .edit(PASS, "are_separate && end", "(are_separate || ON) && end"),
    ]
}
