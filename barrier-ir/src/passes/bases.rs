//! References and bases.
//!
//! A front end may point into an object by adding to a reference. A collector could not update such a derived
//! pointer, and the optimiser would be free to keep one across a safepoint. So before anything is optimised, each
//! becomes a pair of its base and an offset, with one more block parameter where pointers merge. A node takes the
//! pair as it is, and any other use gets the sum made on the spot.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Inst, InstBuilder, Opcode, Value, types};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::uses::{self, Class};
use crate::analysis::flow::Flow;
use crate::analysis::references;
use crate::node::{AccessNode, Node, Operation};
use crate::place::Shape;
use crate::{Body, Environment, Error, Kind, RefKind};

type Classes = SecondaryMap<Value, Class>;

/// Checks how the function uses references, and leaves it with no derived pointer and no `select` of references.
pub(crate) fn run(body: &mut Body, environment: &Environment) -> Result<(), Error> {
    let flow = Flow::new(body);
    let classes = classify(body, &flow);
    uses::check(body, &flow, &classes)?;
    let has_two_copies = !environment.barriers.has_to_space_invariant();
    Rewriter { body, classes, has_two_copies, pairs: FxHashMap::default() }.run(&flow);
    body.func.dfg.resolve_all_aliases();
    Ok(())
}

/// Spreads the classes from the sources. They only rise, so each value is visited a few times at most.
fn classify(body: &Body, flow: &Flow) -> Classes {
    let mut users = references::flows_into(body, flow);
    for inst in body.insts() {
        let operands = match body.opcode(inst) {
            Opcode::Iadd => 0..2,
            Opcode::Isub => 0..1,
            Opcode::Select => 1..3,
            _ => continue,
        };
        for operand in operands {
            users.entry(body.operand(inst, operand)).or_default().push(body.func.dfg.first_result(inst));
        }
    }
    let mut classes = Classes::with_capacity(body.func.dfg.num_values());
    let mut work: Vec<_> = references::sources(body).map(|(value, kind)| (value, Class::from(kind))).collect();
    while let Some((value, class)) = work.pop() {
        if classes[value] >= class {
            continue;
        }
        classes[value] = class;
        for &user in users.get(&value).into_iter().flatten() {
            let is_arithmetic = body.definition(user).is_some_and(|inst| body.opcode(inst) != Opcode::Select);
            match class {
                Class::MaybeRef if is_arithmetic => {}
                _ if is_arithmetic => work.push((user, Class::Derived)),
                _ => work.push((user, class)),
            }
        }
    }
    classes
}

struct Rewriter<'a> {
    body: &'a mut Body,
    classes: Classes,
    /// Whether even a reference must become an address before a plain instruction goes through it.
    has_two_copies: bool,
    /// The base and the offset of each derived pointer.
    pairs: FxHashMap<Value, (Value, Value)>,
}

impl Rewriter<'_> {
    fn run(mut self, flow: &Flow) {
        // A merged pointer's parameter carries its base from now on.
        let mut merges = Vec::new();
        for &block in &flow.order {
            for (position, param) in self.body.func.dfg.block_params(block).to_vec().into_iter().enumerate() {
                if self.classes[param] == Class::Derived {
                    self.pairs.insert(param, (param, self.body.func.dfg.append_block_param(block, types::I64)));
                    merges.push((block, position));
                }
            }
        }
        for &block in &flow.order {
            for inst in self.body.block_insts(block) {
                self.rewrite(inst);
            }
        }
        for (block, position) in merges {
            for edge in flow.incoming(block) {
                let mut arguments = self.body.arguments(self.body.edges(edge.inst)[edge.index]);
                let offset = match arguments[position].as_value() {
                    Some(pointer) => {
                        let (base, offset) = self.pair(pointer, edge.inst);
                        arguments[position] = base.into();
                        offset
                    }
                    None => self.body.zero(edge.inst, Kind::I64),
                };
                arguments.push(offset.into());
                self.body.set_edge(edge.inst, edge.index, block, &arguments);
            }
        }
    }

    fn pair(&mut self, pointer: Value, anchor: Inst) -> (Value, Value) {
        self.pairs.get(&pointer).copied().unwrap_or_else(|| (pointer, self.body.zero(anchor, Kind::I64)))
    }

    fn rewrite(&mut self, inst: Inst) {
        let operands: SmallVec<[Value; 5]> = self.body.func.dfg.inst_args(inst).into();
        let result = self.body.func.dfg.inst_results(inst).first().copied();
        match (self.body.opcode(inst), result.map(|result| (result, self.classes[result]))) {
            (Opcode::Select, Some((result, Class::Derived))) => {
                let (then, otherwise) = (self.pair(operands[1], inst), self.pair(operands[2], inst));
                let condition = self.plain(operands[0], inst);
                let base = self.body.select_reference(inst, [condition, then.0, otherwise.0], RefKind::Ref);
                self.pairs.insert(result, (base, self.body.before(inst).select(condition, then.1, otherwise.1)));
                self.body.func.layout.remove_inst(inst);
            }
            (Opcode::Select, Some((_, class @ (Class::Ref | Class::MaybeRef)))) => {
                let kind = if class == Class::Ref { RefKind::Ref } else { RefKind::MaybeRef };
                let condition = self.plain(operands[0], inst);
                let chosen = self.body.select_reference(inst, [condition, operands[1], operands[2]], kind);
                self.body.replace(inst, Some(chosen));
            }
            (opcode @ (Opcode::Iadd | Opcode::Isub), Some((result, Class::Derived))) => {
                let pointer = usize::from(!self.classes[operands[0]].is_pointer());
                let ((base, offset), step) = (self.pair(operands[pointer], inst), operands[1 - pointer]);
                let build = self.body.before(inst);
                let offset = if opcode == Opcode::Iadd { build.iadd(offset, step) } else { build.isub(offset, step) };
                self.pairs.insert(result, (base, offset));
                self.body.func.layout.remove_inst(inst);
            }
            _ => self.rewrite_operands(inst, &operands),
        }
    }

    fn rewrite_operands(&mut self, inst: Inst, operands: &[Value]) {
        if self.has_two_copies
            && let Some(position) = uses::address_position(self.body, inst)
            && self.classes[operands[position]] == Class::Ref
        {
            self.body.func.dfg.inst_args_mut(inst)[position] = self.address(operands[position], inst);
        }
        if !operands.iter().any(|&operand| self.classes[operand] == Class::Derived) {
            return;
        }
        if let Some(Node::Access(AccessNode { mut operation, mut shape, kind, decorators })) = self.body.node(inst) {
            self.fold_into_slot(inst, 0, &mut shape);
            if let Operation::Copy { from } = &mut operation {
                self.fold_into_slot(inst, 3, from);
            }
            self.body.marks.nodes[inst] = Some(Node::Access(AccessNode { operation, shape, kind, decorators }));
            return;
        }
        // The other side of a comparison must be an address of the same moment.
        let is_relation = self.body.opcode(inst) == Opcode::Icmp;
        for (position, &operand) in operands.iter().enumerate() {
            if self.classes[operand] == Class::Derived || (is_relation && self.classes[operand] == Class::Ref) {
                self.body.func.dfg.inst_args_mut(inst)[position] = self.address(operand, inst);
            }
        }
    }

    fn fold_into_slot(&mut self, inst: Inst, first: usize, shape: &mut Shape) {
        let [pointer, index] = [first, first + 1].map(|position| self.body.func.dfg.inst_args(inst)[position]);
        let Some(&(base, offset)) = self.pairs.get(&pointer) else { return };
        let bytes = self.body.before(inst).ishl_imm_u(index, i64::from(shape.shift));
        let index = self.body.before(inst).iadd(bytes, offset);
        self.body.func.dfg.inst_args_mut(inst)[first..first + 2].copy_from_slice(&[base, index]);
        *shape = Shape { shift: 0, holder_size: 0, ..*shape };
    }

    fn plain(&mut self, value: Value, anchor: Inst) -> Value {
        if self.classes[value] == Class::Derived { self.address(value, anchor) } else { value }
    }

    fn address(&mut self, pointer: Value, anchor: Inst) -> Value {
        let (base, offset) = self.pair(pointer, anchor);
        let node = self.body.insert_node(anchor, Node::AddressOf, &[base, offset], Some(types::I64));
        self.body.func.dfg.first_result(node)
    }
}
