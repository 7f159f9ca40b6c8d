//! A finished function, indexed for the checker's questions.

use std::cell::RefCell;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, BlockCall, Function, Inst, InstructionData, Opcode, StackSlot, Value, ValueDef};
use cranelift_codegen::traversals::Dfs;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::terms::Terms;
use super::{Claims, Term, roots};
use crate::{Environment, RefKind};

/// A word of a stack slot.
pub(super) type StackWord = (StackSlot, i64);

/// A function's final CLIF, with what [`BarrierRules`](super::BarrierRules) may ask of it.
pub struct Code<'a> {
    /// The function.
    pub func: &'a Function,
    /// What it was compiled for.
    pub environment: &'a Environment,
    pub(super) claims: &'a Claims,
    /// The reachable blocks, each after its dominators.
    pub(super) blocks: Vec<Block>,
    /// Each instruction's number in that order.
    pub(super) numbers: SecondaryMap<Inst, u32>,
    /// For each instruction, the last safepoint before it in its block.
    pub(super) previous_safepoint: SecondaryMap<Inst, Option<Inst>>,
    /// The edges into each block: a terminator and the number of its edge.
    pub(super) incoming: SecondaryMap<Block, SmallVec<[(Inst, usize); 2]>>,
    users: SecondaryMap<Value, SmallVec<[Inst; 2]>>,
    pub(super) allocations: FxHashSet<Value>,
    /// What each value that may hold an object's address is.
    pub(super) addresses: SecondaryMap<Value, Option<RefKind>>,
    pub(super) terms: RefCell<Terms>,
    /// What backward searches have found, by their question and their start.
    pub(super) answers: RefCell<FxHashMap<(&'static str, Term, Inst), bool>>,
    /// What [`Self::safepoint_crossed`] has found. One value may serve many barriers.
    pub(super) crossings: RefCell<FxHashMap<Value, Option<Inst>>>,
}

impl<'a> Code<'a> {
    pub(super) fn new(func: &'a Function, claims: &'a Claims, environment: &'a Environment) -> Self {
        let mut blocks: Vec<Block> = Dfs::new().post_order_iter(func).collect();
        blocks.reverse();
        let (numbers, previous_safepoint, incoming, users, addresses, terms, answers, crossings) = Default::default();
        let allocations = claims.allocations.iter().copied().filter(|&object| func.dfg.value_is_real(object)).collect();
        let mut code = Self {
            func,
            environment,
            claims,
            blocks,
            numbers,
            previous_safepoint,
            incoming,
            users,
            allocations,
            addresses,
            terms,
            answers,
            crossings,
        };
        let mut number = 0;
        for block in code.blocks.clone() {
            let mut safepoint = None;
            for inst in func.layout.block_insts(block) {
                number += 1;
                (code.numbers[inst], code.previous_safepoint[inst]) = (number, safepoint);
                safepoint = if code.is_safepoint(inst) { Some(inst) } else { safepoint };
                func.dfg.inst_values(inst).for_each(|value| code.users[func.dfg.resolve_aliases(value)].push(inst));
                for (index, edge) in code.edges(inst).iter().enumerate() {
                    code.incoming[edge.block(&func.dfg.value_lists)].push((inst, index));
                }
            }
        }
        code.addresses = roots::find_addresses(&code);
        code.terms = Terms::of(&code).into();
        code
    }

    pub(super) fn insts(&self) -> impl Iterator<Item = Inst> + '_ {
        self.blocks.iter().flat_map(|&block| self.func.layout.block_insts(block))
    }

    /// The values that are claimed to be references. Cranelift removes one that only repeats another.
    pub(super) fn references(&self) -> impl Iterator<Item = (Value, RefKind)> + '_ {
        self.claims.references.iter().copied().filter(|&(value, _)| self.func.dfg.value_is_real(value))
    }

    pub(super) fn is_safepoint(&self, inst: Inst) -> bool {
        self.opcode(inst).is_safepoint() && !self.claims.leaf_calls.contains(&inst)
    }

    pub(super) fn block_of(&self, inst: Inst) -> Block {
        self.func.layout.inst_block(inst).expect("only instructions in the layout are looked at")
    }

    pub(super) fn edges(&self, inst: Inst) -> &'a [BlockCall] {
        let dfg = &self.func.dfg;
        dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
    }

    /// What edge number `edge` of `terminator` passes for the parameter `param`, unless that is a call's result.
    pub(super) fn argument(&self, (terminator, edge): (Inst, usize), param: Value) -> Option<Value> {
        let ValueDef::Param(_, position) = self.func.dfg.value_def(param) else { return None };
        let argument = self.edges(terminator)[edge].args(&self.func.dfg.value_lists).nth(position)?;
        argument.as_value().map(|value| self.func.dfg.resolve_aliases(value))
    }

    /// Whether the edge from `terminator` to `target` closes a cycle.
    pub(super) fn goes_back(&self, terminator: Inst, target: Block) -> bool {
        self.func.layout.first_inst(target).is_some_and(|first| self.numbers[first] <= self.numbers[terminator])
    }

    /// The opcode of `inst`.
    pub fn opcode(&self, inst: Inst) -> Opcode {
        self.func.dfg.insts[inst].opcode()
    }

    /// The operands of `inst`, without those of its edges.
    pub fn operands(&self, inst: Inst) -> SmallVec<[Value; 4]> {
        self.func.dfg.inst_args(inst).iter().map(|&value| self.func.dfg.resolve_aliases(value)).collect()
    }

    /// The instruction that gives `value`, if it is not a block's parameter.
    pub fn definition(&self, value: Value) -> Option<Inst> {
        self.func.dfg.value_def(value).inst()
    }

    /// The operands of `value`, if an instruction with `opcode` gives it.
    pub fn made_by(&self, value: Value, opcode: Opcode) -> Option<SmallVec<[Value; 4]>> {
        self.definition(value).filter(|&inst| self.opcode(inst) == opcode).map(|inst| self.operands(inst))
    }

    /// What each way into its block gives for `value`, if it is a parameter and they all give values.
    pub fn merged_into(&self, value: Value) -> Option<SmallVec<[Value; 2]>> {
        let ValueDef::Param(block, _) = self.func.dfg.value_def(value) else { return None };
        let incoming = Some(&self.incoming[block]).filter(|incoming| !incoming.is_empty())?;
        incoming.iter().map(|&edge| self.argument(edge, value)).collect()
    }

    /// Whether `value` is used after a safepoint that follows its definition.
    pub fn outlives_safepoint(&self, value: Value) -> bool {
        self.safepoint_crossed(value).is_some()
    }

    /// The instructions that use `value`.
    pub fn users(&self, value: Value) -> &[Inst] {
        &self.users[self.func.dfg.resolve_aliases(value)]
    }

    /// Whether `value`, or something that it is computed from in a few steps, passes `test`.
    pub fn derives_from(&self, value: Value, test: &dyn Fn(Value) -> bool) -> bool {
        const STEPS: u32 = 6;
        fn search(code: &Code<'_>, value: Value, test: &dyn Fn(Value) -> bool, steps: u32) -> bool {
            let value = code.terms.borrow().originals[value].unwrap_or(value);
            let inst = code
                .definition(value)
                .filter(|&inst| steps > 0 && !code.opcode(inst).can_load() && !code.opcode(inst).is_call());
            test(value)
                || inst.is_some_and(|inst| {
                    code.operands(inst).into_iter().any(|operand| search(code, operand, test, steps - 1))
                })
        }
        search(self, self.func.dfg.resolve_aliases(value), test, STEPS)
    }

    /// The address operand of a load, a store or an atomic update, and the offset that is added to it.
    pub(super) fn address_operand(&self, inst: Inst) -> Option<(Value, i64)> {
        let (address, offset) = match self.func.dfg.insts[inst] {
            InstructionData::Load { arg, offset, .. } | InstructionData::Store { args: [_, arg], offset, .. } => {
                (arg, offset.into())
            }
            InstructionData::LoadNoOffset { opcode: Opcode::AtomicLoad, arg, .. }
            | InstructionData::StoreNoOffset { args: [_, arg], .. }
            | InstructionData::AtomicRmw { args: [arg, _], .. }
            | InstructionData::AtomicCas { args: [arg, ..], .. } => (arg, 0),
            _ => return None,
        };
        Some((self.func.dfg.resolve_aliases(address), offset))
    }

    /// What a store or an atomic update writes.
    pub(super) fn stored_value(&self, inst: Inst) -> Option<Value> {
        let position = match self.func.dfg.insts[inst] {
            InstructionData::Store { .. } | InstructionData::StoreNoOffset { .. } => 0,
            InstructionData::AtomicRmw { .. } => 1,
            InstructionData::AtomicCas { .. } => 2,
            _ => return None,
        };
        Some(self.operands(inst)[position])
    }

    /// The word of the frame that `inst` reads or writes.
    pub(super) fn stack_word(&self, inst: Inst) -> Option<StackWord> {
        let (address, offset) = self.address_operand(inst)?;
        let data = self.func.dfg.insts[self.definition(address)?];
        Some((data.stack_slot()?, offset + data.load_store_offset().map_or(0, i64::from)))
    }
}
