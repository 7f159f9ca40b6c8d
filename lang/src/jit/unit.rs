//! A program on its way to machine code, for this process or for a listing.

use std::sync::OnceLock;

use cranelift_entity::EntityRef;
use parking_lot::Mutex;
use tollgate_backends::cranelift_module::{FuncId, ModuleRelocTarget};
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::{AbiParam, Signature, UserExternalName, types};
use tollgate_backends::ir::codegen::isa::TargetIsa;
use tollgate_backends::ir::{Address, Body, Compiled, Compiler, ContextSource, Environment, Stage};
use tollgate_backends::{BumpRuntime, Error, Linker, MachineCode};
use tollgate_runtime::StringLayout;

use super::host::{self, Host};
use super::lower::lower;
use crate::machine::{Cell, Layout, Machine};
use crate::tree::{FunctionId, Program, Type};

/// A namespace that neither a module nor a listing uses.
const UNLINKED: u32 = 3;

/// A function that has generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Callee {
    Function(FunctionId),
    Concat,
}

pub(super) struct Output {
    pub callee: Callee,
    pub code: MachineCode,
    pub compiled: Compiled,
}

pub(super) struct Unit<'a> {
    pub program: &'a Program,
    pub layout: &'a Layout,
    pub strings: StringLayout,
    pub compiler: Compiler,
    /// The exit of each [`Host`]. At first it is the host's number in [`UNLINKED`].
    pub hosts: Vec<UserExternalName>,
    /// The functions that the code lowered so far can start a thread in.
    pub spawned: Mutex<Vec<FunctionId>>,
    /// The program's functions and then `concat` have consecutive ids, from this one.
    pub first_id: u32,
    /// Where the first scalar and the first root cell are said to be.
    cells: [usize; 2],
    bodies: Vec<OnceLock<Result<Body, String>>>,
}

impl<'a> Unit<'a> {
    pub fn new(machine: &'a Machine, isa: &dyn TargetIsa, linker: &mut dyn Linker) -> Result<Self, Error> {
        let (program, layout, heap) = (machine.program(), machine.layout(), machine.heap());
        let runtime =
            BumpRuntime::new(linker, host::allocate)?.with_polls(linker, host::poll)?.with_traps(linker, host::trap)?;
        let runtime = runtime.with_back_off(linker)?;
        let mut environment =
            Environment::new(heap.barrier_set(linker)?, Box::new(runtime), ContextSource::PinnedRegister);
        environment.refs = heap.encoding().format(linker);
        environment.counters.clone_from(&machine.probes().counters);
        let cells = [layout.scalars.as_ptr().expose_provenance(), layout.roots.base_address()];
        let cells = cells.map(|address| match linker.address("globals", address) {
            Address::Constant(address) => address as usize,
            other => unreachable!("the language's linkers give constants, not {other:?}"),
        });
        Ok(Self {
            program,
            layout,
            strings: heap.string_layout(),
            compiler: Compiler::new(isa, environment)?,
            hosts: Host::ALL.map(|host| UserExternalName::new(UNLINKED, host as u32)).into(),
            spawned: Mutex::default(),
            first_id: 0,
            cells,
            bodies: (0..=program.functions.len()).map(|_| OnceLock::new()).collect(),
        })
    }

    pub fn link(&self, linker: &mut dyn Linker, host: Host) -> Result<UserExternalName, Error> {
        let ((name, code), (parameters, result)) = (host.name_and_code(), host.types());
        linker.exit(name, &self.signature(parameters, result), code)
    }

    /// Makes the exits that `outputs` call, and no others: each costs a compilation.
    pub fn link_called_hosts(&self, linker: &mut dyn Linker, outputs: &mut [Output]) -> Result<(), Error> {
        let mut exits = [const { None }; Host::ALL.len()];
        for relocation in outputs.iter_mut().flat_map(|output| &mut output.code.relocations) {
            if let ModuleRelocTarget::User { namespace: UNLINKED, index } = relocation.name {
                let exit = match &mut exits[index as usize] {
                    Some(exit) => exit,
                    unmade => unmade.insert(self.link(linker, Host::ALL[index as usize])?),
                };
                relocation.name = ModuleRelocTarget::user(exit.namespace, exit.index);
            }
        }
        Ok(())
    }

    pub fn callees(&self) -> impl Iterator<Item = Callee> + use<> {
        self.program.functions.keys().map(Callee::Function).chain([Callee::Concat])
    }

    fn index_of(&self, callee: Callee) -> usize {
        match callee {
            Callee::Function(id) => id.index(),
            Callee::Concat => self.program.functions.len(),
        }
    }

    pub fn id_of(&self, callee: Callee) -> FuncId {
        FuncId::from_u32(self.first_id + self.index_of(callee) as u32)
    }

    pub fn symbol_of(&self, callee: Callee) -> UserExternalName {
        UserExternalName::new(0, self.id_of(callee).as_u32())
    }

    pub fn callee_of(&self, symbol: &UserExternalName) -> Option<Callee> {
        let index = symbol.index.checked_sub(self.first_id).filter(|_| symbol.namespace == 0)? as usize;
        match index.cmp(&self.program.functions.len()) {
            std::cmp::Ordering::Less => Some(Callee::Function(FunctionId::new(index))),
            std::cmp::Ordering::Equal => Some(Callee::Concat),
            std::cmp::Ordering::Greater => None,
        }
    }

    pub fn name_of(&self, callee: Callee) -> &'a str {
        match callee {
            Callee::Function(id) => &self.program.functions[id].name,
            Callee::Concat => "concat",
        }
    }

    pub fn types_of(&self, callee: Callee) -> (Vec<Type>, Type) {
        let Callee::Function(id) = callee else { return (vec![Type::Str; 2], Type::Str) };
        let function = &self.program.functions[id];
        (function.parameters().map(|(_, ty)| ty).collect(), function.result)
    }

    pub fn signature(&self, parameters: &[Type], result: Type) -> Signature {
        let param = |&ty: &Type| match ty {
            Type::F64 => AbiParam::new(types::F64),
            Type::Bool => AbiParam::new(types::I8),
            _ => AbiParam::new(types::I64),
        };
        Signature {
            params: parameters.iter().map(param).collect(),
            returns: [result].iter().filter(|&&ty| ty != Type::Void).map(param).collect(),
            call_conv: self.compiler.isa().default_call_conv(),
        }
    }

    pub fn signature_of(&self, callee: Callee) -> Signature {
        let (parameters, result) = self.types_of(callee);
        self.signature(&parameters, result)
    }

    pub fn address_of(&self, cell: Cell) -> usize {
        match cell {
            Cell::Scalar(index) => self.cells[0] + index * size_of::<u64>(),
            Cell::Root(index) => self.cells[1] + index * size_of::<u64>(),
        }
    }

    /// Lowers a function when it is first needed. The caller's stack fits a walk of the tree.
    pub fn body(&self, callee: Callee) -> &Result<Body, String> {
        self.bodies[self.index_of(callee)].get_or_init(|| lower(self, callee).map_err(|error| error.to_string()))
    }

    pub fn compile(
        &self,
        context: &mut Context,
        callee: Callee,
        watch: &mut dyn FnMut(Stage, &Body),
    ) -> Result<Output, Error> {
        let failed = |why: &dyn std::fmt::Display| Error::Machine(format!("in `{}`: {why}", self.name_of(callee)));
        let body = self.body(callee).as_ref().map_err(|why| failed(why))?.clone();
        let inlinable = |symbol: &UserExternalName| self.body(self.callee_of(symbol)?).as_ref().ok();
        let compiled = self.compiler.compile_watched(context, body, &inlinable, watch).map_err(|error| match error
            .position()
        {
            Some(position) => failed(&format!("{}: {error}", self.program.source.locate(crate::Pos(position.bits())))),
            None => failed(&error),
        })?;
        Ok(Output { callee, code: MachineCode::new(context, self.id_of(callee)), compiled })
    }
}
