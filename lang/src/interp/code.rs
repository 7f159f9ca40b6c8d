//! The interpreter's instructions.
//!
//! In both files of a frame, register 0 is zero or null, the locals follow (parameters first), and then the
//! temporaries. A callee's frame starts among its caller's temporaries, where its arguments are.

use std::cmp::Ordering;

use cranelift_entity::PrimaryMap;
use tollgate_runtime::{ArrayType, Field};

use crate::machine::{Cell, Stream};
use crate::source::Pos;
use crate::tree::{Arithmetic, Comparison, FunctionId, GlobalId, StructId, Type};

/// A whole program.
#[derive(Default)]
pub struct Code {
    pub ops: Vec<Op>,
    /// Where each instruction's trap is reported.
    pub positions: Vec<Pos>,
    pub functions: PrimaryMap<FunctionId, Entry>,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub start: usize,
    pub frame: Registers,
}

/// A count of registers in each file, or a position in both.
#[derive(Clone, Copy, Default)]
pub struct Registers {
    pub scalars: u32,
    pub references: u32,
}

/// The number of a register. The instruction says in which file.
pub type Register = u32;

/// An operand that is a register plus a constant, so that reading either takes no branch. A `bool` is false if 0, and an
/// `f64` is its bits.
#[derive(Clone, Copy)]
pub struct Scalar {
    pub register: Register,
    pub constant: i64,
}

impl Scalar {
    pub const fn constant(constant: i64) -> Self {
        Self { register: 0, constant }
    }

    pub const fn register(register: Register) -> Self {
        Self { register, constant: 0 }
    }
}

/// An operand that is a reference.
#[derive(Clone, Copy)]
pub struct Object {
    pub register: Register,
    /// The instruction clears the register, so that a temporary keeps nothing alive once it has been used.
    pub last_use: bool,
}

#[derive(Clone, Copy)]
pub enum Operand {
    Scalar(Scalar),
    Object(Object),
}

/// A place whose operands have been evaluated.
#[derive(Clone, Copy)]
pub enum Address {
    Cell(Cell),
    Field(Object, Field),
    Element(Object, Scalar),
}

/// The outcomes of comparing two values for which a jump is taken: one bit each for less, equal, greater and unordered.
#[derive(Clone, Copy)]
pub struct Outcomes(u8);

impl Outcomes {
    /// Those for which `comparison` gives `wanted`.
    pub fn of(comparison: Comparison, wanted: bool) -> Self {
        let holds = match comparison {
            Comparison::Less => 0b0001,
            Comparison::Equal => 0b0010,
            Comparison::Greater => 0b0100,
            Comparison::LessOrEqual => 0b0011,
            Comparison::GreaterOrEqual => 0b0110,
            Comparison::NotEqual => 0b1101,
        };
        Self(if wanted { holds } else { !holds })
    }

    #[inline]
    pub fn contains(self, outcome: Option<Ordering>) -> bool {
        self.0 >> outcome.map_or(3, |ordering| ordering as i8 + 1) & 1 != 0
    }
}

/// An instruction. Its result goes to the register that it names first.
pub enum Op {
    Move(Register, Scalar),
    MoveObject(Register, Object),
    Add(Register, Scalar, Scalar),
    Int(Register, Arithmetic, Scalar, Scalar),
    Float(Register, Arithmetic, Scalar, Scalar),

    Jump(usize),
    /// A jump backwards, which polls.
    Repeat(usize),
    JumpInt(usize, Outcomes, Scalar, Scalar),
    JumpFloat(usize, Outcomes, Scalar, Scalar),
    /// Different objects count as unordered.
    JumpObject(usize, Outcomes, Object, Object),
    /// Polls and calls, with the callee's frame at the given registers.
    Call(Register, FunctionId, Registers),
    Return(Option<Operand>),

    Load(Register, Address, Order),
    LoadObject(Register, Address, Order),
    Store(Address, Scalar, Order),
    StoreObject(Address, Object, Order),
    NewStruct(Register, StructId),
    ArrayLen(Register, Object),
    BuiltIn(Register, Box<BuiltIn>),
}

/// The ordering of a load or a store.
#[derive(Clone, Copy)]
pub enum Order {
    Plain,
    /// Acquire for a load, and release for a store.
    OneWay,
    SeqCst,
}

/// The rarer instructions.
pub enum BuiltIn {
    ToFloat(Scalar),
    ToInt(Scalar),
    Sqrt(Scalar),
    NewArray(ArrayType, Scalar),
    Copy {
        source: Object,
        from: Scalar,
        destination: Object,
        to: Scalar,
        count: Scalar,
    },
    Clone(Object),
    /// Gives whether it stored if `flag` is set, and otherwise the old value.
    CompareExchange {
        address: Address,
        old: Operand,
        new: Operand,
        flag: bool,
    },
    Exchange(Address, Operand),
    FetchAdd(Address, Scalar),
    RefersTo(Address, Object),
    StrLen(Object),
    Concat(Object, Object),
    ToStr(Scalar),
    Byte(Object, Scalar),
    StrEq(Object, Object),
    Intern(Object),
    Print(Stream, Box<[(Type, Operand)]>),
    Spawn(FunctionId, Box<[Operand]>),
    Join(Scalar),
    LoadGlobal(GlobalId),
    Gc,
    Now,
    Assert(Scalar),
}
