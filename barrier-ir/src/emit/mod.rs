//! What a barrier set or a runtime builds its code with.

mod access;
mod before;
mod calls;
mod control;
mod fence;
mod references;

use std::any::{Any, TypeId};

pub use access::{Access, AtomicAccess, RangeAccess};
pub(crate) use before::Before;
pub use control::{Likelihood, Values};
use cranelift_codegen::ir::{Inst, InstBuilder, Type, Value, types};
pub use fence::FenceScope;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::node::{BarrierNode, Node};
use crate::{Barrier, Body, Environment, OriginId, Role, Slot};

/// What the passes that are still to come can share.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    Nothing,
    SteadyWords,
    SteadyWordsAndBits,
}

/// What lasts from one [`Emitter`] to the next within a function.
pub(crate) struct Compilation<'a> {
    pub environment: &'a Environment,
    /// Whether the target keeps stores in order, and loads in order, by itself.
    pub total_store_order: bool,
    pub sharing: Sharing,
    pub states: FxHashMap<TypeId, Box<dyn Any>>,
}

/// Builds instructions and structured control flow at one point of an optimised function. Nothing optimises them
/// afterwards: they come out as written.
pub struct Emitter<'a> {
    body: &'a mut Body,
    environment: &'a Environment,
    total_store_order: bool,
    sharing: Sharing,
    states: &'a mut FxHashMap<TypeId, Box<dyn Any>>,
    /// New instructions go before this one.
    anchor: Inst,
    origin: OriginId,
}

impl<'a> Emitter<'a> {
    pub(crate) fn new(body: &'a mut Body, compilation: &'a mut Compilation<'_>, anchor: Inst) -> Self {
        let &mut Compilation { environment, total_store_order, sharing, ref mut states } = compilation;
        Self { origin: body.origin(anchor), body, environment, total_store_order, sharing, states, anchor }
    }

    /// Builds one instruction. Branches and calls have methods of their own.
    pub fn ins(&mut self) -> impl InstBuilder<'_> {
        Before { func: &mut self.body.func, anchor: self.anchor, origin: self.origin }
    }

    /// The environment that the function is compiled for.
    pub fn environment(&self) -> &'a Environment {
        self.environment
    }

    /// Whether the target keeps stores in order, and loads in order, without fences.
    pub fn has_total_store_order(&self) -> bool {
        self.total_store_order
    }

    /// The value of `value`, if it is an integer constant.
    pub fn constant(&self, value: Value) -> Option<i64> {
        self.body.constant(value)
    }

    /// The type of `value`.
    pub fn value_type(&self, value: Value) -> Type {
        self.body.func.dfg.value_type(value)
    }

    /// The caller's own state for the function that is being compiled: one `T`, made when it is first asked for.
    pub fn state<T: Any + Default>(&mut self) -> &mut T {
        let state = self.states.entry(TypeId::of::<T>()).or_insert_with(|| Box::new(T::default()));
        state.downcast_mut().expect("states are keyed by their type")
    }

    /// Gives the instructions that follow a role, which a listing shows.
    pub(crate) fn set_role(&mut self, role: Role) {
        self.origin = self.body.origins.with_role(self.origin, role);
    }

    /// Gives a role to just the instructions that `build` emits.
    pub fn with_role<T>(&mut self, role: Role, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.origin;
        self.set_role(role);
        let result = build(self);
        self.origin = outer;
        result
    }

    /// The address of `slot`, as a value and an offset to add to it.
    pub fn slot_address_parts(&mut self, slot: &Slot) -> (Value, i32) {
        match slot.index {
            None => (slot.base, slot.shape.offset),
            Some(index) => {
                let bytes = self.shifted_left(index, slot.shape.shift);
                (self.ins().iadd(slot.base, bytes), slot.shape.offset)
            }
        }
    }

    /// The address of `slot`.
    pub fn slot_address(&mut self, slot: &Slot) -> Value {
        let (address, offset) = self.slot_address_parts(slot);
        if offset == 0 { address } else { self.ins().iadd_imm_s(address, i64::from(offset)) }
    }

    /// The distance of `slot` from its base, in bytes.
    pub fn slot_offset(&mut self, slot: &Slot) -> Value {
        let offset = i64::from(slot.shape.offset);
        let Some(index) = slot.index else { return self.ins().iconst(types::I64, offset) };
        let bytes = self.shifted_left(index, slot.shape.shift);
        self.ins().iadd_imm_s(bytes, offset)
    }

    /// Leaves `barrier` here as a macro node, for the passes to remove or move and the set to expand.
    pub fn lay_down(&mut self, barrier: Barrier) {
        self.barrier_node(barrier, None);
    }

    /// As [`lay_down`](Self::lay_down), for a barrier that stands between `value` and its users. If it is
    /// eliminated, `value` passes unchanged.
    pub fn filter(&mut self, barrier: Barrier, value: Value) -> Value {
        let inst = self.barrier_node(barrier.with_value(Some(value)), Some(self.value_type(value)));
        self.body.func.dfg.first_result(inst)
    }

    fn barrier_node(&mut self, barrier: Barrier, result: Option<Type>) -> Inst {
        let Barrier { kind, access, value, count, tag } = barrier;
        let index = access.slot.index.unwrap_or_else(|| self.ins().iconst(types::I64, 0));
        let operands: SmallVec<[Value; 4]> = [access.slot.base, index].into_iter().chain(value).chain(count).collect();
        let access = access.as_node();
        let node = BarrierNode { kind, access, has_value: value.is_some(), has_count: count.is_some(), tag };
        self.node(Node::Barrier(node), &operands, result)
    }

    /// Tells the checker that the last instruction performs `access`.
    fn performs(&mut self, access: &Access) {
        if let Some(inst) = self.body.func.layout.prev_inst(self.anchor) {
            self.body.marks.sites[inst] = Some(access.as_node());
        }
    }

    pub(crate) fn node(&mut self, node: Node, operands: &[Value], result: Option<Type>) -> Inst {
        let inst = self.body.insert_node(self.anchor, node, operands, result);
        self.body.set_origin(inst, self.origin);
        inst
    }

    fn value_of(&mut self, node: Node, operands: &[Value], result: Type) -> Value {
        let inst = self.node(node, operands, Some(result));
        self.body.func.dfg.first_result(inst)
    }

    fn shifted_left(&mut self, value: Value, shift: u8) -> Value {
        if shift == 0 { value } else { self.ins().ishl_imm_u(value, i64::from(shift)) }
    }
}
