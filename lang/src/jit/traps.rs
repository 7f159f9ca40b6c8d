//! Trap codes, and the way from return addresses back to the source.

use tollgate_backends::ir::codegen::ir::TrapCode;
use tollgate_backends::ir::{Compiled, OriginId, Role};

use crate::Pos;
use crate::machine::TrapKind;
use crate::tree::{FunctionId, Program};

/// The traps that generated code finds by itself.
const CHECKED: [TrapKind; 6] = [
    TrapKind::NullReference,
    TrapKind::IndexOutOfBounds,
    TrapKind::DivisionByZero,
    TrapKind::NegativeArrayLength,
    TrapKind::AssertionFailed,
    TrapKind::OutOfMemory,
];

pub(super) fn code_of(kind: TrapKind) -> TrapCode {
    let index = CHECKED.iter().position(|&checked| checked == kind).expect("generated code checks for this trap");
    TrapCode::unwrap_user(index as u8 + 1)
}

pub(super) fn kind_of(code: TrapCode) -> TrapKind {
    CHECKED[usize::from(code.as_raw().get()) - 1]
}

/// The compiled functions, by address.
pub(super) struct CodeTable(Vec<(usize, Compiled)>);

impl CodeTable {
    pub fn new(mut functions: Vec<(usize, Compiled)>) -> Self {
        functions.sort_unstable_by_key(|&(address, _)| address);
        Self(functions)
    }

    fn call_before(&self, return_address: usize) -> (&Compiled, OriginId) {
        let (start, compiled) = &self.0[self.0.partition_point(|&(start, _)| start < return_address) - 1];
        (compiled, compiled.origin_at((return_address - start - 1) as u32).expect("every call has an origin"))
    }

    pub fn trap_at(&self, return_address: usize) -> TrapKind {
        let (compiled, origin) = self.call_before(return_address);
        let Role::Trap(code) = compiled.role(origin) else { unreachable!("only a trap calls the trap stub") };
        kind_of(code)
    }

    /// The place of each call, inlined ones too, from the innermost.
    pub fn backtrace(&self, program: &Program, returns: &[usize]) -> impl Iterator<Item = (FunctionId, Pos)> {
        let mut starts: Vec<_> = program.functions.iter().map(|(id, function)| (function.pos, id)).collect();
        starts.sort_unstable();
        let positions = returns.iter().flat_map(|&address| {
            let (compiled, origin) = self.call_before(address);
            compiled.positions(origin).filter(|position| !position.is_default()).map(|position| Pos(position.bits()))
        });
        positions.map(move |pos| (starts[starts.partition_point(|&(start, _)| start <= pos) - 1].1, pos))
    }
}
