//! Natural loops, each with a preheader.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, Inst, InstructionData, Opcode, Value, types};
use cranelift_codegen::loop_analysis::{Loop, LoopAnalysis};
use smallvec::SmallVec;

use super::flow::{Edge, Flow};
use crate::Body;

pub(crate) struct Loops {
    pub flow: Flow,
    pub nest: LoopAnalysis,
    /// The blocks of each loop that are in no inner loop, in the flow's order.
    own_blocks: SecondaryMap<Loop, Vec<Block>>,
    has_inner: SecondaryMap<Loop, bool>,
}

/// A loop that leaves at its header once `index >= limit`, and adds one to `index` on every way round.
#[derive(Clone, Copy)]
pub(crate) struct Counted {
    pub index: Value,
    pub start: Value,
    pub limit: Value,
    /// The number of the header's edge that leaves.
    pub exit: usize,
}

/// Parameters of a loop's header that hand a value down, a turn at a time.
pub(crate) struct Handed {
    /// Each gets the value of the next, and comes with its own on the first turn.
    pub params: Vec<(Value, Value)>,
    /// What the last gets.
    pub source: Value,
}

impl Handed {
    /// Whether the last gets its value from another of them.
    pub fn goes_round(&self) -> bool {
        self.params.iter().any(|&(param, _)| param == self.source)
    }
}

const LONGEST_CHAIN: usize = 3;

impl Loops {
    /// Finds the loops as they are. [`Self::preheader`] is not to be used.
    pub fn find(body: &Body) -> Self {
        let flow = Flow::new(body);
        let mut nest = LoopAnalysis::new();
        nest.compute(&body.func, &flow.cfg, &flow.domtree);
        let (mut own_blocks, mut has_inner) = (SecondaryMap::<Loop, Vec<Block>>::new(), SecondaryMap::new());
        for &block in &flow.order {
            if let Some(innermost) = nest.innermost_loop(block) {
                own_blocks[innermost].push(block);
            }
        }
        for parent in nest.loops().filter_map(|inner| nest.loop_parent(inner)) {
            has_inner[parent] = true;
        }
        Self { flow, nest, own_blocks, has_inner }
    }

    /// Finds the loops, and gives each one edge in, from a block that ends in a jump.
    pub fn with_preheaders(body: &mut Body) -> Self {
        let loops = Self::find(body);
        let mut changed = false;
        for lp in loops.nest.loops() {
            let header = loops.header(lp);
            let entries: SmallVec<[Edge; 2]> = loops.entries(lp).collect();
            if matches!(entries[..], [only] if body.opcode(only.inst) == Opcode::Jump) {
                continue;
            }
            if let [only] = entries[..] {
                body.split_edge(only.inst, only.index);
            } else {
                let (preheader, _) = body.forwarding_block(entries[0].from, header);
                entries.iter().for_each(|entry| body.retarget(entry.inst, header, preheader));
            }
            changed = true;
        }
        if changed { Self::find(body) } else { loops }
    }

    pub fn header(&self, lp: Loop) -> Block {
        self.nest.loop_header(lp)
    }

    fn entries(&self, lp: Loop) -> impl Iterator<Item = Edge> + '_ {
        let header = self.header(lp);
        self.flow.incoming(header).iter().copied().filter(move |edge| !self.flow.dominates(header, edge.from))
    }

    pub fn latches(&self, lp: Loop) -> impl Iterator<Item = Edge> + '_ {
        let header = self.header(lp);
        self.flow.incoming(header).iter().copied().filter(move |edge| self.flow.dominates(header, edge.from))
    }

    pub fn preheader(&self, lp: Loop) -> Edge {
        self.entries(lp).next().expect("a reachable loop is entered")
    }

    pub fn contains(&self, lp: Loop, block: Block) -> bool {
        self.nest.is_in_loop(block, lp)
    }

    pub fn own_blocks(&self, lp: Loop) -> &[Block] {
        &self.own_blocks[lp]
    }

    /// The loops with no cycle inside them, natural or not.
    pub fn innermost(&self) -> impl Iterator<Item = Loop> + '_ {
        let is_plain = |block: Block| self.flow.incoming(block).iter().all(|&edge| !self.flow.retreats(edge, block));
        self.nest
            .loops()
            .filter(move |&lp| !self.has_inner[lp] && self.own_blocks(lp)[1..].iter().all(|&b| is_plain(b)))
    }

    /// For each loop, whether it or one inside it has a safepoint.
    pub fn with_safepoints(&self, body: &Body) -> SecondaryMap<Loop, bool> {
        let mut has_safepoint = SecondaryMap::new();
        for innermost in self.nest.loops() {
            let mut insts = self.own_blocks(innermost).iter().flat_map(|&block| body.func.layout.block_insts(block));
            if insts.any(|inst| body.is_safepoint(inst)) {
                std::iter::successors(Some(innermost), |&lp| self.nest.loop_parent(lp))
                    .for_each(|lp| has_safepoint[lp] = true);
            }
        }
        has_safepoint
    }

    /// The edges into `block` that bear on what has happened since the last safepoint. Those that go round a loop
    /// without one do not.
    pub fn edges_that_count(
        &self,
        block: Block,
        has_safepoint: &SecondaryMap<Loop, bool>,
    ) -> impl Iterator<Item = Edge> {
        let is_quiet_header = self.nest.is_loop_header(block).is_some_and(|lp| !has_safepoint[lp]);
        let incoming = self.flow.incoming(block).iter().copied();
        incoming.filter(move |edge| !(is_quiet_header && self.flow.dominates(block, edge.from)))
    }

    pub fn is_invariant(&self, body: &Body, lp: Loop, value: Value) -> bool {
        !self.contains(lp, body.defining_block(value))
    }

    pub fn operands_are_invariant(&self, body: &Body, lp: Loop, inst: Inst) -> bool {
        body.func.dfg.inst_args(inst).iter().all(|&operand| self.is_invariant(body, lp, operand))
    }

    /// Whether the header of `lp` does nothing but compute and branch.
    pub fn has_pure_header(&self, body: &Body, lp: Loop) -> bool {
        body.func.layout.block_insts(self.header(lp)).rev().skip(1).all(|inst| body.is_pure(inst))
    }

    /// Whether `block` runs on every way round `lp`.
    pub fn runs_every_time(&self, lp: Loop, block: Block) -> bool {
        self.latches(lp).all(|latch| self.flow.dominates(block, latch.from))
    }

    /// The chain that starts at `value`, if that is a parameter of the header of `lp`, which has one latch. It ends
    /// before a parameter that it has passed already, or that `ends` accepts.
    pub fn handed_down(&self, body: &Body, lp: Loop, value: Value, ends: impl Fn(Value) -> bool) -> Option<Handed> {
        let header = self.header(lp);
        let latch = self.latches(lp).next().filter(|_| self.flow.incoming(header).len() == 2)?;
        let mut chain = Handed { params: Vec::new(), source: value };
        while let Some(position) = body.func.dfg.block_params(header).iter().position(|&param| param == chain.source)
            && !ends(chain.source)
            && chain.params.iter().all(|&(param, _)| param != chain.source)
        {
            let first = self.preheader(lp).argument(body, position).as_value();
            chain.params.push((chain.source, first.filter(|_| chain.params.len() < LONGEST_CHAIN)?));
            chain.source = latch.argument(body, position).as_value()?;
        }
        (!chain.params.is_empty()).then_some(chain)
    }

    pub fn counted(&self, body: &Body, lp: Loop) -> Option<Counted> {
        let header = self.header(lp);
        let InstructionData::Brif { arg, blocks, .. } = body.func.dfg.insts[body.terminator(header)] else {
            return None;
        };
        let exit = blocks.iter().position(|&edge| !self.contains(lp, body.target(edge)))?;
        let test = body.definition(arg)?;
        let InstructionData::IntCompare { cond, .. } = body.func.dfg.insts[test] else { return None };
        let (left, right) = (body.operand(test, 0), body.operand(test, 1));
        let (index, limit) = match if exit == 0 { cond } else { cond.complement() } {
            IntCC::SignedGreaterThanOrEqual => (left, right),
            IntCC::SignedLessThanOrEqual => (right, left),
            _ => return None,
        };
        let position = body.func.dfg.block_params(header).iter().position(|&param| param == index)?;
        let steps_by_one = |latch: Edge| {
            let step = latch.argument(body, position).as_value().and_then(|next| body.binary(next, Opcode::Iadd));
            step.is_some_and(|[from, by]| from == index && body.constant(by) == Some(1))
        };
        let start = self.preheader(lp).argument(body, position).as_value()?;
        let is_counted = body.func.dfg.value_type(index) == types::I64 && self.latches(lp).all(steps_by_one);
        is_counted.then_some(Counted { index, start, limit, exit })
    }
}
