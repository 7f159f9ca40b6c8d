//! Functions that are compiled only to be looked at.

use tollgate_backends::Target;
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::{Function, InstructionData, Opcode, Value};
use tollgate_backends::ir::{Compiled, Environment, Fate, Kind, Reason};

use super::{FrontEnd, cards, compile, compiler, environment, instructions};

/// A compiled function, to be looked at.
pub struct Shown {
    pub clif: Function,
    pub compiled: Compiled,
    /// The machine instructions, without their offsets.
    pub code: Vec<String>,
}

pub fn show_with<const N: usize>(
    target: Target,
    environment: Environment,
    parameters: [Kind; N],
    build: impl FnOnce(&mut FrontEnd<'_, '_>, [Value; N]) -> Value,
) -> Shown {
    let (context, compiled) = compile(&compiler(target, environment), parameters, build).unwrap();
    Shown { code: instructions(target, &context, &compiled), clif: context.func, compiled }
}

/// For x86_64, with card marks.
pub fn show<const N: usize>(
    parameters: [Kind; N],
    build: impl FnOnce(&mut FrontEnd<'_, '_>, [Value; N]) -> Value,
) -> Shown {
    show_with(Target::X86_64, environment(cards()), parameters, build)
}

impl Shown {
    pub fn fates(&self) -> Vec<Fate> {
        self.compiled.barriers.iter().map(|record| record.fate).collect()
    }

    pub fn emitted(&self) -> usize {
        self.fates().into_iter().filter(|&fate| fate == Fate::Emitted).count()
    }

    pub fn reasons(&self) -> Vec<Reason> {
        self.fates()
            .into_iter()
            .filter_map(|fate| if let Fate::Elided(reason) = fate { Some(reason) } else { None })
            .collect()
    }

    pub fn count(&self, mnemonic: &str) -> usize {
        self.code.iter().filter(|line| line.split(' ').next() == Some(mnemonic)).count()
    }

    /// The instructions of the final CLIF that have `opcode`.
    pub fn with_opcode(&self, opcode: Opcode) -> impl Iterator<Item = InstructionData> {
        let layout = &self.clif.layout;
        let all = layout.blocks().flat_map(|block| layout.block_insts(block)).map(|inst| self.clif.dfg.insts[inst]);
        all.filter(move |data| data.opcode() == opcode)
    }

    /// For each instruction with `opcode` and the offset `offset`, how many loops it is in.
    pub fn loop_depths(&self, opcode: Opcode, offset: Option<i32>) -> Vec<usize> {
        let mut context = Context::for_function(self.clif.clone());
        context.flowgraph();
        context.compute_loop_analysis();
        let (layout, insts) = (&self.clif.layout, &self.clif.dfg.insts);
        let all = layout.blocks().flat_map(|block| layout.block_insts(block).map(move |inst| (block, insts[inst])));
        let is_context = |data: &InstructionData| {
            let address = data.arguments(&self.clif.dfg.value_lists).last().copied();
            address
                .and_then(|address| self.clif.dfg.value_def(address).inst())
                .is_some_and(|inst| insts[inst].opcode() == Opcode::GetPinnedReg)
        };
        let chosen =
            all.filter(|(_, data)| data.opcode() == opcode && data.load_store_offset() == offset && !is_context(data));
        chosen.map(|(block, _)| context.loop_analysis.loop_level(block).level()).collect()
    }

    pub fn loads(&self, offset: i32) -> usize {
        self.loop_depths(Opcode::Load, Some(offset)).len()
    }
}
