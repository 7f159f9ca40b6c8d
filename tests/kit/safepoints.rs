//! References survive a collector that moves everything, however they travel.

use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{
    BlockArg, ExceptionTableData, ExceptionTableItem, InstBuilder, JumpTableData, MemFlagsData, Opcode,
    UserExternalName,
    types::{I32, I64},
};
use tollgate_backends::ir::{Allocation, Contents, Field, Kind, Place, RefKind};
use tollgate_backends::{Target, ThreadContext};

use crate::front_end::{
    ID, NAN_BOXING, NEXT, OBJECT_BYTES, PLAIN, WORD, cards, compiler, environment, prepare, show, show_with,
};
use crate::moving_heap::{Heap, Machine};

pub extern "C" fn collect(context: &ThreadContext) -> u64 {
    Heap::of(context).collect();
    Heap::of(context).live_objects() as u64
}

#[test]
fn a_pointer_that_walks_an_object_is_recomputed_after_each_poll() {
    for mut machine in Machine::both() {
        let sum = machine.run([20], |f, [turns]| {
            let (array, zero) = (f.allocate(256), f.int(0));
            let start = f.builder.ins().iadd_imm_s(array, i64::from(OBJECT_BYTES));
            let [end] = f.repeat(turns, [start], |f, index, [pointer]| {
                f.poll();
                f.store(Place::field(pointer, 0), Kind::I64, index, PLAIN);
                [f.builder.ins().iadd_imm_s(pointer, 8)]
            });
            let [_, sum] = f.repeat(turns, [end, zero], |f, _, [pointer, sum]| {
                let eight = f.int(8);
                let pointer = f.builder.ins().isub(pointer, eight);
                f.poll();
                let value = f.builder.ins().load(I64, MemFlagsData::trusted(), pointer, 0);
                [pointer, f.builder.ins().iadd(sum, value)]
            });
            sum
        });
        assert_eq!(sum, 190);
        assert!(machine.heap.collections.get() > 40);
    }
}

#[test]
fn slots_of_different_objects_merge_and_are_selected() {
    for mut machine in Machine::both() {
        let function = machine.define(|f, [which]| {
            let (left, right) = (f.object(3), f.object(4));
            let [left_id, right_id] = [left, right].map(|object| f.builder.ins().iadd_imm_s(object, i64::from(ID)));
            let (object, slot) =
                (f.builder.ins().select(which, left, right), f.builder.ins().select(which, right_id, left_id));
            f.poll();
            let (tens, ones) = (f.id(object), f.load(Place::field(slot, 0), Kind::I64, PLAIN));
            let tens = f.builder.ins().imul_imm_s(tens, 10);
            f.builder.ins().iadd(tens, ones)
        });
        assert_eq!([1, 0].map(|which| machine.heap.call(function, &[which])), [34, 43]);
    }
}

#[test]
fn a_cycle_with_two_entries_is_polled_and_keeps_its_references() {
    for mut machine in Machine::both() {
        let function = machine.define(|f, [side, turns]| {
            let (first, second) = (f.object(1), f.object(2));
            let [left, right, done] = [(); 3].map(|()| f.builder.create_block());
            let result = f.builder.append_block_param(done, I64);
            let start = [first, second, turns].map(Into::into);
            f.builder.ins().brif(side, left, &start, right, &start);
            for (block, other) in [(left, right), (right, left)] {
                let [a, b, left_over] = [(); 3].map(|()| f.builder.append_block_param(block, I64));
                f.builder.switch_to_block(block);
                let fewer = f.builder.ins().iadd_imm_s(left_over, -1);
                f.builder.ins().brif(left_over, other, &[b, a, fewer].map(Into::into), done, &[a.into()]);
            }
            f.builder.switch_to_block(done);
            f.id(result)
        });
        assert_eq!([[0, 8], [1, 9]].map(|arguments| machine.heap.call(function, &arguments)), [1, 2]);
        assert!(machine.heap.collections.get() >= 4 + 8);
    }
}

#[test]
fn a_boxed_reference_moves_and_keeps_its_tag_while_other_words_stay() {
    for mut machine in Machine::both() {
        let function = machine.define(|f, [boxes, number]| {
            let (holder, object) = (f.object(1), f.object(7));
            let boxed = f.kit.box_ref(&mut f.builder, object, NAN_BOXING.pattern);
            let word = f.builder.ins().select(boxes, boxed, number);
            f.store(Place::field(holder, WORD), Kind::MaybeRef, word, PLAIN);
            f.poll();
            let stored = f.load(Place::field(holder, WORD), Kind::MaybeRef, PLAIN.pinned());
            let is_same = f.kit.ref_eq(&mut f.builder, RefKind::MaybeRef, word, stored);
            f.check(is_same);
            let is_ref = f.kit.is_ref(&mut f.builder, word);
            f.when(is_ref, |f| {
                let object = f.kit.unbox_ref(&mut f.builder, word);
                f.poll();
                let id = f.id(object);
                f.store(Place::field(holder, WORD), Kind::MaybeRef, id, PLAIN);
            });
            f.load(Place::field(holder, WORD), Kind::MaybeRef, PLAIN)
        });
        assert_eq!(machine.heap.call(function, &[1, 0]), 7);
        assert_eq!(machine.heap.call(function, &[0, 1.5f64.to_bits()]), 1.5f64.to_bits());
    }
}

#[test]
fn a_try_call_is_a_safepoint() {
    for mut machine in Machine::both() {
        let host = machine.exit(collect);
        let result = machine.run([], |f, []| {
            let (passed, kept) = (f.object(30), f.object(400));
            let callee = f.import(host, 0);
            let [returned, caught, done] = [(); 3].map(|()| f.builder.create_block());
            let [live, object] = [(); 2].map(|()| f.builder.append_block_param(returned, I64));
            let dfg = &mut f.builder.func.dfg;
            let normal = dfg.block_call(returned, &[BlockArg::TryCallRet(0), passed.into()]);
            let handler = ExceptionTableItem::Default(dfg.block_call(caught, &[]));
            let table =
                dfg.exception_tables.push(ExceptionTableData::new(dfg.ext_funcs[callee].signature, normal, [handler]));
            f.builder.ins().try_call(callee, &[], table);
            let partial = f.builder.append_block_param(done, I64);
            f.builder.switch_to_block(returned);
            let id = f.id(object);
            let sum = f.builder.ins().iadd(id, live);
            f.builder.ins().jump(done, &[sum.into()]);
            f.builder.switch_to_block(caught);
            let id = f.id(passed);
            f.builder.ins().jump(done, &[id.into()]);
            f.builder.switch_to_block(done);
            let id = f.id(kept);
            f.builder.ins().iadd(partial, id)
        });
        assert_eq!(result, 432);
    }
}

#[test]
fn host_code_calls_back_and_the_outer_frames_are_still_walked() {
    extern "C" fn call_back(context: &ThreadContext) -> u64 {
        let heap = Heap::of(context);
        let inner = heap.call(heap.callback.get().unwrap(), &[]);
        heap.collect();
        inner
    }
    for mut machine in Machine::both() {
        let inner = machine.define(|f, []| {
            let object = f.object(5);
            f.poll();
            f.id(object)
        });
        machine.heap.callback.set(Some(inner));
        let host = machine.exit(call_back);
        let result = machine.run([], |f, []| {
            let (object, callee) = (f.object(60), f.import(host, 0));
            let call = f.builder.ins().call(callee, &[]);
            let (inner, id) = (f.builder.inst_results(call)[0], f.id(object));
            f.builder.ins().iadd(inner, id)
        });
        assert_eq!(result, 65);
    }
}

#[test]
fn keep_alive_holds_an_object_that_has_no_other_use() {
    for (mut machine, keeps) in
        [true, false].into_iter().flat_map(|keeps| Machine::both().map(|machine| (machine, keeps)))
    {
        let host = machine.exit(collect);
        let live = machine.run([], |f, []| {
            let (object, callee) = (f.object(1), f.import(host, 0));
            f.id(object);
            let call = f.builder.ins().call(callee, &[]);
            if keeps {
                f.kit.keep_alive(&mut f.builder, object);
            }
            f.builder.inst_results(call)[0]
        });
        assert_eq!(live, u64::from(keeps));
    }
}

#[test]
fn long_fills_and_overlapping_copies_poll_between_chunks() {
    const COUNT: i64 = 20_000;
    for mut machine in Machine::both() {
        let function = machine.define(|f, [from, to, count, probe]| {
            let (array, all, seven) = (f.allocate(64 + 8 * COUNT), f.int(COUNT), f.int(7));
            let element = |index| Place::element(array, OBJECT_BYTES, index);
            let zero = f.int(0);
            f.kit.array_fill(&mut f.builder, element(zero), all, Kind::I64, seven, PLAIN);
            for marked in [8_191, 8_192, 16_000] {
                let marked = f.int(marked);
                f.store(element(marked), Kind::I64, marked, PLAIN);
            }
            f.kit.array_copy(&mut f.builder, element(from), element(to), count, Kind::I64, PLAIN);
            f.load(element(probe), Kind::I64, PLAIN)
        });
        for (from, to, count) in [(0, 1, 19_000), (1, 0, 19_000), (0, 3, 0), (8_190, 8_191, 5)] {
            let mut expected = vec![7; COUNT as usize];
            [8_191, 8_192, 16_000].into_iter().for_each(|marked| expected[marked] = marked as u64);
            expected.copy_within(from..from + count, to);
            for probe in [0, 8_190, 8_191, 8_192, 8_193, 15_999, 16_001, 19_999] {
                let before = machine.heap.collections.get();
                let arguments = [from, to, count, probe].map(|number| number as u64);
                assert_eq!(machine.heap.call(function, &arguments), expected[probe], "{arguments:?}");
                assert_eq!(machine.heap.collections.get() - before, if count > 8_192 { 7 } else { 4 });
            }
        }
    }
}

#[test]
fn a_clone_has_its_own_fields_and_shares_their_targets() {
    for mut machine in Machine::both() {
        let result = machine.run([], |f, []| {
            let (source, target) = (f.object(10), f.object(200));
            f.link(source, target);
            let size = f.int(OBJECT_BYTES.into());
            let fields =
                [(ID, Kind::I64), (NEXT, Kind::Ref)].map(|(offset, kind)| Field { offset, kind, decorators: PLAIN });
            let copy =
                f.kit.clone(&mut f.builder, source, Allocation { size, header: size }, Contents::Fields(&fields));
            f.store(Place::field(source, ID), Kind::I64, size, PLAIN);
            f.poll();
            let next = f.load(Place::field(copy, NEXT), Kind::Ref, PLAIN.pinned());
            let (own, shared) = (f.id(copy), f.id(next));
            f.builder.ins().iadd(own, shared)
        });
        assert_eq!(result, 210);
    }
}

#[test]
fn a_counted_loop_polls_once_a_strip_and_counts_right_up_to_the_greatest_integer() {
    let [mut machine, _] = Machine::both();
    let function = machine.define(|f, [low, high]| {
        let [header, turn, done] = [(); 3].map(|()| f.builder.create_block());
        let [index, count] = [(); 2].map(|()| f.builder.append_block_param(header, I64));
        let zero = f.int(0);
        f.builder.ins().jump(header, &[low.into(), zero.into()]);
        f.builder.switch_to_block(header);
        let is_done = f.builder.ins().icmp(IntCC::SignedGreaterThanOrEqual, index, high);
        f.builder.ins().brif(is_done, done, &[], turn, &[]);
        f.builder.switch_to_block(turn);
        let next = [index, count].map(|value| f.builder.ins().iadd_imm_s(value, 1).into());
        f.builder.ins().jump(header, &next);
        f.builder.switch_to_block(done);
        count
    });
    for (low, high, polls) in
        [(0, 5_000, 4), (-3, 4, 0), (9, 2, 0), (i64::MAX - 1_500, i64::MAX, 1), (i64::MIN, i64::MIN + 1_024, 0)]
    {
        let before = machine.heap.collections.get();
        assert_eq!(machine.heap.call(function, &[low as u64, high as u64]), (high - low).max(0) as u64);
        assert_eq!(machine.heap.collections.get() - before, polls, "{low}..{high}");
    }
}

#[test]
fn a_leaf_call_has_no_stack_map() {
    for is_leaf in [false, true] {
        let shown = show([Kind::Ref], |f, [object]| {
            let call = f.call();
            if is_leaf {
                f.kit.declare_leaf_call(&f.builder, call);
            }
            f.id(object)
        });
        // One map is for the call, and one for the poll before it.
        assert_eq!(shown.compiled.stack_maps.len(), if is_leaf { 0 } else { 2 });
    }
}

#[test]
fn barriers_can_be_had_without_stack_maps() {
    let mut environment = environment(cards());
    environment.stack_maps = false;
    let shown = show_with(Target::X86_64, environment, [Kind::Ref], |f, [object]| {
        f.call();
        f.link(object, object);
        object
    });
    assert_eq!((shown.compiled.stack_maps.len(), shown.emitted()), (0, 1));
    assert_eq!(shown.loop_depths(Opcode::StackAddr, None), []);
}

#[test]
fn the_entry_poll_never_falls_between_a_raw_address_and_its_use() {
    for mut machine in Machine::both() {
        let host = machine.exit(collect);
        let moved = machine.run([1], |f, [calls]| {
            let object = f.object(7);
            let (before, moved) = (f.kit.address_of(&mut f.builder, object), f.builder.declare_var(I64));
            f.builder.def_var(moved, calls);
            f.when(calls, |f| {
                let now = f.kit.address_of(&mut f.builder, object);
                let distance = f.builder.ins().udiv(now, before);
                let rest = f.builder.ins().urem(now, before);
                let (distance, callee) = (f.builder.ins().iadd(distance, rest), f.import(host, 0));
                f.builder.def_var(moved, distance);
                f.builder.ins().call(callee, &[]);
            });
            f.builder.use_var(moved)
        });
        assert_eq!(moved, 1);
    }
}

#[test]
fn two_branches_may_share_a_jump_table() {
    for mut machine in Machine::both() {
        let id = machine.run([1, 0], |f, [polls, index]| {
            let object = f.object(7);
            let [left, right, case, done] = [(); 4].map(|()| f.builder.create_block());
            let [to_case, to_done] = [case, done].map(|block| f.builder.func.dfg.block_call(block, &[]));
            let table = f.builder.create_jump_table(JumpTableData::new(to_done, &[to_case]));
            let index = f.builder.ins().ireduce(I32, index);
            f.builder.ins().brif(polls, left, &[], right, &[]);
            for block in [left, right] {
                f.builder.switch_to_block(block);
                (block == left).then(|| f.poll());
                f.builder.ins().br_table(index, table);
            }
            f.builder.switch_to_block(case);
            f.id(object);
            f.builder.ins().jump(done, &[]);
            f.builder.switch_to_block(done);
            f.id(object)
        });
        assert_eq!(id, 7);
    }
}

#[test]
fn a_result_stays_a_reference_when_its_callee_does_not_know_that_it_is_one() {
    let compiler = compiler(Target::X86_64, environment(cards()));
    let wrapper = prepare(&compiler, [], |f, []| {
        let call = f.call();
        f.builder.inst_results(call)[0]
    });
    let caller = prepare(&compiler, [], |f, []| {
        let callee = f.import(UserExternalName::new(0, 1), 0);
        let call = f.builder.ins().call(callee, &[]);
        let object = f.builder.inst_results(call)[0];
        f.kit.declare(&f.builder, object, RefKind::Ref);
        f.call();
        f.id(object)
    });
    let wrapper = wrapper.unwrap();
    let compiled =
        compiler.compile_body(&mut Context::new(), caller.unwrap(), &|name| (name.index == 1).then_some(&wrapper));
    assert_eq!(compiled.unwrap().stack_maps.iter().map(|map| map.slots.len()).sum::<usize>(), 1);
}
