//! Each decorator changes the code. Those that only a concurrent marker cares about are in `hierarchy`.

use tollgate_backends::Target;
use tollgate_backends::card::CardBarriers;
use tollgate_backends::ir::codegen::ir::{InstBuilder, Opcode};
use tollgate_backends::ir::{Address, AliasClass, Decorators, Kind, Place, RefFormat};

use crate::front_end::{ID, NEXT, OBJECT_BYTES, PLAIN, Shown, UNROLLED, cards, environment, show, show_with};

const KINDS: [Kind; 8] = [Kind::I8, Kind::I16, Kind::I32, Kind::I64, Kind::F32, Kind::F64, Kind::Ref, Kind::MaybeRef];

fn load_then_store(target: Target, kind: Kind, load: Decorators, store: Decorators) -> Shown {
    show_with(target, environment(cards()), [Kind::Ref, Kind::Ref], |f, [from, to]| {
        let value = f.load(Place::field(from, NEXT), kind, load);
        f.store(Place::field(to, NEXT), kind, value, store);
        to
    })
}

fn count_prefixed(shown: &Shown, prefix: &str) -> usize {
    shown.code.iter().filter(|line| line.starts_with(prefix)).count()
}

#[test]
fn orderings_choose_the_cheapest_instructions_that_keep_them() {
    for kind in KINDS {
        for (load, store, exchanges, ordered) in [
            (PLAIN, PLAIN, 0, 0),
            (PLAIN.relaxed(), PLAIN.relaxed(), 0, 0),
            (PLAIN.acquire(), PLAIN.release(), 0, 1),
            (PLAIN.seq_cst(), PLAIN.seq_cst(), 1, 1),
        ] {
            let x86 = load_then_store(Target::X86_64, kind, load, store);
            assert_eq!((x86.count("xchg"), x86.count("mfence")), (exchanges, 0), "{kind:?} {store:?}");
            let arm = load_then_store(Target::Aarch64, kind, load, store);
            assert_eq!(
                ["ldar", "stlr", "dmb"].map(|prefix| count_prefixed(&arm, prefix)),
                [ordered, ordered, 0],
                "{kind:?} {store:?}"
            );
        }
    }
}

#[test]
fn an_ordered_range_is_fenced_outside_its_barrier() {
    let shown = show_with(Target::Aarch64, environment(cards()), [Kind::Ref], |f, [array]| {
        let three = f.int(3);
        f.kit.array_fill(&mut f.builder, Place::element(array, 8, three), three, Kind::Ref, array, PLAIN.seq_cst());
        array
    });
    let fast: Vec<_> = shown.code.iter().take_while(|line| !line.starts_with("ret")).collect();
    let order: Vec<_> = fast
        .iter()
        .filter_map(|line| ["dmb", "ldrb", "str "].into_iter().find(|name| line.starts_with(name)))
        .collect();
    assert!(order.ends_with(&["dmb", "str ", "ldrb", "dmb"]), "{fast:#?}");
}

#[test]
fn aarch64_fences_a_new_object_before_it_is_published() {
    for (target, fence, fences) in [(Target::Aarch64, "dmb", 2), (Target::X86_64, "mfence", 0)] {
        let shown = show_with(target, environment(cards()), [Kind::Ref], |f, [holder]| {
            let object = f.object(1);
            f.kit.publish(&mut f.builder);
            f.link(holder, object);
            holder
        });
        assert_eq!(shown.count(fence), fences);
    }
}

/// How many loads are left of two, with `between` between them.
fn loads_left(how: Decorators, within: u32, between: Option<(i32, Decorators)>) -> usize {
    let shown = show([Kind::Ref, Kind::Ref, Kind::I64], |f, [object, other, number]| {
        let place = Place::field(object, NEXT).within(within);
        let first = f.load(place, Kind::I64, how);
        f.poll();
        between.inspect(|&(offset, how)| f.store(Place::field(other, offset), Kind::I64, number, how));
        let second = f.load(place, Kind::I64, how);
        f.builder.ins().imul(first, second)
    });
    shown.loads(NEXT)
}

#[test]
fn only_plain_loads_merge() {
    assert_eq!([PLAIN, PLAIN.control_dependent(), PLAIN.immutable()].map(|how| loads_left(how, 0, None)), [1; 3]);
    let apart = [PLAIN.relaxed(), PLAIN.acquire(), PLAIN.pinned(), PLAIN.mismatched(), PLAIN.raw()];
    assert_eq!(apart.map(|how| loads_left(how, 0, None)), [2; 5]);
}

#[test]
fn an_unsafe_access_is_trusted_only_within_its_holder() {
    assert_eq!([0, 23, 24].map(|within| loads_left(PLAIN.unsafe_access(), within, None)), [2, 2, 1]);
}

#[test]
fn a_store_spares_other_classes_other_offsets_and_immutable_slots() {
    let [red, blue] = [1, 2].map(|class| PLAIN.in_class(AliasClass(class)));
    for (how, offset, store, left) in [
        (red, NEXT, red, 2),
        (red, NEXT, blue, 1),
        (red, NEXT, PLAIN, 2),
        (PLAIN, NEXT, blue, 2),
        (PLAIN, ID, PLAIN, 1),
        (PLAIN, NEXT - 4, PLAIN.unaligned(), 2),
        (red, ID, PLAIN.mismatched(), 2),
        (red, ID, blue.seq_cst(), 2),
        (PLAIN.immutable(), NEXT, PLAIN, 1),
    ] {
        assert_eq!(loads_left(how, 0, Some((offset, store))), left, "{how:?} after {store:?} at {offset}");
    }
}

#[test]
fn a_control_dependent_load_stays_under_its_test() {
    for (how, within, depth) in [(PLAIN, OBJECT_BYTES, 0), (PLAIN.control_dependent(), OBJECT_BYTES, 2), (PLAIN, 0, 2)]
    {
        let shown = show([Kind::Ref, Kind::Ref, Kind::I64], |f, [object, array, turns]| {
            f.check(object);
            f.repeat(turns, [], |f, index, []| {
                f.when(index, |f| {
                    let id = f.load(
                        Place::field(object, NEXT).within(within as u32),
                        Kind::I64,
                        how.in_class(AliasClass(1)),
                    );
                    f.store(Place::element(array, 8, index), Kind::I64, id, PLAIN.in_class(AliasClass(2)));
                });
                []
            });
            turns
        });
        let copies = if depth == 0 { 1 } else { UNROLLED };
        assert_eq!(shown.loop_depths(Opcode::Load, Some(NEXT)), vec![depth; copies], "{how:?}");
    }
}

#[test]
fn not_null_spares_the_tests_of_a_compressed_reference() {
    for (how, tests) in [(PLAIN, 2), (PLAIN.not_null(), 0)] {
        let mut environment = environment(cards());
        environment.refs = RefFormat::Narrow { base: Some(Address::Context(200)), shift: 3 };
        let shown = show_with(Target::X86_64, environment, [Kind::Ref], |f, [object]| {
            let next = f.load(Place::field(object, NEXT), Kind::Ref, how);
            f.store(Place::field(next, NEXT), Kind::Ref, object, how);
            object
        });
        assert_eq!(count_prefixed(&shown, "cmov"), tests);
    }
}

#[test]
fn an_unaligned_access_does_not_claim_alignment() {
    for (how, aligned) in [(PLAIN, 2), (PLAIN.unaligned(), 0)] {
        assert_eq!(
            load_then_store(Target::X86_64, Kind::F64, how, how).clif.to_string().matches("aligned").count(),
            aligned
        );
    }
}

#[test]
fn the_place_chooses_the_card_and_raw_has_none() {
    let marked = |location: &str, how: Decorators| {
        let shown = show([Kind::Ref, Kind::I64], |f, [object, number]| {
            let place = match location {
                "field" => Place::field_at(object, number),
                "element" => Place::element(object, 0, number),
                _ => Place::root(number, 0),
            };
            f.store(place, Kind::Ref, object, how);
            number
        });
        let dfg = &shown.clif.dfg;
        let mut insts = shown.clif.layout.blocks().flat_map(|block| shown.clif.layout.block_insts(block));
        let shifted = insts.find(|&inst| dfg.insts[inst].opcode() == Opcode::Ushr).map(|inst| dfg.inst_args(inst)[0]);
        shifted.map(|address| if dfg.value_def(address).inst().is_some() { "slot" } else { "holder" })
    };
    assert_eq!(
        ["field", "element", "root"].map(|location| marked(location, PLAIN)),
        [Some("holder"), Some("slot"), None]
    );
    assert_eq!(marked("field", PLAIN.raw()), None);
}

#[test]
fn a_conditional_card_mark_reads_the_card_first() {
    for conditional in [false, true] {
        let shown = show_with(
            Target::X86_64,
            environment(CardBarriers { conditional, ..cards() }),
            [Kind::Ref],
            |f, [object]| {
                f.link(object, object);
                object
            },
        );
        assert_eq!(shown.loads(0x1000), usize::from(conditional));
    }
}
