//! Which of the things that sequences are meant to try have really run.

use std::collections::BTreeSet;

use tollgate_backends::ir::{Decorators, Motion, Ordering, Strength, Treatment};

use super::program::{Block, Data, Link, Route, Step};

pub const HOISTED: &str = "a barrier that leaves its loop";
const IRREDUCIBLE: &str = "a turn of a cycle with several entries";
const SELECT: &str = "a select of references";
const OF_DATA: [&str; 2] = ["a load of data", "a store of data"];
const OF_REFERENCES: [&str; 2] = ["a load of a reference", "a store of a reference"];
const ROUTES: [&str; 7] = [
    "a negative offset",
    "a very large offset",
    "a negative index",
    "a very large index",
    "an index folded into the base",
    "a slot as a block parameter",
    "a pointer that merges",
];

/// Every decorator, and whether `how` has it.
fn decorators(how: Decorators) -> [(&'static str, bool); 19] {
    [
        ("relaxed", how.ordering == Ordering::Relaxed),
        ("acquire", how.ordering == Ordering::Acquire),
        ("release", how.ordering == Ordering::Release),
        ("seq_cst", how.ordering == Ordering::SeqCst),
        ("weak", how.strength == Strength::Weak),
        ("phantom", how.strength == Strength::Phantom),
        ("unknown_strength", how.strength == Strength::Unknown),
        ("raw", how.treatment == Treatment::Raw),
        ("no_keep_alive", how.treatment == Treatment::NoKeepAlive),
        ("control_dependent", how.motion == Motion::ControlDependent),
        ("pinned", how.motion == Motion::Pinned),
        ("immutable", how.motion == Motion::Immutable),
        ("unsafe_access", how.motion == Motion::Unsafe),
        ("in_class", how.class.is_some()),
        ("not_null", how.not_null),
        ("uninitialised", how.uninitialised),
        ("mismatched", how.mismatched),
        ("unaligned", how.unaligned),
        ("weak_exchange", how.weak_exchange),
    ]
}

fn route_name(route: Route) -> Option<&'static str> {
    Some(match route {
        Route::Direct { .. } => return None,
        Route::Far(offset) => ROUTES[usize::from(offset > 0)],
        Route::Biased(bias) => ROUTES[2 + usize::from(bias > 0)],
        Route::Folded => ROUTES[4],
        Route::Parameter => ROUTES[5],
    })
}

fn route_to_data(data: Data) -> Option<&'static str> {
    match data {
        Data::Field { route, .. } | Data::Element { route, .. } => route_name(route),
        Data::Pointer => Some(ROUTES[6]),
        Data::Root { .. } => None,
    }
}

fn route_to_link(link: Link) -> Option<&'static str> {
    match link {
        Link::Next(_, route) | Link::Weak(_, route) | Link::Owner(_, route) | Link::Element(_, _, route) => {
            route_name(route)
        }
        Link::Pointer => Some(ROUTES[6]),
        Link::Current(_) | Link::Root | Link::WeakRoot => None,
    }
}

/// Whether every path from the entry to block `to` passes block `by`.
fn dominates(program: &[Block], by: usize, to: usize) -> bool {
    let (mut seen, mut pending) = (BTreeSet::from([by]), vec![0]);
    while let Some(block) = pending.pop() {
        if seen.insert(block) {
            pending.extend(program[block].targets.map(|target| target % program.len()));
        }
    }
    by == to || !seen.contains(&to)
}

/// Whether `path` comes back to a block without an edge to the head of a natural loop.
fn has_irreducible_turn(program: &[Block], path: &[usize]) -> bool {
    let stretches = path.chunk_by(|&from, &to| !dominates(program, to, from));
    stretches.into_iter().any(|stretch| BTreeSet::from_iter(stretch).len() < stretch.len())
}

#[derive(Default)]
pub struct Coverage(BTreeSet<String>);

impl Coverage {
    pub fn add(&mut self, what: impl ToString) {
        self.0.insert(what.to_string());
    }

    pub fn has(&self, what: &str) -> bool {
        self.0.contains(what)
    }

    /// Adds what a run along `path` is certain to have done.
    pub fn add_run(&mut self, program: &[Block], path: &[usize]) {
        if has_irreducible_turn(program, path) {
            self.add(IRREDUCIBLE);
        }
        BTreeSet::from_iter(path)
            .into_iter()
            .flat_map(|&block| &program[block].steps)
            .for_each(|step| self.add_step(step));
    }

    fn add_step(&mut self, step: &Step) {
        let (access, route, how) = match *step {
            Step::Load(_, data, _, how) => (OF_DATA[0], route_to_data(data), how),
            Step::Store(data, _, _, how) => (OF_DATA[1], route_to_data(data), how),
            Step::Follow(_, link, how, _) | Step::Peek(link, _, how) => (OF_REFERENCES[0], route_to_link(link), how),
            Step::Link(link, _, how) => (OF_REFERENCES[1], route_to_link(link), how),
            Step::Construct { how, .. } | Step::LinkIfSame(_, _, _, how, _) => (OF_REFERENCES[1], None, how),
            Step::Select(..) => return self.add(SELECT),
            Step::Repeat(None, ref steps) | Step::Group(ref steps) => {
                return steps.iter().for_each(|step| self.add_step(step));
            }
            _ => return,
        };
        self.0.extend(route.map(|route| format!("{access} by {route}")));
        self.0.extend(
            decorators(how).into_iter().filter(|decorator| decorator.1).map(|decorator| decorator.0.to_owned()),
        );
    }

    /// What has not happened, of all that is above and of `more`.
    pub fn gaps(&self, more: impl Iterator<Item = String>) -> Vec<String> {
        let accesses = OF_DATA.into_iter().chain(OF_REFERENCES);
        let routes = accesses.flat_map(|access| ROUTES.map(|route| format!("{access} by {route}")));
        let others =
            decorators(Decorators::PLAIN).map(|decorator| decorator.0).into_iter().chain([IRREDUCIBLE, SELECT]);
        routes.chain(others.map(str::to_owned)).chain(more).filter(|what| !self.0.contains(what)).collect()
    }
}
