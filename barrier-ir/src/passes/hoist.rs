//! The ways in which a barrier can move to before a loop that has no safepoint.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Inst, InstBuilder, MemFlagsData, Opcode, Value, types};
use cranelift_codegen::loop_analysis::Loop;

use crate::analysis::loops::{Counted, Handed, Loops};
use crate::node::{BarrierNode, Node};
use crate::{Body, Environment, Fate, Kind};

/// A barrier that now stands before its loop.
pub(super) struct Hoisted {
    pub inst: Inst,
    /// For a range, whether it has any slot. Otherwise the loop might not have run, so the holder may be null.
    pub is_entered: Option<Value>,
}

pub(super) struct Hoist<'a> {
    pub loops: &'a Loops,
    pub lp: Loop,
    pub hoisted: &'a mut Vec<Hoisted>,
}

impl Hoist<'_> {
    /// Takes out each of `barriers` whose holder is invariant, or has had its barrier on an earlier turn.
    pub fn by_holder(&mut self, body: &mut Body, barriers: &[Inst]) {
        let mut done = Vec::new();
        for &inst in barriers {
            let Some(holders) = self.first_holders(body, inst, barriers) else { continue };
            let sort = sort_of(body, inst);
            for holder in holders {
                if !done.contains(&(holder, sort)) {
                    done.push((holder, sort));
                    let index = body.zero(self.anchor(), Kind::I64);
                    self.copy_out(body, inst, &[holder, index], None);
                }
            }
            remove(body, inst);
        }
    }

    /// The holders that `inst` meets for the first time, if they are all known before the loop.
    fn first_holders(&self, body: &Body, inst: Inst, barriers: &[Inst]) -> Option<Vec<Value>> {
        let holder = (!body.func.dfg.has_results(inst)).then(|| body.operand(inst, 0))?;
        if self.loops.is_invariant(body, self.lp, holder) {
            return Some(vec![holder]);
        }
        let chain = self.loops.handed_down(body, self.lp, holder, |_| false)?;
        let Handed { ref params, source } = chain;
        let handles_source = |&other: &Inst| {
            sort_of(body, other) == sort_of(body, inst)
                && body.operand(other, 0) == source
                && self.loops.runs_every_time(self.lp, body.block_of(other))
        };
        let goes_round = chain.goes_round();
        (goes_round || barriers.iter().any(handles_source)).then(|| params.iter().map(|&(_, first)| first).collect())
    }

    /// Turns each of `barriers` that every turn runs on the next element of one array into a range barrier.
    pub fn by_range(&mut self, body: &mut Body, environment: &Environment, insts: &[Inst], barriers: &[Inst]) {
        let counted = barriers.first().and_then(|_| self.sure_to_finish(body, insts));
        let Some(counted) = counted else { return };
        let is_run = |&inst: &Inst| {
            let barrier = body.barrier(inst).expect("it is a barrier");
            let slot = barrier.access.slot;
            let bytes = environment.slot_bytes(barrier.access.kind, slot.location());
            let steps = slot.index == Some(counted.index) && 1 << slot.shape.shift == bytes && barrier.count.is_none();
            let is_fixed = self.loops.is_invariant(body, self.lp, slot.base) && !body.func.dfg.has_results(inst);
            steps && is_fixed && self.loops.runs_every_time(self.lp, body.block_of(inst))
        };
        let runs: Vec<Inst> = barriers.iter().copied().filter(is_run).collect();
        if runs.is_empty() {
            return;
        }
        let test = body.definition(body.operand(body.terminator(self.loops.header(self.lp)), 0));
        let start = self.as_one_value(body, counted.start, self.anchor());
        let limit = self.as_one_value(body, counted.limit, test.expect("a counted loop compares"));
        let is_entered = body.before(self.anchor()).icmp(IntCC::SignedLessThan, start, limit);
        let count = body.before(self.anchor()).isub(limit, start);
        for inst in runs {
            self.copy_out(body, inst, &[body.operand(inst, 0), start, count], Some(is_entered));
            remove(body, inst);
        }
    }

    /// Gives a second name, at `user` too, to a bound that is a sum. The checker cannot rearrange long ones.
    fn as_one_value(&self, body: &mut Body, bound: Value, user: Inst) -> Value {
        let is_sum = |inst| matches!(body.opcode(inst), Opcode::Iadd | Opcode::Isub | Opcode::Ishl);
        if !body.definition(bound).is_some_and(is_sum) {
            return bound;
        }
        let name = body.before(self.anchor()).bitcast(types::I64, MemFlagsData::new(), bound);
        body.resolve_operands(user);
        body.func.dfg.map_inst_values(user, |operand| if operand == bound { name } else { operand });
        name
    }

    /// The loop's count, if nothing else can end it. Otherwise its range might pass the end of the array.
    fn sure_to_finish(&self, body: &Body, insts: &[Inst]) -> Option<Counted> {
        let (loops, lp, dfg) = (self.loops, self.lp, &body.func.dfg);
        let test = body.terminator(loops.header(lp));
        let may_leave = |&inst: &Inst| {
            let may_fault = dfg.insts[inst].memflags().is_some_and(|flags| dfg.mem_flags[flags].trap_code().is_some());
            let has_exit = inst != test && body.edges(inst).iter().any(|&edge| !loops.contains(lp, body.target(edge)));
            matches!(body.node(inst), Some(Node::LeafCall)) || may_fault || has_exit || body.opcode(inst).can_trap()
        };
        let is_sure = |counted: &Counted| loops.is_invariant(body, lp, counted.limit) && !insts.iter().any(may_leave);
        // The header runs once more than the rest.
        loops.counted(body, lp).filter(|counted| loops.has_pure_header(body, lp) && is_sure(counted))
    }

    fn anchor(&self) -> Inst {
        self.loops.preheader(self.lp).inst
    }

    /// Puts a barrier like `inst` before the loop. Its operands are a holder, an index and perhaps a count.
    fn copy_out(&mut self, body: &mut Body, inst: Inst, operands: &[Value], is_entered: Option<Value>) {
        let Some(Node::Barrier(node)) = body.node(inst) else { unreachable!("only barriers are moved") };
        let node = Node::Barrier(BarrierNode { has_value: false, has_count: operands.len() > 2, ..node });
        let copy = body.insert_node(self.anchor(), node, operands, None);
        body.set_origin(copy, body.origin(inst));
        self.hoisted.push(Hoisted { inst: copy, is_entered });
    }
}

/// What two barriers on one holder share if either does for both. One that was removed has nothing.
fn sort_of(body: &Body, inst: Inst) -> Option<(&'static str, u32)> {
    body.barrier(inst).map(|barrier| (barrier.kind.name, barrier.tag))
}

fn remove(body: &mut Body, inst: Inst) {
    let barrier = body.barrier(inst).expect("only barriers are moved");
    body.record(inst, barrier.kind.name, Fate::Hoisted);
    body.replace(inst, None);
    body.marks.nodes[inst] = None;
}
