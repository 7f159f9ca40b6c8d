//! Lowers a checked function to Cranelift IR. Every heap access goes through the kit, and says only what it means.

mod built_ins;
mod constants;
mod expressions;
mod locals;
mod objects;
mod places;
mod statements;

use rustc_hash::FxHashMap;
use tollgate_backends::ir::codegen::ir::{
    self, Block, ExtFuncData, ExternalName, FuncRef, InstBuilder, SourceLoc, UserExternalName, Value, types,
};
use tollgate_backends::ir::frontend::{FunctionBuilder, FunctionBuilderContext};
use tollgate_backends::ir::{Body, Error, Kit, RefKind};

use self::locals::Locals;
use super::traps::code_of;
use super::unit::{Callee, Unit};
use crate::Pos;
use crate::machine::TrapKind;
use crate::tree::{LocalId, Type};

pub(super) fn lower(unit: &Unit<'_>, callee: Callee) -> Result<Body, Error> {
    let (parameters, result) = unit.types_of(callee);
    let mut func = ir::Function::new();
    func.signature = unit.signature(&parameters, result);
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut func, &mut scratch);
    let mut kit = unit.compiler.kit(&mut builder);

    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    builder.seal_block(entry);
    let arguments = builder.block_params(entry).to_vec();
    for (&argument, _) in arguments.iter().zip(&parameters).filter(|(_, ty)| ty.is_reference()) {
        kit.declare(&builder, argument, RefKind::Ref);
    }

    let mut lowering = Lowering {
        unit,
        builder,
        kit,
        locals: Locals::default(),
        held: Vec::new(),
        loops: Vec::new(),
        imports: FxHashMap::default(),
    };
    match callee {
        Callee::Function(id) => lowering.function(&unit.program.functions[id], &arguments),
        Callee::Concat => lowering.concat_function(arguments[0], arguments[1]),
    }
    let Lowering { builder, kit, .. } = lowering;
    builder.finalize(unit.compiler.isa().frontend_config());
    unit.compiler.prepare(func, kit)
}

/// Where `continue` and `break` go.
#[derive(Clone, Copy)]
struct LoopExits {
    next_turn: Block,
    done: Block,
    /// How many of [`Lowering::held`] were declared outside the loop.
    held_outside: usize,
}

struct Lowering<'a, 'f> {
    unit: &'a Unit<'a>,
    builder: FunctionBuilder<'f>,
    kit: Kit<'a>,
    locals: Locals,
    /// The locals in scope whose objects must stay alive, if the program could tell: a use that comes later in the
    /// source may be optimised away, or lie on another path.
    held: Vec<LocalId>,
    loops: Vec<LoopExits>,
    imports: FxHashMap<UserExternalName, FuncRef>,
}

impl Lowering<'_, '_> {
    fn at(&mut self, pos: Pos) {
        self.builder.set_srcloc(SourceLoc::new(pos.0));
    }

    fn int(&mut self, value: i64) -> Value {
        self.builder.ins().iconst(types::I64, value)
    }

    /// Traps unless `condition` is true, or is not zero.
    fn check(&mut self, condition: Value, kind: TrapKind) {
        self.builder.ins().trapz(condition, code_of(kind));
    }

    /// Goes on in `block`, all of whose predecessors are known.
    fn enter(&mut self, block: Block) {
        self.builder.switch_to_block(block);
        self.builder.seal_block(block);
    }

    fn call(&mut self, callee: Callee, arguments: &[Value]) -> Option<Value> {
        let (parameters, result) = self.unit.types_of(callee);
        self.call_symbol(self.unit.symbol_of(callee), &parameters, result, arguments)
    }

    fn call_symbol(
        &mut self,
        name: UserExternalName,
        parameters: &[Type],
        result: Type,
        arguments: &[Value],
    ) -> Option<Value> {
        let callee = *self.imports.entry(name.clone()).or_insert_with(|| {
            let signature = self.builder.import_signature(self.unit.signature(parameters, result));
            let name = ExternalName::user(self.builder.func.declare_imported_user_function(name));
            self.builder.import_function(ExtFuncData { name, signature, colocated: true, patchable: false })
        });
        let call = self.builder.ins().call(callee, arguments);
        let value = self.builder.inst_results(call).first().copied();
        if let Some(reference) = value.filter(|_| result.is_reference()) {
            self.kit.declare(&self.builder, reference, RefKind::Ref);
        }
        value
    }
}
