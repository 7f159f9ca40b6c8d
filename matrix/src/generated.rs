//! Each case as machine code.

use std::fmt::Debug;

use tollgate_backends::cranelift_jit::JITModule;
use tollgate_backends::cranelift_module::{FuncId, Module};
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use tollgate_backends::ir::{
    Allocation, Compiled, Compiler, Contents, ContextSource, Environment, Error, Field, Kind, Location, Place,
};
use tollgate_backends::{Entry, Linker, MachineCode, ModuleLinker, Target, jit_entry, jit_module};

use crate::case::{Case, Operation};
use crate::front_end::{FrontEnd, fast_environment};
use crate::heap::{CLONE_BYTES, Heap, first_slot};
use crate::subject::{Subject, Width};

/// The environment that the cases are compiled for. Its allocations and polls must stay on their fast paths.
pub fn environment<S: Subject>(heap: &Heap, linker: &mut dyn Linker) -> Environment {
    let mut environment = fast_environment(S::barriers(heap, linker), linker);
    environment.refs = heap.width.encoding().format(linker);
    environment
}

/// The holder, then the index, the count, the source's index, the expected value and the new one.
pub fn parameters(case: &Case) -> [Kind; 6] {
    let holder = if case.location == Location::Root { Kind::I64 } else { Kind::Ref };
    let value = if case.is_reference() { case.kind } else { Kind::I64 };
    [holder, Kind::I64, Kind::I64, Kind::I64, value, value]
}

fn from_word(f: &mut FrontEnd<'_, '_>, kind: Kind, word: Value) -> Value {
    let ty = kind.value_type();
    let bits = if ty.bits() < 64 { f.builder.ins().ireduce(ty.as_int(), word) } else { word };
    if ty.is_float() { f.builder.ins().bitcast(ty, MemFlagsData::new(), bits) } else { bits }
}

fn to_word(f: &mut FrontEnd<'_, '_>, value: Value) -> Value {
    let ty = f.builder.func.dfg.value_type(value);
    let bits = if ty.is_float() { f.builder.ins().bitcast(ty.as_int(), MemFlagsData::new(), value) } else { value };
    if ty.bits() < 64 { f.builder.ins().uextend(types::I64, bits) } else { bits }
}

/// Outside an array, the slot is always the second.
pub fn build(f: &mut FrontEnd<'_, '_>, width: Width, case: &Case, parameters: [Value; 6]) -> Value {
    let (&Case { operation, kind, location, how }, [holder, index, count, from, expected, new]) = (case, parameters);
    let [expected, new] = [expected, new].map(|word| from_word(f, kind, word));
    let (zero, size) = (f.int(0), f.int(CLONE_BYTES as i64));
    let first = first_slot(case) as i32;
    let offset = first + width.slot_bytes(case) as i32;
    let place = match location {
        Location::Field => Place::field(holder, offset),
        Location::Element => Place::element(holder, first, index),
        Location::Root => Place::root(holder, offset),
    };
    let FrontEnd { builder, kit } = f;
    let result = match operation {
        Operation::Load => kit.load_at(builder, place, kind, how),
        Operation::CmpxchgVal => kit.atomic_cmpxchg_val_at(builder, place, kind, expected, new, how),
        Operation::CmpxchgBool => kit.atomic_cmpxchg_bool_at(builder, place, kind, expected, new, how),
        Operation::Xchg => kit.atomic_xchg_at(builder, place, kind, new, how),
        Operation::Add => kit.atomic_add_at(builder, place, kind, new, how),
        Operation::Store | Operation::StoreNull => {
            kit.store_at(builder, place, kind, if operation == Operation::Store { new } else { zero }, how);
            zero
        }
        Operation::Copy => {
            kit.array_copy(builder, Place::element(holder, first, from), place, count, kind, how);
            zero
        }
        Operation::Fill => {
            kit.array_fill(builder, place, count, kind, new, how);
            zero
        }
        Operation::Clone => {
            let contents = match location {
                Location::Element => Contents::Elements { first, count, kind, decorators: how },
                _ => Contents::Fields(&[Field { offset, kind, decorators: how }]),
            };
            kit.clone(builder, holder, Allocation { size, header: size }, contents)
        }
    };
    to_word(f, result)
}

/// Functions of one signature, compiled for one set and one heap.
pub struct Program<T> {
    module: JITModule,
    entry: Entry,
    pub functions: Vec<(T, FuncId)>,
}

impl<T: Debug> Program<T> {
    pub fn new(
        environment: impl FnOnce(&mut dyn Linker) -> Environment,
        all: impl IntoIterator<Item = T>,
        compile: impl Fn(&Compiler, &T) -> Result<(Context, Compiled), Error>,
    ) -> Self {
        let mut module = jit_module(Target::native_isa(true).unwrap()).unwrap();
        let environment = environment(&mut ModuleLinker::new(&mut module, ContextSource::PinnedRegister));
        let compiler = Compiler::new(module.isa(), environment).unwrap();
        let define = |what: T| {
            let (context, _) = compile(&compiler, &what).unwrap_or_else(|error| panic!("{what:?}: {error}"));
            let id = module.declare_anonymous_function(&context.func.signature).unwrap();
            MachineCode::new(&context, id).define(&mut module).unwrap();
            (what, id)
        };
        let functions: Vec<_> = all.into_iter().map(define).collect();
        let signature = module.declarations().get_function_decl(functions[0].1).signature.clone();
        let entry = ModuleLinker::new(&mut module, ContextSource::PinnedRegister).entry(&signature).unwrap();
        module.finalize_definitions().unwrap();
        Self { entry: jit_entry(&module, entry), module, functions }
    }

    pub fn run<const N: usize>(&self, heap: &Heap, function: FuncId, mut words: [u64; N]) -> u64 {
        // SAFETY: the entry trampoline was made for the signature that all have, and the slots are in the heap.
        unsafe { heap.context.enter(self.entry, self.module.get_finalized_function(function), &mut words) };
        words[0]
    }
}
