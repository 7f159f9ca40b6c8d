//! What each operation means, with no barrier in sight.

use crate::case::{Case, Input, Operation};
use crate::heap::{Heap, first_slot};
use crate::subject::History;

/// One slot that an access wrote.
#[derive(Clone, Copy, Debug)]
pub struct Write {
    /// The object that the slot is in.
    pub holder: usize,
    /// The slot.
    pub address: usize,
    /// What it overwrote, unless that was uninitialised.
    pub old: Option<u64>,
}

/// What an access did.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// What it gave.
    pub result: u64,
    /// The holder's slots afterwards.
    pub slots: Vec<(u64, History)>,
    /// The slots of its clone.
    pub clone: Vec<(u64, History)>,
    /// The values that it read.
    pub reads: Vec<u64>,
    /// Where each of those was.
    pub read_addresses: Vec<usize>,
    /// The slots that it wrote.
    pub writes: Vec<Write>,
    /// Whether a compiler saw that null is stored. A twin sees nothing.
    pub proved_null: bool,
    /// Whether a compiler saw that the object that is written is fresh.
    pub proved_fresh: bool,
}

struct Model<'a> {
    heap: &'a Heap,
    case: &'a Case,
    trace: Trace,
}

impl Model<'_> {
    fn address(&self, holder: usize, index: usize) -> usize {
        holder + first_slot(self.case) + index * self.heap.width.slot_bytes(self.case)
    }

    fn read(&mut self, index: usize) -> u64 {
        self.trace.read_addresses.push(self.address(self.heap.holder(), index));
        let (value, history) = &mut self.trace.slots[index];
        *history = History::Read;
        self.trace.reads.push(*value);
        *value
    }

    fn record(&mut self, holder: usize, index: usize, old: Option<u64>) {
        self.trace.writes.push(Write { holder, address: self.address(holder, index), old });
    }

    fn write(&mut self, index: usize, new: u64) {
        let (old, _) = std::mem::replace(&mut self.trace.slots[index], (new, History::Written));
        self.record(self.heap.holder(), index, (!self.case.how.uninitialised).then_some(old));
    }

    fn run(&mut self, input: &Input) -> u64 {
        let &Input { index, count, from, expected, new, .. } = input;
        match self.case.operation {
            Operation::Load => return self.read(index),
            Operation::Store | Operation::Fill => (index..index + count).for_each(|index| self.write(index, new)),
            Operation::StoreNull => self.write(index, 0),
            Operation::CmpxchgVal | Operation::CmpxchgBool => {
                let old = self.read(index);
                if old == expected {
                    self.write(index, new);
                }
                return if self.case.operation == Operation::CmpxchgVal { old } else { (old == expected).into() };
            }
            Operation::Xchg | Operation::Add => {
                let old = self.read(index);
                let sum = old.wrapping_add(new) & u64::MAX >> (64 - self.case.kind.value_type().bits());
                self.write(index, if self.case.operation == Operation::Add { sum } else { new });
                return old;
            }
            Operation::Copy => {
                let values: Vec<u64> = (from..from + count).map(|index| self.read(index)).collect();
                (index..).zip(values).for_each(|(index, value)| self.write(index, value));
            }
            Operation::Clone => {
                for index in index..index + count {
                    let value = self.read(index);
                    self.trace.clone.push((value, History::Written));
                    self.record(self.heap.clone_address(), index, None);
                }
                return self.heap.clone_address() as u64;
            }
        }
        0
    }
}

pub fn trace(heap: &Heap, case: &Case, input: &Input, is_compiled: bool) -> Trace {
    let trace = Trace {
        slots: input.before.iter().map(|&value| (value, History::Untouched)).collect(),
        proved_null: is_compiled && case.operation == Operation::StoreNull,
        proved_fresh: is_compiled && case.operation == Operation::Clone,
        ..Trace::default()
    };
    let mut model = Model { heap, case, trace };
    Trace { result: model.run(input), ..model.trace }
}
