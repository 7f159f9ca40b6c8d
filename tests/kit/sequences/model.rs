//! What a generated program means.

use tollgate_backends::ir::{Decorators, Kind};

use super::program::{
    Block, DATA_BYTES, Data, FUEL, LENGTH, Link, MIX, Number, STAMP, Step, Turns, VARIABLES, bytes, field_offset,
    offset,
};
use crate::front_end::PLAIN;

#[derive(Clone, Copy)]
enum Word {
    Integer(u64),
    Object(usize),
}

#[derive(Clone)]
struct Object {
    owner: Option<usize>,
    next: Option<usize>,
    weak: Option<usize>,
    elements: [Option<usize>; LENGTH],
    word: Word,
    data: [u8; DATA_BYTES as usize],
}

const NEW: Object =
    Object { owner: None, next: None, weak: None, elements: [None; _], word: Word::Integer(0), data: [0; _] };
/// The object that stands for the roots.
const ROOTS: usize = 0;

struct Model {
    heap: Vec<Object>,
    integers: [u64; VARIABLES],
    objects: [usize; VARIABLES],
    pointer: (usize, i32),
    /// The object whose `next` the other pointer is at.
    link_pointer: usize,
    word: Word,
    turn: usize,
}

fn mix(sum: u64, value: u64) -> u64 {
    (sum.wrapping_mul(MIX as u64) ^ value).rotate_left(7)
}

/// The result, and the blocks that ran.
pub fn run(program: &[Block], seed: u64) -> (u64, Vec<usize>) {
    let (heap, integers) = (vec![NEW; VARIABLES + 1], [seed, seed >> 9, !seed >> 17]);
    let mut model =
        Model { heap, integers, objects: [1, 2, 3], pointer: (1, 0), link_pointer: 1, word: NEW.word, turn: 0 };
    (0..VARIABLES).for_each(|variable| model.stamp(variable));
    let (mut path, mut next) = (Vec::new(), 0);
    for _ in 0..FUEL {
        path.push(next);
        let block = &program[next];
        block.steps.iter().for_each(|step| model.step(step));
        next = block.targets[usize::from(!model.is_odd(block.test))] % program.len();
    }
    let mut sum = model.integers.into_iter().fold(0, mix);
    for object in model.objects {
        let [next, element] = [model.heap[object].next, model.heap[object].elements[1]].map(|to| to.unwrap_or(object));
        sum = [(object, 0), (object, 8), (object, 32), (object, STAMP), (next, STAMP), (element, STAMP)]
            .into_iter()
            .fold(sum, |sum, at| mix(sum, model.read(at, Kind::I64)));
    }
    (sum, path)
}

impl Model {
    fn is_odd(&self, integer: usize) -> bool {
        self.integers[integer] & 1 == 1
    }

    fn number(&self, Number(constant, bit): Number) -> usize {
        usize::from(constant) + usize::from(bit.is_some_and(|integer| self.is_odd(integer)))
    }

    fn find(&self, data: Data, kind: Kind, how: Decorators) -> (usize, i32) {
        match data {
            Data::Field { object, slot, .. } => (self.objects[object], field_offset(slot, kind, how)),
            Data::Element { object, index, .. } => (self.objects[object], offset(self.integers[index], kind)),
            Data::Pointer => self.pointer,
            Data::Root { slot } => (ROOTS, offset(slot.into(), kind)),
        }
    }

    fn link(&mut self, link: Link) -> &mut Option<usize> {
        match link {
            Link::Next(object, _) => &mut self.heap[self.objects[object]].next,
            Link::Weak(object, _) => &mut self.heap[self.objects[object]].weak,
            Link::Owner(object, _) => &mut self.heap[self.objects[object]].owner,
            Link::Element(object, index, _) => {
                let index = self.number(index);
                &mut self.heap[self.objects[object]].elements[index]
            }
            Link::Current(object) => &mut self.heap[self.objects[object]].elements[self.turn],
            Link::Pointer => &mut self.heap[self.link_pointer].next,
            Link::Root => &mut self.heap[ROOTS].next,
            Link::WeakRoot => &mut self.heap[ROOTS].weak,
        }
    }

    fn read(&self, (object, at): (usize, i32), kind: Kind) -> u64 {
        self.heap[object].data[at as usize..][..bytes(kind) as usize]
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    fn write(&mut self, (object, at): (usize, i32), kind: Kind, value: u64) {
        let length = bytes(kind) as usize;
        self.heap[object].data[at as usize..][..length].copy_from_slice(&value.to_le_bytes()[..length]);
    }

    fn absorb(&mut self, integer: usize, value: u64) {
        self.integers[integer] = mix(self.integers[integer], value);
    }

    fn allocate(&mut self, variable: usize, object: Object) {
        self.objects[variable] = self.heap.len();
        self.heap.push(object);
    }

    fn stamp(&mut self, variable: usize) {
        self.absorb(0, 1);
        self.write((self.objects[variable], STAMP), Kind::I64, self.integers[0]);
    }

    fn step(&mut self, step: &Step) {
        let (objects, integers) = (self.objects, self.integers);
        match *step {
            Step::Mix(to, from) => self.absorb(to, integers[from]),
            Step::Set(to, value) => self.integers[to] = value as u64,
            Step::Load(to, data, kind, how) => self.absorb(to, self.read(self.find(data, kind, how), kind)),
            Step::Store(data, kind, from, how) => self.write(self.find(data, kind, how), kind, integers[from]),
            Step::StoreZero(data, kind) => self.write(self.find(data, kind, PLAIN), kind, 0),
            Step::AtomicAdd(with, data, kind) => {
                let at = self.find(data, kind, PLAIN);
                let old = self.read(at, kind);
                self.write(at, kind, old.wrapping_add(integers[with]));
                self.absorb(with, old);
            }
            Step::Cmpxchg(expected, data, kind, new) => {
                let at = self.find(data, kind, PLAIN);
                let old = self.read(at, kind);
                if old == integers[expected] & u64::MAX >> (64 - 8 * bytes(kind)) {
                    self.write(at, kind, integers[new]);
                }
                self.integers[expected] = old;
            }
            Step::Copy([from, to], starts, count) => {
                let ([source, start], length) = (starts.map(|start| 8 * usize::from(start)), 8 * usize::from(count));
                let data = self.heap[objects[from]].data;
                self.heap[objects[to]].data[start..][..length].copy_from_slice(&data[source..][..length]);
            }
            Step::Fill(object, value, start, count) => {
                (start..start + count)
                    .for_each(|word| self.write((objects[object], 8 * i32::from(word)), Kind::I64, integers[value]));
            }
            Step::New(to) => self.allocate(to, NEW),
            Step::Construct { to, with, .. } => {
                self.allocate(to, Object { owner: Some(objects[with]), next: Some(objects[with]), ..NEW });
                self.stamp(to);
            }
            Step::Clone(to, from) => self.allocate(to, self.heap[objects[from]].clone()),
            Step::CloneElements(to, from) => {
                self.allocate(to, Object { elements: self.heap[objects[from]].elements, ..NEW });
            }
            Step::Link(link, value, _) => *self.link(link) = value.map(|value| objects[value]),
            Step::Follow(to, link, ..) => self.objects[to] = self.link(link).unwrap_or(objects[to]),
            Step::Peek(link, other, _) => {
                let is_same = *self.link(link) == Some(objects[other]);
                self.absorb(0, is_same.into());
            }
            Step::Swap(link, with) => {
                self.objects[with] = self.link(link).replace(objects[with]).unwrap_or(objects[with])
            }
            Step::LinkIfSame(link, expected, new, ..) => {
                let slot = self.link(link);
                let is_same = *slot == expected.map(|expected| objects[expected]);
                if is_same {
                    *slot = Some(objects[new]);
                }
                self.absorb(0, is_same.into());
            }
            Step::CopyLinks([from, to], starts, count, _) => {
                let ([source, start], count) = (starts.map(usize::from), self.number(count));
                let elements = self.heap[objects[from]].elements;
                self.heap[objects[to]].elements[start..][..count].copy_from_slice(&elements[source..][..count]);
            }
            Step::FillLinks(object, value, start, count, _) => {
                let count = self.number(count);
                self.heap[objects[object]].elements[start.into()..][..count].fill(value.map(|value| objects[value]));
            }
            Step::Select(to, test, arms) => self.objects[to] = objects[arms[usize::from(!self.is_odd(test))]],
            Step::Same(to, [left, right]) => self.absorb(to, (objects[left] == objects[right]).into()),
            Step::Point(object, index) => self.pointer = (objects[object], offset(integers[index], Kind::I64)),
            Step::PointIfOdd(object, test) if self.is_odd(test) => self.pointer = (objects[object], 8),
            Step::PointAtLink(object) => self.link_pointer = objects[object],
            Step::Box(object, test) if self.is_odd(test) => self.word = Word::Object(objects[object]),
            Step::Box(_, integer) => self.word = Word::Integer(integers[integer] >> 16),
            Step::Unbox(to) => match self.word {
                Word::Object(object) => self.objects[to] = object,
                Word::Integer(integer) => self.absorb(to, integer),
            },
            Step::StoreWord(holder, ..) => self.heap[objects[holder]].word = self.word,
            Step::LoadWord(holder, ..) => self.word = self.heap[objects[holder]].word,
            Step::SwapWord(holder, _) => std::mem::swap(&mut self.word, &mut self.heap[objects[holder]].word),
            Step::PointIfOdd(..) | Step::KeepAlive(_) | Step::Publish | Step::Poll | Step::Call => {}
            Step::Move(to, from) => self.objects[to] = objects[from],
            Step::When(test, _) if !self.is_odd(test) => {}
            Step::When(_, ref steps) | Step::Group(ref steps) => steps.iter().for_each(|step| self.step(step)),
            Step::Count(Turns { start, limit, leaves, .. }, ref steps) => {
                let outer = self.turn;
                for turn in self.number(start)..self.number(limit) {
                    self.turn = turn;
                    steps.iter().for_each(|step| self.step(step));
                    if leaves.is_some_and(|test| self.is_odd(test)) {
                        break;
                    }
                }
                self.turn = outer;
            }
            Step::Repeat(turns, ref steps) => {
                for _ in 0..turns.map_or(3, |turns| integers[turns] & 3) {
                    steps.iter().for_each(|step| self.step(step));
                }
            }
        }
    }
}
