//! Tail calls need no settings of their own.

use tollgate_backends::Target;
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::{InstBuilder, Opcode};
use tollgate_backends::ir::codegen::isa::CallConv;
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};

use crate::front_end::{cards, compiler, environment, signature};

#[test]
fn a_tail_call_compiles_although_the_target_does_not_preserve_frame_pointers() {
    for target in Target::ALL {
        let compiler = compiler(target, environment(cards()));
        assert!(!compiler.isa().flags().preserve_frame_pointers());
        let (mut context, mut scratch) = (Context::new(), FunctionBuilderContext::new());
        context.func.signature.call_conv = CallConv::Tail;
        context.func.signature = signature(&context.func, 1);
        let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
        let (kit, entry) = (compiler.kit(&mut builder), builder.create_block());
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let (own, callee) = (builder.import_signature(builder.func.signature.clone()), builder.block_params(entry)[0]);
        builder.ins().return_call_indirect(own, callee, &[callee]);
        builder.seal_all_blocks();
        builder.finalize(compiler.isa().frontend_config());
        compiler.compile(&mut context, kit).unwrap();

        let (layout, insts) = (&context.func.layout, &context.func.dfg.insts);
        let mut terminators = layout.blocks().filter_map(|block| layout.last_inst(block));
        assert!(terminators.any(|inst| insts[inst].opcode() == Opcode::ReturnCallIndirect));
    }
}
