//! What the load-barrier set tells the passes.

use std::sync::Arc;

use tollgate_backends::host::Encoding;
use tollgate_backends::ir::codegen::ir::{Opcode, Value};
use tollgate_backends::ir::{Decorators, Fate, Kind, Place, Reason};
use tollgate_backends::listing::ListingLinker;
use tollgate_backends::load::{ColourTable, Healer, HostLoadBarriers, LOAD_CHECK, LoadBarriers, StaleSlots};
use tollgate_backends::{Target, ThreadContext};

use crate::front_end::{FrontEnd, NAN_BOXING, NEXT, PLAIN, Shown, UNROLLED, environment, show_with};

struct NeverRun;

impl Healer for NeverRun {
    fn heal(&self, _slots: &StaleSlots<'_>) {
        unreachable!("the code is only looked at");
    }
}

fn show<const N: usize>(kinds: [Kind; N], build: impl FnOnce(&mut FrontEnd<'_, '_>, [Value; N]) -> Value) -> Shown {
    let (colours, healer) = (ColourTable::new(std::ptr::null()), Arc::new(NeverRun));
    let twin = HostLoadBarriers { encoding: Encoding::Wide, tagging: Some(NAN_BOXING), colours, healer };
    let barriers = LoadBarriers::new(&mut ListingLinker::default(), &twin).unwrap();
    show_with(Target::X86_64, environment(barriers), kinds, build)
}

/// What became of the load checks, in no particular order.
fn count(shown: &Shown, fate: Fate) -> usize {
    shown.compiled.barriers.iter().filter(|record| record.name == LOAD_CHECK.name && record.fate == fate).count()
}

/// A load that the optimiser leaves to the barrier set.
fn next(f: &mut FrontEnd<'_, '_>, holder: Value, how: Decorators) -> Value {
    f.load(Place::field(holder, NEXT), Kind::Ref, how.relaxed())
}

#[test]
fn only_a_strong_check_of_the_same_slot_since_the_last_safepoint_excuses_another() {
    for (first, between, is_excused) in [
        (PLAIN, "nothing", true),
        (PLAIN, "a poll", false),
        (PLAIN, "another holder", false),
        (PLAIN.weak(), "nothing", false),
        (PLAIN.weak().no_keep_alive(), "nothing", false),
    ] {
        let shown = show([Kind::Ref, Kind::Ref], |f, [holder, other]| {
            next(f, holder, first);
            if between == "a poll" {
                f.poll();
            }
            next(f, if between == "another holder" { other } else { holder }, first)
        });
        assert_eq!(count(&shown, Fate::Elided(Reason::SameSlot)), usize::from(is_excused), "{first:?}, {between}");
    }
}

#[test]
fn a_load_spares_an_exchange_its_check_but_not_its_card_mark() {
    let shown = show([Kind::Ref], |f, [holder]| {
        let old = next(f, holder, PLAIN);
        f.kit.atomic_cmpxchg_val_at(&mut f.builder, Place::field(holder, NEXT), Kind::Ref, old, holder, PLAIN)
    });
    assert_eq!((shown.reasons(), count(&shown, Fate::Emitted), shown.emitted()), (vec![Reason::SameSlot], 1, 2));
}

#[test]
fn a_fresh_holder_has_no_stale_slot() {
    for polls in [false, true] {
        let shown = show([Kind::Ref], |f, [other]| {
            let object = f.object(1);
            f.link(other, object);
            if polls {
                f.poll();
            }
            next(f, object, PLAIN)
        });
        assert_eq!(count(&shown, Fate::Elided(Reason::FreshHolder)), usize::from(!polls));
    }
}

#[test]
fn a_copy_heals_its_source_even_if_the_destination_is_fresh() {
    for (kind, checks) in [(Kind::Ref, 1), (Kind::I64, 0)] {
        let shown = show([Kind::Ref], |f, [source]| {
            let (copy, zero, length) = (f.allocate(128), f.int(0), f.int(8));
            let [from, to] = [source, copy].map(|array| Place::element(array, 32, zero));
            f.kit.array_copy(&mut f.builder, from, to, length, kind, PLAIN.uninitialised());
            copy
        });
        let heals = shown.compiled.barriers.iter().filter(|record| record.name == "range check");
        // A copy has a short path and a long one.
        assert_eq!(heals.filter(|record| record.fate == Fate::Emitted).count(), 2 * checks);
    }
}

#[test]
fn a_loop_has_a_copy_without_checks_for_when_no_cycle_runs() {
    let shown = show([Kind::Ref], |f, [list]| {
        let turns = f.int(100);
        f.repeat(turns, [list], |f, _, [node]| [f.load(Place::field(node, NEXT), Kind::Ref, PLAIN)])[0]
    });
    assert_eq!((count(&shown, Fate::Emitted), count(&shown, Fate::Elided(Reason::IdleInLoop))), (1, 1));
    // The idle copy is unrolled. The other has one, and one after the slow path.
    assert_eq!(shown.loop_depths(Opcode::Load, Some(NEXT)), [1; UNROLLED + 2]);
}

#[test]
fn a_strong_root_has_neither_check_nor_colour() {
    for (how, is_coloured) in [(PLAIN, false), (PLAIN.phantom(), true)] {
        let shown = show([Kind::I64], |f, [cell]| f.load(Place::root(cell, 0), Kind::Ref, how));
        assert_eq!([shown.emitted(), shown.count("and")], [usize::from(is_coloured); 2]);
    }
}

#[test]
fn loaded_bits_are_stored_again_until_a_safepoint() {
    for (how, polls, colourings) in [(PLAIN, false, 0), (PLAIN, true, 1), (PLAIN.weak().no_keep_alive(), false, 2)] {
        let shown = show([Kind::Ref, Kind::Ref], |f, [from, to]| {
            let value = next(f, from, how);
            if polls {
                f.poll();
            }
            f.link(to, value);
            to
        });
        // The slow path of a peek colours what it finds.
        assert_eq!(shown.with_opcode(Opcode::Uload8).count(), colourings, "{how:?}");
    }
}

#[test]
fn a_loop_without_a_safepoint_carries_bits_round() {
    for polls in [false, true] {
        let shown = show([Kind::Ref, Kind::Ref], |f, [list, reversed]| {
            let turns = f.int(100);
            f.repeat(turns, [list, reversed], |f, _, [node, reversed]| {
                let rest = next(f, node, PLAIN);
                f.link(node, reversed);
                if polls {
                    f.poll();
                }
                [rest, node]
            })[1]
        });
        let offset = shown.with_opcode(Opcode::Uload8).next().unwrap().load_store_offset();
        assert_eq!(shown.loop_depths(Opcode::Uload8, offset).contains(&1), polls);
    }
}

#[test]
fn the_stale_bit_is_read_once_between_safepoints() {
    for (polls, reads) in [(false, 1), (true, 2)] {
        let shown = show([Kind::Ref], |f, [first]| {
            let second = f.load(Place::field(first, 1000), Kind::Ref, PLAIN);
            if polls {
                f.poll();
            }
            f.load(Place::field(second, 1000), Kind::Ref, PLAIN)
        });
        let word = Some(ThreadContext::barrier_word_offset(0));
        assert_eq!(shown.with_opcode(Opcode::Load).filter(|load| load.load_store_offset() == word).count(), reads);
    }
}
