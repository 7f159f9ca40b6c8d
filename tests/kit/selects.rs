//! A small branch becomes a `select`, and takes a load with it only if that is safe on both ways.

use tollgate_backends::ir::codegen::ir::{Opcode, Value, types};
use tollgate_backends::ir::{Decorators, Kind, Place, RefKind};
use tollgate_backends::{CodeMap, ThreadContext};

use crate::front_end::{FrontEnd, NEXT, OBJECT_BYTES, PLAIN, cards, fast_environment, show};
use crate::jit::Jit;

/// What is at `place` if `test` is not zero, and otherwise 7.
fn load_if(f: &mut FrontEnd<'_, '_>, test: Value, place: Place, kind: Kind, how: Decorators) -> Value {
    let (result, otherwise) = (f.builder.declare_var(types::I64), f.int(if kind == Kind::Ref { 0 } else { 7 }));
    f.builder.def_var(result, otherwise);
    f.when(test, |f| {
        let value = f.load(place, kind, how);
        f.builder.def_var(result, value);
    });
    f.builder.use_var(result)
}

#[test]
fn only_a_plain_load_of_a_promised_field_runs_early() {
    for (how, size, is_early) in [
        (PLAIN, OBJECT_BYTES, true),
        (PLAIN, NEXT, false),
        (PLAIN.control_dependent(), OBJECT_BYTES, false),
        (PLAIN.not_null(), OBJECT_BYTES, false),
        (PLAIN.acquire(), OBJECT_BYTES, false),
        (PLAIN.pinned(), OBJECT_BYTES, false),
        (PLAIN.weak(), OBJECT_BYTES, false),
    ] {
        let shown = show([Kind::Ref, Kind::I64], |f, [object, test]| {
            f.id(object);
            load_if(f, test, Place::field(object, NEXT).within(size as u32), Kind::Ref, how)
        });
        assert_eq!(shown.with_opcode(Opcode::Brif).count(), usize::from(!is_early), "{how:?}, {size}");
    }
}

#[test]
fn a_load_stays_behind_the_test_of_its_holder() {
    let mut jit = Jit::new("speed", |linker| fast_environment(cards(), linker));
    let (function, _) = jit.define(&CodeMap::default(), |f, addresses: [Value; 2]| {
        let [object, other] = addresses.map(|address| f.kit.adopt(&mut f.builder, address, RefKind::Ref));
        f.id(other);
        load_if(f, object, Place::field(object, NEXT).within(OBJECT_BYTES as u32), Kind::I64, PLAIN)
    });
    let object = [0u64, 0, 42, 0];
    let address = object.as_ptr().expose_provenance() as u64;
    assert_eq!([address, 0].map(|holder| function.call(&ThreadContext::default(), &[holder, address])), [42, 7]);
}
