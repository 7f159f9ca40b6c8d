//! The loop that runs instructions, and calls and returns.

use std::cmp::Ordering;

use tollgate_runtime::{Local, Mutator, Ref};

use super::code::{Code, Object, Op, Operand, Register, Registers, Scalar};
use crate::limits::{CALL_DEPTH, MAX_STACK_BYTES};
use crate::machine::{Argument, Machine, TrapKind};
use crate::tree::{Arithmetic, FunctionId};

/// Where endless recursion is stopped.
const MAX_DEPTH: usize = 10 * CALL_DEPTH;

pub type Result<T = ()> = std::result::Result<T, TrapKind>;

/// A call that is under way.
#[derive(Clone, Copy)]
struct Frame {
    function: FunctionId,
    /// The instruction after the one that is running. The innermost frame has it only after a trap.
    next: usize,
    /// Where its registers start in each file.
    scalars: usize,
    references: usize,
    /// Where the result of the call that it is making goes.
    result: Register,
}

/// One thread of the interpreter.
pub struct Thread<'a> {
    code: &'a Code,
    pub machine: &'a Machine,
    pub mutator: &'a mut Mutator,
    scalars: Vec<i64>,
    frame: Frame,
    callers: Vec<Frame>,
}

pub fn call(code: &Code, machine: &Machine, mutator: &mut Mutator, function: FunctionId, arguments: Vec<Argument>) {
    let mut scalars = vec![0];
    mutator.push(None);
    for argument in arguments {
        match argument {
            Argument::Scalar(value) => scalars.push(value),
            Argument::Reference(handle) => _ = mutator.push(handle.map(|handle| handle.get(mutator))),
        }
    }
    let frame = Frame { function, next: 0, scalars: 0, references: 0, result: 0 };
    let mut thread = Thread { code, machine, mutator, scalars, frame, callers: Vec::new() };
    let mut next = thread.make_room();
    if let Err(kind) = thread.run(&mut next) {
        let frames = [Frame { next, ..thread.frame }].into_iter().chain(thread.callers.into_iter().rev());
        machine.report(kind, frames.map(|frame| (frame.function, code.positions[frame.next - 1])));
    }
    mutator.resize_locals(0);
}

impl Thread<'_> {
    /// Runs until the outermost function returns or the program has ended.
    #[inline(always)]
    fn run(&mut self, next: &mut usize) -> Result {
        let ops = self.code.ops.as_slice();
        loop {
            let op = &ops[*next];
            *next += 1;
            match *op {
                Op::Move(to, value) => self.set_int(to, self.int(value)),
                Op::MoveObject(to, value) => self.set_object(to, self.object(value)),
                Op::Add(to, left, right) => self.set_int(to, self.int(left).wrapping_add(self.int(right))),
                Op::Int(to, operator, left, right) => self.set_int(to, int(operator, self.int(left), self.int(right))?),
                Op::Float(to, operator, left, right) => {
                    self.set_float(to, float(operator, self.float(left), self.float(right)));
                }
                Op::Jump(target) => *next = target,
                Op::Repeat(_) | Op::Call(..) | Op::BuiltIn(..) if self.machine.has_ended() => return Ok(()),
                Op::Repeat(target) => {
                    self.mutator.poll();
                    *next = target;
                }
                Op::JumpInt(target, outcomes, left, right) => {
                    jump(next, target, outcomes.contains(self.int(left).partial_cmp(&self.int(right))));
                }
                Op::JumpFloat(target, outcomes, left, right) => {
                    jump(next, target, outcomes.contains(self.float(left).partial_cmp(&self.float(right))));
                }
                Op::JumpObject(target, outcomes, left, right) => {
                    let same = self.object(left) == self.object(right);
                    jump(next, target, outcomes.contains(same.then_some(Ordering::Equal)));
                }
                Op::Call(to, function, at) => {
                    *next = self.enter(Frame { next: *next, result: to, ..self.frame }, function, at)?
                }
                Op::Return(value) => match self.callers.pop() {
                    Some(caller) => *next = self.leave(caller, value),
                    None => return Ok(()),
                },
                Op::Load(to, ref address, order) => self.set_int(to, self.load(address, order)?),
                Op::LoadObject(to, ref address, order) => self.set_object(to, self.load_object(address, order)?),
                Op::Store(ref address, value, order) => self.store(address, self.int(value), order)?,
                Op::StoreObject(ref address, value, order) => self.store_object(address, self.object(value), order)?,
                Op::NewStruct(to, id) => {
                    let to = self.local(to);
                    self.mutator.new_struct(&self.machine.layout().structs[id])?.root_in(to);
                }
                Op::ArrayLen(to, array) => self.set_int(to, self.not_null(array)?.length() as i64),
                Op::BuiltIn(to, ref built_in) => self.built_in(to, built_in)?,
            }
        }
    }

    /// Starts a call, and gives its first instruction.
    #[inline]
    fn enter(&mut self, caller: Frame, function: FunctionId, at: Registers) -> Result<usize> {
        let (scalars, references) = (caller.scalars + at.scalars as usize, caller.references + at.references as usize);
        if self.callers.len() == MAX_DEPTH || (scalars + references) * size_of::<i64>() > MAX_STACK_BYTES {
            return Err(TrapKind::StackOverflow);
        }
        self.mutator.poll();
        self.callers.push(caller);
        self.frame = Frame { function, scalars, references, ..caller };
        self.scalars[scalars] = 0;
        Ok(self.make_room())
    }

    /// Ends a call, and gives its caller's next instruction.
    #[inline]
    fn leave(&mut self, caller: Frame, value: Option<Operand>) -> usize {
        match value {
            Some(Operand::Scalar(value)) => self.scalars[caller.scalars + caller.result as usize] = self.int(value),
            Some(Operand::Object(value)) => {
                self.mutator.set(Local(caller.references + caller.result as usize), self.object(value));
            }
            None => {}
        }
        // The callee's references must not stay behind among the caller's temporaries.
        self.mutator.resize_locals(self.frame.references);
        self.frame = caller;
        self.make_room();
        caller.next
    }

    /// Gives the innermost frame all its registers. The result is its function's first instruction.
    #[inline(always)]
    fn make_room(&mut self) -> usize {
        let entry = self.code.functions[self.frame.function];
        let end = self.frame.scalars + entry.frame.scalars as usize;
        if self.scalars.len() < end {
            self.scalars.resize(end, 0);
        }
        self.mutator.resize_locals(self.frame.references + entry.frame.references as usize);
        entry.start
    }

    #[inline(always)]
    pub fn int(&self, scalar: Scalar) -> i64 {
        self.scalars[self.frame.scalars + scalar.register as usize].wrapping_add(scalar.constant)
    }

    #[inline(always)]
    pub fn float(&self, scalar: Scalar) -> f64 {
        f64::from_bits(self.int(scalar) as u64)
    }

    #[inline(always)]
    pub fn set_int(&mut self, register: Register, value: i64) {
        self.scalars[self.frame.scalars + register as usize] = value;
    }

    #[inline(always)]
    pub fn set_float(&mut self, register: Register, value: f64) {
        self.set_int(register, value.to_bits() as i64);
    }

    #[inline(always)]
    pub fn local(&self, register: Register) -> Local {
        Local(self.frame.references + register as usize)
    }

    /// Reads an operand, and clears its register if this is its last use.
    #[inline(always)]
    pub fn object(&self, object: Object) -> Option<Ref<'_>> {
        let value = self.mutator.get(self.local(object.register));
        if object.last_use {
            self.set_object(object.register, None);
        }
        value
    }

    #[inline(always)]
    pub fn not_null(&self, object: Object) -> Result<Ref<'_>> {
        self.object(object).ok_or(TrapKind::NullReference)
    }

    #[inline(always)]
    pub fn set_object(&self, register: Register, value: Option<Ref<'_>>) {
        self.mutator.set(self.local(register), value);
    }
}

/// A real branch lets the processor run ahead, where a conditional move would make it wait for the comparison.
#[inline(always)]
fn jump(next: &mut usize, target: usize, taken: bool) {
    if taken {
        std::hint::cold_path();
        *next = target;
    }
}

#[inline(always)]
fn int(operator: Arithmetic, left: i64, right: i64) -> Result<i64> {
    Ok(match operator {
        Arithmetic::Add => left.wrapping_add(right),
        Arithmetic::Subtract => left.wrapping_sub(right),
        Arithmetic::Multiply => left.wrapping_mul(right),
        Arithmetic::Divide | Arithmetic::Remainder if right == 0 => return Err(TrapKind::DivisionByZero),
        Arithmetic::Divide => left.wrapping_div(right),
        Arithmetic::Remainder => left.wrapping_rem(right),
        Arithmetic::ShiftLeft => left.wrapping_shl(right as u32),
        Arithmetic::ShiftRight => left.wrapping_shr(right as u32),
        Arithmetic::ShiftRightUnsigned => (left as u64).wrapping_shr(right as u32) as i64,
        Arithmetic::And => left & right,
        Arithmetic::Xor => left ^ right,
        Arithmetic::Or => left | right,
    })
}

#[inline(always)]
fn float(operator: Arithmetic, left: f64, right: f64) -> f64 {
    match operator {
        Arithmetic::Add => left + right,
        Arithmetic::Subtract => left - right,
        Arithmetic::Multiply => left * right,
        Arithmetic::Divide => left / right,
        _ => unreachable!("the checker lets no other operator take an f64"),
    }
}
