//! The steps that make, move and compare references.

use tollgate_backends::ir::codegen::ir::{InstBuilder, Value, types};
use tollgate_backends::ir::{Allocation, Contents, Decorators, Field, Kind, Place, RefKind};

use super::places::{classed, field};
use super::{Emit, F};
use crate::front_end::{NAN_BOXING, NEXT, PLAIN, WORD};
use crate::sequences::program::{Answer, DATA, ELEMENTS, Guard, LENGTH, Number, OWNER, SIZE, Step, WEAK};

fn clone(f: F<'_, '_, '_>, source: Value, contents: Contents<'_>) -> Value {
    let size = f.int(SIZE.into());
    f.kit.clone(&mut f.builder, source, Allocation { size, header: size }, contents)
}

/// Whether `place` held `expected`.
fn exchange(f: F<'_, '_, '_>, place: Place, [expected, new]: [Value; 2], how: Decorators, answer: Answer) -> Value {
    if let Answer::OldValue = answer {
        let old = f.kit.atomic_cmpxchg_val_at(&mut f.builder, place, Kind::Ref, expected, new, how);
        return f.kit.ref_eq(&mut f.builder, RefKind::Ref, old, expected);
    }
    let stored = f.builder.declare_var(types::I8);
    let attempt = |f: F<'_, '_, '_>| {
        let flag = f.kit.atomic_cmpxchg_bool_at(&mut f.builder, place, Kind::Ref, expected, new, how);
        f.builder.def_var(stored, flag);
        f.builder.ins().bxor_imm_u(flag, 1)
    };
    let has_failed = attempt(f);
    // Our sets fail for no reason only on a stale slot, which they then heal.
    if how.weak_exchange {
        f.when(has_failed, |f| _ = attempt(f));
    }
    f.builder.use_var(stored)
}

impl Emit {
    fn all_fields(&self) -> Vec<Field> {
        let links = [(OWNER, PLAIN.immutable()), (NEXT, PLAIN), (WEAK, PLAIN.weak())].into_iter();
        let elements = (0..LENGTH as i32).map(|index| (ELEMENTS + index * self.ref_bytes, PLAIN));
        let links = links.chain(elements).map(|(offset, decorators)| Field { offset, kind: Kind::Ref, decorators });
        let others = (DATA..WEAK).step_by(8).map(|offset| (offset, Kind::I64)).chain([(WORD, Kind::MaybeRef)]);
        links.chain(others.map(|(offset, kind)| Field { offset, kind, decorators: PLAIN })).collect()
    }

    pub(super) fn reference_step(&self, f: F<'_, '_, '_>, step: &Step) {
        let objects = self.objects.map(|object| f.builder.use_var(object));
        let nullable =
            |f: F<'_, '_, '_>, object: Option<usize>| object.map_or_else(|| f.int(0), |index| objects[index]);
        let (variable, value) = match *step {
            Step::New(to) => (self.objects[to], f.allocate(SIZE.into())),
            Step::Construct { to, with, polls, how } => {
                let object = f.allocate(SIZE.into());
                self.stamp(f, object);
                if polls {
                    f.poll();
                }
                f.store(Place::field(object, OWNER), Kind::Ref, objects[with], how.immutable());
                f.store(Place::field(object, NEXT), Kind::Ref, objects[with], how);
                (self.objects[to], object)
            }
            Step::Clone(to, from) => (self.objects[to], clone(f, objects[from], Contents::Fields(&self.all_fields()))),
            Step::CloneElements(to, from) => {
                let count = f.int(LENGTH as i64);
                let contents = Contents::Elements { first: ELEMENTS, count, kind: Kind::Ref, decorators: PLAIN };
                (self.objects[to], clone(f, objects[from], contents))
            }
            Step::Link(link, value, how) => {
                let ((place, how), value) = (self.link(f, link, how), nullable(f, value));
                return f.store(place, Kind::Ref, value, how);
            }
            Step::Follow(to, link, how, guard) => {
                let (place, how) = self.link(f, link, how);
                let mut target = f.load(place, Kind::Ref, how);
                if let Guard::Needless = guard {
                    return f.builder.def_var(self.objects[to], target);
                }
                let Guard::Select = guard else {
                    return f.when(target, |f| {
                        if let Guard::Reread = guard {
                            f.poll();
                            target = f.load(place, Kind::Ref, how.control_dependent().not_null());
                        }
                        f.builder.def_var(self.objects[to], target);
                    });
                };
                (self.objects[to], f.builder.ins().select(target, target, objects[to]))
            }
            Step::Peek(link, other, how) => {
                let (place, how) = self.link(f, link, how);
                let target = f.load(place, Kind::Ref, how);
                let is_same = f.kit.ref_eq(&mut f.builder, RefKind::Ref, target, objects[other]);
                return self.absorb(f, 0, is_same);
            }
            Step::Swap(link, with) => {
                let (place, how) = self.link(f, link, PLAIN);
                let old = f.kit.atomic_xchg_at(&mut f.builder, place, Kind::Ref, objects[with], how);
                (self.objects[with], f.builder.ins().select(old, old, objects[with]))
            }
            Step::LinkIfSame(link, expected, new, how, answer) => {
                let ((place, how), expected) = (self.link(f, link, how), nullable(f, expected));
                let is_same = exchange(f, place, [expected, objects[new]], how, answer);
                return self.absorb(f, 0, is_same);
            }
            Step::CopyLinks([from, to], [source, start], count, route) => {
                let [from, to] =
                    [(from, source), (to, start)].map(|(object, at)| self.links(f, object, Number(at, None), route));
                let count = self.number(f, count);
                return f.kit.array_copy(&mut f.builder, from, to, count, Kind::Ref, PLAIN);
            }
            Step::FillLinks(object, value, start, count, route) => {
                let to = self.links(f, object, Number(start, None), route);
                let (count, value) = (self.number(f, count), nullable(f, value));
                return f.kit.array_fill(&mut f.builder, to, count, Kind::Ref, value, PLAIN);
            }
            Step::Select(to, test, [odd, even]) => {
                let test = self.is_odd(f, test);
                (self.objects[to], f.builder.ins().select(test, objects[odd], objects[even]))
            }
            Step::Move(to, from) => (self.objects[to], objects[from]),
            Step::Same(to, [left, right]) => {
                let is_same = f.kit.ref_eq(&mut f.builder, RefKind::Ref, objects[left], objects[right]);
                return self.absorb(f, to, is_same);
            }
            Step::Point(object, index) => {
                let number = self.slot_number(f, index, Kind::I64);
                let at = f.builder.ins().ishl_imm_u(number, 3);
                let pointer = f.builder.ins().iadd(at, objects[object]);
                (self.pointer, f.builder.ins().iadd_imm_s(pointer, i64::from(DATA)))
            }
            Step::PointIfOdd(object, test) => {
                let (test, old) = (self.is_odd(f, test), f.builder.use_var(self.pointer));
                let new = f.builder.ins().iadd_imm_s(objects[object], i64::from(DATA + 8));
                (self.pointer, f.builder.ins().select(test, new, old))
            }
            Step::PointAtLink(object) => {
                (self.link_pointer, f.builder.ins().iadd_imm_s(objects[object], i64::from(NEXT)))
            }
            Step::Box(object, index) => {
                let (test, integer) = (self.is_odd(f, index), self.integer(f, index));
                let boxed = f.kit.box_ref(&mut f.builder, objects[object], NAN_BOXING.pattern);
                let integer = f.builder.ins().ushr_imm_u(integer, 16);
                (self.word, f.builder.ins().select(test, boxed, integer))
            }
            Step::Unbox(to) => {
                let word = f.builder.use_var(self.word);
                let is_ref = f.kit.is_ref(&mut f.builder, word);
                f.when(is_ref, |f| {
                    let object = f.kit.unbox_ref(&mut f.builder, word);
                    f.builder.def_var(self.objects[to], object);
                });
                let is_integer = f.builder.ins().bxor_imm_u(is_ref, 1);
                return f.when(is_integer, |f| self.absorb(f, to, word));
            }
            Step::StoreWord(holder, route, how) => {
                let (place, word) = (field(f, objects[holder], WORD, route), f.builder.use_var(self.word));
                return f.store(place, Kind::MaybeRef, word, classed(how, WORD));
            }
            Step::LoadWord(holder, route, how) => {
                let place = field(f, objects[holder], WORD, route);
                (self.word, f.load(place, Kind::MaybeRef, classed(how, WORD)))
            }
            Step::SwapWord(holder, route) => {
                let (place, word) = (field(f, objects[holder], WORD, route), f.builder.use_var(self.word));
                (self.word, f.kit.atomic_xchg_at(&mut f.builder, place, Kind::MaybeRef, word, PLAIN))
            }
            Step::KeepAlive(object) => return f.kit.keep_alive(&mut f.builder, objects[object]),
            _ => unreachable!("`step` has the others"),
        };
        f.builder.def_var(variable, value);
    }
}
