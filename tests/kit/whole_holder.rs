//! A barrier that is about a whole object is needed once for all of its slots.

use tollgate_backends::Target;
use tollgate_backends::ir::codegen::ir::Value;
use tollgate_backends::ir::{
    Access, Barrier, BarrierKind, Emitter, Fact, Fate, Kind, LoopMotion, ModRefBarrierSet, Place, Reason,
};

use crate::front_end::{NEXT, PLAIN, environment, show_with};

static REMEMBER: BarrierKind = BarrierKind { name: "remember" };

struct ObjectBarriers;

impl ModRefBarrierSet for ObjectBarriers {
    fn post_barrier(&self, emit: &mut Emitter<'_>, access: &Access, _count: Option<Value>, _new: Option<Value>) {
        let (Some(slot), mut access) = (access.slot.whole_holder(), *access) else { return };
        access.slot = slot;
        emit.lay_down(Barrier::new(&REMEMBER, &access));
    }

    fn may_eliminate(&self, _barrier: &Barrier, fact: Fact<'_>) -> bool {
        matches!(fact, Fact::SameSlot(_))
    }

    fn loop_motion(&self, _barrier: &Barrier) -> LoopMotion {
        LoopMotion::OncePerHolder
    }
}

#[test]
fn elements_and_fields_of_one_holder_share_a_barrier_and_roots_have_none() {
    let parameters = [Kind::Ref, Kind::Ref, Kind::I64];
    let shown = show_with(Target::X86_64, environment(ObjectBarriers), parameters, |f, [one, other, index]| {
        let places = [Place::element(one, NEXT, index), Place::field(one, NEXT), Place::field(other, NEXT)];
        for place in places.into_iter().chain([Place::root(index, 0)]) {
            f.store(place, Kind::Ref, one, PLAIN);
        }
        index
    });
    assert_eq!((shown.emitted(), shown.reasons()), (2, vec![Reason::SameSlot]));
}

#[test]
fn the_barrier_leaves_a_loop_over_an_array() {
    let shown = show_with(Target::X86_64, environment(ObjectBarriers), [Kind::Ref, Kind::I64], |f, [array, length]| {
        f.repeat(length, [], |f, index, []| {
            f.store(Place::element(array, NEXT, index), Kind::Ref, array, PLAIN);
            []
        });
        length
    });
    assert!(shown.fates().contains(&Fate::Hoisted));
}
