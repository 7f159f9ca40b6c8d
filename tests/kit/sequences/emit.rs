//! A generated program as kit calls.

use tollgate_backends::ir::codegen::ir::{FuncRef, InstBuilder, MemFlagsData, UserExternalName, Value, types};
use tollgate_backends::ir::frontend::Variable;
use tollgate_backends::ir::{AliasClass, Allocation, Contents, Decorators, Field, Kind, Place, RefKind};

use super::program::{Block, DATA_BYTES, Data, FUEL, MIX, SIZE, Step, VARIABLES, bytes, offset};
use crate::front_end::{FrontEnd, NAN_BOXING, NEXT, OBJECT_BYTES, PLAIN, WORD};

type F<'f, 'a, 'k> = &'f mut FrontEnd<'a, 'k>;

struct Emit {
    integers: [Variable; VARIABLES],
    objects: [Variable; VARIABLES],
    pointer: Variable,
    word: Variable,
    roots: Value,
    collect: FuncRef,
}

fn variable(f: F<'_, '_, '_>, value: Value) -> Variable {
    let variable = f.builder.declare_var(types::I64);
    f.builder.def_var(variable, value);
    variable
}

fn mix(f: F<'_, '_, '_>, sum: Value, value: Value) -> Value {
    let product = f.builder.ins().imul_imm_s(sum, MIX);
    let mixed = f.builder.ins().bxor(product, value);
    f.builder.ins().rotl_imm_u(mixed, 7)
}

/// The low bits of an `i64`, as a value of `kind`.
fn narrow(f: F<'_, '_, '_>, value: Value, kind: Kind) -> Value {
    let ty = kind.value_type();
    let bits = if bytes(kind) < 8 { f.builder.ins().ireduce(ty.as_int(), value) } else { value };
    if ty.is_float() { f.builder.ins().bitcast(ty, MemFlagsData::new(), bits) } else { bits }
}

fn widen(f: F<'_, '_, '_>, value: Value) -> Value {
    let ty = f.builder.func.dfg.value_type(value);
    let bits = if ty.is_float() { f.builder.ins().bitcast(ty.as_int(), MemFlagsData::new(), value) } else { value };
    if ty.bytes() < 8 { f.builder.ins().uextend(types::I64, bits) } else { bits }
}

fn next_of(object: Value) -> Place {
    Place::field(object, NEXT).within(SIZE as u32)
}

pub fn emit(f: F<'_, '_, '_>, program: &[Block], collect: UserExternalName, seed: Value, roots: Value) -> Value {
    let inverse = f.builder.ins().bnot(seed);
    let integers = [(seed, 0), (seed, 9), (inverse, 17)].map(|(value, shift)| f.builder.ins().ushr_imm_u(value, shift));
    let objects = [(); VARIABLES].map(|()| f.allocate(SIZE.into()));
    let (pointer, zero, fuel) =
        (f.builder.ins().iadd_imm_s(objects[0], i64::from(OBJECT_BYTES)), f.int(0), f.int(FUEL));
    let [integers, objects] = [integers, objects].map(|values| values.map(|value| variable(f, value)));
    let [pointer, word, fuel] = [pointer, zero, fuel].map(|value| variable(f, value));
    let emit = Emit { integers, objects, pointer, word, roots, collect: f.import(collect, 0) };

    let (blocks, done) =
        (program.iter().map(|_| f.builder.create_block()).collect::<Vec<_>>(), f.builder.create_block());
    f.builder.ins().jump(blocks[0], &[]);
    for (block, &start) in program.iter().zip(&blocks) {
        f.builder.switch_to_block(start);
        block.steps.iter().for_each(|step| emit.step(f, step));
        let (left, onward) = (f.builder.use_var(fuel), f.builder.create_block());
        let left = f.builder.ins().iadd_imm_s(left, -1);
        f.builder.def_var(fuel, left);
        f.builder.ins().brif(left, onward, &[], done, &[]);
        f.builder.switch_to_block(onward);
        let ([odd, even], test) =
            (block.targets.map(|target| blocks[target % blocks.len()]), emit.is_odd(f, block.test));
        f.builder.ins().brif(test, odd, &[], even, &[]);
    }
    f.builder.switch_to_block(done);
    let mut parts = integers.map(|integer| f.builder.use_var(integer)).to_vec();
    for object in objects {
        let object = f.builder.use_var(object);
        let next = f.load(next_of(object), Kind::Ref, PLAIN);
        let next = f.builder.ins().select(next, next, object);
        for (holder, at) in [(object, 0), (object, 8), (object, 32), (next, 0)] {
            parts.push(f.load(Place::field(holder, OBJECT_BYTES + at), Kind::I64, PLAIN));
        }
    }
    parts.into_iter().fold(zero, |sum, part| mix(f, sum, part))
}

impl Emit {
    fn integer(&self, f: F<'_, '_, '_>, index: usize) -> Value {
        f.builder.use_var(self.integers[index])
    }

    fn object(&self, f: F<'_, '_, '_>, index: usize) -> Value {
        f.builder.use_var(self.objects[index])
    }

    fn is_odd(&self, f: F<'_, '_, '_>, index: usize) -> Value {
        let integer = self.integer(f, index);
        f.builder.ins().band_imm_u(integer, 1)
    }

    fn absorb(&self, f: F<'_, '_, '_>, index: usize, value: Value) {
        let (sum, value) = (self.integer(f, index), widen(f, value));
        let sum = mix(f, sum, value);
        f.builder.def_var(self.integers[index], sum);
    }

    fn slot_number(&self, f: F<'_, '_, '_>, index: usize, kind: Kind) -> Value {
        let integer = self.integer(f, index);
        f.builder.ins().band_imm_u(integer, i64::from(DATA_BYTES / bytes(kind) - 1))
    }

    fn words(&self, f: F<'_, '_, '_>, object: usize, start: u8) -> Place {
        Place::element(self.object(f, object), OBJECT_BYTES, f.int(start.into()))
    }

    fn place(&self, f: F<'_, '_, '_>, data: Data, kind: Kind, mut how: Decorators) -> (Place, Decorators) {
        let place = match data {
            Data::Field { object, slot, has_class, has_size } => {
                let at = offset(slot.into(), kind);
                if has_class && !how.mismatched {
                    how = how.in_class(AliasClass((2 * at / DATA_BYTES) as u32));
                }
                Place::field(self.object(f, object), OBJECT_BYTES + at).within(if has_size { SIZE as u32 } else { 0 })
            }
            Data::Element { object, index } => {
                Place::element(self.object(f, object), OBJECT_BYTES, self.slot_number(f, index, kind))
            }
            Data::Far { object, slot, offset: far } => {
                let (object, at) = (self.object(f, object), OBJECT_BYTES + offset(slot.into(), kind));
                Place::field(f.builder.ins().iadd_imm_s(object, i64::from(at) - i64::from(far)), far)
            }
            Data::Pointer => Place::field(f.builder.use_var(self.pointer), 0),
            Data::Root { slot } => match offset(slot.into(), kind) {
                at if slot % 2 == 0 => Place::root(self.roots, at).within(DATA_BYTES as u32),
                at => Place::root(f.builder.ins().iadd_imm_s(self.roots, i64::from(at)), 0),
            },
        };
        (place, how)
    }

    fn set_unless_null(&self, f: F<'_, '_, '_>, index: usize, value: Value, branches: bool) {
        if branches {
            f.when(value, |f| f.builder.def_var(self.objects[index], value));
        } else {
            let old = self.object(f, index);
            let chosen = f.builder.ins().select(value, value, old);
            f.builder.def_var(self.objects[index], chosen);
        }
    }

    fn step(&self, f: F<'_, '_, '_>, step: &Step) {
        match *step {
            Step::Mix(to, from) => {
                let value = self.integer(f, from);
                self.absorb(f, to, value);
            }
            Step::Set(to, value) => {
                let value = f.int(value);
                f.builder.def_var(self.integers[to], value);
            }
            Step::Load(to, data, kind, how) => {
                let (place, how) = self.place(f, data, kind, how);
                let value = f.load(place, kind, how);
                self.absorb(f, to, value);
            }
            Step::Store(data, kind, from, how) => {
                let ((place, how), value) = (self.place(f, data, kind, how), self.integer(f, from));
                let value = narrow(f, value, kind);
                f.store(place, kind, value, how);
            }
            Step::StoreZero(data, kind) => {
                let ((place, how), zero) =
                    (self.place(f, data, kind, PLAIN), f.builder.ins().iconst(kind.value_type(), 0));
                f.store(place, kind, zero, how);
            }
            Step::AtomicAdd(with, data, kind) => {
                let ((place, how), addend) = (self.place(f, data, kind, PLAIN), self.integer(f, with));
                let addend = narrow(f, addend, kind);
                let old = f.kit.atomic_add_at(&mut f.builder, place, kind, addend, how);
                self.absorb(f, with, old);
            }
            Step::Cmpxchg(index, data, kind, new) => {
                let (place, how) = self.place(f, data, kind, PLAIN);
                let [expected, new] =
                    [index, new].map(|index| self.integer(f, index)).map(|value| narrow(f, value, kind));
                let old = f.kit.atomic_cmpxchg_val_at(&mut f.builder, place, kind, expected, new, how);
                let old = widen(f, old);
                f.builder.def_var(self.integers[index], old);
            }
            Step::Copy([from, to], [source, start], count) => {
                let (from, to, count) = (self.words(f, from, source), self.words(f, to, start), f.int(count.into()));
                f.kit.array_copy(&mut f.builder, from, to, count, Kind::I64, PLAIN);
            }
            Step::Fill(object, value, start, count) => {
                let (to, value, count) = (self.words(f, object, start), self.integer(f, value), f.int(count.into()));
                f.kit.array_fill(&mut f.builder, to, count, Kind::I64, value, PLAIN);
            }
            Step::Poll => f.poll(),
            Step::Call => drop(f.builder.ins().call(self.collect, &[])),
            Step::Repeat(turns, ref steps) => {
                let turns = match turns.map(|turns| self.integer(f, turns)) {
                    Some(integer) => f.builder.ins().band_imm_u(integer, 3),
                    None => f.int(3),
                };
                f.repeat(turns, [], |f, _, []| {
                    steps.iter().for_each(|step| self.step(f, step));
                    []
                });
            }
            _ => self.reference_step(f, step),
        }
    }

    fn reference_step(&self, f: F<'_, '_, '_>, step: &Step) {
        let objects = self.objects.map(|object| f.builder.use_var(object));
        let (variable, value) = match *step {
            Step::New(to) => (self.objects[to], f.allocate(SIZE.into())),
            Step::Clone(to, from) => {
                let data = (OBJECT_BYTES..SIZE).step_by(8).map(|offset| (offset, Kind::I64));
                let fields = [(NEXT, Kind::Ref), (WORD, Kind::MaybeRef)].into_iter().chain(data);
                let (fields, size) = (
                    Vec::from_iter(fields.map(|(offset, kind)| Field { offset, kind, decorators: PLAIN })),
                    f.int(SIZE.into()),
                );
                (
                    self.objects[to],
                    f.kit.clone(
                        &mut f.builder,
                        objects[from],
                        Allocation { size, header: size },
                        Contents::Fields(&fields),
                    ),
                )
            }
            Step::Link(holder, next, how) => {
                let next = next.map_or_else(|| f.int(0), |next| objects[next]);
                return f.store(next_of(objects[holder]), Kind::Ref, next, how);
            }
            Step::Follow(to, from, how, branches) => {
                let next = f.load(next_of(objects[from]), Kind::Ref, how);
                return self.set_unless_null(f, to, next, branches);
            }
            Step::Swap(holder, with) => {
                let old =
                    f.kit.atomic_xchg_at(&mut f.builder, next_of(objects[holder]), Kind::Ref, objects[with], PLAIN);
                return self.set_unless_null(f, with, old, false);
            }
            Step::LinkIfSame(holder, expected, new) => {
                let place = next_of(objects[holder]);
                let is_same = f.kit.atomic_cmpxchg_bool_at(
                    &mut f.builder,
                    place,
                    Kind::Ref,
                    objects[expected],
                    objects[new],
                    PLAIN,
                );
                return self.absorb(f, 0, is_same);
            }
            Step::Select(to, test, [odd, even]) => {
                let test = self.is_odd(f, test);
                (self.objects[to], f.builder.ins().select(test, objects[odd], objects[even]))
            }
            Step::Same(to, [left, right]) => {
                let is_same = f.kit.ref_eq(&mut f.builder, RefKind::Ref, objects[left], objects[right]);
                return self.absorb(f, to, is_same);
            }
            Step::Point(object, index) => {
                let number = self.slot_number(f, index, Kind::I64);
                let at = f.builder.ins().ishl_imm_u(number, 3);
                let pointer = f.builder.ins().iadd(at, objects[object]);
                (self.pointer, f.builder.ins().iadd_imm_s(pointer, i64::from(OBJECT_BYTES)))
            }
            Step::PointIfOdd(object, test) => {
                let (test, old) = (self.is_odd(f, test), f.builder.use_var(self.pointer));
                let new = f.builder.ins().iadd_imm_s(objects[object], i64::from(OBJECT_BYTES + 8));
                (self.pointer, f.builder.ins().select(test, new, old))
            }
            Step::Box(object, index) => {
                let (test, integer) = (self.is_odd(f, index), self.integer(f, index));
                let (boxed, integer) = (
                    f.kit.box_ref(&mut f.builder, objects[object], NAN_BOXING.pattern),
                    f.builder.ins().ushr_imm_u(integer, 16),
                );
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
            Step::StoreWord(holder) => {
                let word = f.builder.use_var(self.word);
                return f.store(Place::field(objects[holder], WORD), Kind::MaybeRef, word, PLAIN);
            }
            Step::LoadWord(holder) => (self.word, f.load(Place::field(objects[holder], WORD), Kind::MaybeRef, PLAIN)),
            _ => unreachable!("`step` has the others"),
        };
        f.builder.def_var(variable, value);
    }
}
