//! Reaching the runtime: the thread context, addresses, stubs and routines.

use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, GlobalValueData, Inst, InstBuilder, MemFlagsData, Signature, Type, Value,
    types,
};
use cranelift_codegen::isa::CallConv;

use super::{Emitter, Sharing, Values};
use crate::node::Node;
use crate::{Address, ContextSource, Role, Stub};

impl Emitter<'_> {
    /// The thread context.
    pub fn context(&mut self) -> Value {
        match &self.environment.context {
            ContextSource::PinnedRegister => self.ins().get_pinned_reg(types::I64),
            ContextSource::Parameter(index) => self.body.func.dfg.block_params(self.body.entry())[*index],
            ContextSource::Fixed(address) => self.address(address),
        }
    }

    /// Reads the word `offset` bytes into the thread context.
    pub fn load_context(&mut self, offset: i32) -> Value {
        self.load_context_as(types::I64, offset)
    }

    pub(crate) fn load_context_as(&mut self, ty: Type, offset: i32) -> Value {
        let context = self.context();
        self.ins().load(ty, MemFlagsData::trusted(), context, offset)
    }

    /// As [`load_context`](Self::load_context), for a word that changes only at safepoints. One read may then serve
    /// many barriers, and a whole loop.
    pub fn load_steady(&mut self, ty: Type, offset: i32) -> Value {
        if self.sharing != Sharing::Nothing {
            return self.value_of(Node::Steady(offset), &[], ty);
        }
        self.load_context_as(ty, offset)
    }

    /// Writes `value` to the thread context, `offset` bytes in.
    pub fn store_context(&mut self, offset: i32, value: Value) {
        let context = self.context();
        self.ins().store(MemFlagsData::trusted(), value, context, offset);
    }

    /// The value of `address`.
    pub fn address(&mut self, address: &Address) -> Value {
        match address {
            Address::Constant(address) => self.ins().iconst(types::I64, *address as i64),
            Address::Context(offset) => self.load_steady(types::I64, *offset),
            Address::Symbol(name) => {
                let name = ExternalName::user(self.body.func.declare_imported_user_function(name.clone()));
                let symbol = GlobalValueData::Symbol { name, offset: 0.into(), colocated: true, tls: false };
                let symbol = self.body.func.create_global_value(symbol);
                self.ins().symbol_value(types::I64, symbol)
            }
            Address::StoredAt(name) => {
                let word = self.address(&Address::Symbol(name.clone()));
                self.ins().load(types::I64, MemFlagsData::trusted().with_readonly(), word, 0)
            }
        }
    }

    /// The address `bytes` into `table`, as a value and an offset to add to it. A low constant costs no instruction.
    pub fn table_entry(&mut self, table: &Address, bytes: Value) -> (Value, i32) {
        if let Address::Constant(base) = *table
            && let Ok(offset) = i32::try_from(base as i64)
        {
            return (bytes, offset);
        }
        let base = self.address(table);
        (self.ins().iadd(base, bytes), 0)
    }

    /// Calls a stub that never reaches a safepoint, as a barrier's slow path must.
    pub fn call_leaf_stub(&mut self, stub: &Stub) {
        let call = self.call_stub(stub);
        self.body.marks.nodes[call] = Some(Node::LeafCall);
    }

    /// Calls a stub that may collect.
    ///
    /// # Panics
    /// Outside an allocation or a poll. The passes rely on an access and its barriers having no safepoint.
    pub fn call_safepoint_stub(&mut self, stub: &Stub) {
        let may_collect = matches!(self.body.origins[self.origin].role, Role::Allocation | Role::Poll);
        assert!(may_collect, "only an allocation or a poll may reach a safepoint");
        self.call_stub(stub);
    }

    /// Calls a C function that takes `arguments`, returns `results` `i64`s and never reaches a safepoint.
    pub fn call_routine(&mut self, routine: &Address, arguments: &[Value], results: usize) -> Values {
        // Where this is not the C convention, the two agree on integers in registers.
        let convention = if cfg!(windows) { CallConv::WindowsFastcall } else { CallConv::SystemV };
        let call = self.call(routine, convention, arguments, results);
        self.body.marks.nodes[call] = Some(Node::LeafCall);
        self.body.func.dfg.inst_results(call).into()
    }

    fn call_stub(&mut self, stub: &Stub) -> Inst {
        let context = matches!(self.environment.context, ContextSource::Parameter(_)).then(|| self.context());
        self.call(&stub.0, CallConv::PreserveAll, context.as_slice(), 0)
    }

    fn call(&mut self, callee: &Address, convention: CallConv, arguments: &[Value], results: usize) -> Inst {
        let mut signature = Signature::new(convention);
        signature.params.extend(arguments.iter().map(|&argument| AbiParam::new(self.value_type(argument))));
        signature.returns.resize(results, AbiParam::new(types::I64));
        let key = (callee.clone(), signature);
        let known = self.state::<Imports>().0.iter().find(|import| import.0 == key).map(|import| import.1);
        let import = known.unwrap_or_else(|| {
            let import = self.import(callee, key.1.clone());
            self.state::<Imports>().0.push((key, import));
            import
        });
        match import {
            Import::Direct(callee) => self.ins().call(callee, arguments),
            Import::Indirect(signature) => {
                let callee = self.address(callee);
                self.ins().call_indirect(signature, callee, arguments)
            }
        }
    }

    fn import(&mut self, callee: &Address, signature: Signature) -> Import {
        let func = &mut self.body.func;
        let signature = func.import_signature(signature);
        let Address::Symbol(name) = callee else { return Import::Indirect(signature) };
        let name = ExternalName::user(func.declare_imported_user_function(name.clone()));
        Import::Direct(func.import_function(ExtFuncData { name, signature, colocated: true, patchable: false }))
    }
}

#[derive(Clone, Copy)]
enum Import {
    Direct(cranelift_codegen::ir::FuncRef),
    Indirect(cranelift_codegen::ir::SigRef),
}

/// The few functions that emitted code calls, each imported once.
#[derive(Default)]
struct Imports(Vec<((Address, Signature), Import)>);
