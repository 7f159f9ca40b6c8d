//! A program's code, for people to read.

use tollgate_backends::cranelift_module::FuncId;
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::{SourceLoc, TrapCode, UserExternalName};
use tollgate_backends::ir::{BarrierRecord, Stage, isa_with};
use tollgate_backends::listing::{Legend, Listing, ListingLinker};
use tollgate_backends::{Error, MachineCode, Target};
use tollgate_heap_loader::{StubFunction, stub_functions};
use tollgate_runtime::ArrayType;

use super::host::Host;
use super::traps::kind_of;
use super::unit::{Callee, Output, Unit};
use crate::limits::with_tree_stack;
use crate::machine::{Machine, RunError};
use crate::source::{abridged, harmless};
use crate::tree::FunctionId;
use crate::{Pos, Source};

/// How much of a source line is shown.
const LINE_BYTES: usize = 120;

/// One function's code.
#[derive(Debug)]
#[non_exhaustive]
pub struct Listed {
    /// The listing.
    pub listing: Listing,
    /// The same, as text.
    pub text: String,
    /// What became of each of its barriers.
    pub barriers: Vec<BarrierRecord>,
}

impl Listed {
    fn new(listing: Listing, barriers: Vec<BarrierRecord>) -> Self {
        Self { text: listing.to_string(), listing, barriers }
    }
}

/// Compiles `functions` for `target` and the machine's heap, as a run would, and lists the machine code of each.
///
/// # Errors
/// If one cannot be compiled.
pub fn list(machine: &Machine, target: Target, functions: &[FunctionId]) -> Result<Vec<Listed>, RunError> {
    list_stage(machine, target, functions, None)
}

/// As [`list`], but at `stage` if there is one. [`Stage::Nodes`] is what the lowering built, with nothing removed.
///
/// # Errors
/// If a function cannot be compiled.
pub fn list_stage(
    machine: &Machine,
    target: Target,
    functions: &[FunctionId],
    stage: Option<Stage>,
) -> Result<Vec<Listed>, RunError> {
    let work = || -> Result<Vec<Listed>, Error> {
        let (mut linker, mut context) = (ListingLinker::default(), Context::new());
        let mut isa = target.portable_isa(machine.heap().config().verify)?;
        if stage == Some(Stage::Nodes) {
            isa = isa_with(&*isa, &[("opt_level", "none")])?;
        }
        let mut unit = Unit::new(machine, &*isa, &mut linker)?;
        unit.hosts = Host::ALL.into_iter().map(|host| unit.link(&mut linker, host)).collect::<Result<_, _>>()?;
        let legend = Names { unit: &unit, linker: &linker };
        let list_one = |&function: &FunctionId| {
            let mut blocks = Vec::new();
            let Output { callee, code, compiled } =
                unit.compile(&mut context, Callee::Function(function), &mut |now, body| {
                    if stage == Some(now) {
                        blocks = body.text(&|name| legend.symbol(name));
                    }
                })?;
            let listing = match stage {
                Some(stage) => Listing::of_stage(stage, unit.name_of(callee), &blocks, &compiled, &legend),
                None => Listing::of_machine_code(target, unit.name_of(callee), &code, &compiled, &legend)?,
            };
            Ok(Listed::new(listing, compiled.barriers))
        };
        functions.iter().map(list_one).collect()
    };
    with_tree_stack(work).map_err(RunError::NoThread)?.map_err(|error| RunError::Compile(error.into()))
}

/// Line `number` of `source`, cut to a length that suits a listing, with nothing in it that a terminal would obey.
pub fn shown_line(source: &Source, number: u32) -> String {
    shown(source.line(number).trim_end())
}

fn shown(text: &str) -> String {
    harmless(&abridged(text, LINE_BYTES))
}

/// Compiles the stubs with which an archive's references are stored once collections are allowed, and lists each.
///
/// # Errors
/// If one cannot be compiled.
pub fn list_loader_stubs(machine: &Machine, target: Target) -> Result<Vec<Listed>, RunError> {
    let work = || -> Result<Vec<Listed>, Error> {
        let (heap, mut linker) = (machine.heap(), ListingLinker::default());
        let (isa, barriers) = (target.portable_isa(heap.config().verify)?, heap.barrier_set(&mut linker)?);
        let stubs = stub_functions(&*isa, barriers, heap.encoding(), None, ArrayType::ELEMENTS_OFFSET, &mut linker)?;
        let list_one = |stub: StubFunction| {
            let code = MachineCode::new(&stub.context, FuncId::from_u32(0));
            let listing = Listing::of_machine_code(target, stub.name, &code, &stub.compiled, &linker)?;
            Ok(Listed::new(listing, stub.compiled.barriers))
        };
        stubs.into_iter().map(list_one).collect()
    };
    work().map_err(|error| RunError::Compile(error.into()))
}

struct Names<'a> {
    unit: &'a Unit<'a>,
    linker: &'a ListingLinker,
}

impl Legend for Names<'_> {
    fn line(&self, position: SourceLoc) -> Option<(u32, String)> {
        let source = &self.unit.program.source;
        let number = (!position.is_default()).then(|| source.line_number(Pos(position.bits())))?;
        Some((number, shown(source.line(number).trim())))
    }

    fn symbol(&self, name: &UserExternalName) -> String {
        let function = self.unit.callee_of(name).map(|callee| self.unit.name_of(callee));
        function.or_else(|| self.linker.name(name)).map_or_else(|| name.to_string(), str::to_owned)
    }

    fn trap(&self, code: TrapCode) -> String {
        kind_of(code).to_string()
    }
}
