//! Globals, fields and elements: finding and checking them, and what each access to one means.

use cranelift_entity::EntityRef;
use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{InstBuilder, Value, types};
use tollgate_backends::ir::{self, AliasClass, Decorators, Kind};
use tollgate_runtime::ArrayType;

use super::Lowering;
use crate::jit::host::Host;
use crate::machine::{Cell, TrapKind};
use crate::tree::{ArrayId, Expr, FieldId, GlobalId, LiteralId, Mode, Place, PlaceKind, Type};

pub(super) const ELEMENTS: i32 = ArrayType::ELEMENTS_OFFSET as i32;

/// The language is statically typed, so only accesses to one of these can overlap.
#[derive(Clone, Copy)]
pub(super) enum Class {
    Field(FieldId),
    Elements(ArrayId),
    Global(GlobalId),
    /// Lengths, literals, settled globals and the insides of strings.
    Immutable,
}

impl Class {
    pub fn decorators(self, mode: Mode) -> Decorators {
        let in_class = |index: usize, sort: usize| Decorators::PLAIN.in_class(AliasClass((index * 4 + sort) as u32));
        let plain = match self {
            Self::Immutable => in_class(0, 0).immutable(),
            Self::Field(id) => in_class(id.index(), 1),
            Self::Elements(id) => in_class(id.index(), 2),
            Self::Global(id) => in_class(id.index(), 3),
        };
        match mode {
            Mode::Plain => plain,
            Mode::Volatile => plain.seq_cst(),
            Mode::Weak => plain.weak(),
        }
    }
}

pub(super) fn immutable() -> Decorators {
    Class::Immutable.decorators(Mode::Plain)
}

pub(super) fn kind_of(ty: Type) -> Kind {
    match ty {
        Type::U8 | Type::Bool => Kind::I8,
        Type::I32 => Kind::I32,
        Type::F64 => Kind::F64,
        _ if ty.is_reference() => Kind::Ref,
        _ => Kind::I64,
    }
}

pub(super) fn array_of(array: &Expr) -> ArrayId {
    let Type::Array(id) = array.ty else { unreachable!("the checker has shown that it is an array") };
    id
}

/// A place that has passed its checks.
pub(super) struct Found {
    pub place: ir::Place,
    pub ty: Type,
    pub decorators: Decorators,
}

impl Lowering<'_, '_> {
    /// Evaluates the operands of `place` and then `others`, and only then checks the place.
    pub(super) fn checked_place<const N: usize>(&mut self, place: &Place, others: [&Expr; N]) -> (Found, [Value; N]) {
        let finish = |this: &mut Self| {
            let values = others.map(|other| this.value(other));
            this.at(place.pos);
            values
        };
        let (found, class, values) = match &place.kind {
            PlaceKind::Global(id) | PlaceKind::Loading(id) => {
                let values = finish(self);
                if matches!(place.kind, PlaceKind::Loading(_)) {
                    self.await_root(*id);
                }
                let class = if self.unit.program.globals[*id].settled { Class::Immutable } else { Class::Global(*id) };
                (self.cell(self.unit.layout.globals[*id]), class, values)
            }
            PlaceKind::Field(object, id) => {
                let (object, values) = (self.value(object), finish(self));
                self.check(object, TrapKind::NullReference);
                (self.field(object, *id), Class::Field(*id), values)
            }
            PlaceKind::Element(array, index) => {
                let (object, index, values) = (self.value(array), self.value(index), finish(self));
                self.check(object, TrapKind::NullReference);
                (self.checked_element(object, index), Class::Elements(array_of(array)), values)
            }
        };
        (Found { place: found, ty: place.ty, decorators: class.decorators(place.mode) }, values)
    }

    fn await_root(&mut self, global: GlobalId) {
        let cell = self.cell(Cell::Scalar(self.unit.layout.pending(global)));
        let is_pending = self.kit.load_at(&mut self.builder, cell, Kind::I64, Decorators::PLAIN.acquire());
        let [load, ready] = std::array::from_fn(|_| self.builder.create_block());
        self.builder.set_cold_block(load);
        self.builder.ins().brif(is_pending, load, &[], ready, &[]);
        self.enter(load);
        let global = self.int(global.index() as i64);
        self.call_host(Host::LoadGlobal, &[global]);
        self.builder.ins().jump(ready, &[]);
        self.enter(ready);
    }

    fn cell(&mut self, cell: Cell) -> ir::Place {
        ir::Place::root(self.int(self.unit.address_of(cell) as i64), 0).within(8)
    }

    pub(super) fn field(&self, object: Value, id: FieldId) -> ir::Place {
        let size = self.unit.layout.structs[self.unit.program.fields[id].owner].size();
        ir::Place::field(object, self.unit.layout.fields[id].offset() as i32).within(size as u32)
    }

    /// `array` is not null.
    pub(super) fn checked_element(&mut self, array: Value, index: Value) -> ir::Place {
        let length = self.length(array);
        let is_within = self.builder.ins().icmp(IntCC::UnsignedLessThan, index, length);
        self.check(is_within, TrapKind::IndexOutOfBounds);
        ir::Place::element(array, ELEMENTS, index)
    }

    pub(super) fn length_place(array: Value) -> ir::Place {
        ir::Place::field(array, ArrayType::LENGTH_OFFSET as i32).within(ELEMENTS as u32)
    }

    /// `array` is not null.
    pub(super) fn length(&mut self, array: Value) -> Value {
        let length = self.kit.load_at(&mut self.builder, Self::length_place(array), Kind::I32, immutable());
        self.builder.ins().uextend(types::I64, length)
    }

    pub(super) fn literal(&mut self, literal: LiteralId) -> Value {
        let cell = self.cell(self.unit.layout.literal(literal));
        self.kit.load_at(&mut self.builder, cell, Kind::Ref, immutable().not_null())
    }

    pub(super) fn load(&mut self, found: &Found, how: Decorators) -> Value {
        let value = self.kit.load_at(&mut self.builder, found.place, kind_of(found.ty), how);
        match found.ty {
            Type::U8 => self.builder.ins().uextend(types::I64, value),
            Type::I32 => self.builder.ins().sextend(types::I64, value),
            _ => value,
        }
    }

    pub(super) fn store(&mut self, found: &Found, mut value: Value, how: Decorators) {
        let kind = kind_of(found.ty);
        if found.ty != found.ty.widened() {
            value = self.builder.ins().ireduce(kind.value_type(), value);
        }
        self.kit.store_at(&mut self.builder, found.place, kind, value, how);
    }
}
