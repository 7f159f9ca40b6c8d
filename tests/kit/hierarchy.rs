//! Sets written outside the library get each step of the hierarchy.

use std::sync::{Arc, Mutex};

use tollgate_backends::Target;
use tollgate_backends::ir::codegen::ir::{InstBuilder, MemFlagsData, Opcode, Value, types};
use tollgate_backends::ir::{
    Access, AtomicAccess, Barrier, BarrierKind, BarrierSet, Decorators, Emitter, Fate, Kind, LoopMotion,
    ModRefBarrierSet, Place, Reason,
};

use crate::front_end::{FrontEnd, NEXT, PLAIN, UNROLLED, environment, show_with};

static WATCH: BarrierKind = BarrierKind { name: "watch" };
const COUNTER: i32 = 0x400;

/// Lays down a node for each hook, and names each one, from its per-function state, when it is expanded.
#[derive(Clone, Default)]
struct Watcher(Arc<Mutex<Vec<&'static str>>>);

#[derive(Default)]
struct Hooks(Vec<&'static str>);

fn watch(emit: &mut Emitter<'_>, access: &Access, hook: &'static str) {
    let Hooks(hooks) = emit.state();
    hooks.push(hook);
    let tag = hooks.len() as u32 - 1;
    emit.lay_down(Barrier::new(&WATCH, access).with_tag(tag));
}

impl ModRefBarrierSet for Watcher {
    fn pre_barrier(&self, emit: &mut Emitter<'_>, access: &Access, count: Option<Value>) {
        watch(emit, access, if count.is_some() { "pre range" } else { "pre" });
    }

    fn replaced_barrier(&self, emit: &mut Emitter<'_>, access: &Access, _old: Value) {
        watch(emit, access, "replaced");
    }

    fn post_barrier(&self, emit: &mut Emitter<'_>, access: &Access, count: Option<Value>, _new: Option<Value>) {
        watch(emit, access, if count.is_some() { "post range" } else { "post" });
    }

    fn keeps_weak_targets_alive(&self) -> bool {
        true
    }

    fn keep_alive_barrier(&self, emit: &mut Emitter<'_>, access: &Access, _value: Value) {
        watch(emit, access, "keep alive");
    }

    fn expand_barrier(&self, emit: &mut Emitter<'_>, barrier: &Barrier) {
        self.0.lock().unwrap().insert(0, emit.state::<Hooks>().0[barrier.tag as usize]);
        emit.ins().store(MemFlagsData::trusted(), barrier.access.slot.base, barrier.access.slot.base, COUNTER);
    }

    fn loop_motion(&self, _barrier: &Barrier) -> LoopMotion {
        LoopMotion::WhileActive
    }

    fn barriers_active(&self, emit: &mut Emitter<'_>) -> Value {
        emit.load_context(COUNTER)
    }
}

fn hooks(build: impl FnOnce(&mut FrontEnd<'_, '_>, Value, Value)) -> Vec<&'static str> {
    let watcher = Watcher::default();
    show_with(Target::HOST, environment(watcher.clone()), [Kind::Ref, Kind::I64], |f, [object, number]| {
        build(f, object, number);
        number
    });
    watcher.0.lock().unwrap().clone()
}

#[test]
fn writes_of_references_get_a_barrier_on_each_side() {
    assert_eq!(hooks(|f, object, _| f.link(object, object)), ["pre", "post"]);
    assert_eq!(hooks(|f, object, number| f.store(Place::field(object, NEXT), Kind::I64, number, PLAIN)), [""; 0]);
    let exchange = hooks(|f, object, _| {
        _ = f.kit.atomic_xchg_at(&mut f.builder, Place::field(object, NEXT), Kind::Ref, object, PLAIN)
    });
    assert_eq!(exchange, ["replaced", "post"]);
}

#[test]
fn only_copies_of_references_come_to_the_set() {
    for (kind, expected) in [(Kind::Ref, ["pre range", "post range"].repeat(2)), (Kind::I64, vec![])] {
        let copy = hooks(|f, array, count| {
            let place = Place::element(array, 8, count);
            f.kit.array_copy(&mut f.builder, place, place, count, kind, PLAIN);
        });
        assert_eq!(copy, expected);
    }
}

#[test]
fn loads_from_slots_that_may_be_cleared_keep_their_result_alive() {
    let keeps_alive = |how: Decorators| {
        let load = hooks(|f, object, _| {
            let target = f.load(Place::field(object, NEXT), Kind::Ref, how);
            f.id(target);
        });
        load == ["keep alive"]
    };
    assert_eq!([PLAIN.weak(), PLAIN.phantom(), PLAIN.unknown_strength()].map(keeps_alive), [true; 3]);
    assert_eq!([PLAIN, PLAIN.weak().no_keep_alive(), PLAIN.weak().raw()].map(keeps_alive), [false; 3]);
}

#[test]
fn a_loop_gets_a_copy_without_the_barriers_that_are_idle() {
    let shown = show_with(Target::HOST, environment(Watcher::default()), [Kind::Ref, Kind::I64], |f, [list, turns]| {
        f.repeat(turns, [list], |f, _, [node]| {
            let next = f.load(Place::field(node, NEXT), Kind::Ref, PLAIN);
            f.link(node, node);
            [next]
        })[0]
    });
    let idle = Fate::Elided(Reason::IdleInLoop);
    assert_eq!(shown.fates(), [idle, idle, Fate::Emitted, Fate::Emitted]);
    assert_eq!(shown.loop_depths(Opcode::Store, Some(NEXT)), [2; UNROLLED + 1]);
}

/// Reads go through a forwarding pointer at one offset, and writes through another.
struct Forwarding;

impl BarrierSet for Forwarding {
    fn resolve(&self, emit: &mut Emitter<'_>, access: &Access) -> Value {
        emit.ins().load(types::I64, MemFlagsData::trusted(), access.slot.base, if access.writes() { -16 } else { -8 })
    }

    fn atomic_cmpxchg_at_resolved(
        &self,
        emit: &mut Emitter<'_>,
        access: &AtomicAccess,
        expected: Value,
        new: Value,
    ) -> (Value, Value) {
        let first_try = access.raw_cmpxchg(emit, expected, new);
        if access.may_fail_spuriously() { first_try } else { access.raw_cmpxchg(emit, expected, new) }
    }
}

#[test]
fn every_access_but_a_raw_one_is_resolved_for_reading_or_for_writing() {
    for (how, resolves) in [(PLAIN, [1, 2]), (PLAIN.raw(), [0, 0])] {
        let shown = show_with(Target::HOST, environment(Forwarding), [Kind::Ref], |f, [object]| {
            let place = Place::field(object, NEXT);
            let number = f.load(place, Kind::I64, how);
            f.store(place, Kind::I64, number, how);
            f.kit.atomic_add_at(&mut f.builder, place, Kind::I64, number, how)
        });
        assert_eq!([-8, -16].map(|offset| shown.loads(offset)), resolves);
    }
}

#[test]
fn a_set_is_told_when_an_exchange_may_fail_spuriously() {
    for (how, tries) in [(PLAIN, 2), (PLAIN.weak_exchange(), 1)] {
        let shown = show_with(Target::HOST, environment(Forwarding), [Kind::Ref], |f, [object]| {
            f.kit.atomic_cmpxchg_val_at(&mut f.builder, Place::field(object, NEXT), Kind::Ref, object, object, how)
        });
        assert_eq!(shown.loop_depths(Opcode::AtomicCas, None).len(), tries);
    }
}
