//! The load barrier in generated code.

use smallvec::smallvec;
use tollgate_barrier_ir::checker::BarrierRules;
use tollgate_barrier_ir::codegen::ir::{InstBuilder, MemFlagsData, Type, Value, types};
use tollgate_barrier_ir::{
    Access, Address, AtomicAccess, Barrier, BarrierKind, BarrierSet, Emitter, Environment, Fact, Kind, Likelihood,
    LoopMotion, ModRefBarrierSet, RangeAccess, RefFormat, Role, Strength, Stub, Tagging,
};

use super::heal::{Request, heal_for_generated_code};
use super::rules::LoadRules;
use super::{CARDS_WORD, COLOUR_BITS, ColourTable, HostLoadBarriers, STALE_WORD, is_coloured, only_peeks};
use crate::card::{CARD_MARK, CardBarriers};
use crate::{Error, Linker, ThreadContext};

/// The test of the colour of a slot's bits. It stands between them and their users.
pub static LOAD_CHECK: BarrierKind = BarrierKind { name: "load check" };
/// The healing of a copy's source.
pub static RANGE_CHECK: BarrierKind = BarrierKind { name: "range check" };

/// Adding or removing a colour. It is part of the access, so nothing elides it.
const COLOUR: Role = Role::Barrier("colour");

/// The load-barrier set.
#[derive(Clone, Debug)]
pub struct LoadBarriers {
    colours: Address,
    heal: Stub,
    cards: CardBarriers,
    tagging: Option<Tagging>,
}

impl LoadBarriers {
    /// The set for threads that `twin` arms.
    pub fn new(linker: &mut dyn Linker, twin: &HostLoadBarriers) -> Result<Self, Error> {
        let biased_base = Address::Context(ThreadContext::barrier_word_offset(CARDS_WORD));
        Ok(Self {
            colours: linker.address("colours", twin.colours.base()),
            heal: linker.stub("heal", heal_for_generated_code)?,
            cards: CardBarriers { biased_base, conditional: false },
            tagging: twin.tagging,
        })
    }

    /// Makes the slot of an atomic update good, which it then stays.
    fn heal_before_update(emit: &mut Emitter<'_>, access: &Access) {
        if has_colour(access) {
            let bits = access.peek_bits(emit);
            checked(emit, access, bits);
        }
    }

    fn mark_card(&self, emit: &mut Emitter<'_>, access: &Access, count: Option<Value>, new: Option<Value>) {
        if access.is_reference() {
            self.cards.post_barrier(emit, access, count, new);
        }
    }

    fn exchange(&self, emit: &mut Emitter<'_>, access: &AtomicAccess, expected: Value, new: Value) -> (Value, Value) {
        let (old, replaced) = access.raw_cmpxchg(emit, expected, new);
        if access.is_reference() {
            emit.when(replaced, Likelihood::Even, |emit| self.mark_card(emit, access, None, Some(new)));
        }
        (old, replaced)
    }

    fn call_healer(&self, emit: &mut Emitter<'_>, access: &Access, count: Option<Value>) {
        let (is_maybe_ref, peeks) = (access.kind == Kind::MaybeRef, only_peeks(access.decorators));
        let Request(request) = Request::new(access.slot.location(), is_maybe_ref, peeks, count.is_none().into());
        let mut request = emit.ins().iconst(types::I64, request as i64);
        if let Some(count) = count {
            let count = emit.ins().ishl_imm_u(count, i64::from(Request::COUNT_SHIFT));
            request = emit.ins().bor(request, count);
        }
        let address = emit.slot_address(&access.slot);
        emit.store_context(ThreadContext::stub_word_offset(0), address);
        emit.store_context(ThreadContext::stub_word_offset(1), request);
        emit.call_leaf_stub(&self.heal);
    }

    fn expand_load_check(&self, emit: &mut Emitter<'_>, access: &Access, bits: Value) -> Value {
        let mut mask = stale_bit(emit, emit.value_type(bits));
        if access.kind == Kind::MaybeRef {
            mask = if_reference(emit, bits, mask);
        }
        let is_stale = emit.ins().band(bits, mask);
        let heal = |emit: &mut Emitter<'_>| {
            self.call_healer(emit, access, None);
            if only_peeks(access.decorators) {
                let value = emit.load_context(ThreadContext::stub_word_offset(0));
                smallvec![access.encode(emit, value)]
            } else {
                smallvec![access.load_bits(emit)]
            }
        };
        emit.choose(is_stale, Likelihood::Rare, heal, |_| smallvec![bits])[0]
    }
}

fn has_colour(access: &Access) -> bool {
    access.is_reference() && is_coloured(access.slot.location(), access.decorators)
}

fn checked(emit: &mut Emitter<'_>, access: &Access, bits: Value) -> Value {
    if has_colour(access) { emit.filter(Barrier::new(&LOAD_CHECK, access), bits) } else { bits }
}

fn stale_bit(emit: &mut Emitter<'_>, ty: Type) -> Value {
    emit.load_steady(ty, ThreadContext::barrier_word_offset(STALE_WORD))
}

/// `value` if the maybe-reference `word` is a reference, and otherwise zero.
fn if_reference(emit: &mut Emitter<'_>, word: Value, value: Value) -> Value {
    let (is_reference, zero) = (emit.is_ref(word), emit.ins().iconst(types::I64, 0));
    emit.ins().select(is_reference, value, zero)
}

impl BarrierSet for LoadBarriers {
    fn check_environment(&self, environment: &Environment) -> Result<(), &'static str> {
        let low = u64::from(COLOUR_BITS);
        match environment.tagging {
            _ if matches!(environment.refs, RefFormat::Narrow { shift: 1.., .. }) => {
                Err("the load barrier keeps a colour in the low three bits of a reference, so it cannot be shifted")
            }
            Some(tagging) if tagging.mask & low != 0 || tagging.address_bits & low != low => {
                Err("the load barrier keeps a colour in the low three bits of a reference, and the tagging uses them")
            }
            Some(tagging) if Some(tagging) != self.tagging => Err("the load barrier's twin has another tagging"),
            _ => Ok(()),
        }
    }

    fn add_colour(&self, emit: &mut Emitter<'_>, access: &Access, value: Value, bits: Value) -> Value {
        if !has_colour(access) || emit.constant(value) == Some(0) {
            return bits;
        }
        emit.with_role(COLOUR, |emit| {
            let mut address = value;
            if access.kind == Kind::MaybeRef {
                let unboxed = emit.unbox(value);
                address = if_reference(emit, value, unboxed);
            }
            let granule = emit.ins().ushr_imm_u(address, i64::from(ColourTable::GRANULE_SHIFT));
            let (entry, offset) = emit.table_entry(&self.colours, granule);
            let ty = emit.value_type(bits);
            let colour = emit.ins().uload8(ty, MemFlagsData::trusted(), entry, offset);
            emit.ins().bor(colour, bits)
        })
    }

    fn strip_colour(&self, emit: &mut Emitter<'_>, access: &Access, bits: Value) -> Value {
        if !has_colour(access) {
            return bits;
        }
        emit.with_role(COLOUR, |emit| {
            let stripped = emit.ins().band_imm_s(bits, !i64::from(COLOUR_BITS));
            if access.kind == Kind::Ref {
                return stripped;
            }
            let is_reference = emit.is_ref(bits);
            emit.ins().select(is_reference, stripped, bits)
        })
    }

    fn load_at_resolved(&self, emit: &mut Emitter<'_>, access: &Access) -> Value {
        let bits = access.load_bits(emit);
        let good = checked(emit, access, bits);
        if only_peeks(access.decorators) { access.decode(emit, good) } else { access.decode_reusable(emit, good) }
    }

    fn store_at_resolved(&self, emit: &mut Emitter<'_>, access: &Access, value: Value) {
        let bits = access.encode_reusing(emit, value);
        access.store_bits(emit, bits);
        self.mark_card(emit, access, None, Some(value));
    }

    fn atomic_cmpxchg_bool_at(
        &self,
        emit: &mut Emitter<'_>,
        access: &AtomicAccess,
        expected: Value,
        new: Value,
    ) -> Value {
        if !access.may_fail_spuriously() || !has_colour(access) {
            return self.atomic_cmpxchg_at_resolved(emit, access, expected, new).1;
        }
        // It may fail on a stale colour. It heals the slot then, so that the caller's next try can succeed.
        let replaced = self.exchange(emit, access, expected, new).1;
        let heal = |emit: &mut Emitter<'_>| {
            Self::heal_before_update(emit, access);
            smallvec![]
        };
        emit.choose(replaced, Likelihood::Even, |_| smallvec![], heal);
        replaced
    }

    fn atomic_cmpxchg_at_resolved(
        &self,
        emit: &mut Emitter<'_>,
        access: &AtomicAccess,
        expected: Value,
        new: Value,
    ) -> (Value, Value) {
        Self::heal_before_update(emit, access);
        self.exchange(emit, access, expected, new)
    }

    fn atomic_xchg_at_resolved(&self, emit: &mut Emitter<'_>, access: &AtomicAccess, new: Value) -> Value {
        Self::heal_before_update(emit, access);
        let old = access.raw_xchg(emit, new);
        self.mark_card(emit, access, None, Some(new));
        old
    }

    fn array_copy_resolved(&self, emit: &mut Emitter<'_>, from: &Access, to: &RangeAccess) {
        emit.lay_down(Barrier::new(&RANGE_CHECK, from).with_count(Some(to.count)));
        to.raw_copy(emit, from);
        self.mark_card(emit, &to.first, Some(to.count), None);
    }

    fn array_fill_resolved(&self, emit: &mut Emitter<'_>, to: &RangeAccess, value: Value) {
        to.raw_fill(emit, value);
        self.mark_card(emit, &to.first, Some(to.count), Some(value));
    }

    fn range_needs_barriers(&self, first: &Access) -> bool {
        first.is_reference()
    }

    fn expand_barrier(&self, emit: &mut Emitter<'_>, barrier: &Barrier) -> Option<Value> {
        if *barrier.kind == CARD_MARK {
            return BarrierSet::expand_barrier(&self.cards, emit, barrier);
        }
        if *barrier.kind == RANGE_CHECK {
            let is_active = self.barriers_active(emit);
            emit.when(is_active, Likelihood::Rare, |emit| self.call_healer(emit, &barrier.access, barrier.count));
        }
        barrier.value.map(|bits| self.expand_load_check(emit, &barrier.access, bits))
    }

    fn rules(&self) -> Option<Box<dyn BarrierRules>> {
        Some(Box::new(LoadRules { cards: self.cards.card_rules(), heal: self.heal.clone() }))
    }

    fn may_eliminate(&self, barrier: &Barrier, fact: Fact<'_>) -> bool {
        match fact {
            _ if *barrier.kind == CARD_MARK => BarrierSet::may_eliminate(&self.cards, barrier, fact),
            Fact::FreshHolder => true,
            Fact::SameSlot(earlier) => {
                *earlier.kind == LOAD_CHECK && earlier.access.decorators.strength == Strength::Strong
            }
            _ => false,
        }
    }

    fn loop_motion(&self, barrier: &Barrier) -> LoopMotion {
        if *barrier.kind == CARD_MARK { BarrierSet::loop_motion(&self.cards, barrier) } else { LoopMotion::WhileActive }
    }

    fn barriers_active(&self, emit: &mut Emitter<'_>) -> Value {
        stale_bit(emit, types::I32)
    }
}
