//! How generated code reaches Rust.

use cranelift_module::{FuncId, Module};
use tollgate_barrier_ir::codegen::ir::{Signature, UserExternalName};
use tollgate_barrier_ir::{Address, ContextSource, RefFormat, Stub};

use crate::host::Encoding;
use crate::trampolines::{self, Host};
use crate::{Error, Helper};

/// Gives barrier sets and runtimes their stubs and addresses. Listings show the names, and code that is
/// compiled [ahead of time](crate::aot) is bound by them, so a name has one address.
pub trait Linker {
    /// A stub that saves every register, records its frame and calls `helper`.
    fn stub(&mut self, name: &'static str, helper: Helper) -> Result<Stub, Error>;

    /// A function with `signature` that records its frame and calls the C function at `host`, with the thread
    /// context before the arguments. Call host code that may collect through one of these.
    fn exit(&mut self, name: &'static str, signature: &Signature, host: *const u8) -> Result<UserExternalName, Error>;

    /// How code finds the data or the C function at `address`.
    fn address(&mut self, name: &'static str, address: usize) -> Address;
}

impl Encoding {
    /// The same encoding, for generated code.
    pub fn format(self, linker: &mut dyn Linker) -> RefFormat {
        match self {
            Self::Wide => RefFormat::Wide,
            Self::Narrow { base, shift } => {
                RefFormat::Narrow { base: (base != 0).then(|| linker.address("heap base", base)), shift }
            }
        }
    }
}

/// Defines stubs and trampolines in the embedder's own module, for code that runs in this process.
pub struct ModuleLinker<'a, M> {
    module: &'a mut M,
    context: ContextSource,
}

impl<'a, M: Module> ModuleLinker<'a, M> {
    /// A linker for code that gets its [`crate::ThreadContext`] from `context`.
    pub fn new(module: &'a mut M, context: ContextSource) -> Self {
        Self { module, context }
    }

    /// Defines an [`crate::Entry`] for functions with `signature`. If the context is a parameter, the trampoline
    /// passes it, and it takes up no word. In a JIT, [`crate::jit_entry`] gives the finished trampoline.
    pub fn entry(&mut self, signature: &Signature) -> Result<FuncId, Error> {
        trampolines::entry(self.module, &self.context, signature)
    }
}

pub(crate) fn name_of(id: FuncId) -> UserExternalName {
    UserExternalName::new(0, id.as_u32())
}

impl<M: Module> Linker for ModuleLinker<'_, M> {
    fn stub(&mut self, _name: &'static str, helper: Helper) -> Result<Stub, Error> {
        trampolines::stub(self.module, &self.context, Host::At(helper as *const u8))
            .map(|id| Stub(Address::Symbol(name_of(id))))
    }

    fn exit(&mut self, _name: &'static str, signature: &Signature, host: *const u8) -> Result<UserExternalName, Error> {
        trampolines::exit(self.module, &self.context, signature, Host::At(host)).map(name_of)
    }

    fn address(&mut self, _name: &'static str, address: usize) -> Address {
        Address::Constant(address as u64)
    }
}
