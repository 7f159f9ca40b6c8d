//! A generated program as kit calls.

mod flow;
mod places;
mod references;

use std::cell::Cell;

use tollgate_backends::ir::codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use tollgate_backends::ir::frontend::Variable;
use tollgate_backends::ir::{Kind, Place};

pub use self::flow::{Dialect, Flow};
use super::program::{Block, DATA, ELEMENTS, FUEL, MIX, SIZE, STAMP, Step, Turns, VARIABLES, bytes};
use crate::front_end::{FrontEnd, NEXT, PLAIN};

type F<'f, 'a, 'k> = &'f mut FrontEnd<'a, 'k>;

struct Emit {
    integers: [Variable; VARIABLES],
    objects: [Variable; VARIABLES],
    pointer: Variable,
    link_pointer: Variable,
    word: Variable,
    roots: Value,
    flow: Flow,
    /// The size of a reference in the heap.
    ref_bytes: i32,
    /// The index of the innermost loop over elements, and its bias.
    turn: Cell<(Value, i64)>,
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

pub fn emit(f: F<'_, '_, '_>, program: &[Block], flow: Flow, ref_bytes: i32, [seed, roots]: [Value; 2]) -> Value {
    let inverse = f.builder.ins().bnot(seed);
    let integers = [(seed, 0), (seed, 9), (inverse, 17)].map(|(value, shift)| f.builder.ins().ushr_imm_u(value, shift));
    let objects = [(); VARIABLES].map(|()| f.allocate(SIZE.into()));
    let [pointer, link_pointer] = [DATA, NEXT].map(|at| f.builder.ins().iadd_imm_s(objects[0], i64::from(at)));
    let (zero, fuel) = (f.int(0), f.int(FUEL));
    let [integers, objects] = [integers, objects].map(|values| values.map(|value| variable(f, value)));
    let [pointer, link_pointer, word, fuel] = [pointer, link_pointer, zero, fuel].map(|value| variable(f, value));
    let turn = Cell::new((zero, 0));
    let emit = Emit { integers, objects, pointer, link_pointer, word, roots, flow, ref_bytes, turn };
    for object in 0..VARIABLES {
        let object = emit.object(f, object);
        emit.stamp(f, object);
    }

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
        emit.flow.leave_block(f, test, [even, odd], block.steps.len());
    }
    f.builder.switch_to_block(done);
    let mut parts = integers.map(|integer| f.builder.use_var(integer)).to_vec();
    for object in objects {
        let object = f.builder.use_var(object);
        let links = [Place::field(object, NEXT).within(SIZE as u32), Place::element(object, ELEMENTS, f.int(1))];
        let [next, element] = links.map(|link| {
            let target = f.load(link, Kind::Ref, PLAIN);
            f.builder.ins().select(target, target, object)
        });
        for (holder, at) in [(object, 0), (object, 8), (object, 32), (object, STAMP), (next, STAMP), (element, STAMP)] {
            parts.push(f.load(Place::field(holder, DATA + at), Kind::I64, PLAIN));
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

    fn stamp(&self, f: F<'_, '_, '_>, object: Value) {
        let one = f.int(1);
        self.absorb(f, 0, one);
        let stamp = self.integer(f, 0);
        f.store(Place::field(object, DATA + STAMP), Kind::I64, stamp, PLAIN);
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
            Step::Publish => f.kit.publish(&mut f.builder),
            Step::Poll => f.poll(),
            Step::Call => {
                let throws = self.is_odd(f, 1);
                self.flow.collect(f, throws);
            }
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
            Step::Count(Turns { start, limit, bias, leaves }, ref steps) => {
                let [start, limit] = [start, limit].map(|bound| {
                    let bound = self.number(f, bound);
                    f.builder.ins().iadd_imm_s(bound, bias)
                });
                // It changes nothing, but Cranelift would add a constant afresh on each turn, and the limit would vary.
                let least = f.int(bias);
                let limit = f.builder.ins().smax(limit, least);
                f.count([start, limit], |f, index, done| {
                    let outer = self.turn.replace((index, bias));
                    steps.iter().for_each(|step| self.step(f, step));
                    self.turn.set(outer);
                    if let Some(test) = leaves.map(|test| self.is_odd(f, test)) {
                        f.leave_if(test, done);
                    }
                });
            }
            Step::When(test, ref steps) => {
                let test = self.is_odd(f, test);
                self.flow.when(f, test, |f| steps.iter().for_each(|step| self.step(f, step)));
            }
            Step::Group(ref steps) => steps.iter().for_each(|step| self.step(f, step)),
            _ => self.reference_step(f, step),
        }
    }
}
