//! Two ways to write the same branches and calls.

use tollgate_backends::Linker;
use tollgate_backends::ir::ContextSource;
use tollgate_backends::ir::codegen::ir::{
    AbiParam, Block, ExceptionTableData, ExceptionTableItem, ExtFuncData, ExternalName, FuncRef, InstBuilder,
    JumpTableData, Signature, UserExternalName, Value, types,
};
use tollgate_backends::ir::codegen::isa::CallConv;

use super::F;
use crate::jit::Jit;
use crate::sequences::sets;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// `brif`, `call` and the pinned register.
    Usual,
    /// `br_table`, `try_call` and a context parameter.
    Unusual,
}

fn thrower_signature() -> Signature {
    Signature { params: vec![AbiParam::new(types::I64); 2], ..Signature::new(CallConv::Tail) }
}

impl Dialect {
    pub fn context(self) -> ContextSource {
        if self == Self::Usual { ContextSource::PinnedRegister } else { ContextSource::Parameter(0) }
    }

    /// The host function that collects.
    pub fn collector(self, jit: &mut Jit) -> UserExternalName {
        match self {
            Self::Usual => jit.exit(sets::collect),
            Self::Unusual => {
                jit.linker().exit("host", &thrower_signature(), sets::collect_and_throw_if as *const u8).unwrap()
            }
        }
    }
}

/// Every test that it is given is zero or one.
pub struct Flow {
    dialect: Dialect,
    collect: FuncRef,
    context: Value,
}

impl Flow {
    pub fn new(f: F<'_, '_, '_>, dialect: Dialect, collect: UserExternalName, context: Value) -> Self {
        let collect = match dialect {
            Dialect::Usual => f.import(collect, 0),
            Dialect::Unusual => {
                let name = ExternalName::User(f.builder.func.declare_imported_user_function(collect));
                let signature = f.builder.import_signature(thrower_signature());
                f.builder.import_function(ExtFuncData { name, signature, colocated: false, patchable: false })
            }
        };
        Self { dialect, collect, context }
    }

    pub fn collect(&self, f: F<'_, '_, '_>, throws: Value) {
        if self.dialect == Dialect::Usual {
            f.builder.ins().call(self.collect, &[]);
            return;
        }
        let next = f.builder.create_block();
        self.collect_and_branch(f, throws, [next; 2]);
        f.builder.switch_to_block(next);
    }

    /// Goes to the one of `targets` that `test` counts to. `choice` is any number.
    pub fn leave_block(&self, f: F<'_, '_, '_>, test: Value, targets: [Block; 2], choice: usize) {
        match self.dialect {
            Dialect::Unusual if choice.is_multiple_of(3) => self.collect_and_branch(f, test, targets),
            _ => self.branch(f, test, targets),
        }
    }

    pub fn when(&self, f: F<'_, '_, '_>, test: Value, then: impl FnOnce(F<'_, '_, '_>)) {
        let [done, taken] = [(); 2].map(|()| f.builder.create_block());
        self.branch(f, test, [done, taken]);
        f.builder.switch_to_block(taken);
        then(f);
        f.builder.ins().jump(done, &[]);
        f.builder.switch_to_block(done);
    }

    fn branch(&self, f: F<'_, '_, '_>, test: Value, [zero, one]: [Block; 2]) {
        if self.dialect == Dialect::Usual {
            f.builder.ins().brif(test, one, &[], zero, &[]);
            return;
        }
        // Each target has several edges.
        let [default, edges @ ..] = [one, zero, one, zero].map(|block| f.builder.func.dfg.block_call(block, &[]));
        let (index, table) = (
            f.builder.ins().ireduce(types::I32, test),
            f.builder.create_jump_table(JumpTableData::new(default, &edges)),
        );
        f.builder.ins().br_table(index, table);
    }

    fn collect_and_branch(&self, f: F<'_, '_, '_>, throws: Value, targets: [Block; 2]) {
        let dfg = &mut f.builder.func.dfg;
        let ([returned, thrown], signature) =
            (targets.map(|block| dfg.block_call(block, &[])), dfg.ext_funcs[self.collect].signature);
        let table = ExceptionTableData::new(signature, returned, [ExceptionTableItem::Default(thrown)]);
        let table = dfg.exception_tables.push(table);
        f.builder.ins().try_call(self.collect, &[self.context, throws], table);
    }
}
