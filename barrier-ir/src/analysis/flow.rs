//! The control-flow graph, its dominators and an order to visit it in.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, BlockArg, Inst};
use smallvec::SmallVec;

use crate::Body;

/// Edge number `index` of the terminator `inst` of the block `from`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub from: Block,
    pub inst: Inst,
    pub index: usize,
}

impl Edge {
    pub fn argument(self, body: &Body, position: usize) -> BlockArg {
        let mut arguments = body.edges(self.inst)[self.index].args(&body.func.dfg.value_lists);
        let argument = arguments.nth(position).expect("an edge has an argument for each parameter");
        argument.map_value(|value| body.resolve(value))
    }

    pub fn append_argument(self, body: &mut Body, argument: impl Into<BlockArg>) {
        let (edges, pool) = body.edges_mut(self.inst);
        edges[self.index].append_argument(argument, pool);
    }
}

/// A snapshot of the reachable blocks and the edges between them.
pub(crate) struct Flow {
    pub cfg: ControlFlowGraph,
    pub domtree: DominatorTree,
    /// Reverse postorder: a block comes after all its predecessors, but for those that close a cycle.
    pub order: Vec<Block>,
    rank: SecondaryMap<Block, u32>,
    incoming: SecondaryMap<Block, SmallVec<[Edge; 2]>>,
}

impl Flow {
    pub fn new(body: &Body) -> Self {
        let cfg = ControlFlowGraph::with_function(&body.func);
        let domtree = DominatorTree::with_function(&body.func, &cfg);
        let order: Vec<Block> = domtree.cfg_rpo().copied().collect();
        let mut rank = SecondaryMap::with_capacity(body.func.dfg.num_blocks());
        let mut incoming = SecondaryMap::<Block, SmallVec<_>>::with_capacity(body.func.dfg.num_blocks());
        for (position, &from) in (0..).zip(&order) {
            rank[from] = position;
            let inst = body.terminator(from);
            for (index, &edge) in body.edges(inst).iter().enumerate() {
                incoming[body.target(edge)].push(Edge { from, inst, index });
            }
        }
        Self { cfg, domtree, order, rank, incoming }
    }

    pub fn rank(&self, block: Block) -> u32 {
        self.rank[block]
    }

    pub fn incoming(&self, block: Block) -> &[Edge] {
        &self.incoming[block]
    }

    /// Whether `edge` into `block` closes a cycle. Every cycle has such an edge.
    pub fn retreats(&self, edge: Edge, block: Block) -> bool {
        self.rank[edge.from] >= self.rank[block]
    }

    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        self.domtree.block_dominates(dominator, block)
    }

    /// Removes the parameters of `block` that `keep` refuses, with their arguments.
    pub fn retain_params(&self, body: &mut Body, block: Block, keep: &[bool]) {
        for edge in self.incoming(block) {
            let arguments = body.arguments(body.edges(edge.inst)[edge.index]);
            let kept: SmallVec<[_; 8]> =
                arguments.iter().zip(keep).filter(|pair| *pair.1).map(|pair| *pair.0).collect();
            body.set_edge(edge.inst, edge.index, block, &kept);
        }
        let dfg = &mut body.func.dfg;
        let params = dfg.detach_block_params(block).as_slice(&dfg.value_lists).to_vec();
        for (&param, _) in params.iter().zip(keep).filter(|pair| *pair.1) {
            dfg.attach_block_param(block, param);
        }
    }
}
