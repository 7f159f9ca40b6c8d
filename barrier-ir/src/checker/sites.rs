//! Accesses, as the instructions have them.

use cranelift_codegen::ir::{Inst, Opcode, Value};

use super::paths::LONGEST_BARRIER;
use super::{Code, Term};
use crate::node::{AccessNode, Operation};
use crate::{Decorators, Kind, Location, RefKind};

/// One instruction that reads or writes a slot, or a run of them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Site {
    /// The instruction. For a copy it is the call, and for a fill the store in its loop.
    pub inst: Inst,
    /// What the front end said that it moves.
    pub kind: Kind,
    /// What the front end said of it.
    pub decorators: Decorators,
    /// What sort of place the front end said that it is.
    pub location: Location,
    /// Whether it writes.
    pub writes: bool,
    /// Whether it is an atomic update.
    pub is_atomic: bool,
    /// The object that its address is computed from, or a root's address.
    pub holder: Term,
    /// The address of its first slot.
    pub slot: Term,
    /// For a copy or a fill, the address past its last slot.
    pub end: Option<Term>,
    /// For a copy, how many bytes it moves.
    pub bytes: Option<Term>,
    /// For a copy, the holder of its source and the address of its first slot there.
    pub source: Option<(Term, Term)>,
    /// The bits that it writes, unless it is a copy.
    pub stored: Option<Value>,
    /// The bits that a load or an atomic update gives.
    pub loaded: Option<Value>,
    /// The bits that a compare-exchange expects.
    pub expected: Option<Value>,
}

impl Code<'_> {
    /// The access that gives `bits`.
    pub fn site_that_gives(&self, bits: Value) -> Option<Site> {
        let inst = self.definition(self.made_by(bits, Opcode::Ireduce).map_or(bits, |wide| wide[0]))?;
        self.site(inst, self.claims.accesses.get(&inst)?)
    }

    /// Gives nothing if `inst` does not have the shape of what is claimed.
    pub(super) fn site(&self, inst: Inst, claim: &AccessNode) -> Option<Site> {
        let operands = self.operands(inst);
        let (mut end, mut bytes, mut source) = (None, None, None);
        let (address, slot) = match claim.operation {
            Operation::Copy { .. } => {
                // A call through a register has its callee first.
                let operands = &operands[operands.len().checked_sub(3)?..];
                let [to, from, length] = [0, 1, 2].map(|position| self.term(operands[position]));
                (end, bytes) = (Some(self.sum(to, length)), Some(length));
                source = Some((self.term(self.base_of(operands[1])), from));
                (operands[0], to)
            }
            Operation::Fill => {
                let (cursor, _) = self.address_operand(inst)?;
                let sweep = self.sweep(self.term(cursor))?;
                end = Some(sweep.end);
                (self.argument(self.incoming[self.func.dfg.value_def(cursor).unwrap_block()][0], cursor)?, sweep.first)
            }
            _ => (self.address_operand(inst)?.0, self.accessed_by(inst)?),
        };
        Some(Site {
            inst,
            kind: claim.kind,
            decorators: claim.decorators,
            location: claim.shape.location,
            writes: claim.operation.writes(),
            is_atomic: claim.operation.is_atomic(),
            holder: self.term(self.base_of(address)),
            slot,
            end,
            bytes,
            source,
            stored: self.stored_value(inst),
            loaded: self.func.dfg.inst_results(inst).first().copied().filter(|_| claim.operation.reads()),
            expected: (self.opcode(inst) == Opcode::AtomicCas).then(|| operands[1]),
        })
    }

    /// What offsets were added to, to make `address`. A reference has a term of its own, even if it is a sum.
    fn base_of(&self, mut address: Value) -> Value {
        while let Some(operands) = self.made_by(address, Opcode::Iadd)
            && self.term(address) == self.sum(self.term(operands[0]), self.term(operands[1]))
        {
            address = operands[usize::from(
                self.addresses[operands[1]] == Some(RefKind::Ref) && self.addresses[operands[0]].is_none(),
            )];
        }
        address
    }

    /// Whether a barrier reads the slot of `site` just before it, and after any other access.
    pub fn is_read_by_barrier(&self, site: &Site) -> bool {
        let layout = &self.func.layout;
        let previous = |&inst: &Inst| {
            layout.prev_inst(inst).or_else(|| layout.last_inst(layout.prev_block(layout.inst_block(inst)?)?))
        };
        let earlier = std::iter::successors(previous(&site.inst), previous).take(LONGEST_BARRIER);
        earlier.take_while(|inst| !self.claims.accesses.contains_key(inst)).any(|inst| {
            self.claims.in_barriers.contains(&inst)
                && self.opcode(inst).can_load()
                && self.accessed_by(inst) == Some(site.slot)
        })
    }

    /// Whether `bits` are a constant that refers to no object.
    pub fn is_no_object(&self, kind: Kind, bits: Value) -> bool {
        self.constant(bits).is_some_and(|bits| match self.environment.tagging {
            Some(tagging) if kind == Kind::MaybeRef => matches!(tagging.address(bits as u64), None | Some(0)),
            _ => bits == 0,
        })
    }
}
