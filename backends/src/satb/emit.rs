//! The snapshot barriers in generated code.

use tollgate_barrier_ir::checker::BarrierRules;
use tollgate_barrier_ir::codegen::ir::{InstBuilder, MemFlagsData, Value};
use tollgate_barrier_ir::{
    Access, Barrier, BarrierKind, Emitter, Fact, Kind, Likelihood, LoopMotion, ModRefBarrierSet, RangeAccess, Stub,
};

use super::rules::SatbRules;
use super::{Log, may_be_strong};
use crate::card::{CARD_MARK, CardBarriers};
use crate::{Error, Helper, Linker};

/// Logs what a write overwrites: its value if it has one, and otherwise what its slot or range holds.
pub static LOG_OLD: BarrierKind = BarrierKind { name: "SATB log" };
/// Logs the result of a weak load.
pub static KEEP_ALIVE: BarrierKind = BarrierKind { name: "keep alive" };

/// The SATB set.
#[derive(Clone, Debug)]
pub struct SatbBarriers {
    cards: CardBarriers,
    flush: Stub,
}

impl SatbBarriers {
    /// `flush` is called when a thread's [`Log`] is full. It drains the log, and never reaches a safepoint.
    pub fn new(linker: &mut dyn Linker, cards: CardBarriers, flush: Helper) -> Result<Self, Error> {
        Ok(Self { cards, flush: linker.stub("flush log", flush)? })
    }

    /// Logs the object, if any, in a value of `kind`.
    fn log_value(&self, emit: &mut Emitter<'_>, kind: Kind, value: Value) {
        if kind == Kind::MaybeRef {
            let is_ref = emit.is_ref(value);
            emit.when(is_ref, Likelihood::Even, |emit| {
                let object = emit.unbox(value);
                self.log_value(emit, Kind::Ref, object);
            });
        } else {
            emit.when(value, Likelihood::Even, |emit| Log::emit_push(emit, value, &self.flush));
        }
    }

    /// Logs the object, if any, in the `bits` that the slot of `access` held.
    fn log_bits(&self, emit: &mut Emitter<'_>, access: &Access, bits: Value) {
        if access.kind == Kind::MaybeRef {
            return self.log_value(emit, access.kind, bits);
        }
        // The access's own `not_null` speaks of the new value.
        let mut old = *access;
        old.decorators.not_null = true;
        emit.when(bits, Likelihood::Even, |emit| {
            let object = old.decode(emit, bits);
            Log::emit_push(emit, object, &self.flush);
        });
    }
}

impl ModRefBarrierSet for SatbBarriers {
    fn pre_barrier(&self, emit: &mut Emitter<'_>, access: &Access, count: Option<Value>) {
        if may_be_strong(access.decorators) {
            emit.lay_down(Barrier::new(&LOG_OLD, access).with_count(count));
        }
    }

    fn replaced_barrier(&self, emit: &mut Emitter<'_>, access: &Access, old: Value) {
        emit.lay_down(Barrier::new(&LOG_OLD, access).with_value(Some(old)));
    }

    fn post_barrier(&self, emit: &mut Emitter<'_>, access: &Access, count: Option<Value>, new: Option<Value>) {
        self.cards.post_barrier(emit, access, count, new);
    }

    fn keeps_weak_targets_alive(&self) -> bool {
        true
    }

    fn keep_alive_barrier(&self, emit: &mut Emitter<'_>, access: &Access, value: Value) {
        emit.lay_down(Barrier::new(&KEEP_ALIVE, access).with_value(Some(value)));
    }

    fn expand_barrier(&self, emit: &mut Emitter<'_>, barrier: &Barrier) {
        if *barrier.kind == CARD_MARK {
            return self.cards.expand_barrier(emit, barrier);
        }
        let access = &barrier.access;
        let is_marking = Log::emit_is_open(emit);
        emit.when(is_marking, Likelihood::Rare, |emit| match (barrier.value, barrier.count) {
            (Some(value), _) => self.log_value(emit, access.kind, value),
            (None, None) => {
                let bits = access.peek_bits(emit);
                self.log_bits(emit, access, bits);
            }
            (None, Some(count)) => RangeAccess { first: *access, count }.for_each_address(emit, |emit, address| {
                let bits_type = access.bits_type(emit);
                let bits = emit.ins().load(bits_type, MemFlagsData::trusted(), address, 0);
                self.log_bits(emit, access, bits);
            }),
        });
    }

    fn rules(&self) -> Option<Box<dyn BarrierRules>> {
        Some(Box::new(SatbRules(self.cards.card_rules())))
    }

    fn may_eliminate(&self, barrier: &Barrier, fact: Fact<'_>) -> bool {
        if *barrier.kind == CARD_MARK {
            return self.cards.may_eliminate(barrier, fact);
        }
        // An object that was born after the last safepoint is no part of any snapshot.
        *barrier.kind == LOG_OLD && matches!(fact, Fact::FreshHolder | Fact::Uninitialised)
    }

    fn loop_motion(&self, barrier: &Barrier) -> LoopMotion {
        if *barrier.kind == CARD_MARK { self.cards.loop_motion(barrier) } else { LoopMotion::WhileActive }
    }

    fn barriers_active(&self, emit: &mut Emitter<'_>) -> Value {
        Log::emit_is_open(emit)
    }
}
