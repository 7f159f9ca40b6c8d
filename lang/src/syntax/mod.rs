//! From source text to a syntax tree.

pub mod ast;
mod expressions;
mod lexer;
mod parser;

pub use parser::parse;
