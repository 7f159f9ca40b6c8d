//! The syntax tree: a program as written, before names are resolved.

use crate::source::Pos;
use crate::tree::{self, Arithmetic, Comparison, Mode};

#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub pos: Pos,
    pub text: &'a str,
}

/// A base type inside `rank` pairs of brackets.
pub struct Type<'a> {
    pub base: Name<'a>,
    /// What the base is, unless it names a struct.
    pub primitive: Option<tree::Type>,
    pub rank: u32,
}

/// A field, a parameter or a global.
pub struct Typed<'a> {
    pub name: Name<'a>,
    pub ty: Type<'a>,
    pub mode: Mode,
}

pub struct Item<'a> {
    pub pos: Pos,
    pub name: Name<'a>,
    pub kind: ItemKind<'a>,
}

pub enum ItemKind<'a> {
    Struct(Box<[Typed<'a>]>),
    Global { ty: Type<'a>, mode: Mode, archived: bool, value: Option<Expr<'a>> },
    Function { parameters: Box<[Typed<'a>]>, result: Option<Type<'a>>, body: Block<'a> },
}

pub type Block<'a> = Box<[Stmt<'a>]>;

pub struct Stmt<'a> {
    pub pos: Pos,
    pub kind: StmtKind<'a>,
}

pub enum StmtKind<'a> {
    Let(&'a str, Option<Box<Type<'a>>>, Box<Expr<'a>>),
    Assign(Option<Arithmetic>, Box<[Expr<'a>; 2]>),
    If(Box<[(Expr<'a>, Block<'a>)]>, Block<'a>),
    While(Box<Expr<'a>>, Block<'a>),
    For(&'a str, Box<[Expr<'a>; 2]>, Block<'a>),
    Break,
    Continue,
    Return(Option<Expr<'a>>),
    Expr(Expr<'a>),
}

pub struct Expr<'a> {
    pub pos: Pos,
    /// The number of expressions on the longest path down from this one.
    pub height: u16,
    /// A name, field or element in parentheses is a value and not a place.
    pub parenthesised: bool,
    pub kind: ExprKind<'a>,
}

pub enum ExprKind<'a> {
    Int(i64),
    Float(f64),
    Bool(bool),
    String(Box<str>),
    Null,
    Name(&'a str),
    Field(Box<Expr<'a>>, &'a str),
    Element(Box<[Expr<'a>; 2]>),
    Negate(Box<Expr<'a>>),
    Not(Box<Expr<'a>>),
    Cast(Box<Expr<'a>>, Box<Type<'a>>),
    /// Operators of one family, applied from left to right. A comparison has exactly one link.
    Chain(Box<Expr<'a>>, Vec<Link<'a>>),
    Call(&'a str, Box<[Expr<'a>]>),
    Spawn(&'a str, Box<[Expr<'a>]>),
    NewStruct(&'a str, Box<[(Name<'a>, Expr<'a>)]>),
    NewArray(Box<Type<'a>>, Box<Expr<'a>>),
}

pub struct Link<'a> {
    pub pos: Pos,
    pub operator: Operator,
    pub operand: Expr<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Arithmetic(Arithmetic),
    Compare(Comparison),
    And,
    Or,
}
