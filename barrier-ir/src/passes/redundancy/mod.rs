//! Removes repeated computations, tests and loads in one walk, and lifts invariant ones out of loops.
//!
//! Cranelift can do none of this for accesses: it never hoists a load, and any call makes it forget memory. Here a
//! poll or an allocation forgets nothing, since a collection changes no slot as the program sees it.

mod conditions;
mod memory;
mod writes;

use conditions::Conditions;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Inst, InstBuilder, InstructionData, Opcode, Type, Value, types};
use cranelift_codegen::loop_analysis::Loop;
use memory::Memory;
use rustc_hash::FxHashMap;
use writes::Writes;

use crate::analysis::loops::Loops;
use crate::node::{Node, Operation};
use crate::{Access, Body, Environment, Kind, Location, Motion};

/// Gives whether it changed the control flow.
pub(super) fn run(body: &mut Body, environment: &Environment) -> bool {
    let loops = Loops::with_preheaders(body);
    let mut walk = Walk {
        writes: writes::of_loops(body, &loops),
        body,
        environment,
        loops: &loops,
        conditions: Conditions::default(),
        computed: FxHashMap::default(),
        memory: Memory::default(),
        folded_a_branch: false,
    };
    let mut at_end = SecondaryMap::<Block, Option<Memory>>::new();
    for &block in &loops.flow.order {
        walk.enter(block, &at_end);
        for inst in walk.body.block_insts(block) {
            walk.visit(block, inst);
        }
        at_end[block] = Some(std::mem::take(&mut walk.memory));
    }
    walk.body.func.dfg.resolve_all_aliases();
    walk.folded_a_branch
}

#[derive(PartialEq, Eq, Hash)]
enum Computation {
    Instruction(InstructionData, Type),
    Unbox(Value),
}

struct Walk<'a> {
    body: &'a mut Body,
    environment: &'a Environment,
    loops: &'a Loops,
    writes: SecondaryMap<Loop, Writes>,
    conditions: Conditions,
    computed: FxHashMap<Computation, Value>,
    memory: Memory,
    folded_a_branch: bool,
}

impl Walk<'_> {
    fn enter(&mut self, block: Block, at_end: &SecondaryMap<Block, Option<Memory>>) {
        let flow = &self.loops.flow;
        self.conditions.enter(self.body, self.loops, block);
        let mut states = flow.incoming(block).iter().map(|edge| at_end[edge.from].as_ref());
        self.memory = match self.loops.nest.is_loop_header(block) {
            Some(lp) => {
                let before = at_end[self.loops.preheader(lp).from].as_ref();
                before.map_or_else(Memory::default, |memory| memory.surviving(&self.writes[lp]))
            }
            // A predecessor that is not yet visited closes a cycle with several entries.
            None => {
                let first = states.next().flatten().cloned();
                first
                    .and_then(|first| states.try_fold(first, |memory, other| Some(memory.meet(other?))))
                    .unwrap_or_default()
            }
        };
    }

    fn visit(&mut self, block: Block, inst: Inst) {
        self.body.resolve_operands(inst);
        if let Some(access) = self.body.access(inst) {
            return self.visit_access(block, inst, &access);
        }
        match self.body.node(inst) {
            Some(Node::Allocate) => {
                let object = self.body.func.dfg.first_result(inst);
                self.conditions.learn(self.body, self.loops, block, object, true);
                self.memory.allocated(object, self.body.constant(self.body.operand(inst, 1)));
            }
            Some(Node::Poll(_) | Node::Publish | Node::BackOff) => {}
            Some(Node::KeepAlive) => {
                if self.body.constant(self.body.operand(inst, 0)).is_some() {
                    self.body.replace(inst, None);
                }
            }
            Some(Node::RefEq(kind)) => self.visit_ref_eq(block, inst, kind),
            Some(Node::Unbox) => {
                let word = self.body.operand(inst, 0);
                match self.body.definition(word).filter(|&boxing| matches!(self.body.node(boxing), Some(Node::Box))) {
                    Some(boxing) => self.body.replace(inst, Some(self.body.operand(boxing, 0))),
                    None => self.share(block, inst, Computation::Unbox(word)),
                }
            }
            _ => self.visit_instruction(block, inst),
        }
    }

    fn visit_ref_eq(&mut self, block: Block, inst: Inst, kind: crate::RefKind) {
        let (left, right) = (self.body.operand(inst, 0), self.body.operand(inst, 1));
        let is_null = |value| self.body.constant(value) == Some(0) && kind == crate::RefKind::Ref;
        let simpler = if left == right {
            self.body.before(inst).iconst(types::I8, 1)
        } else if is_null(left) || is_null(right) {
            self.body.before(inst).icmp(IntCC::Equal, left, right)
        } else if self.body.is_allocation(left) && self.body.is_allocation(right) {
            self.body.before(inst).iconst(types::I8, 0)
        } else {
            return;
        };
        self.replace_and_visit(block, inst, simpler);
    }

    fn replace_and_visit(&mut self, block: Block, inst: Inst, new: Value) {
        self.body.replace(inst, Some(new));
        if let Some(definition) = self.body.definition(new) {
            self.visit(block, definition);
        }
    }

    fn visit_instruction(&mut self, block: Block, inst: Inst) {
        let data = self.body.func.dfg.insts[inst];
        if data.opcode() == Opcode::Icmp {
            let result = self.body.func.dfg.first_result(inst);
            if let Some(truth) = self.conditions.truth(self.body, self.loops, block, result) {
                let constant = self.body.before(inst).iconst(types::I8, i64::from(truth));
                return self.replace_and_visit(block, inst, constant);
            }
        } else {
            for value in self.body.func.dfg.inst_values(inst) {
                self.memory.escapes(value);
            }
        }
        match data {
            InstructionData::Brif { arg, blocks, .. } => {
                if let Some(truth) = self.conditions.truth(self.body, self.loops, block, arg) {
                    // Both edges stay until the walk is over, so that its picture of the flow holds.
                    let constant = self.body.before(inst).iconst(types::I8, i64::from(truth));
                    self.body.func.dfg.insts[inst] =
                        InstructionData::Brif { opcode: Opcode::Brif, arg: constant, blocks };
                    self.folded_a_branch = true;
                }
            }
            InstructionData::CondTrap { opcode, arg, .. } => {
                let passes_if = opcode == Opcode::Trapz;
                match self.conditions.truth(self.body, self.loops, block, arg) {
                    Some(truth) if truth == passes_if => self.body.replace(inst, None),
                    _ => self.conditions.learn(self.body, self.loops, block, arg, passes_if),
                }
            }
            _ if self.body.is_pure(inst) => {
                let ty = self.body.func.dfg.ctrl_typevar(inst);
                self.lift_pure(block, inst);
                self.share(block, inst, Computation::Instruction(data, ty));
            }
            _ if writes::is_opaque_write(self.body, inst) => {
                self.memory.forget_mutable();
                self.memory.forget_seen();
            }
            _ => {}
        }
    }

    /// Makes an invariant value look so to the later steps. Cranelift decides afresh where it is computed.
    fn lift_pure(&mut self, block: Block, inst: Inst) {
        if self.body.opcode(inst) == Opcode::Iconst {
            let first = self.body.first_inst(self.body.entry());
            if first != inst {
                self.body.move_before(inst, first);
            }
        } else if let Some(lp) = self.outermost(block, |lp| self.loops.operands_are_invariant(self.body, lp, inst)) {
            self.body.move_before(inst, self.loops.preheader(lp).inst);
        }
    }

    /// The outermost loop around `block` for which `allows` holds, as it does for all that are between.
    fn outermost(&self, block: Block, allows: impl Fn(Loop) -> bool) -> Option<Loop> {
        let nest = &self.loops.nest;
        std::iter::successors(nest.innermost_loop(block), |&lp| nest.loop_parent(lp))
            .take_while(|&lp| allows(lp))
            .last()
    }

    fn share(&mut self, block: Block, inst: Inst, computation: Computation) {
        let result = self.body.func.dfg.first_result(inst);
        let known = self.computed.entry(computation).or_insert(result);
        if *known != result && self.loops.flow.dominates(self.body.defining_block(*known), block) {
            self.body.replace(inst, Some(*known));
        } else {
            *known = result;
        }
    }

    fn visit_access(&mut self, block: Block, inst: Inst, access: &Access) {
        let bytes = self.environment.slot_bytes(access.kind, access.slot.location());
        let is_mergeable = access.is_mergeable(self.environment);
        for &operand in &self.body.func.dfg.inst_args(inst)[2..] {
            self.memory.escapes(operand);
        }
        if writes::synchronises(access) {
            self.memory.forget_mutable();
        }
        if access.operation == Operation::CmpxchgBool && self.environment.runtime.back_off_stub().is_some() {
            self.back_off_if_raced(block, inst, access);
        }
        if access.writes() {
            let stored = (access.operation == Operation::Store && is_mergeable).then(|| self.body.operand(inst, 2));
            if stored.is_some_and(|value| self.body.constant(value) == Some(0)) && self.memory.is_zero(access, bytes) {
                return self.body.replace(inst, None);
            }
            return self.memory.write(self.body, access, bytes, stored);
        }
        let result = self.body.func.dfg.first_result(inst);
        if access.is_ordered() {
            self.memory.saw(access, bytes, result);
        }
        if is_mergeable {
            if let Some(value) = self.memory.value(access) {
                return self.body.replace(inst, Some(value));
            }
            if self.memory.is_zero(access, bytes) {
                let zero = self.body.zero(inst, access.kind);
                return self.replace_and_visit(block, inst, zero);
            }
            self.memory.remember(access, bytes, result);
            if let Some(lp) = self.outermost(block, |lp| self.may_hoist(lp, inst, access, bytes)) {
                self.body.move_before(inst, self.loops.preheader(lp).inst);
            }
        }
        if access.decorators.not_null && access.kind == Kind::Ref {
            self.conditions.learn(self.body, self.loops, block, result, true);
        }
    }

    /// A compare-exchange that expects what its thread has seen in the slot can fail only by losing a race.
    fn back_off_if_raced(&mut self, block: Block, inst: Inst, access: &Access) {
        let (expected, next) = (self.body.operand(inst, 2), self.body.func.layout.next_inst(inst));
        let is_zero = |value| self.conditions.truth(self.body, self.loops, block, value) == Some(false);
        if self.memory.last_seen(access).is_some_and(|seen| seen == expected || (is_zero(seen) && is_zero(expected)))
            && let Some(next) = next.filter(|&next| !matches!(self.body.node(next), Some(Node::BackOff)))
        {
            let back_off = self.body.insert_node(next, Node::BackOff, &[self.body.func.dfg.first_result(inst)], None);
            self.body.set_origin(back_off, self.body.origin(inst));
        }
    }

    /// Whether a load gives the same value before `lp`, and is safe there even if the loop would not have done it.
    fn may_hoist(&self, lp: Loop, inst: Inst, access: &Access, bytes: u32) -> bool {
        let (slot, writes) = (access.slot, &self.writes[lp]);
        let preheader = self.loops.preheader(lp).from;
        // Across a call the value would only be spilled and reloaded.
        !writes.has_call
            && !writes.may_change(access)
            && access.decorators.motion != Motion::ControlDependent
            && slot.is_within_holder(bytes)
            && self.loops.operands_are_invariant(self.body, lp, inst)
            && (slot.location() == Location::Root
                || self.conditions.truth(self.body, self.loops, preheader, slot.base) == Some(true))
    }
}
