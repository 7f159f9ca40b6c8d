//! What dominating tests have settled: which values are zero, and how integers compare.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstructionData, Opcode, Value, types};
use rustc_hash::FxHashMap;

use crate::Body;
use crate::analysis::loops::Loops;

/// How far a proof follows operands.
const DEPTH: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Claim {
    NonZero(Value),
    NonNegative(Value),
    Equal(Value, Value),
    SignedLess(Value, Value),
    UnsignedLess(Value, Value),
}

/// Each settled claim, with the block from which it holds. Blocks are visited after their dominators, and a claim
/// that is learned in the middle of a block is asked for only by what comes later.
#[derive(Default)]
pub(super) struct Conditions(FxHashMap<Claim, (Block, bool)>);

impl Conditions {
    /// Learns what holds because control has reached `block`.
    pub fn enter(&mut self, body: &Body, loops: &Loops, block: Block) {
        if let &[edge] = loops.flow.incoming(block)
            && let InstructionData::Brif { arg, .. } = body.func.dfg.insts[edge.inst]
        {
            self.learn(body, loops, block, arg, edge.index == 0);
        }
        // The index is below the limit whenever it is stepped, so it cannot wrap.
        if let Some(counted) = loops.nest.is_loop_header(block).and_then(|lp| loops.counted(body, lp))
            && (Asker { known: self, body, loops, block }).is_non_negative(counted.start, DEPTH)
        {
            self.0.insert(Claim::NonNegative(counted.index), (block, true));
        }
    }

    pub fn learn(&mut self, body: &Body, loops: &Loops, block: Block, condition: Value, truth: bool) {
        let (claim, sense) = claim(body, condition);
        if (Asker { known: self, body, loops, block }).recall(claim).is_none() {
            self.0.insert(claim, (block, truth == sense));
        }
    }

    /// Whether `condition` is certainly not zero, or certainly zero, in `block`.
    pub fn truth(&self, body: &Body, loops: &Loops, block: Block, condition: Value) -> Option<bool> {
        let (claim, sense) = claim(body, condition);
        Asker { known: self, body, loops, block }.settle(claim).map(|truth| truth == sense)
    }
}

/// The claim that `condition` stands for, and whether it affirms it.
fn claim(body: &Body, mut condition: Value) -> (Claim, bool) {
    // Each negation is a comparison with zero.
    let mut is_affirmed = true;
    for _ in 0..DEPTH {
        let (claim, sense) = outermost_claim(body, condition);
        is_affirmed = is_affirmed == sense;
        match claim {
            Claim::NonZero(inner) if inner != body.resolve(condition) => condition = inner,
            _ => return (claim, is_affirmed),
        }
    }
    (Claim::NonZero(condition), is_affirmed)
}

fn outermost_claim(body: &Body, condition: Value) -> (Claim, bool) {
    let comparison = body.definition(condition).filter(|&inst| body.opcode(inst) == Opcode::Icmp);
    let scalar = comparison.filter(|&inst| body.func.dfg.value_type(body.operand(inst, 0)).is_int());
    let Some((inst, code)) = scalar.and_then(|inst| Some((inst, body.func.dfg.insts[inst].cond_code()?))) else {
        return (Claim::NonZero(body.resolve(condition)), true);
    };
    let (left, right) = (body.operand(inst, 0), body.operand(inst, 1));
    match code {
        IntCC::Equal | IntCC::NotEqual => match (body.constant(left), body.constant(right)) {
            (_, Some(0)) => (Claim::NonZero(left), code == IntCC::NotEqual),
            (Some(0), _) => (Claim::NonZero(right), code == IntCC::NotEqual),
            _ => (Claim::Equal(left.min(right), left.max(right)), code == IntCC::Equal),
        },
        IntCC::SignedLessThan => (Claim::SignedLess(left, right), true),
        IntCC::SignedGreaterThanOrEqual => (Claim::SignedLess(left, right), false),
        IntCC::SignedGreaterThan => (Claim::SignedLess(right, left), true),
        IntCC::SignedLessThanOrEqual => (Claim::SignedLess(right, left), false),
        IntCC::UnsignedLessThan => (Claim::UnsignedLess(left, right), true),
        IntCC::UnsignedGreaterThanOrEqual => (Claim::UnsignedLess(left, right), false),
        IntCC::UnsignedGreaterThan => (Claim::UnsignedLess(right, left), true),
        IntCC::UnsignedLessThanOrEqual => (Claim::UnsignedLess(right, left), false),
    }
}

struct Asker<'a> {
    known: &'a Conditions,
    body: &'a Body,
    loops: &'a Loops,
    block: Block,
}

impl Asker<'_> {
    fn recall(&self, claim: Claim) -> Option<bool> {
        let &(from, truth) = self.known.0.get(&claim)?;
        self.loops.flow.dominates(from, self.block).then_some(truth)
    }

    fn wide_constant(&self, value: Value) -> Option<i64> {
        self.body.constant(value).filter(|_| self.body.func.dfg.value_type(value) == types::I64)
    }

    fn settle(&self, claim: Claim) -> Option<bool> {
        let both = |left, right| self.wide_constant(left).zip(self.wide_constant(right));
        let proved = match claim {
            Claim::NonZero(value) => self.body.constant(value).map(|bits| bits != 0),
            Claim::NonNegative(_) => None,
            Claim::Equal(left, right) => both(left, right).map(|(left, right)| left == right),
            Claim::SignedLess(left, right) => both(left, right).map(|(left, right)| left < right),
            Claim::UnsignedLess(left, right) => {
                both(left, right).map(|(left, right)| (left as u64) < right as u64).or_else(|| {
                    let is_below = self.recall(Claim::SignedLess(left, right)) == Some(true);
                    (is_below && self.is_non_negative(left, DEPTH)).then_some(true)
                })
            }
        };
        proved.or_else(|| self.recall(claim))
    }

    fn is_non_negative(&self, value: Value, depth: u32) -> bool {
        if let Some(constant) = self.wide_constant(value) {
            return constant >= 0;
        }
        let follows = self.body.definition(value).filter(|_| depth > 0).is_some_and(|inst| {
            let operand = |position| self.is_non_negative(self.body.operand(inst, position), depth - 1);
            match self.body.opcode(inst) {
                Opcode::Uextend => true,
                Opcode::Band => operand(0) || operand(1),
                Opcode::Srem | Opcode::Sshr => operand(0),
                _ => false,
            }
        });
        follows || self.recall(Claim::NonNegative(value)) == Some(true)
    }
}
