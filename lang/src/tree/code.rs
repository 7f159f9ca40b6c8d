//! Statements and expressions. Operands are evaluated in the order in which they are listed, and only then checked.

use super::{ArrayId, FieldId, FunctionId, GlobalId, LiteralId, LocalId, Mode, StructId, Type};
use crate::source::Pos;

/// Statements, in order. Unreachable ones may follow a `break`, `continue` or `return`.
pub type Block = Box<[Stmt]>;

/// A statement.
#[derive(Clone, Debug)]
pub struct Stmt {
    /// Its first token.
    pub pos: Pos,
    /// What it does.
    pub kind: StmtKind,
}

/// The kinds of statement.
#[derive(Clone, Debug)]
pub enum StmtKind {
    /// Gives a local its first value. It is in scope for the rest of the block.
    Let(LocalId, Expr),
    /// Assigns a local. `x += e` appears as `x = x + e`; no expression can change a local.
    Assign(LocalId, Expr),
    /// `place = value`: evaluates the place's operands and the value, and then checks and stores.
    Store(Box<Place>, Expr),
    /// `place += value`, `-=` or `*=`: finds the place, checks and reads it, evaluates the value, and stores.
    Update(Box<Place>, Arithmetic, Expr),
    /// Runs the first arm whose condition holds, or else the block, which may be empty.
    If(Box<[Arm]>, Block),
    /// `while condition body`.
    While(Box<Arm>),
    /// `for variable in low..high body`.
    For {
        /// Never assigned by the body.
        variable: LocalId,
        /// The first value.
        low: Box<Expr>,
        /// The excluded bound, evaluated once.
        high: Box<Expr>,
        /// What is repeated.
        body: Block,
    },
    /// Leaves the innermost loop.
    Break,
    /// Starts the next turn of the innermost loop.
    Continue,
    /// Leaves the function, with a value if it has a result.
    Return(Option<Expr>),
    /// Evaluates an expression of any type and drops its value.
    Expr(Expr),
}

/// A block and the condition that guards it.
#[derive(Clone, Debug)]
pub struct Arm {
    /// A `bool`.
    pub condition: Expr,
    /// What runs when it holds.
    pub body: Block,
}

/// Somewhere in the heap, or a global.
#[derive(Clone, Debug)]
pub struct Place {
    /// Where a failed check is reported: the name, the `.` or the `[`.
    pub pos: Pos,
    /// What it holds, which may be narrow.
    pub ty: Type,
    /// How it is accessed.
    pub mode: Mode,
    /// Where it is.
    pub kind: PlaceKind,
}

/// The kinds of place.
#[derive(Clone, Debug)]
pub enum PlaceKind {
    /// A global.
    Global(GlobalId),
    /// An archived global whose root may not be in place yet. An access first tests its
    /// [`pending`](crate::machine::Layout::pending) cell, and so may be a safepoint. The checker makes none.
    Loading(GlobalId),
    /// `object.field`.
    Field(Expr, FieldId),
    /// `array[index]`.
    Element(Expr, Expr),
}

/// An expression.
#[derive(Clone, Debug)]
pub struct Expr {
    /// Its operator (the last, in a chain), or else its first token.
    pub pos: Pos,
    /// Its type, which is never narrow.
    pub ty: Type,
    /// What it computes.
    pub kind: ExprKind,
}

/// The kinds of expression.
#[derive(Clone, Debug)]
pub enum ExprKind {
    /// An `i64` literal.
    Int(i64),
    /// An `f64` literal.
    Float(f64),
    /// `true` or `false`.
    Bool(bool),
    /// An interned string.
    Literal(LiteralId),
    /// `null`. Its type is the one that its context wants, or `str` if any would do.
    Null,
    /// The value of a local.
    Local(LocalId),
    /// The value in a place.
    Load(Box<Place>),
    /// `-x`, of an `i64` or an `f64`.
    Negate(Box<Expr>),
    /// `!x`.
    Not(Box<Expr>),
    /// An `i64` as an `f64`. A cast that changes nothing does not appear.
    ToFloat(Box<Expr>),
    /// An `f64` as an `i64`: toward zero, saturating, and 0 for NaN.
    ToInt(Box<Expr>),
    /// A first operand and one or more operations, applied from left to right. All have the type of the whole.
    Arithmetic(Box<Expr>, Box<[Operation]>),
    /// Compares two values of one type. Only numbers are ordered.
    Compare(Comparison, Box<[Expr; 2]>),
    /// `a && b && ...`.
    And(Box<[Expr]>),
    /// `a || b || ...`.
    Or(Box<[Expr]>),
    /// A call.
    Call(FunctionId, Box<[Expr]>),
    /// `spawn f(...)`.
    Spawn(FunctionId, Box<[Expr]>),
    /// `new S { ... }`, with the named fields in the order written, each at most once.
    NewStruct(StructId, Box<[(FieldId, Expr)]>),
    /// `new [T; length]`.
    NewArray(ArrayId, Box<Expr>),
    /// `print(...)`, of `i64`, `f64`, `bool` and `str` values.
    Print(Box<[Expr]>),
    /// `eprint(...)`, likewise.
    Eprint(Box<[Expr]>),
    /// `len(array)`.
    ArrayLen(Box<Expr>),
    /// `len(string)`.
    StrLen(Box<Expr>),
    /// `copy(source, from, destination, to, count)`.
    Copy(Box<[Expr; 5]>),
    /// `clone(x)`, of a struct or an array.
    Clone(Box<Expr>),
    /// `cas(place, old, new)`.
    Cas(Box<Place>, Box<[Expr; 2]>),
    /// `weak_cas(place, old, new)`.
    WeakCas(Box<Place>, Box<[Expr; 2]>),
    /// `cmpxchg(place, old, new)`.
    Cmpxchg(Box<Place>, Box<[Expr; 2]>),
    /// `xchg(place, new)`.
    Xchg(Box<Place>, Box<Expr>),
    /// `fetch_add(place, n)`.
    FetchAdd(Box<Place>, Box<Expr>),
    /// `load_acquire(place)`.
    LoadAcquire(Box<Place>),
    /// `store_release(place, value)`.
    StoreRelease(Box<Place>, Box<Expr>),
    /// `refers_to(weak field, x)`.
    RefersTo(Box<Place>, Box<Expr>),
    /// `concat(s, t)`.
    Concat(Box<[Expr; 2]>),
    /// `to_str(n)`.
    ToStr(Box<Expr>),
    /// `byte(s, i)`.
    Byte(Box<[Expr; 2]>),
    /// `str_eq(s, t)`.
    StrEq(Box<[Expr; 2]>),
    /// `intern(s)`.
    Intern(Box<Expr>),
    /// `join(handle)`.
    Join(Box<Expr>),
    /// `gc()`.
    Gc,
    /// `sqrt(x)`.
    Sqrt(Box<Expr>),
    /// `now()`.
    Now,
    /// `assert(c)`.
    Assert(Box<Expr>),
}

/// One step of an arithmetic chain.
#[derive(Clone, Debug)]
pub struct Operation {
    /// The operator, where a division by zero is reported.
    pub pos: Pos,
    /// What is done to the value so far.
    pub operator: Arithmetic,
    /// The right operand.
    pub operand: Expr,
}

/// An operator whose result has the type of its operands. Only the first four apply to `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`
    Divide,
    /// `%`
    Remainder,
    /// `<<`
    ShiftLeft,
    /// `>>`
    ShiftRight,
    /// `>>>`
    ShiftRightUnsigned,
    /// `&`
    And,
    /// `^`
    Xor,
    /// `|`
    Or,
}

/// A comparison. With a NaN, only `!=` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    /// `==`
    Equal,
    /// `!=`
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
}
