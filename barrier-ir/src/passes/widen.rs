//! Turns a narrow load and its extension into one extending load.
//!
//! Cranelift's lowering joins them only if it can count one use, which it seldom can. The `mov` that it leaves lies on
//! the critical path of every walk through compressed references.

use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode, types};

use crate::Body;

pub(crate) fn run(body: &mut Body) {
    for extension in body.insts() {
        let InstructionData::Unary { opcode: how @ (Opcode::Uextend | Opcode::Sextend), arg } =
            body.func.dfg.insts[extension]
        else {
            continue;
        };
        let Some(load) = body.definition(arg) else { continue };
        let dfg = &body.func.dfg;
        let InstructionData::Load { opcode: Opcode::Load, arg: address, flags, offset } = dfg.insts[load] else {
            continue;
        };
        let (narrow, flags) = (dfg.value_type(arg), dfg.mem_flags[flags]);
        if dfg.value_type(dfg.first_result(extension)) != types::I64 {
            continue;
        }
        let build = body.before(load);
        let wide = match (how, narrow) {
            (Opcode::Uextend, types::I8) => build.uload8(types::I64, flags, address, offset),
            (Opcode::Uextend, types::I16) => build.uload16(types::I64, flags, address, offset),
            (Opcode::Uextend, _) => build.uload32(flags, address, offset),
            (_, types::I8) => build.sload8(types::I64, flags, address, offset),
            (_, types::I16) => build.sload16(types::I64, flags, address, offset),
            _ => build.sload32(flags, address, offset),
        };
        let widened = body.definition(wide).expect("a load is an instruction");
        body.marks.sites[widened] = body.marks.sites[load].take();
        body.func.replace(load).ireduce(narrow, wide);
        body.replace_with_expansion(extension, Some(wide));
    }
}
