//! The contexts in which a barrier set gets an access, and the raw code for each.

use std::ops::Deref;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, MemFlagsData, Type, Value};
use smallvec::smallvec;

use super::{Emitter, Sharing};
use crate::node::{AccessNode, Node, Operation};
use crate::{Decorators, Environment, Kind, Location, Motion, Ordering, Slot, Strength, Treatment};

/// One access, as a barrier set sees it.
///
/// A *value* is what the front end holds. Its *bits* are what the slot holds: a compressed or coloured reference, or the
/// integer that an ordered float travels as.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// Where it goes.
    pub slot: Slot,
    /// What it moves.
    pub kind: Kind,
    /// What the front end said of it.
    pub decorators: Decorators,
    pub(crate) operation: Operation,
}

impl Access {
    /// Whether it reads the heap.
    pub fn reads(&self) -> bool {
        self.operation.reads()
    }

    /// Whether it writes the slot.
    pub fn writes(&self) -> bool {
        self.operation.writes()
    }

    /// Whether it has an ordering or is an atomic update: a sign that other threads use the slot.
    pub fn is_ordered(&self) -> bool {
        self.decorators.ordering != Ordering::Unordered || self.operation.is_atomic()
    }

    /// Whether it moves a reference or a maybe-reference.
    pub fn is_reference(&self) -> bool {
        self.kind.as_ref_kind().is_some()
    }

    /// The same access, through another copy of its holder.
    #[must_use]
    pub fn through(&self, base: Value) -> Self {
        Self { slot: Slot { base, ..self.slot }, ..*self }
    }

    /// The size of the slot.
    pub fn bytes(&self, emit: &Emitter<'_>) -> u32 {
        emit.environment().slot_bytes(self.kind, self.slot.location())
    }

    /// The type of the slot's bits.
    pub fn bits_type(&self, emit: &Emitter<'_>) -> Type {
        if self.is_compressible() || self.is_float_as_integer(emit) {
            Type::int_with_byte_size(self.bytes(emit) as u16).expect("a slot has the size of some integer")
        } else {
            self.kind.value_type()
        }
    }

    /// The bits for `value`.
    pub fn encode(&self, emit: &mut Emitter<'_>, value: Value) -> Value {
        if self.is_reference() {
            let bits = if self.is_compressible() { emit.compress(value, self.decorators.not_null) } else { value };
            emit.environment().barriers.add_colour(emit, self, value, bits)
        } else if self.is_float_as_integer(emit) {
            let ty = self.bits_type(emit);
            emit.ins().bitcast(ty, MemFlagsData::new(), value)
        } else {
            value
        }
    }

    /// The value for `bits`.
    pub fn decode(&self, emit: &mut Emitter<'_>, bits: Value) -> Value {
        if self.is_reference() {
            let bits = emit.environment().barriers.strip_colour(emit, self, bits);
            if self.is_compressible() { emit.decompress(bits, self.decorators.not_null) } else { bits }
        } else if self.is_float_as_integer(emit) {
            emit.ins().bitcast(self.kind.value_type(), MemFlagsData::new(), bits)
        } else {
            bits
        }
    }

    /// As [`decode`](Self::decode), for bits that may be stored as they are until the next safepoint, in any object.
    pub fn decode_reusable(&self, emit: &mut Emitter<'_>, bits: Value) -> Value {
        if !self.may_share_bits(emit) {
            return self.decode(emit, bits);
        }
        emit.value_of(Node::Decode(self.as_node()), &[bits], self.kind.value_type())
    }

    /// As [`encode`](Self::encode), but it may give the bits that `value` was [decoded](Self::decode_reusable) from, or
    /// encode it sooner. The set's colours then depend on the value alone.
    pub fn encode_reusing(&self, emit: &mut Emitter<'_>, value: Value) -> Value {
        if !self.may_share_bits(emit) || emit.constant(value).is_some() {
            return self.encode(emit, value);
        }
        // It may come to run where the store would not.
        let anywhere = Self { decorators: Decorators { not_null: false, ..self.decorators }, ..*self };
        emit.value_of(Node::Encode(anywhere.as_node()), &[value], self.bits_type(emit))
    }

    /// Reads the slot's bits, with the access's ordering.
    pub fn load_bits(&self, emit: &mut Emitter<'_>) -> Value {
        let bits = if self.fences(emit).needs_ordered_instruction() {
            let (ty, address) = (self.bits_type(emit), emit.slot_address(&self.slot));
            emit.ins().atomic_load(ty, self.flags(), address)
        } else {
            self.peek_bits(emit)
        };
        self.performed_if(emit, !self.writes());
        bits
    }

    /// Reads the slot's bits with no ordering, as a pre barrier does.
    pub fn peek_bits(&self, emit: &mut Emitter<'_>) -> Value {
        let (ty, (address, offset)) = (self.bits_type(emit), emit.slot_address_parts(&self.slot));
        emit.ins().load(ty, self.flags(), address, offset)
    }

    /// Writes the slot's bits, with the access's ordering.
    pub fn store_bits(&self, emit: &mut Emitter<'_>, bits: Value) {
        if !self.fences(emit).needs_ordered_instruction() {
            let (address, offset) = emit.slot_address_parts(&self.slot);
            emit.ins().store(self.flags(), bits, address, offset);
        } else if emit.has_total_store_order() {
            // Cranelift's `atomic_store` ends in `mfence`, which takes four times as long.
            self.update_bits(emit, AtomicRmwOp::Xchg, bits);
        } else {
            let address = emit.slot_address(&self.slot);
            emit.ins().atomic_store(self.flags(), bits, address);
        }
        self.performed_if(emit, self.writes());
    }

    /// Replaces the slot's bits by `new` if they are `expected`, and gives the old ones.
    pub fn cmpxchg_bits(&self, emit: &mut Emitter<'_>, expected: Value, new: Value) -> Value {
        let address = emit.slot_address(&self.slot);
        let old = emit.ins().atomic_cas(self.flags(), address, expected, new);
        self.performed_if(emit, self.writes());
        old
    }

    /// Updates the slot's bits atomically, and gives the old ones.
    pub fn update_bits(&self, emit: &mut Emitter<'_>, operation: AtomicRmwOp, operand: Value) -> Value {
        let (ty, address) = (self.bits_type(emit), emit.slot_address(&self.slot));
        let old = emit.ins().atomic_rmw(ty, self.flags(), operation, address, operand);
        self.performed_if(emit, self.writes());
        old
    }

    /// A load with no barrier.
    pub fn raw_load(&self, emit: &mut Emitter<'_>) -> Value {
        let bits = self.load_bits(emit);
        self.decode(emit, bits)
    }

    /// A store with no barrier.
    pub fn raw_store(&self, emit: &mut Emitter<'_>, value: Value) {
        let bits = self.encode(emit, value);
        self.store_bits(emit, bits);
    }

    /// Whether it must happen exactly where it is written.
    pub(crate) fn is_pinned(&self, environment: &Environment) -> bool {
        let motion = self.decorators.motion;
        let bytes = environment.slot_bytes(self.kind, self.slot.location());
        let is_trusted = motion != Motion::Unsafe || self.slot.is_within_holder(bytes);
        self.is_ordered() || motion == Motion::Pinned || !is_trusted
    }

    /// Whether it may share its value with another. A weak slot can be cleared at any time, and a load that skips a
    /// barrier must not stand in for one that has it.
    pub(crate) fn is_mergeable(&self, environment: &Environment) -> bool {
        let how = self.decorators;
        !self.is_pinned(environment)
            && !how.mismatched
            && how.strength == Strength::Strong
            && how.treatment == Treatment::Normal
    }

    pub(crate) fn as_node(&self) -> AccessNode {
        AccessNode { operation: self.operation, kind: self.kind, decorators: self.decorators, shape: self.slot.shape }
    }

    /// A barrier may touch the slot in its own way, as when a load heals it. That is not the access itself.
    fn performed_if(&self, emit: &mut Emitter<'_>, is_the_access: bool) {
        if is_the_access {
            emit.performs(self);
        }
    }

    fn may_share_bits(&self, emit: &Emitter<'_>) -> bool {
        emit.sharing == Sharing::SteadyWordsAndBits && self.is_compressible()
    }

    fn is_compressible(&self) -> bool {
        self.kind == Kind::Ref && self.slot.location() != Location::Root
    }

    fn is_float_as_integer(&self, emit: &Emitter<'_>) -> bool {
        self.kind.value_type().is_float()
            && (self.operation.is_atomic() || self.fences(emit).needs_ordered_instruction())
    }

    fn flags(&self) -> MemFlagsData {
        if self.decorators.unaligned { MemFlagsData::new().with_notrap() } else { MemFlagsData::trusted() }
    }
}

/// An atomic update. It is pinned, clobbers every alias class and is sequentially consistent, whatever its
/// decorators ask for, since Cranelift has no weaker ones. Its slot is strong.
#[derive(Clone, Copy, Debug)]
pub struct AtomicAccess(Access);

impl From<Access> for AtomicAccess {
    fn from(access: Access) -> Self {
        Self(access)
    }
}

impl Deref for AtomicAccess {
    type Target = Access;

    fn deref(&self) -> &Access {
        &self.0
    }
}

impl AtomicAccess {
    /// Whether a compare-exchange may fail although the slot held the expected value.
    pub fn may_fail_spuriously(&self) -> bool {
        self.decorators.weak_exchange
    }

    /// A compare-exchange with no barrier: gives the old value, and whether it was replaced.
    pub fn raw_cmpxchg(&self, emit: &mut Emitter<'_>, expected: Value, new: Value) -> (Value, Value) {
        let (expected, new) = (self.encode(emit, expected), self.encode(emit, new));
        let old = self.cmpxchg_bits(emit, expected, new);
        (self.decode(emit, old), emit.ins().icmp(IntCC::Equal, old, expected))
    }

    /// An exchange with no barrier.
    pub fn raw_xchg(&self, emit: &mut Emitter<'_>, new: Value) -> Value {
        let new = self.encode(emit, new);
        let old = self.update_bits(emit, AtomicRmwOp::Xchg, new);
        self.decode(emit, old)
    }

    /// An atomic addition with no barrier.
    pub fn raw_add(&self, emit: &mut Emitter<'_>, addend: Value) -> Value {
        self.update_bits(emit, AtomicRmwOp::Add, addend)
    }
}

/// A write to a run of elements that is short enough to need no poll.
#[derive(Clone, Copy, Debug)]
pub struct RangeAccess {
    /// The access to the first of them.
    pub first: Access,
    /// How many there are: an `i64` that is never zero.
    pub count: Value,
}

impl RangeAccess {
    /// The size of the run.
    pub fn bytes(&self, emit: &mut Emitter<'_>) -> Value {
        let shift = self.first.bytes(emit).ilog2() as u8;
        emit.shifted_left(self.count, shift)
    }

    /// A copy with no barrier.
    pub fn raw_copy(&self, emit: &mut Emitter<'_>, from: &Access) {
        let (to, from, bytes) = (emit.slot_address(&self.first.slot), emit.slot_address(&from.slot), self.bytes(emit));
        emit.environment().runtime.copy(emit, to, from, bytes);
        emit.performs(&self.first);
    }

    /// A fill with no barrier.
    pub fn raw_fill(&self, emit: &mut Emitter<'_>, value: Value) {
        let bits = self.first.encode(emit, value);
        self.for_each_address(emit, |emit, address| {
            emit.ins().store(self.first.flags(), bits, address, 0);
            emit.performs(&self.first);
        });
    }

    /// Emits a loop that runs `each` on the address of every slot, in rising order.
    pub fn for_each_address(&self, emit: &mut Emitter<'_>, each: impl FnOnce(&mut Emitter<'_>, Value)) {
        let (start, bytes) = (emit.slot_address(&self.first.slot), self.bytes(emit));
        let end = emit.ins().iadd(start, bytes);
        let step = i64::from(self.first.bytes(emit));
        emit.repeat(&[start], |emit, address| {
            each(emit, address[0]);
            let next = emit.ins().iadd_imm_s(address[0], step);
            (emit.ins().icmp(IntCC::NotEqual, next, end), smallvec![next])
        });
    }
}
