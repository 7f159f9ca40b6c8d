//! A set of one's own that shares the bits of references.

use tollgate_backends::ir::codegen::ir::Value;
use tollgate_backends::ir::{
    Access, Address, Barrier, BarrierKind, BarrierSet, Emitter, Kind, Place, RefFormat, RefKind,
};
use tollgate_backends::{CodeMap, ThreadContext};

use crate::front_end::{NEXT, PLAIN, WORD, fast_environment};
use crate::jit::Jit;

static RECODE: BarrierKind = BarrierKind { name: "recode" };

struct Reusing;

impl BarrierSet for Reusing {
    fn load_at_resolved(&self, emit: &mut Emitter<'_>, access: &Access) -> Value {
        let bits = access.load_bits(emit);
        let bits = emit.filter(Barrier::new(&RECODE, access), bits);
        access.decode_reusable(emit, bits)
    }

    fn store_at_resolved(&self, emit: &mut Emitter<'_>, access: &Access, value: Value) {
        let bits = access.encode_reusing(emit, value);
        access.store_bits(emit, bits);
    }

    /// By now it is too late to share anything.
    fn expand_barrier(&self, emit: &mut Emitter<'_>, barrier: &Barrier) -> Option<Value> {
        let value = barrier.access.decode_reusable(emit, barrier.value?);
        Some(barrier.access.encode_reusing(emit, value))
    }
}

#[test]
fn bits_that_are_made_before_a_loop_allow_for_null() {
    const BASE: u64 = 0x1000;
    let mut jit = Jit::new("speed", |linker| {
        let mut environment = fast_environment(Reusing, linker);
        environment.refs = RefFormat::Narrow { base: Some(Address::Constant(BASE)), shift: 0 };
        environment
    });
    let (function, _) = jit.define(&CodeMap::default(), |f, [holder, value, turns]| {
        let [holder, value] = [holder, value].map(|address| f.kit.adopt(&mut f.builder, address, RefKind::Ref));
        f.repeat(turns, [], |f, _, []| {
            f.when(value, |f| f.store(Place::field(holder, WORD), Kind::Ref, value, PLAIN.not_null()));
            f.link(holder, value);
            []
        });
        f.load(Place::field(holder, NEXT), Kind::Ref, PLAIN.pinned())
    });
    let mut object = [0u64; 4];
    let holder = object.as_mut_ptr().expose_provenance() as u64;
    for value in [BASE + 64, 0] {
        assert_eq!(function.call(&ThreadContext::default(), &[holder, value, 5]), value);
    }
}
