//! The interpreter: a register machine that reaches the heap only through the runtime's safe interface.
//!
//! It shares no code with the lowering to Cranelift, so it can judge that. A frame has two files of registers: scalars
//! in a vector, and references among the mutator's locals. Frames are not on the thread's own stack.

mod access;
mod built_ins;
mod code;
mod compile;
mod execute;
mod expressions;

use tollgate_runtime::Mutator;

use self::code::Code;
use crate::machine::{Argument, Engine, Machine, RunError};
use crate::tree::FunctionId;

pub fn compile(machine: &Machine) -> Result<Box<dyn Engine>, RunError> {
    Ok(Box::new(compile::program(machine.program(), machine.layout())))
}

impl Engine for Code {
    fn call(&self, machine: &Machine, mutator: &mut Mutator, function: FunctionId, arguments: Vec<Argument>) {
        execute::call(self, machine, mutator, function, arguments);
    }

    fn frame_bytes(&self) -> usize {
        0
    }
}
