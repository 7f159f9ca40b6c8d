//! A checked program: every name is resolved to an id, and every expression has its type.
//!
//! A consumer may recurse over the tree. It must expect a depth of [`MAX_NESTING`](crate::limits::MAX_NESTING)
//! statements and expressions, for which [`with_tree_stack`](crate::limits::with_tree_stack) has room.

mod code;
pub(crate) mod walk;

pub use code::{Arithmetic, Arm, Block, Comparison, Expr, ExprKind, Operation, Place, PlaceKind, Stmt, StmtKind};
use cranelift_entity::{PrimaryMap, entity_impl};

use crate::source::{Pos, Source};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);
        entity_impl!($name);
    )*};
}

ids! {
    /// A key of [`Program::structs`].
    StructId,
    /// A key of [`Program::fields`].
    FieldId,
    /// A key of [`Program::arrays`].
    ArrayId,
    /// A key of [`Program::globals`].
    GlobalId,
    /// A key of [`Program::functions`].
    FunctionId,
    /// A key of [`Function::locals`].
    LocalId,
    /// A key of [`Program::literals`].
    LiteralId,
}

/// A type. Equal types are equal values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// What a call without a result has.
    Void,
    /// A wrapping 64-bit integer.
    I64,
    /// An IEEE double.
    F64,
    /// True or false.
    Bool,
    /// For fields and elements only; it reads as a sign-extended `i64`.
    I32,
    /// For fields and elements only; it reads as a zero-extended `i64`.
    U8,
    /// A reference to a string.
    Str,
    /// A reference to a struct.
    Struct(StructId),
    /// A reference to an array.
    Array(ArrayId),
}

impl Type {
    /// Whether values of this type are references, and so may be null.
    pub fn is_reference(self) -> bool {
        matches!(self, Self::Str | Self::Struct(_) | Self::Array(_))
    }

    /// The type of the value that a place of this type reads as.
    pub fn widened(self) -> Self {
        if matches!(self, Self::I32 | Self::U8) { Self::I64 } else { self }
    }
}

/// How a place is accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// With no ordering.
    Plain,
    /// With sequential consistency.
    Volatile,
    /// As a reference that does not keep its target alive. Only fields are weak.
    Weak,
}

/// A whole checked program.
#[derive(Debug)]
#[non_exhaustive]
pub struct Program {
    /// The text that every [`Pos`] refers to.
    pub source: Source,
    /// The structs, in the order written.
    pub structs: PrimaryMap<StructId, Struct>,
    /// The fields of all structs.
    pub fields: PrimaryMap<FieldId, Field>,
    /// The element type of each array type that the program names.
    pub arrays: PrimaryMap<ArrayId, Type>,
    /// The globals, in the order written.
    pub globals: PrimaryMap<GlobalId, Global>,
    /// The functions in the order written, and then the initialisers of globals.
    pub functions: PrimaryMap<FunctionId, Function>,
    /// The distinct string literals.
    pub literals: PrimaryMap<LiteralId, String>,
    /// The function `main`.
    pub main: FunctionId,
    /// Whether it can tell that an object has died: it has a weak field, or it interns.
    pub observes_reachability: bool,
}

impl Program {
    /// A type as it is written.
    pub fn type_name(&self, mut ty: Type) -> String {
        let mut rank = 0;
        let base = loop {
            match ty {
                Type::Array(id) => (ty, rank) = (self.arrays[id], rank + 1),
                Type::Struct(id) => break self.structs[id].name.as_str(),
                Type::Void => break "nothing",
                Type::I64 => break "i64",
                Type::F64 => break "f64",
                Type::Bool => break "bool",
                Type::I32 => break "i32",
                Type::U8 => break "u8",
                Type::Str => break "str",
            }
        };
        format!("{}{base}{}", "[".repeat(rank), "]".repeat(rank))
    }
}

/// A struct type.
#[derive(Debug)]
pub struct Struct {
    /// Its name.
    pub name: String,
    /// Its fields, in the order written.
    pub fields: Vec<FieldId>,
}

/// A field of a struct.
#[derive(Debug)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// The struct that has it.
    pub owner: StructId,
    /// What it holds, which may be narrow.
    pub ty: Type,
    /// How it is accessed.
    pub mode: Mode,
}

/// A global variable.
#[derive(Debug)]
pub struct Global {
    /// Its name.
    pub name: String,
    /// The start of the item.
    pub pos: Pos,
    /// What it holds, which is never narrow.
    pub ty: Type,
    /// Plain or volatile.
    pub mode: Mode,
    /// Whether its value may come from a heap archive.
    pub archived: bool,
    /// Whether every read gives the same: only its initialiser writes it, and nothing can read it before that.
    pub settled: bool,
    /// A function with no parameters and no result, named as the global is, whose body stores the initial value.
    pub initialiser: Option<FunctionId>,
}

/// A function, or the initialiser of a global.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its name.
    pub name: String,
    /// The start of the item.
    pub pos: Pos,
    /// How many parameters it has. They are its first locals.
    pub arity: usize,
    /// The type of each parameter, `let` and `for` variable. One that shadows another has an id of its own.
    pub locals: PrimaryMap<LocalId, Type>,
    /// The type of its result. Unless that is [`Type::Void`], control cannot reach the end of the body.
    pub result: Type,
    /// Its statements.
    pub body: Block,
}

impl Function {
    /// The parameters, in order.
    pub fn parameters(&self) -> impl ExactSizeIterator<Item = (LocalId, Type)> {
        self.locals.iter().take(self.arity).map(|(id, &ty)| (id, ty))
    }
}
