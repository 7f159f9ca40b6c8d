//! The rule that skipping an archived initialiser cannot change what a program does.

use cranelift_entity::{EntitySet, PrimaryMap};

use crate::error::{Result, refuse};
use crate::source::Pos;
use crate::tree::{FunctionId, Program};

/// What one function does by itself, as far as this rule cares.
#[derive(Default)]
pub struct Reach<'a> {
    pub callees: Vec<FunctionId>,
    /// The first thing in it that an archived initialiser must not reach.
    pub forbidden: Option<(&'a str, Pos)>,
}

/// Visits each function at most once: one that an earlier initialiser reached has been found harmless.
pub fn check(program: &Program, reaches: &PrimaryMap<FunctionId, Reach<'_>>) -> Result<()> {
    let mut seen = EntitySet::new();
    for global in program.globals.values().filter(|global| global.archived) {
        let mut pending = Vec::from_iter(global.initialiser);
        while let Some(function) = pending.pop() {
            if let Some((what, pos)) = reaches[function].forbidden {
                refuse!(
                    global.pos,
                    "the initialiser of archived `{}` can reach `{what}` on line {}, but does not run when an archive \
                     is used",
                    global.name,
                    program.source.line_number(pos)
                );
            }
            pending.extend(reaches[function].callees.iter().filter(|&&callee| seen.insert(callee)));
        }
    }
    Ok(())
}
