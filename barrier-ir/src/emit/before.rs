//! An instruction builder that needs no cursor.

use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstBuilderBase, InstructionData, RelSourceLoc, Type};

use crate::OriginId;

/// Inserts before `anchor`.
pub(crate) struct Before<'f> {
    pub func: &'f mut Function,
    pub anchor: Inst,
    pub origin: OriginId,
}

impl<'f> InstBuilderBase<'f> for Before<'f> {
    fn data_flow_graph(&self) -> &DataFlowGraph {
        &self.func.dfg
    }

    fn data_flow_graph_mut(&mut self) -> &mut DataFlowGraph {
        &mut self.func.dfg
    }

    fn build(mut self, data: InstructionData, ctrl_typevar: Type) -> (Inst, &'f mut DataFlowGraph) {
        (self.build_aux_inst(data, ctrl_typevar), &mut self.func.dfg)
    }

    fn build_aux_inst(&mut self, data: InstructionData, ctrl_typevar: Type) -> Inst {
        let inst = self.func.dfg.make_inst(data);
        self.func.dfg.make_inst_results(inst, ctrl_typevar);
        self.func.layout.insert_inst(inst, self.anchor);
        self.func.srclocs[inst] = RelSourceLoc::new(self.origin.as_u32());
        inst
    }
}
