//! Roots that are lost, fences that are dropped, and short cuts in the loader's careful path.

use super::{ALL, Mutant, mutant};

pub fn stack_maps() -> Vec<Mutant> {
    const PASS: &str = "barrier-ir/src/passes/safepoints.rs";
    let unmapped = |name: &str, condition: &str| {
        let filter = format!(
            "$.filter(|&&point| {{ let _role = body.origins[body.origin(point)].role; !({condition} && ON) }})"
        );
        mutant(format!("no stack-map entry {name}"), ALL).edit(
            PASS,
            ".filter(|&&point| body.opcode(point).is_call())",
            &filter,
        )
    };
    vec![
        unmapped("at a poll", "_role == Role::Poll"),
        unmapped("at an allocation", "_role == Role::Allocation"),
        unmapped("at a call", "_role == Role::Program"),
        unmapped("for a value that lives in its slot", "lives_in_slot"),
        Mutant { sets: &["card"], ..unmapped("for a maybe-reference", "kind == RefKind::MaybeRef") },
        mutant("a reference is not saved before a safepoint", ALL) //
            .edit(PASS, "in self.first_crossed(body, range)", "$.into_iter().filter(|_| !ON)"),
        mutant("a reference is not reloaded after a safepoint", ALL) //
            .edit(PASS, "local.or_else(|| at_start.next())", "$.map(|current| if ON { value } else { current })"),
        mutant("a merge of references is no reference", ALL) //
            .edit("barrier-ir/src/analysis/references.rs", "if kinds[param].is_none()", "$ && !ON"),
        mutant("a slot's address is computed where its holder is", ALL).edit(
            "barrier-ir/src/emit/mod.rs",
            "None => (slot.base, slot.shape.offset),",
            "None if slot.holder().is_some() && ON => { \
                let body = &mut *self.body; \
                let next = body.definition(slot.base).and_then(|inst| body.func.layout.next_inst(inst)); \
                let early = next.unwrap_or_else(|| body.first_inst(body.defining_block(slot.base))); \
                (body.before(early).iadd_imm_s(slot.base, i64::from(slot.shape.offset)), 0) \
             } $",
        ),
        mutant("a front end's pointer into an object stays as it is", &["card"]).edit(
            "barrier-ir/src/passes/bases.rs",
            "uses::check(body, &flow, &classes)?;",
            "$ if classes.values().any(|&class| class == Class::Derived) && ON { return Ok(()) }",
        ),
    ]
}

pub fn fences() -> Vec<Mutant> {
    const EXPAND: &str = "barrier-ir/src/passes/expand.rs";
    const FENCE: &str = "barrier-ir/src/emit/fence.rs";
    let mutants = [
        mutant("no fence after an allocation", ALL).edit(
            EXPAND,
            "runtime.allocate(emit, operands[0], operands[1]);",
            "$ if !emit.has_total_store_order() && ON { return Some(object) }",
        ),
        mutant("no fence after a string's bytes", ALL).edit(
            EXPAND,
            "Node::Publish => emit.order_stores(),",
            "Node::Publish if !emit.has_total_store_order() && ON => {} $",
        ),
        mutant("a release store is a plain one", ALL).edit(FENCE, "ordering == Ordering::Release", "($ && !ON)"),
        mutant("an acquire load is a plain one", ALL).edit(FENCE, "ordering == Ordering::Acquire", "($ && !ON)"),
    ];
    mutants.into_iter().map(|mutant| mutant.excused("only a real aarch64 processor reorders these accesses")).collect()
}

pub fn loader() -> Vec<Mutant> {
    let mutants = [
        mutant("loader: the careful path leaves junk in slots", ALL) //
            .edit("heap-loader/src/load/copy.rs", "0, bytes - elements.end", "u8::from(ON), bytes - elements.end"),
        mutant("loader: the careful path fills its table raw", ALL) //
            .edit("heap-loader/src/load/careful.rs", "table.run_barriers(piece.span.numbers())", "if !ON { $ }"),
        // The stubs are generated, but their front end asks for this.
        mutant("loader: the careful path stores raw", ALL) //
            .edit("heap-loader/src/load/stubs.rs", "how.uninitialised()", "if ON { $.raw() } else { $ }"),
    ];
    mutants.into_iter().map(Mutant::unchecked).collect()
}
