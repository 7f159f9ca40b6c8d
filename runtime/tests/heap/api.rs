//! Configuration, layout, checks, and what generated code calls.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tollgate_runtime::FieldKind::{I32, I64, Ref, U8, WeakRef};
use tollgate_runtime::{ArrayType, Encoding, Heap, Mutator, OutOfBounds, OutOfMemory, RefWidth, TypeError};

use crate::{ENCODINGS, MB, PLAIN, config, heaps};

#[test]
fn a_bad_configuration_names_its_cause() {
    let error = |name, limit, refs| Heap::new(&config(name, limit, (refs, 0))).unwrap_err().to_string();
    assert!(error("nope", MB, RefWidth::Automatic).contains("`nope`: choose one of none, card"));
    assert!(error("card", 0, RefWidth::Automatic).contains("too small"));
    assert!(error("card", MB - 1, RefWidth::Automatic).contains("too small"));
    assert!(error("card", usize::MAX, RefWidth::Automatic).contains("too large: the most"));
    assert!(error("card", (32 << 30) + 1, RefWidth::Bits32).contains("use 64-bit references"));
}

#[test]
fn the_encoding_is_the_cheapest_that_reaches() {
    let encoding = |limit, placement| Heap::new(&config("card", limit, placement)).unwrap().encoding();
    let [direct, shifted, based, wide] = ENCODINGS.map(|placement| encoding(MB, placement));
    assert_eq!([direct, shifted], [0, 3].map(|shift| Encoding::Narrow { base: 0, shift }));
    assert!(matches!(based, Encoding::Narrow { base: 1.., shift: 3 }));
    assert_eq!(wide, Encoding::Wide);
    assert_eq!(encoding(16 << 30, (RefWidth::Automatic, 0)), shifted);
    assert!(matches!(encoding(32 << 30, (RefWidth::Automatic, 0)), Encoding::Narrow { base: 1.., shift: 3 }));
    assert_eq!(encoding(33 << 30, (RefWidth::Automatic, 0)), Encoding::Wide);
}

#[test]
fn plain_fields_come_first_and_alike_at_both_widths() {
    let layout = |encoding, fields: &[_]| {
        let layout = Heap::new(&config("none", MB, encoding)).unwrap().define_struct(fields).unwrap();
        (layout.fields().iter().map(|field| field.offset()).collect::<Vec<_>>(), layout.size())
    };
    let mixed = [WeakRef, U8, Ref, I64, I32];
    assert_eq!(layout(ENCODINGS[0], &mixed), (vec![24, 16, 20, 8, 4], 32));
    assert_eq!(layout(ENCODINGS[3], &mixed), (vec![32, 16, 24, 8, 4], 40));
    assert_eq!(layout(ENCODINGS[0], &[Ref]), (vec![4], 8));
    assert_eq!(layout(ENCODINGS[0], &[U8, I64, U8]), (vec![4, 8, 5], 16));
}

#[test]
fn limits_and_bounds_are_errors() {
    for heap in heaps(MB, false) {
        assert_eq!(heap.define_array(WeakRef), Err(TypeError::WeakElements));
        assert_eq!(heap.define_struct(&[U8; 1 << 16]).unwrap_err(), TypeError::TooManyFields);
        let (words, mut mutator) = (heap.define_array(I64).unwrap(), heap.attach());
        for length in [MB, ArrayType::MAX_LENGTH, ArrayType::MAX_LENGTH + 1, usize::MAX] {
            assert_eq!(mutator.new_array(words, length), Err(OutOfMemory));
        }
        let array = mutator.new_array(words, 4).unwrap().root();
        assert_eq!(mutator.get(array).unwrap().element(4).unwrap_err(), OutOfBounds);
        for (from, to, count) in [(1, 0, 4), (0, 1, 4), (5, 0, 0), (1, 1, usize::MAX)] {
            assert_eq!(mutator.copy_array((array, from), (array, to), count), Err(OutOfBounds));
        }
        assert_eq!(mutator.copy_array((array, 4), (array, 4), 0), Ok(()));
    }
}

#[test]
fn atomics_give_the_old_value() {
    let heap = heaps(MB, false).next().unwrap();
    let (cell, mut mutator) = (heap.define_struct(&[I64, Ref]).unwrap(), heap.attach());
    let object = mutator.new_struct(&cell).unwrap();
    let (number, link) = (object.field(cell.field(0)), object.field(cell.field(1)));
    number.store_int(i64::MAX, PLAIN.release());
    assert_eq!((number.fetch_add(1), number.exchange_int(5)), (i64::MAX, i64::MIN));
    assert_eq!((number.compare_exchange_int(4, 6), number.compare_exchange_int(5, 7)), (Err(5), Ok(5)));
    assert_eq!(number.load_int(PLAIN.acquire()), 7);
    assert_eq!(link.compare_exchange_ref(Some(object), None), Err(None));
    assert_eq!((link.exchange_ref(Some(object)), link.load_ref(PLAIN.seq_cst())), (None, Some(object)));
}

#[test]
fn safe_code_cannot_confuse_types_or_heaps() {
    let [ours, theirs] = [(); 2].map(|()| heaps(MB, false).next().unwrap());
    let (node, same_id) = (ours.define_struct(&[Ref]).unwrap(), theirs.define_struct(&[I32]).unwrap());
    let (other_type, their_globals) = (ours.define_struct(&[Ref]).unwrap(), theirs.new_globals(1));
    let (mut mutator, mut stranger) = (ours.attach(), theirs.attach());
    let local = mutator.new_struct(&node).unwrap().root();
    let (object, foreign) = (mutator.get(local).unwrap(), stranger.new_struct(&same_id).unwrap());
    let misuses: [&dyn Fn(); 7] = [
        &|| _ = object.field(same_id.field(0)),
        &|| _ = object.field(other_type.field(0)),
        &|| _ = object.element(0),
        &|| _ = object.string_bytes(),
        &|| object.field(node.field(0)).store_int(8, PLAIN),
        &|| object.field(node.field(0)).store_ref(Some(foreign), PLAIN),
        &|| _ = their_globals.place(&mutator, 0),
    ];
    for (index, misuse) in misuses.into_iter().enumerate() {
        assert!(catch_unwind(AssertUnwindSafe(misuse)).is_err(), "misuse {index} was allowed");
    }
}

#[test]
fn a_helper_allocates_from_the_context_and_writes_a_global_directly() {
    for heap in heaps(8 * MB, true) {
        let (array, globals, owner) = (heap.define_array(I32).unwrap(), heap.new_globals(1), heap.attach());
        for length in [0, 3, 100_000, 5, 100_001] {
            // SAFETY: this does what generated code and its helpers do, with the owner idle.
            unsafe {
                let mut mutator = Mutator::from_context(owner.context());
                let word = mutator.allocate_slow(array.size(length), array.header(length)).unwrap();
                assert_eq!(mutator.from_word(word).unwrap().size(), array.size(length));
                std::ptr::with_exposed_provenance_mut::<u64>(globals.base_address()).write(word.0);
                mutator.collect();
            }
            let object = globals.place(&owner, 0).load_ref(PLAIN).unwrap();
            assert_eq!((object.type_id(), object.length()), (array.id(), length as usize));
            assert!(object.places().all(|place| place.load_int(PLAIN) == 0));
        }
    }
}

#[test]
fn strings_that_differ_only_in_length_or_zeroes_are_interned_apart() {
    let texts =
        || (0..12).flat_map(|length| (0..=length).map(move |ones| [vec![1u8; ones], vec![0; length - ones]].concat()));
    for heap in heaps(MB, true) {
        let mut mutator = heap.attach();
        let canonical: Vec<_> = texts().map(|text| mutator.new_string(&text).unwrap().intern().root()).collect();
        for (text, first) in texts().zip(canonical) {
            mutator.new_string(&text).unwrap().intern().root();
            assert_eq!((mutator.pop(), mutator.get(first).unwrap().string_bytes()), (mutator.get(first), &text[..]));
        }
    }
}
