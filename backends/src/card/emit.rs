//! The card mark in generated code.

use smallvec::smallvec;
use tollgate_barrier_ir::checker::BarrierRules;
use tollgate_barrier_ir::codegen::ir::condcodes::IntCC;
use tollgate_barrier_ir::codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use tollgate_barrier_ir::{
    Access, Address, Barrier, BarrierKind, Emitter, Fact, Likelihood, Location, LoopMotion, ModRefBarrierSet,
    RangeAccess,
};

use super::{CARD_SHIFT, CardRules, CardTable, DIRTY};
use crate::Linker;

/// The post barrier of a card table, for one slot or a range.
pub static CARD_MARK: BarrierKind = BarrierKind { name: "card mark" };

/// The card-table set.
#[derive(Clone, Debug)]
pub struct CardBarriers {
    /// See [`CardTable::biased_base`].
    pub biased_base: Address,
    /// Whether to read a card first and leave a dirty one alone. That costs a branch, and spares threads that
    /// write near each other from fighting over the card's cache line. An ordered access always does,
    /// since its slot is probably shared.
    pub conditional: bool,
}

impl CardBarriers {
    /// Unconditional marks in `cards`.
    pub fn new(linker: &mut dyn Linker, cards: CardTable) -> Self {
        Self { biased_base: linker.address("cards", cards.biased_base()), conditional: false }
    }

    pub(crate) fn card_rules(&self) -> CardRules {
        CardRules { biased_base: self.biased_base.clone() }
    }

    fn mark(&self, emit: &mut Emitter<'_>, access: &Access, card: Value) {
        let (address, offset) = emit.table_entry(&self.biased_base, card);
        let dirty = |emit: &mut Emitter<'_>| {
            let dirty = emit.ins().iconst(types::I8, i64::from(DIRTY));
            emit.ins().store(MemFlagsData::trusted(), dirty, address, offset);
        };
        if self.conditional || access.is_ordered() {
            let old = emit.ins().load(types::I8, MemFlagsData::trusted(), address, offset);
            let is_clean = emit.ins().icmp_imm_u(IntCC::NotEqual, old, i64::from(DIRTY));
            emit.when(is_clean, Likelihood::Rare, dirty);
        } else {
            dirty(emit);
        }
    }
}

fn card_of(emit: &mut Emitter<'_>, address: Value) -> Value {
    emit.ins().ushr_imm_u(address, i64::from(CARD_SHIFT))
}

impl ModRefBarrierSet for CardBarriers {
    fn post_barrier(&self, emit: &mut Emitter<'_>, access: &Access, count: Option<Value>, new: Option<Value>) {
        // Roots are scanned at every collection.
        if access.slot.holder().is_some() {
            emit.lay_down(Barrier::new(&CARD_MARK, access).with_value(new).with_count(count));
        }
    }

    fn expand_barrier(&self, emit: &mut Emitter<'_>, barrier: &Barrier) {
        let slot = &barrier.access.slot;
        let address = if slot.location() == Location::Element { emit.slot_address(slot) } else { slot.base };
        let first = card_of(emit, address);
        let Some(count) = barrier.count else { return self.mark(emit, &barrier.access, first) };
        let bytes = RangeAccess { first: barrier.access, count }.bytes(emit);
        let end = emit.ins().iadd(address, bytes);
        let last_byte = emit.ins().iadd_imm_s(end, -1);
        let last = card_of(emit, last_byte);
        emit.repeat(&[first], |emit, card| {
            self.mark(emit, &barrier.access, card[0]);
            let next = emit.ins().iadd_imm_s(card[0], 1);
            (emit.ins().icmp(IntCC::UnsignedLessThanOrEqual, next, last), smallvec![next])
        });
    }

    fn rules(&self) -> Option<Box<dyn BarrierRules>> {
        Some(Box::new(self.card_rules()))
    }

    fn may_eliminate(&self, _barrier: &Barrier, fact: Fact<'_>) -> bool {
        match fact {
            Fact::NullValue | Fact::FreshHolder => true,
            Fact::SameSlot(earlier) | Fact::SameObject(earlier) => *earlier.kind == CARD_MARK,
            _ => false,
        }
    }

    fn loop_motion(&self, barrier: &Barrier) -> LoopMotion {
        if barrier.access.slot.location() == Location::Field {
            LoopMotion::OncePerHolder
        } else {
            LoopMotion::OncePerRange
        }
    }
}
