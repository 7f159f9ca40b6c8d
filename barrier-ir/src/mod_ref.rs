//! Barrier sets that watch writes.

use cranelift_codegen::ir::{InstBuilder, Value, types};

use crate::checker::BarrierRules;
use crate::{Access, AtomicAccess, Barrier, BarrierSet, Emitter, Fact, Likelihood, LoopMotion, RangeAccess, Strength};

/// Barriers around raw accesses to references. Implementing this gives a [`BarrierSet`].
///
/// Where `count` is given, the barrier covers that many slots from the access's on.
pub trait ModRefBarrierSet: Send + Sync {
    /// Emitted before a store, a copy or a fill.
    fn pre_barrier(&self, _emit: &mut Emitter<'_>, _access: &Access, _count: Option<Value>) {}

    /// Emitted after an atomic operation has taken `old` out of a slot, in place of the pre barrier.
    fn replaced_barrier(&self, _emit: &mut Emitter<'_>, _access: &Access, _old: Value) {}

    /// Emitted after each write. `new` is what was written, except by a copy.
    fn post_barrier(&self, _emit: &mut Emitter<'_>, _access: &Access, _count: Option<Value>, _new: Option<Value>) {}

    /// Whether the set has a keep-alive barrier.
    fn keeps_weak_targets_alive(&self) -> bool {
        false
    }

    /// Emitted after `value` was read from a slot that does not keep it alive.
    fn keep_alive_barrier(&self, _emit: &mut Emitter<'_>, _access: &Access, _value: Value) {}

    /// See [`BarrierSet::expand_barrier`].
    fn expand_barrier(&self, _emit: &mut Emitter<'_>, _barrier: &Barrier) {}

    /// See [`BarrierSet::rules`].
    fn rules(&self) -> Option<Box<dyn BarrierRules>> {
        None
    }

    /// See [`BarrierSet::may_eliminate`].
    fn may_eliminate(&self, _barrier: &Barrier, _fact: Fact<'_>) -> bool {
        false
    }

    /// See [`BarrierSet::loop_motion`].
    fn loop_motion(&self, _barrier: &Barrier) -> LoopMotion {
        LoopMotion::Stay
    }

    /// See [`BarrierSet::barriers_active`].
    fn barriers_active(&self, emit: &mut Emitter<'_>) -> Value {
        emit.ins().iconst(types::I8, 1)
    }
}

impl<T: ModRefBarrierSet> BarrierSet for T {
    fn load_at_resolved(&self, emit: &mut Emitter<'_>, access: &Access) -> Value {
        let value = access.raw_load(emit);
        if self.keeps_weak_targets_alive() && access.decorators.keeps_weak_target_alive() {
            if access.decorators.strength == Strength::Unknown {
                let is_weak = emit.environment().runtime.is_weak(emit, &access.slot);
                emit.when(is_weak, Likelihood::Even, |emit| self.keep_alive_barrier(emit, access, value));
            } else {
                self.keep_alive_barrier(emit, access, value);
            }
        }
        value
    }

    fn store_at_resolved(&self, emit: &mut Emitter<'_>, access: &Access, value: Value) {
        if !access.is_reference() {
            return access.raw_store(emit, value);
        }
        self.pre_barrier(emit, access, None);
        access.raw_store(emit, value);
        self.post_barrier(emit, access, None, Some(value));
    }

    fn atomic_cmpxchg_at_resolved(
        &self,
        emit: &mut Emitter<'_>,
        access: &AtomicAccess,
        expected: Value,
        new: Value,
    ) -> (Value, Value) {
        let (old, replaced) = access.raw_cmpxchg(emit, expected, new);
        if access.is_reference() {
            emit.when(replaced, Likelihood::Even, |emit| {
                self.replaced_barrier(emit, access, expected);
                self.post_barrier(emit, access, None, Some(new));
            });
        }
        (old, replaced)
    }

    fn atomic_xchg_at_resolved(&self, emit: &mut Emitter<'_>, access: &AtomicAccess, new: Value) -> Value {
        let old = access.raw_xchg(emit, new);
        if access.is_reference() {
            self.replaced_barrier(emit, access, old);
            self.post_barrier(emit, access, None, Some(new));
        }
        old
    }

    fn array_copy_resolved(&self, emit: &mut Emitter<'_>, from: &Access, to: &RangeAccess) {
        self.pre_barrier(emit, &to.first, Some(to.count));
        to.raw_copy(emit, from);
        self.post_barrier(emit, &to.first, Some(to.count), None);
    }

    fn array_fill_resolved(&self, emit: &mut Emitter<'_>, to: &RangeAccess, value: Value) {
        self.pre_barrier(emit, &to.first, Some(to.count));
        to.raw_fill(emit, value);
        self.post_barrier(emit, &to.first, Some(to.count), Some(value));
    }

    fn rules(&self) -> Option<Box<dyn BarrierRules>> {
        ModRefBarrierSet::rules(self)
    }

    fn range_needs_barriers(&self, first: &Access) -> bool {
        first.is_reference()
    }

    fn expand_barrier(&self, emit: &mut Emitter<'_>, barrier: &Barrier) -> Option<Value> {
        ModRefBarrierSet::expand_barrier(self, emit, barrier);
        barrier.value
    }

    fn may_eliminate(&self, barrier: &Barrier, fact: Fact<'_>) -> bool {
        ModRefBarrierSet::may_eliminate(self, barrier, fact)
    }

    fn loop_motion(&self, barrier: &Barrier) -> LoopMotion {
        ModRefBarrierSet::loop_motion(self, barrier)
    }

    fn barriers_active(&self, emit: &mut Emitter<'_>) -> Value {
        ModRefBarrierSet::barriers_active(self, emit)
    }
}
