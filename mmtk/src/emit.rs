//! The barriers in generated code.
//!
//! ```text
//! granule  = holder >> granule_shift
//! unlogged = table[granule >> 3] >> (granule & 7) & 1
//! ```

use mmtk::util::constants::{BITS_IN_BYTE, LOG_BITS_IN_BYTE};
use tollgate_backends::ThreadContext;
use tollgate_backends::ir::checker::BarrierRules;
use tollgate_backends::ir::codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use tollgate_backends::ir::{
    Access, Address, AtomicAccess, Barrier, BarrierKind, BarrierSet, Emitter, Fact, Kind, Likelihood, LoopMotion,
    RangeAccess, Stub,
};

use crate::Flavour;
use crate::rules::Rules;

static OBJECT: BarrierKind = BarrierKind { name: "object barrier" };
static SATB: BarrierKind = BarrierKind { name: "SATB barrier" };
static KEEP_ALIVE: BarrierKind = BarrierKind { name: "keep alive" };

/// Either set. It is no `ModRefBarrierSet`, which would run the SATB barrier after an atomic update.
#[derive(Clone, Debug)]
pub(crate) struct Barriers {
    pub flavour: Flavour,
    /// The unlog bits, from that of address zero on.
    pub table: Address,
    /// A bit stands for `1 << granule_shift` bytes of heap.
    pub granule_shift: u32,
    pub log: Stub,
    pub keep_alive: Stub,
}

impl Barriers {
    /// Emits `write`, which stores `new` unless it is a copy, with the barrier on its proper side.
    fn guard<T>(
        &self,
        emit: &mut Emitter<'_>,
        access: &Access,
        new: Option<Value>,
        write: impl FnOnce(&mut Emitter<'_>) -> T,
    ) -> T {
        // Every collection scans the roots in its first pause.
        let Some(holder) = access.slot.whole_holder().filter(|_| access.is_reference()) else { return write(emit) };
        let mut access = *access;
        access.slot = holder;
        if self.flavour == Flavour::Satb {
            emit.lay_down(Barrier::new(&SATB, &access));
        }
        let result = write(emit);
        if self.flavour == Flavour::Object {
            emit.lay_down(Barrier::new(&OBJECT, &access).with_value(new));
        }
        result
    }

    fn is_unlogged(&self, emit: &mut Emitter<'_>, holder: Value) -> Value {
        let index = emit.ins().ushr_imm_u(holder, i64::from(self.granule_shift) + i64::from(LOG_BITS_IN_BYTE));
        let (address, offset) = emit.table_entry(&self.table, index);
        let byte = emit.ins().uload8(types::I64, MemFlagsData::trusted(), address, offset);
        let granule = emit.ins().ushr_imm_u(holder, i64::from(self.granule_shift));
        let position = emit.ins().band_imm_u(granule, BITS_IN_BYTE as i64 - 1);
        let bits = emit.ins().ushr(byte, position);
        emit.ins().band_imm_u(bits, 1)
    }

    /// MMTk does not publish whether it is marking, so this is a call for any object.
    fn keep_target_alive(&self, emit: &mut Emitter<'_>, kind: Kind, value: Value) {
        if kind == Kind::MaybeRef {
            let is_ref = emit.is_ref(value);
            emit.when(is_ref, Likelihood::Even, |emit| {
                let object = emit.unbox(value);
                self.keep_target_alive(emit, Kind::Ref, object);
            });
        } else {
            emit.when(value, Likelihood::Even, |emit| call(emit, &self.keep_alive, value));
        }
    }
}

fn call(emit: &mut Emitter<'_>, stub: &Stub, object: Value) {
    emit.store_context(ThreadContext::stub_word_offset(0), object);
    emit.call_leaf_stub(stub);
}

impl BarrierSet for Barriers {
    fn load_at_resolved(&self, emit: &mut Emitter<'_>, access: &Access) -> Value {
        let value = access.raw_load(emit);
        if self.flavour == Flavour::Satb && access.decorators.keeps_weak_target_alive() {
            emit.lay_down(Barrier::new(&KEEP_ALIVE, access).with_value(Some(value)));
        }
        value
    }

    fn store_at_resolved(&self, emit: &mut Emitter<'_>, access: &Access, value: Value) {
        self.guard(emit, access, Some(value), |emit| access.raw_store(emit, value));
    }

    fn atomic_cmpxchg_at_resolved(
        &self,
        emit: &mut Emitter<'_>,
        access: &AtomicAccess,
        expected: Value,
        new: Value,
    ) -> (Value, Value) {
        self.guard(emit, access, Some(new), |emit| access.raw_cmpxchg(emit, expected, new))
    }

    fn atomic_xchg_at_resolved(&self, emit: &mut Emitter<'_>, access: &AtomicAccess, new: Value) -> Value {
        self.guard(emit, access, Some(new), |emit| access.raw_xchg(emit, new))
    }

    fn array_copy_resolved(&self, emit: &mut Emitter<'_>, from: &Access, to: &RangeAccess) {
        self.guard(emit, &to.first, None, |emit| to.raw_copy(emit, from));
    }

    fn array_fill_resolved(&self, emit: &mut Emitter<'_>, to: &RangeAccess, value: Value) {
        self.guard(emit, &to.first, Some(value), |emit| to.raw_fill(emit, value));
    }

    fn expand_barrier(&self, emit: &mut Emitter<'_>, barrier: &Barrier) -> Option<Value> {
        if let Some(value) = barrier.value.filter(|_| *barrier.kind == KEEP_ALIVE) {
            self.keep_target_alive(emit, barrier.access.kind, value);
        } else {
            let holder = barrier.access.slot.base;
            let is_unlogged = self.is_unlogged(emit, holder);
            emit.when(is_unlogged, Likelihood::Rare, |emit| call(emit, &self.log, holder));
        }
        barrier.value
    }

    fn rules(&self) -> Option<Box<dyn BarrierRules>> {
        Some(Box::new(Rules(self.clone())))
    }

    fn may_eliminate(&self, barrier: &Barrier, fact: Fact<'_>) -> bool {
        match fact {
            _ if *barrier.kind == KEEP_ALIVE => false,
            // A new object is young, and no part of any snapshot.
            Fact::FreshHolder => true,
            Fact::SameSlot(earlier) | Fact::SameObject(earlier) => earlier.kind == barrier.kind,
            Fact::NullValue => *barrier.kind == OBJECT,
            Fact::Uninitialised => *barrier.kind == SATB,
            _ => false,
        }
    }

    fn range_needs_barriers(&self, first: &Access) -> bool {
        first.is_reference()
    }

    /// A remembered holder is scanned only in a pause, so the object barrier too may run early.
    fn loop_motion(&self, barrier: &Barrier) -> LoopMotion {
        if *barrier.kind == KEEP_ALIVE { LoopMotion::Stay } else { LoopMotion::OncePerHolder }
    }
}
