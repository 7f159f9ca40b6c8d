//! The JIT: compiles a whole program through the heap's barrier set, whichever that is, and runs it.

mod host;
mod listing;
mod lower;
mod schedule;
mod symbols;
mod traps;
mod unit;

use std::mem::ManuallyDrop;

pub use listing::{Listed, list, list_loader_stubs, list_stage, shown_line};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tollgate_backends::cranelift_jit::JITModule;
use tollgate_backends::cranelift_module::{Linkage, Module};
use tollgate_backends::ir::{ContextSource, isa_with};
use tollgate_backends::{Entry, Error, ModuleLinker, Target, jit_entry, jit_module};
use tollgate_runtime::{Mutator, Word};

use self::symbols::{Naming, symbols};
use self::traps::CodeTable;
use self::unit::{Callee, Unit};
use crate::machine::{Argument, Engine, EngineKind, Machine, RunError};
use crate::tree::FunctionId;

/// The entry of the list of engines.
pub(crate) const ENGINE: EngineKind = EngineKind { name: "jit", compile: |machine| compile(machine, "speed") };

/// The JIT at `opt_level=none`, which tells a fault of the optimiser from one of the barriers.
pub const UNOPTIMISED: EngineKind = EngineKind { name: "jit-unoptimised", compile: |machine| compile(machine, "none") };

/// Whether `engine` runs generated code, which [`Probes`](crate::machine::Probes) need.
pub fn generates_code(engine: &EngineKind) -> bool {
    [ENGINE.name, UNOPTIMISED.name].contains(&engine.name)
}

fn compile(machine: &Machine, opt_level: &str) -> Result<Box<dyn Engine>, RunError> {
    Ok(Box::new(Jit::new(machine, opt_level).map_err(|error| RunError::Compile(error.into()))?))
}

/// What a call adds to its callee's frame, beside its arguments: the return address and the frame pointer.
const FRAME_RECORD_BYTES: usize = 16;

/// Frees its code when it is dropped.
struct OwnedModule(ManuallyDrop<JITModule>);

impl Drop for OwnedModule {
    fn drop(&mut self) {
        // SAFETY: the module is not used again. Every thread that runs its code holds the machine that owns it.
        unsafe { ManuallyDrop::take(&mut self.0).free_memory() }
    }
}

struct Jit {
    /// Each function that a thread can start in: its trampoline and its address.
    entries: FxHashMap<FunctionId, (Entry, usize)>,
    code: CodeTable,
    frame_bytes: usize,
    _module: Mutex<OwnedModule>,
}

impl Jit {
    fn new(machine: &Machine, opt_level: &str) -> Result<Self, Error> {
        let isa = isa_with(&*Target::native_isa(machine.heap().config().verify)?, &[("opt_level", opt_level)])?;
        let mut owned = OwnedModule(ManuallyDrop::new(jit_module(isa.clone())?));
        let module = &mut *owned.0;
        let mut linker = Naming { linker: ModuleLinker::new(module, ContextSource::PinnedRegister), stubs: Vec::new() };
        let mut unit = Unit::new(machine, &*isa, &mut linker)?;
        let stubs = linker.stubs;
        let ids = unit.callees().map(|callee| {
            // The copy that runs while an archive loads has the name of its original.
            let name = unit.name_of(callee);
            let name = if module.get_name(name).is_some() { &format!("{name}.early") } else { name };
            module.declare_function(name, Linkage::Local, &unit.signature_of(callee)).map_err(Error::from)
        });
        unit.first_id = ids.collect::<Result<Vec<_>, _>>()?[0].as_u32();

        let (mut outputs, can_start) =
            schedule::compile_reachable(&unit, machine.initialisers().chain([machine.program().main]).collect())?;
        let mut linker = Naming { linker: ModuleLinker::new(module, ContextSource::PinnedRegister), stubs };
        unit.link_called_hosts(&mut linker, &mut outputs)?;
        let stubs = linker.stubs;
        let (mut trampolines, mut starts) = (FxHashMap::default(), Vec::new());
        for output in &outputs {
            output.code.define(module)?;
            if let Callee::Function(id) = output.callee
                && can_start.contains(&id)
            {
                let signature = unit.signature_of(output.callee);
                if !trampolines.contains_key(&signature) {
                    let trampoline = ModuleLinker::new(module, ContextSource::PinnedRegister).entry(&signature)?;
                    trampolines.insert(signature.clone(), trampoline);
                }
                starts.push((id, trampolines[&signature], output.code.id));
            }
        }
        module.finalize_definitions()?;
        if let Some(on_code) = &machine.probes().on_code {
            on_code(&symbols(module, &unit, &stubs, &outputs));
        }

        let address = |id| module.get_finalized_function(id).expose_provenance();
        let entries =
            starts.into_iter().map(|(function, entry, id)| (function, (jit_entry(module, entry), address(id))));
        let entries = entries.collect();
        let frame_bytes =
            outputs.iter().map(|output| output.compiled.frame_bytes as usize).max().unwrap_or(0) + FRAME_RECORD_BYTES;
        let functions = outputs.into_iter().map(|mut output| {
            // SAFETY: these are the maps of the code at that address.
            unsafe { machine.heap().code_map() }
                .insert(address(output.code.id), std::mem::take(&mut output.compiled.stack_maps));
            (address(output.code.id), output.compiled)
        });
        let code = CodeTable::new(functions.collect());
        Ok(Self { entries, code, frame_bytes, _module: Mutex::new(owned) })
    }
}

impl Engine for Jit {
    fn call(&self, machine: &Machine, mutator: &mut Mutator, function: FunctionId, arguments: Vec<Argument>) {
        let (entry, code) = self.entries[&function];
        let word = |argument| match argument {
            Argument::Scalar(bits) => bits as u64,
            Argument::Reference(handle) => handle.map_or(Word::NULL, |handle| handle.get(mutator).word()).0,
        };
        let mut words: Vec<u64> = arguments.into_iter().map(word).collect();
        // SAFETY: only the machine has this engine, and it passes what the function takes, on the mutator's own
        // thread. No safepoint has passed since the references were read, and the function has no result.
        host::bound_to(machine, self, || unsafe {
            mutator.context().enter(entry, std::ptr::with_exposed_provenance(code), &mut words);
        });
    }

    fn frame_bytes(&self) -> usize {
        self.frame_bytes
    }
}
