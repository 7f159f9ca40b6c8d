//! Putting compiled functions in a module.

use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, ModuleReloc, default_libcall_names};
use tollgate_barrier_ir::codegen::Context;
use tollgate_barrier_ir::codegen::isa::OwnedTargetIsa;

use crate::{Entry, Error, Target};

/// A JIT module whose functions are all within reach of a direct call, as stubs must be.
pub fn jit_module(isa: OwnedTargetIsa) -> Result<JITModule, Error> {
    let reach = if Target::HOST == Target::Aarch64 { 128 << 20 } else { 1 << 30 };
    let arena = ArenaMemoryProvider::new_with_size(reach)
        .map_err(|error| Error::Machine(format!("cannot reserve memory for code: {error}")))?;
    let mut builder = JITBuilder::with_isa(isa, default_libcall_names());
    builder.memory_provider(Box::new(arena));
    Ok(JITModule::new(builder))
}

/// The trampoline that [`ModuleLinker::entry`](crate::ModuleLinker::entry) defined as `id`.
///
/// # Panics
/// If the module has not been finalised since.
pub fn jit_entry(module: &JITModule, id: FuncId) -> Entry {
    // SAFETY: the address is not null, and whoever calls an `Entry` promises that it is one.
    unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) }
}

/// The code of one function, apart from the `Context` that it was compiled in.
#[derive(Clone)]
#[non_exhaustive]
pub struct MachineCode {
    /// The function.
    pub id: FuncId,
    /// Its bytes, before relocation.
    pub bytes: Vec<u8>,
    /// What it refers to.
    pub relocations: Vec<ModuleReloc>,
    alignment: u64,
}

impl MachineCode {
    /// The code that was last compiled in `context`, as the function `id`.
    ///
    /// # Panics
    /// If nothing was.
    pub fn new(context: &Context, id: FuncId) -> Self {
        let buffer = &context.compiled_code().expect("the context has been compiled").buffer;
        let relocations = buffer.relocs().iter().map(|reloc| ModuleReloc::from_mach_reloc(reloc, &context.func, id));
        Self {
            id,
            bytes: buffer.data().to_vec(),
            relocations: relocations.collect(),
            alignment: buffer.alignment.into(),
        }
    }

    /// Defines the function in `module`. `Module::define_function` would optimise it again, and break it.
    pub fn define(&self, module: &mut impl Module) -> Result<(), Error> {
        Ok(module.define_function_bytes(self.id, self.alignment, &self.bytes, &self.relocations)?)
    }
}
