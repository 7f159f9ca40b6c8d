//! A program's machine code, for people to read.

use tollgate_backends::cranelift_module::FuncId;
use tollgate_backends::ir::BarrierRecord;
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::{SourceLoc, TrapCode, UserExternalName};
use tollgate_backends::listing::{self, Legend, ListingLinker};
use tollgate_backends::{Error, MachineCode, Target};
use tollgate_heap_loader::{StubFunction, stub_functions};
use tollgate_runtime::ArrayType;

use super::traps::kind_of;
use super::unit::{Callee, Unit};
use crate::Pos;
use crate::limits::with_tree_stack;
use crate::machine::{Machine, RunError};
use crate::source::{abridged, harmless};
use crate::tree::FunctionId;

/// How much of a source line is shown.
const LINE_BYTES: usize = 120;

/// One function's code.
#[derive(Debug)]
#[non_exhaustive]
pub struct Listed {
    /// The listing.
    pub text: String,
    /// What became of each of its barriers.
    pub barriers: Vec<BarrierRecord>,
}

/// Compiles `functions` for `target` and the machine's heap, as a run would, and lists each.
///
/// # Errors
/// If one cannot be compiled.
pub fn list(machine: &Machine, target: Target, functions: &[FunctionId]) -> Result<Vec<Listed>, RunError> {
    let work = || -> Result<Vec<Listed>, Error> {
        let (mut linker, mut context) = (ListingLinker::default(), Context::new());
        let unit = Unit::new(machine, &*target.portable_isa(machine.heap().config().verify)?, &mut linker)?;
        let list_one = |&function: &FunctionId| {
            let output = unit.compile(&mut context, Callee::Function(function))?;
            let legend = Names { unit: &unit, linker: &linker };
            let text = listing::list(target, unit.name_of(output.callee), &output.code, &output.compiled, &legend)?;
            Ok(Listed { text, barriers: output.compiled.barriers })
        };
        functions.iter().map(list_one).collect()
    };
    with_tree_stack(work).map_err(RunError::NoThread)?.map_err(|error| RunError::Compile(error.into()))
}

/// Compiles the stubs with which an archive's references are stored once collections are allowed, and lists each.
///
/// # Errors
/// If one cannot be compiled.
pub fn list_loader_stubs(machine: &Machine, target: Target) -> Result<Vec<Listed>, RunError> {
    let work = || -> Result<Vec<Listed>, Error> {
        let (heap, mut linker) = (machine.heap(), ListingLinker::default());
        let (isa, barriers) = (target.portable_isa(heap.config().verify)?, heap.barrier_set(&mut linker)?);
        let stubs = stub_functions(&*isa, barriers, heap.encoding(), ArrayType::ELEMENTS_OFFSET, &mut linker)?;
        let list_one = |stub: StubFunction| {
            let code = MachineCode::new(&stub.context, FuncId::from_u32(0));
            let text = listing::list(target, stub.name, &code, &stub.compiled, &NoSource(&linker))?;
            Ok(Listed { text, barriers: stub.compiled.barriers })
        };
        stubs.into_iter().map(list_one).collect()
    };
    work().map_err(|error| RunError::Compile(error.into()))
}

struct NoSource<'a>(&'a ListingLinker);

impl Legend for NoSource<'_> {
    fn line(&self, _position: SourceLoc) -> Option<(u32, String)> {
        None
    }

    fn symbol(&self, name: &UserExternalName) -> String {
        self.0.name(name).map_or_else(|| name.to_string(), str::to_owned)
    }

    fn trap(&self, code: TrapCode) -> String {
        code.to_string()
    }
}

struct Names<'a> {
    unit: &'a Unit<'a>,
    linker: &'a ListingLinker,
}

impl Legend for Names<'_> {
    fn line(&self, position: SourceLoc) -> Option<(u32, String)> {
        let source = &self.unit.program.source;
        let number = (!position.is_default()).then(|| source.line_number(Pos(position.bits())))?;
        Some((number, harmless(&abridged(source.line(number).trim(), LINE_BYTES))))
    }

    fn symbol(&self, name: &UserExternalName) -> String {
        let function = self.unit.callee_of(name).map(|callee| self.unit.name_of(callee));
        function.or_else(|| self.linker.name(name)).map_or_else(|| name.to_string(), str::to_owned)
    }

    fn trap(&self, code: TrapCode) -> String {
        kind_of(code).to_string()
    }
}
