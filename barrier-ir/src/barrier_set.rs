//! The root of the barrier-set hierarchy.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use smallvec::smallvec;

use crate::checker::BarrierRules;
use crate::node::Operation;
use crate::place::Shape;
use crate::{
    Access, AtomicAccess, Barrier, Decorators, Emitter, Environment, Fact, Kind, Likelihood, Location, LoopMotion,
    RangeAccess, RefKind, Slot,
};

/// Turns accesses into code. The defaults are the raw behaviour, so an empty `impl` is a set with no barriers.
///
/// Each access takes three steps: a fence scope opens, the address is [resolved](Self::resolve), and a
/// `*_resolved` method emits it. Override the last. Raw accesses come here only for their colour. Nothing that a set emits may
/// reach a safepoint.
pub trait BarrierSet: Send + Sync {
    /// Says why the set cannot work in `environment`, if it cannot.
    fn check_environment(&self, _environment: &Environment) -> Result<(), &'static str> {
        Ok(())
    }

    /// Adds the set's own marks to `bits`, which stand for the reference `value`. Raw accesses get them too.
    fn add_colour(&self, _emit: &mut Emitter<'_>, _access: &Access, _value: Value, bits: Value) -> Value {
        bits
    }

    /// Undoes [`add_colour`](Self::add_colour).
    fn strip_colour(&self, _emit: &mut Emitter<'_>, _access: &Access, bits: Value) -> Value {
        bits
    }

    /// Whether running code only ever holds one address for an object. A set that says no supplies
    /// [`resolve`](Self::resolve) and [`ref_eq`](Self::ref_eq). A compare-exchange then accepts either copy of what it
    /// expects, and each address that the front end takes of or in an object is resolved as for a write.
    fn has_to_space_invariant(&self) -> bool {
        true
    }

    /// Gives the holder through which an access must go. That is the holder itself under a to-space invariant,
    /// and otherwise its forwarding pointer; [`Access::writes`] says whether it must be the final copy. Accesses to
    /// numbers come here too, and those to roots do not.
    fn resolve(&self, _emit: &mut Emitter<'_>, access: &Access) -> Value {
        access.slot.base
    }

    /// Emits a load.
    fn load_at(&self, emit: &mut Emitter<'_>, access: &Access) -> Value {
        steps(self, emit, access, |emit, access| self.load_at_resolved(emit, &access))
    }

    /// Emits a store.
    fn store_at(&self, emit: &mut Emitter<'_>, access: &Access, value: Value) {
        steps(self, emit, access, |emit, access| self.store_at_resolved(emit, &access, value));
    }

    /// Emits a compare-exchange that gives the old value.
    fn atomic_cmpxchg_val_at(
        &self,
        emit: &mut Emitter<'_>,
        access: &AtomicAccess,
        expected: Value,
        new: Value,
    ) -> Value {
        steps(self, emit, access, |emit, access| self.atomic_cmpxchg_at_resolved(emit, &access.into(), expected, new).0)
    }

    /// Emits a compare-exchange that gives whether it wrote.
    fn atomic_cmpxchg_bool_at(
        &self,
        emit: &mut Emitter<'_>,
        access: &AtomicAccess,
        expected: Value,
        new: Value,
    ) -> Value {
        steps(self, emit, access, |emit, access| self.atomic_cmpxchg_at_resolved(emit, &access.into(), expected, new).1)
    }

    /// Emits an exchange.
    fn atomic_xchg_at(&self, emit: &mut Emitter<'_>, access: &AtomicAccess, new: Value) -> Value {
        steps(self, emit, access, |emit, access| self.atomic_xchg_at_resolved(emit, &access.into(), new))
    }

    /// Emits an atomic addition to an integer.
    fn atomic_add_at(&self, emit: &mut Emitter<'_>, access: &AtomicAccess, addend: Value) -> Value {
        steps(self, emit, access, |emit, access| self.atomic_add_at_resolved(emit, &access.into(), addend))
    }

    /// Emits one chunk of a copy. The ranges may overlap.
    fn array_copy(&self, emit: &mut Emitter<'_>, from: &Access, to: &RangeAccess) {
        steps(self, emit, &to.first, |emit, first| {
            let from = resolved(self, emit, from);
            self.array_copy_resolved(emit, &from, &RangeAccess { first, count: to.count });
        });
    }

    /// Emits one chunk of a fill.
    fn array_fill(&self, emit: &mut Emitter<'_>, to: &RangeAccess, value: Value) {
        steps(self, emit, &to.first, |emit, first| {
            self.array_fill_resolved(emit, &RangeAccess { first, count: to.count }, value);
        });
    }

    /// The last step of a load.
    fn load_at_resolved(&self, emit: &mut Emitter<'_>, access: &Access) -> Value {
        access.raw_load(emit)
    }

    /// The last step of a store.
    fn store_at_resolved(&self, emit: &mut Emitter<'_>, access: &Access, value: Value) {
        access.raw_store(emit, value);
    }

    /// The last step of both compare-exchanges: gives the old value, and whether it was replaced.
    fn atomic_cmpxchg_at_resolved(
        &self,
        emit: &mut Emitter<'_>,
        access: &AtomicAccess,
        expected: Value,
        new: Value,
    ) -> (Value, Value) {
        match access.kind.as_ref_kind().filter(|_| !self.has_to_space_invariant()) {
            Some(kind) => cmpxchg_any_copy(self, emit, access, kind, [expected, new]),
            None => access.raw_cmpxchg(emit, expected, new),
        }
    }

    /// The last step of an exchange.
    fn atomic_xchg_at_resolved(&self, emit: &mut Emitter<'_>, access: &AtomicAccess, new: Value) -> Value {
        access.raw_xchg(emit, new)
    }

    /// The last step of an atomic addition.
    fn atomic_add_at_resolved(&self, emit: &mut Emitter<'_>, access: &AtomicAccess, addend: Value) -> Value {
        access.raw_add(emit, addend)
    }

    /// The last step of a copy.
    fn array_copy_resolved(&self, emit: &mut Emitter<'_>, from: &Access, to: &RangeAccess) {
        to.raw_copy(emit, from);
    }

    /// The last step of a fill.
    fn array_fill_resolved(&self, emit: &mut Emitter<'_>, to: &RangeAccess, value: Value) {
        to.raw_fill(emit, value);
    }

    /// Emits a test of whether two values are the same object, or the same word.
    fn ref_eq(&self, emit: &mut Emitter<'_>, _kind: RefKind, left: Value, right: Value) -> Value {
        emit.ins().icmp(IntCC::Equal, left, right)
    }

    /// Emits the code of a macro node. For one made by [`Emitter::filter`], gives what replaces its value.
    fn expand_barrier(&self, _emit: &mut Emitter<'_>, barrier: &Barrier) -> Option<Value> {
        barrier.value
    }

    /// What the [checker](crate::checker) demands of this set's code. With none, it checks only roots.
    fn rules(&self) -> Option<Box<dyn BarrierRules>> {
        None
    }

    /// Whether `fact` makes `barrier` needless.
    fn may_eliminate(&self, _barrier: &Barrier, _fact: Fact<'_>) -> bool {
        false
    }

    /// Whether a copy or a fill of these elements must come to this set. If not, it is raw.
    fn range_needs_barriers(&self, _first: &Access) -> bool {
        true
    }

    /// What may be done with `barrier` in a loop that has no safepoint.
    fn loop_motion(&self, _barrier: &Barrier) -> LoopMotion {
        LoopMotion::Stay
    }

    /// Emits the test that goes with [`LoopMotion::WhileActive`].
    fn barriers_active(&self, emit: &mut Emitter<'_>) -> Value {
        emit.ins().iconst(types::I8, 1)
    }
}

fn steps<T>(
    set: &(impl BarrierSet + ?Sized),
    emit: &mut Emitter<'_>,
    access: &Access,
    last_step: impl FnOnce(&mut Emitter<'_>, Access) -> T,
) -> T {
    access.fences(emit).around(emit, |emit| {
        let access = resolved(set, emit, access);
        last_step(emit, access)
    })
}

fn resolved(set: &(impl BarrierSet + ?Sized), emit: &mut Emitter<'_>, access: &Access) -> Access {
    if access.slot.holder().is_some() { access.through(set.resolve(emit, access)) } else { *access }
}

/// Tries again for as long as the slot holds another copy of the expected object.
fn cmpxchg_any_copy(
    set: &(impl BarrierSet + ?Sized),
    emit: &mut Emitter<'_>,
    access: &AtomicAccess,
    kind: RefKind,
    [expected, new]: [Value; 2],
) -> (Value, Value) {
    let mut last_try = None;
    emit.repeat(&[expected], |emit, expected| {
        let (old, replaced) = *last_try.insert(access.raw_cmpxchg(emit, expected[0], new));
        let (failed, no) = (emit.ins().bxor_imm_u(replaced, 1), emit.ins().iconst(types::I8, 0));
        (emit.replace_if(failed, Likelihood::Even, no, |emit| set.ref_eq(emit, kind, old, expected[0])), smallvec![old])
    });
    last_try.expect("a loop has its step")
}

/// The copy of `object`, which may be null, that stays its only one until the next safepoint.
pub(crate) fn final_copy(set: &dyn BarrierSet, emit: &mut Emitter<'_>, object: Value) -> Value {
    let shape = Shape { shift: 0, offset: 0, location: Location::Field, holder_size: 0 };
    let slot = Slot { base: object, index: None, shape };
    let write = Access { slot, kind: Kind::I8, decorators: Decorators::PLAIN, operation: Operation::Store };
    emit.replace_if(object, Likelihood::Even, object, |emit| set.resolve(emit, &write))
}

/// The set that raw accesses go to.
pub(crate) struct Raw;

impl BarrierSet for Raw {}
