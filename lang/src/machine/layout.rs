//! Where a program's fields, elements, globals and literals are.

use std::sync::atomic::AtomicI64;

use cranelift_entity::{EntityRef, PrimaryMap};
use tollgate_runtime::{
    ArrayType, Decorators, Field, FieldKind, Globals, Heap, Mutator, OutOfMemory, StructType, TypeError,
};

use crate::tree::{ArrayId, FieldId, GlobalId, LiteralId, Mode, Program, StructId, Type};

/// A 64-bit cell outside the heap, at a fixed address.
#[derive(Clone, Copy, Debug)]
pub enum Cell {
    /// An index into [`Layout::scalars`]. It holds an `i64`, the bits of an `f64`, or a `bool` as 0 or 1.
    Scalar(usize),
    /// An index into [`Layout::roots`]. It holds an uncompressed reference.
    Root(usize),
}

/// A program's types and cells in one heap. In an object, a `bool` is a byte, and is true unless that is 0.
#[derive(Debug)]
#[non_exhaustive]
pub struct Layout {
    /// The heap type of each struct.
    pub structs: PrimaryMap<StructId, StructType>,
    /// Where each field is.
    pub fields: PrimaryMap<FieldId, Field>,
    /// The heap type of each array.
    pub arrays: PrimaryMap<ArrayId, ArrayType>,
    /// The cell of each global.
    pub globals: PrimaryMap<GlobalId, Cell>,
    /// The [`pending`](Self::pending) cells, and then the globals that are not references.
    pub scalars: Box<[AtomicI64]>,
    /// The literals, and then the globals that are references.
    pub roots: Globals,
}

impl Layout {
    pub(super) fn new(program: &Program, heap: &Heap) -> Result<Self, TypeError> {
        let (mut structs, mut fields) = (PrimaryMap::new(), PrimaryMap::new());
        for declared in program.structs.values() {
            let kinds = declared.fields.iter().map(|&id| kind(program.fields[id].ty, program.fields[id].mode));
            let laid_out = heap.define_struct(&kinds.collect::<Vec<_>>())?;
            for (&id, &field) in declared.fields.iter().zip(laid_out.fields()) {
                assert_eq!(fields.push(field), id, "fields are numbered struct by struct");
            }
            structs.push(laid_out);
        }
        let arrays = program.arrays.values().map(|&element| heap.define_array(kind(element, Mode::Plain)));
        let arrays = arrays.collect::<Result<_, _>>()?;

        let mut scalars: Vec<_> = program.globals.keys().map(|_| AtomicI64::new(0)).collect();
        let (mut roots, mut globals) = (program.literals.len(), PrimaryMap::new());
        for global in program.globals.values() {
            if global.ty.is_reference() {
                globals.push(Cell::Root(roots));
                roots += 1;
            } else {
                globals.push(Cell::Scalar(scalars.len()));
                scalars.push(AtomicI64::new(0));
            }
        }
        Ok(Self { structs, fields, arrays, globals, scalars: scalars.into(), roots: heap.new_globals(roots) })
    }

    /// The cell of a literal. It is filled before any of the program runs, and only the collector changes it.
    pub fn literal(&self, literal: LiteralId) -> Cell {
        Cell::Root(literal.index())
    }

    /// The index of the scalar that is not zero while an archived global waits for its root. Read it with acquire, and
    /// then call `Machine::load_global`.
    pub fn pending(&self, global: GlobalId) -> usize {
        global.index()
    }

    pub(super) fn intern_literals(&self, program: &Program, mutator: &mut Mutator) -> Result<(), OutOfMemory> {
        for (literal, text) in program.literals.iter() {
            mutator.new_string(text.as_bytes())?.intern().root();
            self.roots.place(mutator, literal.index()).store_ref(mutator.pop(), Decorators::PLAIN);
        }
        Ok(())
    }
}

fn kind(ty: Type, mode: Mode) -> FieldKind {
    match ty {
        Type::I64 | Type::F64 => FieldKind::I64,
        Type::I32 => FieldKind::I32,
        Type::U8 | Type::Bool => FieldKind::U8,
        _ if mode == Mode::Weak => FieldKind::WeakRef,
        _ => FieldKind::Ref,
    }
}
