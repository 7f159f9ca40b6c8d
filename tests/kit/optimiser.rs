//! Checks that are known to pass are removed, and no others.

use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{InstBuilder, Opcode};
use tollgate_backends::ir::{Kind, Place};

use crate::front_end::{ID, NEXT, PLAIN, UNROLLED, show};

#[test]
fn an_index_that_counts_up_to_the_length_needs_no_range_check() {
    for (step_back, checks) in [(0, 0), (1, UNROLLED)] {
        let shown = show([Kind::Ref, Kind::I64], |f, [array, length]| {
            f.repeat(length, [], |f, mut index, []| {
                if step_back != 0 {
                    index = f.builder.ins().iadd_imm_s(index, -step_back);
                }
                let is_within = f.builder.ins().icmp(IntCC::UnsignedLessThan, index, length);
                f.check(is_within);
                f.store(Place::element(array, 8, index), Kind::I64, index, PLAIN);
                []
            });
            length
        });
        assert_eq!(shown.loop_depths(Opcode::Trapz, None).len(), checks);
    }
}

#[test]
fn an_invariant_null_check_and_its_load_are_left_in_a_peeled_first_turn() {
    let shown = show([Kind::Ref, Kind::I64], |f, [object, turns]| {
        f.repeat(turns, [turns], |f, _, [sum]| {
            f.check(object);
            let id = f.load(Place::field(object, ID), Kind::I64, PLAIN);
            [f.builder.ins().imul(sum, id)]
        })[0]
    });
    assert_eq!((shown.loop_depths(Opcode::Trapz, None), shown.loop_depths(Opcode::Load, Some(ID))), (vec![0], vec![0]));
}

#[test]
fn a_new_object_is_known_to_be_zero_until_it_escapes() {
    for escapes in [false, true] {
        let shown = show([Kind::Ref], |f, [holder]| {
            let (object, null) = (f.object(1), f.int(0));
            if escapes {
                f.store(Place::field(holder, 40), Kind::Ref, object, PLAIN);
            }
            f.call();
            f.link(object, null);
            object
        });
        assert_eq!(shown.loop_depths(Opcode::Store, Some(NEXT)).len(), usize::from(escapes));
    }
}

#[test]
fn a_tiny_counted_loop_is_unrolled_unless_it_calls() {
    for (calls, copies) in [(false, UNROLLED), (true, 1)] {
        let shown = show([Kind::Ref, Kind::I64], |f, [array, length]| {
            f.repeat(length, [], |f, index, []| {
                f.store(Place::element(array, 40, index), Kind::I64, index, PLAIN);
                if calls {
                    f.call();
                }
                []
            });
            length
        });
        assert_eq!(shown.loop_depths(Opcode::Store, Some(40)).len(), copies);
    }
}

#[test]
fn a_negated_test_against_null_settles_the_null_check_behind_it() {
    for (negations, checks) in [(1, 1), (2, 0), (3, 1), (4, 0), (5, 1)] {
        let shown = show([Kind::Ref], |f, [object]| {
            let test = (0..negations).fold(object, |test, _| f.builder.ins().icmp_imm_u(IntCC::Equal, test, 0));
            f.when(test, |f| {
                f.check(object);
                f.id(object);
            });
            object
        });
        let traps = shown.with_opcode(Opcode::Trapz).chain(shown.with_opcode(Opcode::Trapnz));
        assert_eq!(traps.count(), checks, "{negations} negations");
    }
}
