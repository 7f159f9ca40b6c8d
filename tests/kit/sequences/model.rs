//! What a generated program means.

use tollgate_backends::ir::Kind;

use super::program::{Block, DATA_BYTES, Data, FUEL, MIX, Step, VARIABLES, bytes, offset};

#[derive(Clone, Copy)]
enum Word {
    Integer(u64),
    Object(usize),
}

#[derive(Clone)]
struct Object {
    next: Option<usize>,
    word: Word,
    data: [u8; DATA_BYTES as usize],
}

const NEW: Object = Object { next: None, word: Word::Integer(0), data: [0; DATA_BYTES as usize] };
/// The object whose data stands for the roots.
const ROOTS: usize = 0;

struct Model {
    heap: Vec<Object>,
    integers: [u64; VARIABLES],
    objects: [usize; VARIABLES],
    pointer: (usize, i32),
    word: Word,
}

fn mix(sum: u64, value: u64) -> u64 {
    (sum.wrapping_mul(MIX as u64) ^ value).rotate_left(7)
}

pub fn run(program: &[Block], seed: u64) -> u64 {
    let integers = [seed, seed >> 9, !seed >> 17];
    let mut model =
        Model { heap: vec![NEW; VARIABLES + 1], integers, objects: [1, 2, 3], pointer: (1, 0), word: NEW.word };
    let mut block = &program[0];
    for _ in 0..FUEL {
        block.steps.iter().for_each(|step| model.step(step));
        block = &program[block.targets[usize::from(!model.is_odd(block.test))] % program.len()];
    }
    let mut sum = model.integers.into_iter().fold(0, mix);
    for object in model.objects {
        let next = model.heap[object].next.unwrap_or(object);
        sum = [(object, 0), (object, 8), (object, 32), (next, 0)]
            .into_iter()
            .fold(sum, |sum, at| mix(sum, model.read(at, Kind::I64)));
    }
    sum
}

impl Model {
    fn is_odd(&self, integer: usize) -> bool {
        self.integers[integer] & 1 == 1
    }

    fn find(&self, data: Data, kind: Kind) -> (usize, i32) {
        match data {
            Data::Field { object, slot, .. } | Data::Far { object, slot, .. } => {
                (self.objects[object], offset(slot.into(), kind))
            }
            Data::Element { object, index } => (self.objects[object], offset(self.integers[index], kind)),
            Data::Pointer => self.pointer,
            Data::Root { slot } => (ROOTS, offset(slot.into(), kind)),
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

    fn step(&mut self, step: &Step) {
        let (objects, integers) = (self.objects, self.integers);
        match *step {
            Step::Mix(to, from) => self.absorb(to, integers[from]),
            Step::Set(to, value) => self.integers[to] = value as u64,
            Step::Load(to, data, kind, _) => self.absorb(to, self.read(self.find(data, kind), kind)),
            Step::Store(data, kind, from, _) => self.write(self.find(data, kind), kind, integers[from]),
            Step::StoreZero(data, kind) => self.write(self.find(data, kind), kind, 0),
            Step::AtomicAdd(with, data, kind) => {
                let at = self.find(data, kind);
                let old = self.read(at, kind);
                self.write(at, kind, old.wrapping_add(integers[with]));
                self.absorb(with, old);
            }
            Step::Cmpxchg(expected, data, kind, new) => {
                let at = self.find(data, kind);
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
            Step::Clone(to, from) => self.allocate(to, self.heap[objects[from]].clone()),
            Step::Link(holder, next, _) => self.heap[objects[holder]].next = next.map(|next| objects[next]),
            Step::Follow(to, from, ..) => self.objects[to] = self.heap[objects[from]].next.unwrap_or(objects[to]),
            Step::Swap(holder, with) => {
                self.objects[with] = self.heap[objects[holder]].next.replace(objects[with]).unwrap_or(objects[with]);
            }
            Step::LinkIfSame(holder, expected, new) => {
                let next = &mut self.heap[objects[holder]].next;
                let is_same = *next == Some(objects[expected]);
                if is_same {
                    *next = Some(objects[new]);
                }
                self.absorb(0, is_same.into());
            }
            Step::Select(to, test, arms) => self.objects[to] = objects[arms[usize::from(!self.is_odd(test))]],
            Step::Same(to, [left, right]) => self.absorb(to, (objects[left] == objects[right]).into()),
            Step::Point(object, index) => self.pointer = (objects[object], offset(integers[index], Kind::I64)),
            Step::PointIfOdd(object, test) if self.is_odd(test) => self.pointer = (objects[object], 8),
            Step::Box(object, test) if self.is_odd(test) => self.word = Word::Object(objects[object]),
            Step::Box(_, integer) => self.word = Word::Integer(integers[integer] >> 16),
            Step::Unbox(to) => match self.word {
                Word::Object(object) => self.objects[to] = object,
                Word::Integer(integer) => self.absorb(to, integer),
            },
            Step::StoreWord(holder) => self.heap[objects[holder]].word = self.word,
            Step::LoadWord(holder) => self.word = self.heap[objects[holder]].word,
            Step::PointIfOdd(..) | Step::Poll | Step::Call => {}
            Step::Repeat(turns, ref steps) => {
                for _ in 0..turns.map_or(3, |turns| integers[turns] & 3) {
                    steps.iter().for_each(|step| self.step(step));
                }
            }
        }
    }
}
