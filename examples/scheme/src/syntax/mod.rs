//! From text to [`Datum`]s, and from those to the few forms that the compiler knows.

mod expand;
mod read;

use std::cell::Cell;
use std::rc::Rc;

pub use expand::expand;
pub use read::read;

use crate::jit::Primitive;

/// How deep source may nest. Everything that walks it is recursive.
const DEEPEST: usize = 500;

#[derive(Clone, Debug)]
pub enum Datum {
    Number(f64),
    Boolean(bool),
    String(Rc<str>),
    Symbol(Rc<str>),
    List(Rc<[Datum]>),
    /// A list whose last item is its tail.
    Dotted(Rc<[Datum]>),
    Vector(Rc<[Datum]>),
}

/// A local variable. Its address is its identity.
pub struct Variable {
    name: Rc<str>,
    /// Then it lives in a cell, which closures share.
    pub is_assigned: Cell<bool>,
}

pub struct Lambda {
    pub parameters: Vec<Rc<Variable>>,
    pub captures: Vec<Rc<Variable>>,
    pub body: Box<Expr>,
}

pub enum Expr {
    Unspecified,
    Quote(Datum),
    Local(Rc<Variable>),
    Global(Rc<str>),
    SetLocal(Rc<Variable>, Box<Expr>),
    SetGlobal(Rc<str>, Box<Expr>),
    If(Box<[Expr; 3]>),
    Sequence(Vec<Expr>),
    Let(Vec<Rc<Variable>>, Vec<Expr>, Box<Expr>),
    Lambda(Lambda),
    /// The procedure, and then its arguments.
    Call(Vec<Expr>),
    Primitive(&'static Primitive, Vec<Expr>),
    /// Calls the lambda. If that raises something, binds the variable to it and evaluates the handler.
    Try(Lambda, Rc<Variable>, Box<Expr>),
}

impl Variable {
    pub fn new(name: &str) -> Rc<Self> {
        Rc::new(Self { name: name.into(), is_assigned: Cell::new(false) })
    }
}
