//! A range mark that has left its loop dirties the cards of the slots that the loop writes, and no others.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use tollgate_backends::card::{CARD_SHIFT, CLEAN, CardBarriers, CardTable};
use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use tollgate_backends::ir::{Fate, Kind, Place, RefKind};
use tollgate_backends::{BumpRuntime, CodeMap, ThreadContext};

use crate::front_end::{FrontEnd, PLAIN, cards, fast_environment, never_called, show};
use crate::jit::Jit;

const PER_CARD: usize = (1 << CARD_SHIFT) / 8;
const CARDS: usize = 64;
/// The elements from here on are not the array's.
const LENGTH: usize = 40 * PER_CARD;

fn fill(f: &mut FrontEnd<'_, '_>, array: Value, index: Value) {
    f.store(Place::element(array, 0, index), Kind::Ref, array, PLAIN);
}

fn is_beyond(f: &mut FrontEnd<'_, '_>, index: Value) -> Value {
    f.builder.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, index, LENGTH as i64)
}

/// `build` gets an array and two bounds, and fills the elements between them that the array has. It is given a limit
/// beyond those unless its mark is to leave the loop.
#[track_caller]
fn check(hoists: bool, build: fn(&mut FrontEnd<'_, '_>, Value, [Value; 2])) {
    for polls in [true, false] {
        let mut memory = vec![0u64; (CARDS + 1) * PER_CARD];
        let array = memory.as_mut_ptr().expose_provenance().next_multiple_of(1 << CARD_SHIFT);
        let cards = [const { AtomicU8::new(CLEAN) }; CARDS];
        let mut jit = Jit::new("speed", |linker| {
            let barriers = CardBarriers::new(linker, CardTable::new(cards.as_ptr(), array));
            let mut environment = fast_environment(barriers, linker);
            if !polls {
                environment.runtime = Box::new(BumpRuntime::new(linker, never_called).unwrap());
            }
            environment
        });
        let (function, records) = jit.define(&CodeMap::default(), |f, [address, start, limit]| {
            let array = f.kit.adopt(&mut f.builder, address, RefKind::Ref);
            build(f, array, [start, limit]);
            limit
        });
        let longest = if hoists { LENGTH } else { CARDS * PER_CARD };
        for (start, limit) in [(0, longest), (PER_CARD - 1, PER_CARD + 1), (70, 1100), (70, 70), (LENGTH + 1, 3)] {
            function.call(&ThreadContext::default(), &[array, start, limit].map(|word| word as u64));
            let dirty: BTreeSet<_> = (0..CARDS).filter(|&card| cards[card].swap(CLEAN, Relaxed) != CLEAN).collect();
            assert_eq!(dirty, (start..limit.min(LENGTH)).map(|index| index / PER_CARD).collect(), "{start}..{limit}");
        }
        assert_eq!(records.iter().any(|record| record.fate == Fate::Hoisted), hoists);
    }
}

#[test]
fn a_loop_that_is_sure_to_finish() {
    check(true, |f, array, bounds| f.count(bounds, |f, index, _| fill(f, array, index)));
}

#[test]
fn a_loop_that_leaves_early() {
    check(false, |f, array, bounds| {
        f.count(bounds, |f, index, done| {
            let is_beyond = is_beyond(f, index);
            f.leave_if(is_beyond, done);
            fill(f, array, index);
        });
    });
}

#[test]
fn a_loop_that_skips_its_store() {
    check(false, |f, array, bounds| {
        f.count(bounds, |f, index, _| {
            let is_within = f.builder.ins().icmp_imm_s(IntCC::SignedLessThan, index, LENGTH as i64);
            f.when(is_within, |f| fill(f, array, index));
        });
    });
}

#[test]
fn a_loop_that_may_trap_or_throw() {
    for hazard in ["none", "a check", "a division", "a fault", "a leaf call"] {
        let shown = show([Kind::Ref, Kind::I64, Kind::I64], |f, [array, start, limit]| {
            f.count([start, limit], |f, index, _| {
                match hazard {
                    "a check" => f.check(index),
                    "a division" => _ = f.builder.ins().udiv(limit, index),
                    "a fault" => _ = f.builder.ins().load(types::I64, MemFlagsData::new(), index, 0),
                    "a leaf call" => {
                        let call = f.call();
                        f.kit.declare_leaf_call(&f.builder, call);
                    }
                    _ => {}
                }
                fill(f, array, index);
            });
            limit
        });
        assert_eq!(shown.fates().contains(&Fate::Hoisted), hazard == "none", "{hazard}");
    }
}

#[test]
fn a_loop_whose_bounds_are_long_sums() {
    check(true, |f, array, bounds| {
        // The array's last neighbour stays zero.
        let zero = |f: &mut FrontEnd<'_, '_>| {
            f.load(Place::field(array, 8 * (CARDS * PER_CARD - 1) as i32), Kind::I64, PLAIN.pinned())
        };
        let bounds = bounds.map(|bound| {
            (0..2).fold(bound, |sum, _| {
                let zero = zero(f);
                f.builder.ins().iadd(sum, zero)
            })
        });
        f.count(bounds, |f, index, _| fill(f, array, index));
    });
}

#[test]
fn a_loop_with_two_ways_round() {
    check(true, |f, array, bounds| {
        f.count(bounds, |f, index, _| {
            fill(f, array, index);
            let header = f.builder.func.dfg.value_def(index).unwrap_block();
            let (is_odd, onward) = (f.builder.ins().band_imm_u(index, 1), f.builder.create_block());
            let next = f.builder.ins().iadd_imm_s(index, 1);
            f.builder.ins().brif(is_odd, header, &[next.into()], onward, &[]);
            f.builder.switch_to_block(onward);
            f.id(array);
        });
    });
}

#[test]
fn a_loop_whose_test_comes_after_another_barrier() {
    let mut jit = Jit::new("speed", |linker| {
        let mut environment = fast_environment(cards(), linker);
        environment.runtime = Box::new(BumpRuntime::new(linker, never_called).unwrap());
        environment
    });
    let (_, records) = jit.define(&CodeMap::default(), |f, [address, start, limit]| {
        let array = f.kit.adopt(&mut f.builder, address, RefKind::Ref);
        let [header, done] = [(); 2].map(|()| f.builder.create_block());
        let index = f.builder.append_block_param(header, types::I64);
        f.builder.ins().jump(header, &[start.into()]);
        f.builder.switch_to_block(header);
        // Its mark has a branch.
        f.store(Place::element(array, 0, limit), Kind::Ref, array, PLAIN.release());
        let is_done = f.builder.ins().icmp(IntCC::SignedGreaterThanOrEqual, index, limit);
        f.leave_if(is_done, done);
        fill(f, array, index);
        let next = f.builder.ins().iadd_imm_s(index, 1);
        f.builder.ins().jump(header, &[next.into()]);
        f.builder.switch_to_block(done);
        limit
    });
    assert!(records.iter().all(|record| record.fate == Fate::Emitted));
}
