//! Names for generated code, for a profiler.

use tollgate_backends::cranelift_jit::JITModule;
use tollgate_backends::cranelift_module::FuncId;
use tollgate_backends::ir::codegen::ir::{Signature, UserExternalName};
use tollgate_backends::ir::{Address, Stub};
use tollgate_backends::{Error, Helper, Linker};

use super::unit::{Output, Unit};
use crate::machine::Symbol;

/// A linker that remembers what its stubs and exits are called.
pub(super) struct Naming<L> {
    pub linker: L,
    pub stubs: Vec<(&'static str, FuncId)>,
}

impl<L: Linker> Linker for Naming<L> {
    fn stub(&mut self, name: &'static str, helper: Helper) -> Result<Stub, Error> {
        let stub = self.linker.stub(name, helper)?;
        if let Stub(Address::Symbol(symbol)) = &stub {
            self.stubs.push((name, FuncId::from_u32(symbol.index)));
        }
        Ok(stub)
    }

    fn exit(&mut self, name: &'static str, signature: &Signature, host: *const u8) -> Result<UserExternalName, Error> {
        let symbol = self.linker.exit(name, signature, host)?;
        self.stubs.push((name, FuncId::from_u32(symbol.index)));
        Ok(symbol)
    }

    fn address(&mut self, name: &'static str, address: usize) -> Address {
        self.linker.address(name, address)
    }
}

/// The stubs and the functions of a finished module, by address.
pub(super) fn symbols(
    module: &JITModule,
    unit: &Unit<'_>,
    stubs: &[(&str, FuncId)],
    outputs: &[Output],
) -> Vec<Symbol> {
    let symbol = |name, id, bytes| {
        let start = module.get_finalized_function(id).addr();
        Symbol { name, code: start..start + bytes }
    };
    let stubs = stubs.iter().map(|&(name, id)| symbol(format!("stub: {name}"), id, 0));
    let functions = outputs
        .iter()
        .map(|output| symbol(unit.name_of(output.callee).into(), output.code.id, output.code.bytes.len()));
    let mut symbols: Vec<_> = stubs.chain(functions).collect();
    symbols.sort_unstable_by_key(|symbol| symbol.code.start);
    // A module does not tell a stub's size, but they are all defined first, end to end.
    for next in 1..symbols.len() {
        if symbols[next - 1].code.is_empty() {
            symbols[next - 1].code.end = symbols[next].code.start;
        }
    }
    symbols
}
