//! The uses of a reference that a moving collector can survive. A function that has any other is refused.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Inst, Opcode, Value};

use crate::analysis::flow::Flow;
use crate::node::{AccessNode, Node, Operation};
use crate::{Body, Error, Location, RefKind};

/// What a value is to the collector. Where classes merge, the greater wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    #[default]
    Plain,
    MaybeRef,
    Ref,
    /// A reference plus an offset.
    Derived,
}

impl Class {
    pub fn is_pointer(self) -> bool {
        self >= Self::Ref
    }
}

impl From<RefKind> for Class {
    fn from(kind: RefKind) -> Self {
        match kind {
            RefKind::Ref => Self::Ref,
            RefKind::MaybeRef => Self::MaybeRef,
        }
    }
}

/// Enough to mask, extend, shift and rebase a compressed reference, and to keep null as it is.
const DECODING_STEPS: u32 = 5;

type Verdict = Result<(), &'static str>;

fn require(holds: bool, why: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(why) }
}

pub(super) fn check(body: &Body, flow: &Flow, classes: &SecondaryMap<Value, Class>) -> Result<(), Error> {
    let uses = Uses { body, classes, nulls: nulls(body, flow) };
    for inst in body.insts() {
        uses.operands(inst).and_then(|()| uses.edges(inst)).map_err(|why| body.misuse(inst, why))?;
    }
    Ok(())
}

/// Which operand of `inst` is its address, if it is a plain load, store or update.
pub(super) fn address_position(body: &Body, inst: Inst) -> Option<usize> {
    match body.opcode(inst) {
        Opcode::AtomicRmw | Opcode::AtomicCas => Some(0),
        opcode if opcode.can_load() || opcode.can_store() => body.func.dfg.inst_args(inst).len().checked_sub(1),
        _ => None,
    }
}

/// The values that are zero on every path: constants, and merges of nothing else.
fn nulls(body: &Body, flow: &Flow) -> SecondaryMap<Value, bool> {
    let dfg = &body.func.dfg;
    let mut users = crate::analysis::references::flows_into(body, flow);
    let mut nulls = SecondaryMap::with_default(true);
    let mut others = dfg.block_params(body.entry()).to_vec();
    for inst in body.insts() {
        match (body.opcode(inst), dfg.inst_results(inst)) {
            (Opcode::Select, &[result]) => {
                (1..3).for_each(|arm| users.entry(body.operand(inst, arm)).or_default().push(result))
            }
            (_, results) => others.extend(results.iter().filter(|&&result| body.constant(result) != Some(0))),
        }
        for &edge in body.edges(inst) {
            let received = body.arguments(edge).into_iter().zip(dfg.block_params(body.target(edge)));
            others.extend(received.filter(|(argument, _)| argument.as_value().is_none()).map(|(_, &param)| param));
        }
    }
    while let Some(value) = others.pop() {
        if std::mem::replace(&mut nulls[value], false) {
            others.extend(users.get(&value).into_iter().flatten());
        }
    }
    nulls
}

struct Uses<'a> {
    body: &'a Body,
    classes: &'a SecondaryMap<Value, Class>,
    nulls: SecondaryMap<Value, bool>,
}

impl Uses<'_> {
    /// Whether `value` may stand where one of the class `wanted` is.
    fn fits(&self, value: Value, wanted: Class) -> Verdict {
        match (self.classes[value], wanted) {
            (actual, _) if actual == wanted => Ok(()),
            (Class::Ref, Class::Derived) | (Class::Plain, Class::MaybeRef) => Ok(()),
            (Class::Plain, _) => {
                require(self.nulls[value], "an integer is used as a reference; `declare` parameters and call results")
            }
            (Class::Derived, _) => Err("a pointer into an object is used as a value"),
            (Class::Ref, Class::MaybeRef) => Err("a reference is used as a maybe-reference; use `box_ref`"),
            (Class::Ref, _) => Err("a reference is used as an integer; use `address_of`"),
            (Class::MaybeRef, Class::Plain) => Ok(()),
            (Class::MaybeRef, _) => Err("a maybe-reference is used as a reference; use `unbox_ref`"),
        }
    }

    fn edges(&self, inst: Inst) -> Verdict {
        for &edge in self.body.edges(inst) {
            let params = self.body.func.dfg.block_params(self.body.target(edge));
            for (argument, &param) in self.body.arguments(edge).iter().zip(params) {
                argument.as_value().map_or(Ok(()), |argument| self.fits(argument, self.classes[param]))?;
            }
        }
        Ok(())
    }

    fn operands(&self, inst: Inst) -> Verdict {
        let data = &self.body.func.dfg.insts[inst];
        let operands = self.body.func.dfg.inst_args(inst);
        let class = |position: usize| self.classes[operands[position]];
        let none_derived = |why| require(operands.iter().all(|&operand| self.classes[operand] != Class::Derived), why);
        match self.body.node(inst) {
            Some(Node::LeafCall) => return Ok(()),
            Some(node) => return self.node(node, operands),
            None => {}
        }
        match data.opcode() {
            Opcode::Brif | Opcode::Trapz | Opcode::Trapnz => Ok(()),
            Opcode::Select => {
                let result = self.classes[self.body.func.dfg.first_result(inst)];
                operands[1..].iter().try_for_each(|&arm| self.fits(arm, result))
            }
            Opcode::Iadd => require(!class(0).is_pointer() || !class(1).is_pointer(), "two references are added"),
            Opcode::Isub => self.fits(operands[1], Class::Plain),
            Opcode::Icmp => match (class(0), class(1)) {
                (Class::Derived, Class::Derived | Class::Ref) | (Class::Ref, Class::Derived) => Ok(()),
                (Class::Ref, Class::Ref) => Err("two references are compared; use `ref_eq`"),
                (left, right) if left.is_pointer() || right.is_pointer() => {
                    let is_equality = matches!(data.cond_code(), Some(IntCC::Equal | IntCC::NotEqual));
                    let is_null_test = is_equality && operands.iter().any(|&operand| self.nulls[operand]);
                    require(is_null_test, "a reference can be compared only with null")
                }
                _ => Ok(()),
            },
            opcode if opcode.is_call() || opcode.is_return() => {
                none_derived("a pointer into an object is returned, or passed to a call that may collect")
            }
            opcode if opcode.can_load() || opcode.can_store() => {
                if data.memflags_data(&self.body.func.dfg).is_some_and(|flags| flags.can_move()) {
                    none_derived("a load through a pointer into an object cannot be `can_move`")?;
                }
                let is_update = matches!(opcode, Opcode::AtomicRmw | Opcode::AtomicCas);
                let stored = if is_update { &operands[1..] } else { &operands[..operands.len().saturating_sub(1)] };
                // A maybe-reference may be a number, and go to the frame or to foreign memory as one.
                let least = if self.is_in_object(inst) { Class::MaybeRef } else { Class::Ref };
                require(stored.iter().all(|&value| self.classes[value] < least), "a reference is stored around the kit")
            }
            _ => operands.iter().try_for_each(|&operand| self.fits(operand, Class::Plain)),
        }
    }

    /// Whether the plain load, store or update `inst` goes to an object.
    fn is_in_object(&self, inst: Inst) -> bool {
        let address = address_position(self.body, inst).map(|position| self.body.func.dfg.inst_args(inst)[position]);
        address.is_some_and(|address| self.classes[address].is_pointer())
    }

    /// Whether `value` is the result of a plain load from an object, or is decoded from one in `steps` or fewer.
    fn is_loaded_plainly(&self, value: Value, steps: u32) -> bool {
        let Some(inst) = self.body.definition(value) else { return false };
        match self.body.opcode(inst) {
            Opcode::Uextend | Opcode::Ishl | Opcode::Iadd | Opcode::Band => {
                let operands = self.body.func.dfg.inst_args(inst);
                steps > 0 && operands.iter().any(|&operand| self.is_loaded_plainly(operand, steps - 1))
            }
            Opcode::Select => {
                steps > 0 && (1..3).any(|arm| self.is_loaded_plainly(self.body.operand(inst, arm), steps - 1))
            }
            opcode => opcode.can_load() && self.is_in_object(inst),
        }
    }

    fn node(&self, node: Node, operands: &[Value]) -> Verdict {
        if matches!(node, Node::Adopt | Node::Unbox) && self.is_loaded_plainly(operands[0], DECODING_STEPS) {
            return Err("a reference is loaded around the kit");
        }
        let wanted = |position: usize| match node {
            Node::Access(AccessNode { operation, kind, shape, .. }) => match position {
                0 if shape.location != Location::Root => Class::Derived,
                3 if matches!(operation, Operation::Copy { .. }) => Class::Derived,
                _ if operation.value_operands().contains(&position) => {
                    kind.as_ref_kind().map_or(Class::Plain, Class::from)
                }
                _ => Class::Plain,
            },
            Node::RefEq(kind) => kind.into(),
            Node::Box | Node::AddressOf if position == 0 => Class::Ref,
            Node::Unbox => Class::MaybeRef,
            Node::KeepAlive => self.classes[operands[0]].clamp(Class::MaybeRef, Class::Ref),
            _ => Class::Plain,
        };
        operands.iter().enumerate().try_for_each(|(position, &operand)| self.fits(operand, wanted(position)))
    }
}
