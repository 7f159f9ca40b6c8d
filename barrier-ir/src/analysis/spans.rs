//! The stretches of a function that lie between safepoints.
//!
//! A new span starts after each safepoint, and wherever two spans meet. If one instruction dominates another of the same
//! span, no safepoint comes between them on any path.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Inst};
use cranelift_codegen::loop_analysis::Loop;

use super::loops::Loops;
use crate::Body;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span(u32);

pub(crate) struct Spans {
    before: SecondaryMap<Inst, Option<Span>>,
    pub has_safepoint: SecondaryMap<Loop, bool>,
}

impl Spans {
    pub fn find(body: &Body, loops: &Loops) -> Self {
        let has_safepoint = loops.with_safepoints(body);
        let (mut before, mut at_end) = (SecondaryMap::new(), SecondaryMap::<Block, Option<Span>>::new());
        let mut unused = (0..).map(Span);
        for &block in &loops.flow.order {
            // A predecessor that is not yet visited has no span, and so differs.
            let mut earlier = loops.edges_that_count(block, &has_safepoint).map(|edge| at_end[edge.from]);
            let first = earlier.next().flatten();
            let mut span = first.filter(|_| earlier.all(|other| other == first)).or_else(|| unused.next());
            for inst in body.func.layout.block_insts(block) {
                before[inst] = span;
                if body.is_safepoint(inst) {
                    span = unused.next();
                }
            }
            at_end[block] = span;
        }
        Self { before, has_safepoint }
    }

    /// The span that is current just before `inst`, unless that is new or unreachable.
    pub fn before(&self, inst: Inst) -> Option<Span> {
        self.before[inst]
    }
}
