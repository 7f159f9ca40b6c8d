//! Each fact removes a card mark exactly when its conditions hold.

use tollgate_backends::ir::codegen::ir::Opcode;
use tollgate_backends::ir::{Fate, Kind, Place, Reason};

use crate::front_end::{NEXT, PLAIN, UNROLLED, WORD, show};

#[test]
fn storing_null_or_a_constant_that_is_no_reference() {
    let shown = show([Kind::Ref, Kind::Ref], |f, [left, right]| {
        let (null, number) = (f.int(0), f.int(42));
        f.link(left, null);
        f.store(Place::field(right, WORD), Kind::MaybeRef, number, PLAIN);
        null
    });
    assert_eq!(shown.fates(), [Fate::Elided(Reason::NullValue); 2]);
}

#[test]
fn a_holder_is_fresh_until_a_safepoint_on_any_path() {
    for safepoint in ["none", "poll", "call", "allocation"] {
        let shown = show([Kind::Ref, Kind::I64], |f, [other, condition]| {
            let object = f.object(1);
            f.when(condition, |f| match safepoint {
                "poll" => f.poll(),
                "call" => _ = f.call(),
                "allocation" => {
                    let unrelated = f.object(2);
                    f.id(unrelated);
                }
                _ => _ = f.id(other),
            });
            f.link(object, other);
            object
        });
        assert_eq!(
            shown.fates(),
            [if safepoint == "none" { Fate::Elided(Reason::FreshHolder) } else { Fate::Emitted }],
            "{safepoint}"
        );
    }
}

#[test]
fn a_safepoint_on_a_back_edge_ends_freshness() {
    for (turns, polls) in [(10, false), (1_000_000, true)] {
        let shown = show([Kind::Ref], |f, [other]| {
            let (array, turns) = (f.allocate(128), f.int(turns));
            f.repeat(turns, [], |f, index, []| {
                f.store(Place::element(array, 32, index), Kind::Ref, other, PLAIN);
                []
            });
            array
        });
        assert_eq!(shown.emitted(), usize::from(polls));
    }
}

#[test]
fn a_second_mark_of_one_object_or_one_slot() {
    let shown = show([Kind::Ref, Kind::Ref, Kind::I64, Kind::I64], |f, [object, array, first, second]| {
        f.link(object, array);
        f.store(Place::field(object, 40), Kind::Ref, array, PLAIN);
        for index in [first, second, first] {
            f.store(Place::element(array, 8, index), Kind::Ref, object, PLAIN);
        }
        first
    });
    assert_eq!((shown.reasons(), shown.emitted()), (vec![Reason::SameObject, Reason::SameSlot], 3));
}

#[test]
fn a_mark_that_may_not_have_run_or_lies_before_a_safepoint_excuses_nothing() {
    let shown = show([Kind::Ref, Kind::I64], |f, [object, condition]| {
        let null = f.int(0);
        f.link(object, null);
        f.kit.atomic_cmpxchg_bool_at(&mut f.builder, Place::field(object, NEXT), Kind::Ref, null, object, PLAIN);
        f.when(condition, |f| f.link(object, object));
        f.link(object, object);
        f.poll();
        f.link(object, object);
        null
    });
    assert_eq!((shown.reasons(), shown.emitted()), (vec![Reason::NullValue], 4));
}

#[test]
fn an_uninitialised_destination_is_still_remembered() {
    let shown = show([Kind::Ref], |f, [object]| {
        f.store(Place::field(object, NEXT), Kind::Ref, object, PLAIN.uninitialised());
        object
    });
    assert_eq!(shown.fates(), [Fate::Emitted]);
}

#[test]
fn only_a_short_copy_finds_its_holder_fresh() {
    let shown = show([Kind::Ref, Kind::I64], |f, [source, count]| {
        let (array, zero) = (f.allocate(1 << 20), f.int(0));
        let [from, to] = [source, array].map(|array| Place::element(array, 8, zero));
        f.kit.array_copy(&mut f.builder, from, to, count, Kind::Ref, PLAIN);
        array
    });
    assert_eq!(shown.fates(), [Fate::Elided(Reason::FreshHolder), Fate::Emitted]);
    assert!(shown.compiled.is_slow_path(shown.compiled.spans.last().unwrap().origin));
}

#[test]
fn an_object_that_never_escapes_is_replaced_by_its_fields() {
    let shown = show([Kind::Ref, Kind::Ref, Kind::I64], |f, [left, right, condition]| {
        let (outer, inner) = (f.object(1), f.object(2));
        f.link(outer, inner);
        f.link(inner, left);
        f.call();
        f.when(condition, |f| f.link(inner, right));
        f.load(Place::field(inner, NEXT), Kind::Ref, PLAIN)
    });
    assert_eq!(shown.fates(), [Fate::Elided(Reason::NeverEscapes); 2]);
    assert_eq!(shown.loads(NEXT), 0);
}

#[test]
fn a_mark_on_one_object_leaves_the_strip_of_a_loop() {
    let shown = show([Kind::Ref, Kind::Ref, Kind::I64], |f, [object, array, turns]| {
        f.repeat(turns, [], |f, index, []| {
            let element = f.load(Place::element(array, 8, index), Kind::Ref, PLAIN);
            f.link(object, element);
            []
        });
        turns
    });
    assert_eq!(shown.fates(), [Fate::Hoisted, Fate::Emitted]);
    assert_eq!(
        (shown.loop_depths(Opcode::Store, Some(NEXT)), shown.loop_depths(Opcode::Store, Some(0x1000))),
        (vec![2; UNROLLED], vec![1])
    );
}
