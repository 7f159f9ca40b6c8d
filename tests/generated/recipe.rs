//! What proptest generates and shrinks: a tree of choices, every one of which makes a valid program.
//!
//! Each statement has choices of its own, so that dropping one leaves the others as they were. A choice of zero, or
//! one that is missing, takes the simplest option.

use std::fmt;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use crate::{program, threads, traps};

/// One statement. Only some kinds use the blocks.
#[derive(Clone, Debug)]
pub struct Statement {
    pub choices: Vec<u8>,
    pub body: Vec<Statement>,
    pub otherwise: Vec<Statement>,
}

/// A function: the choices that make its signature and its result, and its body.
#[derive(Clone, Debug)]
pub struct Function {
    pub choices: Vec<u8>,
    pub body: Vec<Statement>,
}

/// A whole program. It prints as its source.
#[derive(Clone)]
pub struct Recipe {
    pub functions: Vec<Function>,
    /// How many of the functions, from the first, also run before the dump of an archive.
    pub archived: usize,
    /// What threads do while they race: indexes into [`threads::OPERATIONS`].
    pub race: Vec<usize>,
    /// The trap that the program risks, as an index into [`traps::KINDS`].
    pub trap: Option<usize>,
    /// Chooses which widths, stress and load modes the program is run with.
    pub turn: u8,
}

impl fmt::Debug for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n// turn {}\n{}", self.turn, program::source(self))
    }
}

fn choices() -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 0..48)
}

fn statement(depth: u32) -> BoxedStrategy<Statement> {
    let simple = choices().prop_map(|choices| Statement { choices, body: Vec::new(), otherwise: Vec::new() });
    if depth == 0 {
        return simple.boxed();
    }
    let inner = statement(depth - 1);
    let compound = (vec(inner.clone(), 0..6), vec(inner, 0..3), choices())
        .prop_map(|(body, otherwise, choices)| Statement { choices, body, otherwise });
    prop_oneof![5 => simple, 2 => compound].boxed()
}

pub fn recipe() -> impl Strategy<Value = Recipe> {
    // Short functions are there to be inlined.
    let body = prop_oneof![vec(statement(1), 0..3), vec(statement(3), 0..12)];
    let functions = vec((body, choices()).prop_map(|(body, choices)| Function { choices, body }), 1..7);
    let (race, trap) = (vec(0..threads::OPERATIONS.len(), 1..5), option::weighted(0.25, 0..traps::KINDS.len()));
    (functions, 0..3usize, race, trap, any::<u8>()).prop_map(|(functions, archived, race, trap, turn)| Recipe {
        functions,
        archived,
        race,
        trap,
        turn,
    })
}
