//! What all the programs together have exercised. A suite that misses any of it proves less than it claims.

use std::collections::BTreeSet;

use proptest::prelude::*;
use tollgate_backends::Target;
use tollgate_backends::ir::{Fate, Reason};
use tollgate_lang::jit;
use tollgate_lang::machine::Machine;

use crate::modes::Mode;
use crate::operations::Operations;
use crate::recipe::Recipe;
use crate::run::Outcome;
use crate::{threads, traps};

/// The rules by which barriers are left out.
const ELISIONS: &[(&str, Reason)] = &[
    ("card", Reason::NullValue),
    ("card", Reason::FreshHolder),
    ("card", Reason::SameSlot),
    ("card", Reason::SameObject),
    ("card", Reason::NeverEscapes),
    ("satb", Reason::FreshHolder),
    ("satb", Reason::Uninitialised),
    ("satb", Reason::IdleInLoop),
    ("load", Reason::FreshHolder),
    ("load", Reason::SameSlot),
    ("load", Reason::IdleInLoop),
];

fn elision(collector: &str, reason: Reason) -> String {
    format!("under {collector}, {reason}")
}

fn hoisting(collector: &str) -> String {
    format!("under {collector}, a barrier that leaves its loop")
}

fn moving(mode: Mode) -> String {
    format!("an object moving under {} and {}", mode.engine.name, mode.collector)
}

fn racing(operation: usize) -> String {
    format!("threads {}", threads::OPERATIONS[operation].0)
}

#[derive(Default)]
pub struct Coverage {
    pub operations: Operations,
    events: BTreeSet<String>,
    pub programs: u64,
    pub collections: u64,
}

impl Coverage {
    /// What has yet to happen under these collectors.
    pub fn gaps(&self, collectors: &[&'static str]) -> Vec<String> {
        let modes = || collectors.iter().flat_map(|collector| Mode::all(collector));
        let elisions = ELISIONS.iter().filter(|rule| collectors.contains(&rule.0));
        let mut wanted = BTreeSet::from_iter(modes().map(|mode| mode.to_string()));
        wanted.extend(modes().filter(|mode| mode.collector != "none").map(moving));
        wanted.extend(elisions.map(|&(collector, reason)| elision(collector, reason)));
        wanted.extend(collectors.iter().copied().filter(|&collector| collector != "none").map(hoisting));
        wanted.extend((0..threads::OPERATIONS.len()).map(racing));
        wanted.extend(traps::KINDS.map(|trap| trap.to_string()));
        wanted.difference(&self.events).cloned().chain(self.operations.missing()).collect()
    }

    /// Adds a program, given what the oracle made of it.
    pub fn add_program(&mut self, recipe: &Recipe, outcome: &Outcome) {
        self.programs += 1;
        self.events.extend(outcome.trap.map(|trap| trap.to_string()));
        if outcome.output.contains(threads::RACED) {
            self.events.extend(recipe.race.iter().copied().map(racing));
        }
    }

    pub fn add_run(&mut self, mode: Mode, outcome: &Outcome) {
        self.collections += outcome.collections;
        self.events.insert(mode.to_string());
        self.events.extend((outcome.objects_moved > 0).then(|| moving(mode)));
    }

    /// Compiles the program for the other target too, which this host cannot run.
    pub fn add_elisions(&mut self, machine: &Machine) -> Result<(), TestCaseError> {
        let target = Target::ALL.into_iter().find(|&target| target != Target::HOST).expect("there are two targets");
        for record in jit::list(machine, target, &[machine.program().main])?.iter().flat_map(|listed| &listed.barriers)
        {
            let collector = &machine.heap().config().collector;
            self.events.extend(match record.fate {
                Fate::Elided(reason) => Some(elision(collector, reason)),
                fate => (fate == Fate::Hoisted).then(|| hoisting(collector)),
            });
        }
        Ok(())
    }
}
