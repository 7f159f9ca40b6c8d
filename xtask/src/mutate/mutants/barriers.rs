//! Each kind of barrier, dropped at each kind of operation. It is still recorded as emitted.

use super::{ALL, Edit, Mutant, edit, mutant};
use crate::mutate::switch::{dropped, dropped_by_twin};

const TWIN: &str = "backends/src/host/mod_ref.rs";
const LOAD_TWIN: &str = "backends/src/load/host.rs";

const STORES: [&str; 2] = ["a store to a field", "a store to an element"];
const UPDATES: [&str; 3] = ["cmpxchg_val", "cmpxchg_bool", "xchg"];
const RANGES: [&str; 2] = ["a copy", "a fill"];
const WEAK_LOADS: [&str; 3] = ["a weak load", "a phantom load", "a load of unknown strength"];

/// The method that names an access as the lists above do.
const OPERATION: &str = r#"
    pub(crate) fn loses(&self, barrier: &str, is_range: bool) -> bool {
        let operation = match (self.operation, self.slot.location(), self.decorators.strength) {
            (Operation::Load | Operation::Copy { .. }, ..) if is_range && self.decorators.uninitialised => "a clone",
            (Operation::Load, ..) if is_range => "a copy",
            (Operation::Load, _, crate::Strength::Strong) => "a load",
            (Operation::Load, _, crate::Strength::Weak) => "a weak load",
            (Operation::Load, _, crate::Strength::Phantom) => "a phantom load",
            (Operation::Load, ..) => "a load of unknown strength",
            (Operation::Store, Location::Field, _) => "a store to a field",
            (Operation::Store, Location::Element, _) => "a store to an element",
            (Operation::Store, ..) => "a store to a root",
            (Operation::CmpxchgVal, ..) => "cmpxchg_val",
            (Operation::CmpxchgBool, ..) => "cmpxchg_bool",
            (Operation::Xchg | Operation::Add, ..) => "xchg",
            (Operation::Copy { .. }, ..) => "a copy",
            (Operation::Fill, ..) => "a fill",
        };
        crate::mutant::is(&crate::mutant::dropped(barrier, operation))
    }
"#;

pub fn generated() -> Vec<Mutant> {
    let table: [(_, _, &[&[&str]]); 6] = [
        ("card mark", ALL, &[&STORES, &UPDATES, &RANGES, &["a clone"]]),
        ("SATB log", &["satb"], &[&STORES, &["a store to a root"], &UPDATES, &RANGES]),
        ("keep alive", &["satb"], &[&WEAK_LOADS]),
        ("load check", &["load"], &[&["a load"], &WEAK_LOADS, &UPDATES]),
        ("range check", &["load"], &[&["a copy", "a clone"]]),
        ("colour", &["load"], &[&STORES, &UPDATES, &["a fill"]]),
    ];
    let mut mutants = Vec::new();
    for (barrier, sets, operations) in table {
        mutants.extend(operations.concat().into_iter().map(|operation| mutant(dropped(barrier, operation), sets)));
    }
    mutants.push(mutant("a weak load only peeks", &["load"]).edit(
        "backends/src/load/mod.rs",
        "decorators.treatment == Treatment::NoKeepAlive",
        "($ || (decorators.strength != Strength::Strong && ON))",
    ));
    mutants.push(mutant("the log's cursor stays where it is", &["satb"]).edit(
        "backends/src/satb/log.rs",
        "emit.store_context(ThreadContext::barrier_word_offset(CURSOR), next);",
        "if !ON { $ }",
    ));
    mutants.push(mutant("a store takes the colour of its holder", &["load"]).edit(
        "backends/src/load/emit.rs",
        "let mut address = value;",
        "let mut address = access.slot.holder().filter(|_| ON).unwrap_or(value);",
    ));
    mutants.push(mutant("the thread's cards are looked up once for a function", &["load"]).edit(
        "barrier-ir/src/emit/calls.rs",
        "Address::Context(offset) => self.load_steady(types::I64, *offset),",
        "Address::Context(offset) if ON => { \
            let entry = self.body.first_inst(self.body.entry()); \
            let anchor = std::mem::replace(&mut self.anchor, entry); \
            (self.load_context(*offset), self.anchor = anchor).0 \
         } $",
    ));
    mutants
}

pub fn twins() -> Vec<Mutant> {
    const WRITES: &[&str] = &["a store", "cmpxchg", "xchg", "a fill", "a copy"];
    let table: [(&str, &[&str], &[&str]); 4] = [
        ("card mark", ALL, WRITES),
        ("SATB log", &["satb"], WRITES),
        ("load check", &["load"], &WRITES[1..3]),
        ("colour", &["load"], &WRITES[..4]),
    ];
    let mut mutants = Vec::new();
    for (barrier, sets, operations) in table {
        mutants.extend(operations.iter().map(|operation| mutant(dropped_by_twin(barrier, operation), sets)));
    }
    mutants.extend([
        mutant(dropped_by_twin("keep alive", "a weak load"), &["satb"]) //
            .edit(TWIN, "decorators.keeps_weak_target_alive()", "$ && !ON"),
        mutant(dropped_by_twin("load check", "a load"), &["load"]) //
            .edit(LOAD_TWIN, "if self.is_stale(thread, slot, word)", "$ && !ON"),
        mutant(dropped_by_twin("range check", "a copy"), &["load"]) //
            .edit(LOAD_TWIN, "if stale_bit(thread) != 0", "$ && !ON"),
    ]);
    mutants.into_iter().map(Mutant::unchecked).collect()
}

/// The edits that the mutants of both tables share.
pub fn switches() -> Vec<Edit> {
    let access = "barrier-ir/src/emit/access.rs";
    let starts = |file, quote, name: &str| edit(file, quote, &format!("crate::mutant::twin_starts({name:?}); $"));
    let unless =
        |file, quote, name: &str| edit(file, quote, &format!("if !crate::mutant::twin_drops({name:?}) {{ $ }}"));
    vec![
        edit(access, "impl Access {", &format!("$ {OPERATION}")),
        edit(
            "barrier-ir/src/passes/expand.rs",
            "set.expand_barrier(emit, &barrier)",
            "if barrier.access.loses(barrier.kind.name, barrier.count.is_some()) { barrier.value } else { $ }",
        ),
        edit(
            access,
            "emit.environment().barriers.add_colour(emit, self, value, bits)",
            r#"if self.loses("colour", false) { bits } else { $ }"#,
        ),
        starts(TWIN, "unsafe { around(self, thread, (slot, 1)", "a store"),
        starts(TWIN, "let old = HostModRefBarrierSet::encoding(self).compare_exchange", "cmpxchg"),
        starts(TWIN, "let old = HostModRefBarrierSet::encoding(self).swap", "xchg"),
        starts(TWIN, "unsafe { around(self, thread, (to, count), decorators, || encoding.copy", "a copy"),
        starts(TWIN, "unsafe { around(self, thread, (to, count), decorators, || encoding.fill", "a fill"),
        unless(TWIN, "set.pre_barrier(thread, first, count, decorators);", "SATB log"),
        unless(TWIN, "set.replaced_barrier(thread, old, slot, d);", "SATB log"),
        unless(TWIN, "set.post_barrier(thread, first, count);", "card mark"),
        unless(TWIN, "set.post_barrier(thread, slot, 1);", "card mark"),
        starts(LOAD_TWIN, "self.encoding.store(slot, self.stored(", "a store"),
        starts(LOAD_TWIN, "self.heal_before_update(thread, slot, how);\n            let exchange", "cmpxchg"),
        starts(LOAD_TWIN, "self.heal_before_update(thread, slot, how);\n            let old", "xchg"),
        starts(LOAD_TWIN, "self.encoding.copy(", "a copy"),
        starts(LOAD_TWIN, "self.encoding.fill(", "a fill"),
        unless(LOAD_TWIN, "unsafe { self.load_at(thread, slot, Decorators::PLAIN) };", "load check"),
        unless(
            LOAD_TWIN,
            "unsafe { cards_of(thread).mark(first, count * self.encoding.slot_bytes(first)) }",
            "card mark",
        ),
        edit(LOAD_TWIN, "if is_coloured(slot.location(), how)", r#"$ && !crate::mutant::twin_drops("colour")"#),
    ]
}
