//! Forwarding pointers, with no to-space invariant: code may hold either copy of an object that has moved.
//!
//! ```text
//! read:   if in_from_space(holder) && holder.forward != null { holder = holder.forward }
//! write:  if in_from_space(holder) { holder = evacuate(holder) }
//! a == b: the same address, or the same once both are forwarded
//! ```
//!
//! Nothing writes to from-space, so any thread may copy an object at any time. If a write only followed the pointer, it
//! could find null, another thread could copy the object, and the write would then be lost with the old copy.

use tollgate_backends::ir::checker::BarrierRules;
use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{InstBuilder, MemFlagsData, Value, types::I64};
use tollgate_backends::ir::{Access, Barrier, BarrierKind, BarrierSet, Emitter, Fact, Likelihood, RefKind, Stub};
use tollgate_backends::{Error, Helper, Linker, ThreadContext, ir};

use crate::rules::ForwardingRules;

/// Where an object has the address of its new copy, or null.
pub const FORWARD: i32 = 8;
/// The thread's barrier words that say where from-space is. They change only at safepoints.
pub const FROM_START: usize = 0;
pub const FROM_BYTES: usize = 1;

pub static FOLLOW: BarrierKind = BarrierKind { name: "follow" };
pub static EVACUATE: BarrierKind = BarrierKind { name: "evacuate" };

pub struct Forwarding {
    evacuate: Stub,
}

impl Forwarding {
    /// `evacuate` takes an object in from-space, copies it unless that is done, and gives the copy.
    pub fn new(linker: &mut dyn Linker, evacuate: Helper) -> Result<Self, Error> {
        Ok(Self { evacuate: linker.stub("evacuate", evacuate)? })
    }

    fn evacuated(&self, emit: &mut Emitter<'_>, object: Value) -> Value {
        let is_old = in_from_space(emit, object);
        emit.replace_if(is_old, Likelihood::Rare, object, |emit| {
            emit.store_context(ThreadContext::stub_word_offset(0), object);
            emit.call_leaf_stub(&self.evacuate);
            emit.load_context(ThreadContext::stub_word_offset(0))
        })
    }
}

/// It is false of null, and of everything between cycles, when from-space is empty.
fn in_from_space(emit: &mut Emitter<'_>, object: Value) -> Value {
    let [start, bytes] =
        [FROM_START, FROM_BYTES].map(|word| emit.load_context(ThreadContext::barrier_word_offset(word)));
    let offset = emit.ins().isub(object, start);
    emit.ins().icmp(IntCC::UnsignedLessThan, offset, bytes)
}

fn followed(emit: &mut Emitter<'_>, object: Value) -> Value {
    let is_old = in_from_space(emit, object);
    emit.replace_if(is_old, Likelihood::Rare, object, |emit| {
        let pointer = emit.ins().iadd_imm_s(object, i64::from(FORWARD));
        let copy = emit.ins().atomic_load(I64, MemFlagsData::trusted(), pointer);
        emit.replace_if(copy, Likelihood::Even, object, |_| copy)
    })
}

impl BarrierSet for Forwarding {
    fn has_to_space_invariant(&self) -> bool {
        false
    }

    fn resolve(&self, emit: &mut Emitter<'_>, access: &Access) -> Value {
        let kind = if access.writes() { &EVACUATE } else { &FOLLOW };
        emit.filter(Barrier::new(kind, access), access.slot.base)
    }

    fn expand_barrier(&self, emit: &mut Emitter<'_>, barrier: &Barrier) -> Option<Value> {
        let holder = barrier.value?;
        Some(if *barrier.kind == EVACUATE { self.evacuated(emit, holder) } else { followed(emit, holder) })
    }

    fn may_eliminate(&self, _barrier: &Barrier, fact: Fact<'_>) -> bool {
        matches!(fact, Fact::FreshHolder)
    }

    fn ref_eq(&self, emit: &mut Emitter<'_>, kind: RefKind, left: Value, right: Value) -> Value {
        let is_same = emit.ins().icmp(IntCC::Equal, left, right);
        emit.with_role(ir::Role::Barrier("compare"), |emit| {
            let from_bytes = emit.load_context(ThreadContext::barrier_word_offset(FROM_BYTES));
            emit.replace_if(from_bytes, Likelihood::Rare, is_same, |emit| {
                // Whoever has read the address of a new copy must now see the pointer to it.
                if !emit.has_total_store_order() {
                    emit.ins().fence();
                }
                let [left, right] = [left, right].map(|word| emit.map_address(kind, word, followed));
                let is_same_copy = emit.ins().icmp(IntCC::Equal, left, right);
                // An object may move between the two reads.
                emit.ins().bor(is_same, is_same_copy)
            })
        })
    }

    fn rules(&self) -> Option<Box<dyn BarrierRules>> {
        Some(Box::new(ForwardingRules { evacuate: self.evacuate.clone() }))
    }
}
