//! Code that is given both copies of one object, in each way that the optimiser might take them for two.

use tollgate_backends::ir::codegen::ir::MemFlagsData;

use super::*;

/// Runs a function on the old and the new copy of a node whose count is one, and was zero when it moved.
fn on_both_copies(build: impl FnOnce(&mut FunctionBuilder<'_>, &mut Kit<'_>, [Value; 2]) -> Value) -> u64 {
    let heap = Heap::with_ring(2);
    let (thread, old) = (Thread::new(&heap), heap.node(0));
    let function = Function::new(
        &heap,
        |set| set,
        [Kind::Ref; 2],
        |builder, kit, copies| {
            let result = build(builder, kit, copies);
            if builder.func.dfg.value_type(result) == I64 { result } else { builder.ins().uextend(I64, result) }
        },
    );
    let new = Word(heap.evacuate(old));
    // SAFETY: `new` is a node, and the function takes two.
    unsafe {
        new.object().unwrap().pointer::<u64>(COUNT as usize).write(1);
        function.unwrap().call(&thread, [old, new.0])
    }
}

#[test]
fn they_are_equal_to_each_other_and_to_nothing_else() {
    assert_eq!(on_both_copies(|builder, kit, [old, new]| kit.ref_eq(builder, RefKind::Ref, old, new)), 1);
    assert_eq!(on_both_copies(|builder, kit, [old, new]| kit.ref_eq(builder, RefKind::Ref, new, old)), 1);
    for field in [NEXT, 0] {
        let equals_other = on_both_copies(|builder, kit, [old, new]| {
            // The header is zero: a null that the optimiser cannot see.
            let other = kit.load_at(builder, Place::field(new, field), Kind::Ref, PLAIN);
            kit.ref_eq(builder, RefKind::Ref, old, other)
        });
        assert_eq!(equals_other, 0);
    }
}

#[test]
fn tagged_copies_are_equal_and_numbers_that_look_like_them_are_not() {
    for (flipped_tag, right) in [(0, 1), (1, 0)] {
        let are_equal = on_both_copies(|builder, kit, copies| {
            let [old, new] = copies.map(|copy| {
                let word = kit.box_ref(builder, copy, 1);
                builder.ins().bxor_imm_u(word, flipped_tag)
            });
            kit.ref_eq(builder, RefKind::MaybeRef, old, new)
        });
        assert_eq!(are_equal, right);
    }
}

#[test]
fn a_compare_exchange_accepts_either() {
    for (kind, held, expected) in [(Kind::Ref, 0, 1), (Kind::Ref, 1, 0), (Kind::MaybeRef, 0, 1), (Kind::MaybeRef, 1, 0)]
    {
        let swapped = on_both_copies(|builder, kit, copies| {
            let place = Place::field(copies[0], NEXT);
            let words = copies.map(|copy| if kind == Kind::Ref { copy } else { kit.box_ref(builder, copy, 1) });
            kit.store_at(builder, place, kind, words[held], PLAIN);
            kit.atomic_cmpxchg_bool_at(builder, place, kind, words[expected], words[0], PLAIN)
        });
        assert_eq!(swapped, 1);
    }
}

#[test]
fn the_twin_accepts_either_too() {
    let heap = Heap::with_ring(2);
    let (thread, [first, second]) = (Thread::new(&heap), [0, 1].map(|index| Word(heap.node(index))));
    let (slot, moved) = (Slot::field(first.object().unwrap(), NEXT as usize), Word(heap.evacuate(second.0)));
    // SAFETY: the slot is a node's, and the words are nodes.
    let exchange = |expected, how| unsafe { TWIN.atomic_cmpxchg_at(&thread.context, slot, expected, first, how) };
    assert_eq!([exchange(first, PLAIN), exchange(moved, PLAIN.raw())], [Err(second); 2]);
    assert_eq!(exchange(moved, PLAIN), Ok(second));
}

#[test]
fn a_store_through_one_is_seen_through_the_other() {
    let seen = on_both_copies(|builder, kit, [old, new]| {
        let before = kit.load_at(builder, Place::field(old, COUNT), Kind::I64, PLAIN);
        let more = builder.ins().iadd_imm_s(before, 10);
        kit.store_at(builder, Place::field(new, COUNT), Kind::I64, more, PLAIN);
        kit.load_at(builder, Place::field(old, COUNT), Kind::I64, PLAIN)
    });
    assert_eq!(seen, 11);
}

#[test]
fn pointers_into_them_are_equal() {
    let are_equal = on_both_copies(|builder, _, copies| {
        let [old, new] = copies.map(|copy| builder.ins().iadd_imm_s(copy, i64::from(COUNT)));
        builder.ins().icmp(IntCC::Equal, old, new)
    });
    assert_eq!(are_equal, 1);
}

#[test]
fn they_have_one_address() {
    let distance = on_both_copies(|builder, kit, copies| {
        let [old, new] = copies.map(|copy| kit.address_of(builder, copy));
        builder.ins().isub(new, old)
    });
    assert_eq!(distance, 0);
}

#[test]
fn plain_instructions_go_to_the_new_copy() {
    for offset in [0, COUNT] {
        let count = on_both_copies(|builder, _, [old, _]| {
            let pointer = if offset == 0 { old } else { builder.ins().iadd_imm_s(old, i64::from(offset)) };
            builder.ins().load(I64, MemFlagsData::trusted(), pointer, COUNT - offset)
        });
        assert_eq!(count, 1);
    }
}
