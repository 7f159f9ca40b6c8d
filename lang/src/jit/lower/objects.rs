//! Making and copying structs, arrays and strings.

use tollgate_backends::ir::codegen::ir::condcodes::IntCC;
use tollgate_backends::ir::codegen::ir::{InstBuilder, Value, types};
use tollgate_backends::ir::{Allocation, Contents, Field, Kind, Place};
use tollgate_runtime::{ArrayType, StructType};

use super::Lowering;
use super::places::{Class, ELEMENTS, Found, array_of, immutable, kind_of};
use crate::machine::TrapKind;
use crate::tree::{ArrayId, Expr, FieldId, Mode, StructId, Type};

impl Lowering<'_, '_> {
    fn struct_allocation(&mut self, layout: &StructType) -> Allocation {
        Allocation { size: self.int(layout.size() as i64), header: self.int(layout.header() as i64) }
    }

    /// `length` is one that an array can have.
    fn array_allocation(&mut self, layout: ArrayType, length: Value) -> Allocation {
        let bytes = self.builder.ins().ishl_imm_u(length, i64::from(layout.element_bytes().ilog2()));
        let padded = self.builder.ins().iadd_imm_s(bytes, i64::from(ELEMENTS) + 7);
        let high_half = self.builder.ins().ishl_imm_u(length, 32);
        let header = self.builder.ins().bor_imm_u(high_half, layout.header(0) as i64);
        Allocation { size: self.builder.ins().band_imm_s(padded, -8), header }
    }

    pub(super) fn new_struct(&mut self, expression: &Expr, id: StructId, fields: &[(FieldId, Expr)]) -> Value {
        // The values come first, so that no safepoint lies between the allocation and their stores.
        let values: Vec<Value> = fields.iter().map(|(_, value)| self.value(value)).collect();
        self.at(expression.pos);
        let allocation = self.struct_allocation(&self.unit.layout.structs[id]);
        let object = self.kit.allocate(&mut self.builder, allocation);
        for (&(id, _), value) in fields.iter().zip(values) {
            let field = &self.unit.program.fields[id];
            // No other thread can see the object yet.
            let mode = if field.mode == Mode::Volatile { Mode::Plain } else { field.mode };
            let found =
                Found { place: self.field(object, id), ty: field.ty, decorators: Class::Field(id).decorators(mode) };
            self.store(&found, value, found.decorators.uninitialised());
        }
        object
    }

    pub(super) fn new_array(&mut self, id: ArrayId, length: Value) -> Value {
        let is_natural = self.builder.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, length, 0);
        self.check(is_natural, TrapKind::NegativeArrayLength);
        self.allocate_array(self.unit.layout.arrays[id], length)
    }

    fn allocate_array(&mut self, layout: ArrayType, length: Value) -> Value {
        let fits = self.builder.ins().icmp_imm_u(IntCC::UnsignedLessThanOrEqual, length, ArrayType::MAX_LENGTH as i64);
        self.check(fits, TrapKind::OutOfMemory);
        let allocation = self.array_allocation(layout, length);
        let array = self.kit.allocate(&mut self.builder, allocation);
        // The header has the length already. Storing it again tells the optimiser.
        let narrow = self.builder.ins().ireduce(types::I32, length);
        self.kit.store_at(&mut self.builder, Self::length_place(array), Kind::I32, narrow, immutable());
        array
    }

    pub(super) fn clone(&mut self, ty: Type, source: Value) -> Value {
        self.check(source, TrapKind::NullReference);
        let (program, layout) = (self.unit.program, self.unit.layout);
        match ty {
            Type::Array(id) => {
                let count = self.length(source);
                let allocation = self.array_allocation(layout.arrays[id], count);
                let (kind, decorators) = (kind_of(program.arrays[id]), Class::Elements(id).decorators(Mode::Plain));
                self.kit.clone(
                    &mut self.builder,
                    source,
                    allocation,
                    Contents::Elements { first: ELEMENTS, count, kind, decorators },
                )
            }
            Type::Struct(id) => {
                let describe = |&id: &FieldId| Field {
                    offset: layout.fields[id].offset() as i32,
                    kind: kind_of(program.fields[id].ty),
                    decorators: Class::Field(id).decorators(program.fields[id].mode),
                };
                let fields: Vec<Field> = program.structs[id].fields.iter().map(describe).collect();
                let allocation = self.struct_allocation(&layout.structs[id]);
                self.kit.clone(&mut self.builder, source, allocation, Contents::Fields(&fields))
            }
            _ => unreachable!("the checker lets only structs and arrays be cloned"),
        }
    }

    pub(super) fn copy(&mut self, expression: &Expr, operands: &[Expr; 5]) {
        let [source, from, destination, to, count] = self.operands(expression, operands.each_ref());
        self.check(source, TrapKind::NullReference);
        self.check(destination, TrapKind::NullReference);
        // With no sign bit among the three, the sums below cannot wrap as unsigned numbers.
        let starts = self.builder.ins().bor(from, to);
        let all = self.builder.ins().bor(starts, count);
        let are_natural = self.builder.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, all, 0);
        self.check(are_natural, TrapKind::IndexOutOfBounds);
        let [from, to] = [(source, from), (destination, to)].map(|(array, start)| {
            let (end, length) = (self.builder.ins().iadd(start, count), self.length(array));
            let is_within = self.builder.ins().icmp(IntCC::UnsignedLessThanOrEqual, end, length);
            self.check(is_within, TrapKind::IndexOutOfBounds);
            Place::element(array, ELEMENTS, start)
        });
        let id = array_of(&operands[0]);
        let (kind, how) = (kind_of(self.unit.program.arrays[id]), Class::Elements(id).decorators(Mode::Plain));
        self.kit.array_copy(&mut self.builder, from, to, count, kind, how);
    }

    fn bytes_place(&self, string: Value) -> Place {
        let layout = &self.unit.strings.string;
        Place::field(string, layout.field(0).offset() as i32).within(layout.size() as u32)
    }

    /// The byte array of a string, which is checked first.
    pub(super) fn bytes_of(&mut self, string: Value) -> Value {
        self.check(string, TrapKind::NullReference);
        let place = self.bytes_place(string);
        self.kit.load_at(&mut self.builder, place, Kind::Ref, immutable().not_null())
    }

    /// The body of `concat`. It has no position of its own, so a trap in it is reported at its call.
    pub(super) fn concat_function(&mut self, first: Value, second: Value) {
        let parts = [first, second].map(|string| self.bytes_of(string));
        let lengths = parts.map(|part| self.length(part));
        let (length, zero) = (self.builder.ins().iadd(lengths[0], lengths[1]), self.int(0));
        let bytes = self.allocate_array(self.unit.strings.bytes, length);
        for ((part, count), start) in parts.into_iter().zip(lengths).zip([zero, lengths[0]]) {
            let (from, to) = (Place::element(part, ELEMENTS, zero), Place::element(bytes, ELEMENTS, start));
            self.kit.array_copy(&mut self.builder, from, to, count, Kind::I8, immutable().uninitialised());
        }
        let allocation = self.struct_allocation(&self.unit.strings.string);
        let string = self.kit.allocate(&mut self.builder, allocation);
        let place = self.bytes_place(string);
        self.kit.store_at(&mut self.builder, place, Kind::Ref, bytes, immutable().not_null().uninitialised());
        self.kit.publish(&mut self.builder);
        self.builder.ins().return_(&[string]);
    }
}
