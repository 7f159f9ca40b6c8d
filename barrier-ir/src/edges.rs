//! Reading and editing the edges of a function's control flow.

use cranelift_codegen::ir::{Block, BlockArg, BlockCall, Inst, InstructionData, Opcode, ValueListPool};
use smallvec::SmallVec;

use crate::Body;

impl Body {
    /// The edges that leave the terminator `inst`.
    pub(crate) fn edges(&self, inst: Inst) -> &[BlockCall] {
        let dfg = &self.func.dfg;
        dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
    }

    pub(crate) fn edges_mut(&mut self, inst: Inst) -> (&mut [BlockCall], &mut ValueListPool) {
        let dfg = &mut self.func.dfg;
        (dfg.insts[inst].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables), &mut dfg.value_lists)
    }

    pub(crate) fn target(&self, edge: BlockCall) -> Block {
        edge.block(&self.func.dfg.value_lists)
    }

    pub(crate) fn arguments(&self, edge: BlockCall) -> SmallVec<[BlockArg; 8]> {
        edge.args(&self.func.dfg.value_lists).map(|argument| argument.map_value(|value| self.resolve(value))).collect()
    }

    pub(crate) fn set_edge(&mut self, inst: Inst, edge: usize, target: Block, arguments: &[BlockArg]) {
        let call = self.func.dfg.block_call(target, arguments);
        self.edges_mut(inst).0[edge] = call;
    }

    /// Sends the edges of the terminator `inst` that go to `old` to `new`.
    pub(crate) fn retarget(&mut self, inst: Inst, old: Block, new: Block) {
        self.func.rewrite_branch_destination(inst, old, new);
    }

    /// A new block with parameters like those of `model`, that holds only a jump passing them on to it.
    pub(crate) fn forwarding_block(&mut self, after: Block, model: Block) -> (Block, Inst) {
        let (block, jump) = self.jump_block(after, model, &[]);
        let mut arguments = SmallVec::<[BlockArg; 8]>::new();
        for param in self.func.dfg.block_params(model).to_vec() {
            let ty = self.func.dfg.value_type(param);
            let copy = self.func.dfg.append_block_param(block, ty);
            self.marks.sources[copy] = self.marks.sources[param];
            arguments.push(copy.into());
        }
        self.set_edge(jump, 0, model, &arguments);
        if self.func.layout.is_cold(model) {
            self.func.layout.set_cold(block);
        }
        (block, jump)
    }

    /// A new block after `after` that holds only a jump, which it also gives.
    pub(crate) fn jump_block(&mut self, after: Block, target: Block, arguments: &[BlockArg]) -> (Block, Inst) {
        let block = self.func.dfg.make_block();
        self.func.layout.insert_block_after(block, after);
        let destination = self.func.dfg.block_call(target, arguments);
        let jump = self.func.dfg.make_inst(InstructionData::Jump { opcode: Opcode::Jump, destination });
        self.func.layout.append_inst(jump, block);
        (block, jump)
    }

    /// Puts a block on edge number `edge` of the terminator `inst`, and gives that block's jump.
    pub(crate) fn split_edge(&mut self, inst: Inst, edge: usize) -> Inst {
        let call = self.edges(inst)[edge];
        let (target, mut onward) = (self.target(call), self.arguments(call));
        let (block, jump) = self.jump_block(self.block_of(inst), target, &[]);
        // The results of a `try_call` exist only on its own edges.
        let mut results = SmallVec::<[BlockArg; 2]>::new();
        for (index, argument) in onward.iter_mut().enumerate().filter(|(_, argument)| argument.as_value().is_none()) {
            let param = self.func.dfg.block_params(target)[index];
            let ty = self.func.dfg.value_type(param);
            let result = self.func.dfg.append_block_param(block, ty);
            self.marks.sources[result] = self.marks.sources[param];
            results.push(std::mem::replace(argument, result.into()));
        }
        self.set_edge(jump, 0, target, &onward);
        self.set_edge(inst, edge, block, &results);
        self.set_origin(jump, self.origin(inst));
        if self.func.layout.is_cold(target) || self.func.layout.is_cold(self.block_of(inst)) {
            self.func.layout.set_cold(block);
        }
        jump
    }
}
