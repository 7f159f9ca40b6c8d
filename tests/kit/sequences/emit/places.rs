//! The addresses of slots, by every route.

use tollgate_backends::ir::codegen::ir::{InstBuilder, Value, types};
use tollgate_backends::ir::{AliasClass, Decorators, Kind, Place};

use super::{Emit, F};
use crate::front_end::NEXT;
use crate::sequences::program::{
    DATA, DATA_BYTES, Data, ELEMENTS, Link, Number, OWNER, Route, SIZE, WEAK, bytes, field_offset, offset,
};

/// If `how` has a class, it becomes that of the slots that start at `first`.
pub(super) fn classed(mut how: Decorators, first: i32) -> Decorators {
    how.class = how.class.map(|_| AliasClass(first as u32));
    how
}

fn through_parameter(f: F<'_, '_, '_>, pointer: Value) -> Value {
    let block = f.builder.create_block();
    let parameter = f.builder.append_block_param(block, types::I64);
    f.builder.ins().jump(block, &[pointer.into()]);
    f.builder.switch_to_block(block);
    parameter
}

pub(super) fn field(f: F<'_, '_, '_>, holder: Value, at: i32, route: Route) -> Place {
    let mut moved = |by: i64| f.builder.ins().iadd_imm_s(holder, by);
    match route {
        Route::Direct { has_size } => Place::field(holder, at).within(if has_size { SIZE as u32 } else { 0 }),
        Route::Far(far) => Place::field(moved(i64::from(at) - i64::from(far)), far),
        Route::Biased(bias) => Place::field_at(moved(bias.wrapping_neg()), f.int(bias.wrapping_add(at.into()))),
        Route::Folded => Place::field(moved(at.into()), 0),
        Route::Parameter => {
            let pointer = moved(at.into());
            Place::field(through_parameter(f, pointer), 0)
        }
    }
}

/// Element number `index` of those of `size` bytes that start at `first`.
fn element(f: F<'_, '_, '_>, array: Value, (first, size): (i32, i32), index: Value, route: Route) -> Place {
    match route {
        Route::Direct { .. } => Place::element(array, first, index),
        Route::Far(far) => {
            Place::element(f.builder.ins().iadd_imm_s(array, i64::from(first) - i64::from(far)), far, index)
        }
        Route::Biased(bias) => {
            let excess = f.int(bias.wrapping_mul(size.into()));
            Place::element(f.builder.ins().isub(array, excess), first, f.builder.ins().iadd_imm_s(index, bias))
        }
        Route::Folded | Route::Parameter => {
            let distance = f.builder.ins().imul_imm_s(index, i64::from(size));
            let pointer = f.builder.ins().iadd(array, distance);
            let pointer = if matches!(route, Route::Parameter) { through_parameter(f, pointer) } else { pointer };
            Place::element(pointer, first, f.int(0))
        }
    }
}

impl Emit {
    pub(super) fn number(&self, f: F<'_, '_, '_>, Number(constant, bit): Number) -> Value {
        let Some(integer) = bit else { return f.int(constant.into()) };
        let bit = self.is_odd(f, integer);
        f.builder.ins().iadd_imm_s(bit, i64::from(constant))
    }

    pub(super) fn slot_number(&self, f: F<'_, '_, '_>, index: usize, kind: Kind) -> Value {
        let integer = self.integer(f, index);
        f.builder.ins().band_imm_u(integer, i64::from(DATA_BYTES / bytes(kind) - 1))
    }

    pub(super) fn words(&self, f: F<'_, '_, '_>, object: usize, start: u8) -> Place {
        Place::element(self.object(f, object), DATA, f.int(start.into()))
    }

    pub(super) fn links(&self, f: F<'_, '_, '_>, object: usize, start: Number, route: Route) -> Place {
        let (array, index) = (self.object(f, object), self.number(f, start));
        element(f, array, (ELEMENTS, self.ref_bytes), index, route)
    }

    pub(super) fn place(&self, f: F<'_, '_, '_>, data: Data, kind: Kind, mut how: Decorators) -> (Place, Decorators) {
        let place = match data {
            Data::Field { object, slot, route } => {
                let (holder, at, half) = (self.object(f, object), field_offset(slot, kind, how), DATA_BYTES / 2);
                return (field(f, holder, DATA + at, route), classed(how, DATA + at / half * half));
            }
            Data::Element { object, index, route } => {
                let (array, index) = (self.object(f, object), self.slot_number(f, index, kind));
                element(f, array, (DATA, bytes(kind)), index, route)
            }
            Data::Pointer => Place::field(f.builder.use_var(self.pointer), 0),
            Data::Root { slot } => match DATA + offset(slot.into(), kind) {
                at if slot % 2 == 0 => Place::root(self.roots, at).within(SIZE as u32),
                at => Place::root(f.builder.ins().iadd_imm_s(self.roots, i64::from(at)), 0),
            },
        };
        // It may be in either half.
        how.class = None;
        (place, how)
    }

    pub(super) fn link(&self, f: F<'_, '_, '_>, link: Link, how: Decorators) -> (Place, Decorators) {
        let mut in_object = |object, at, route| {
            let holder = self.object(f, object);
            (field(f, holder, at, route), at)
        };
        let (place, first) = match link {
            Link::Next(object, route) => in_object(object, NEXT, route),
            Link::Weak(object, route) => in_object(object, WEAK, route),
            Link::Owner(object, route) => in_object(object, OWNER, route),
            Link::Element(object, index, route) => (self.links(f, object, index, route), ELEMENTS),
            Link::Current(object) => {
                let (index, bias) = self.turn.get();
                let first = ELEMENTS - bias.wrapping_mul(self.ref_bytes.into()) as i32;
                (Place::element(self.object(f, object), first, index), ELEMENTS)
            }
            Link::Pointer => (Place::field(f.builder.use_var(self.link_pointer), 0), NEXT),
            Link::Root => (Place::root(self.roots, NEXT).within(SIZE as u32), NEXT),
            Link::WeakRoot => (Place::root(self.roots, WEAK), WEAK),
        };
        (place, classed(how, first))
    }
}
