//! What makes no sense is refused, with the reason and the place.

use tollgate_backends::Target;
use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{InstBuilder, MemFlagsData, SourceLoc, Value, types};
use tollgate_backends::ir::codegen::isa;
use tollgate_backends::ir::codegen::settings::Configurable;
use tollgate_backends::ir::{AliasClass, Compiler, Decorators, Error, Kind, Place, RefKind, isa_with};

use crate::front_end::{FrontEnd, NEXT, PLAIN, WORD, cards, compile, compiler, environment};

/// `mistake` gets a reference, an integer and a maybe-reference.
#[track_caller]
fn assert_refused(expected: &str, mistake: impl FnOnce(&mut FrontEnd<'_, '_>, [Value; 3])) {
    let outcome =
        compile(&compiler(Target::HOST, environment(cards())), [Kind::Ref, Kind::I64, Kind::MaybeRef], |f, values| {
            f.builder.set_srcloc(SourceLoc::new(77));
            mistake(f, values);
            f.builder.set_srcloc(SourceLoc::new(78));
            values[1]
        });
    match outcome {
        Err(Error::Misuse { position, why }) => {
            assert!(why.contains(expected) && position.bits() == 77, "{position}: {why}")
        }
        other => panic!("expected '{expected}', got {:?}", other.err()),
    }
}

#[test]
fn decorators_that_contradict_a_load() {
    for (kind, how, expected) in [
        (Kind::I64, PLAIN.release(), "release orders a write"),
        (Kind::I64, PLAIN.weak(), "only a reference can be weak"),
        (Kind::F64, PLAIN.no_keep_alive(), "without keeping it alive"),
        (Kind::MaybeRef, PLAIN.not_null(), "declared not null"),
        (Kind::Ref, PLAIN.uninitialised(), "cannot be read"),
        (Kind::Ref, PLAIN.weak_exchange(), "only a compare-exchange"),
        (Kind::I32, PLAIN.unaligned().acquire(), "cannot be atomic"),
        (Kind::Ref, PLAIN.unaligned(), "must be aligned"),
        (Kind::I8, PLAIN.mismatched().in_class(AliasClass(1)), "cannot have one"),
        (Kind::I64, PLAIN.immutable().seq_cst(), "needs no ordering"),
        (Kind::Ref, PLAIN.immutable().phantom(), "is not immutable"),
        (Kind::Ref, PLAIN.not_null().weak(), "can be null"),
    ] {
        assert_refused(expected, |f, [object, ..]| _ = f.load(Place::field(object, NEXT), kind, how));
    }
    assert_refused("needs a holder", |f, [_, address, _]| {
        _ = f.load(Place::root(address, 0), Kind::Ref, PLAIN.unknown_strength())
    });
}

#[test]
fn decorators_that_contradict_a_write() {
    let store = |how: Decorators| {
        move |f: &mut FrontEnd<'_, '_>, [object, ..]: [Value; 3]| {
            f.store(Place::field(object, NEXT), Kind::Ref, object, how)
        }
    };
    assert_refused("acquire orders a read", store(PLAIN.acquire()));
    assert_refused("is for loads", store(PLAIN.no_keep_alive()));
    assert_refused("needs a strong slot", |f, [object, ..]| {
        f.kit.atomic_xchg_at(&mut f.builder, Place::field(object, NEXT), Kind::Ref, object, PLAIN.weak());
    });
    assert_refused("only integers", |f, [object, ..]| {
        f.kit.atomic_add_at(&mut f.builder, Place::field(object, NEXT), Kind::Ref, object, PLAIN);
    });
    assert_refused("elements of an array", |f, [object, count, _]| {
        f.kit.array_fill(&mut f.builder, Place::field(object, NEXT), count, Kind::Ref, object, PLAIN);
    });
    assert_refused("needs strong slots", |f, [object, count, _]| {
        f.kit.array_fill(&mut f.builder, Place::element(object, NEXT, count), count, Kind::Ref, object, PLAIN.weak());
    });
    assert_refused("not that of its kind", |f, [object, number, _]| {
        f.store(Place::field(object, NEXT), Kind::F64, number, PLAIN)
    });
}

#[test]
fn values_that_a_collector_would_lose() {
    assert_refused("`declare` parameters", |f, [_, number, _]| _ = f.id(number));
    assert_refused("`declare` parameters", |f, [object, number, _]| f.link(object, number));
    assert_refused("`declare` parameters", |f, [object, number, _]| _ = f.builder.ins().select(number, object, number));
    assert_refused("`unbox_ref`", |f, [_, _, word]| _ = f.id(word));
    assert_refused("`box_ref`", |f, [object, ..]| f.store(Place::field(object, NEXT), Kind::MaybeRef, object, PLAIN));
    assert_refused("`address_of`", |f, [object, ..]| _ = f.builder.ins().ushr_imm_u(object, 3));
    assert_refused("`address_of`", |f, [object, ..]| f.store(Place::field(object, NEXT), Kind::I64, object, PLAIN));
    assert_refused("`ref_eq`", |f, [object, ..]| _ = f.builder.ins().icmp(IntCC::Equal, object, object));
    assert_refused("only with null", |f, [object, number, _]| _ = f.builder.ins().icmp(IntCC::Equal, object, number));
    assert_refused("around the kit", |f, [object, ..]| {
        _ = f.builder.ins().store(MemFlagsData::trusted(), object, object, NEXT)
    });
    assert_refused("stored around the kit", |f, [object, _, word]| {
        _ = f.builder.ins().store(MemFlagsData::trusted(), word, object, WORD)
    });
    assert_refused("loaded around the kit", |f, [object, ..]| {
        let word = f.builder.ins().load(types::I64, MemFlagsData::trusted(), object, WORD);
        f.kit.unbox_ref(&mut f.builder, word);
    });
    assert_refused("loaded around the kit", |f, [object, base, _]| {
        let slot = f.builder.ins().iadd_imm_s(object, i64::from(NEXT));
        let bits = f.builder.ins().uload32(MemFlagsData::trusted(), slot, 0);
        let offset = f.builder.ins().ishl_imm_u(bits, 3);
        let address = f.builder.ins().iadd(base, offset);
        let address = f.builder.ins().select(offset, address, offset);
        f.kit.adopt(&mut f.builder, address, RefKind::Ref);
    });
    assert_refused("used as a value", |f, [object, number, _]| {
        let inside = f.builder.ins().iadd(object, number);
        f.link(object, inside);
    });
    assert_refused("`adopt`", |f, [_, address, _]| {
        let loaded = f.builder.ins().load(types::I64, MemFlagsData::trusted(), address, 0);
        f.kit.declare(&f.builder, loaded, RefKind::Ref);
    });
    assert_refused("a tag must", |f, [object, ..]| _ = f.kit.box_ref(&mut f.builder, object, 1));
}

#[test]
fn a_pinned_context_needs_the_pinned_register() {
    let isa = isa_with(&*Target::HOST.portable_isa(false).unwrap(), &[("enable_pinned_reg", "false")]).unwrap();
    let error = Compiler::new(&*isa, environment(cards())).err().unwrap();
    assert!(error.to_string().contains("enable_pinned_reg"));
}

#[test]
fn return_addresses_must_not_be_signed() {
    let plain = Target::Aarch64.portable_isa(false).unwrap();
    let mut builder = isa::Builder::from_target_isa(&*plain);
    builder.enable("sign_return_address").unwrap();
    let error = Compiler::new(&*builder.finish(plain.flags().clone()).unwrap(), environment(cards())).err().unwrap();
    assert!(error.to_string().contains("sign_return_address"));
}
