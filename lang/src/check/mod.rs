//! Resolves names, gives each expression its type, and enforces the static rules. It takes linear time.

mod archived;
mod built_ins;
mod expressions;
mod items;
mod settled;
mod statements;

use std::collections::BTreeSet;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use self::archived::Reach;
use self::items::Items;
use crate::error::{CompileError, Result};
use crate::limits::with_tree_stack;
use crate::source::Source;
use crate::syntax;
use crate::tree::{LocalId, Program, Type};

/// A program that keeps the rules, as generated code must be able to rely on. It can be read, and not changed.
#[derive(Debug)]
pub struct Checked(pub(crate) Program);

impl std::ops::Deref for Checked {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.0
    }
}

/// Parses and checks a program. It may be called on any stack.
///
/// # Errors
/// The first rule that the program breaks.
pub fn check(source: Source) -> std::result::Result<Checked, CompileError> {
    let checked = || -> Result<Program> { items::check(&syntax::parse(source.text())?, &source) };
    with_tree_stack(checked).map_err(CompileError::NoThread)?.map(Checked).map_err(|fault| fault.render(&source))
}

/// A local that is in scope.
#[derive(Clone, Copy)]
struct Binding {
    local: LocalId,
    assignable: bool,
}

/// The state of checking one function or initialiser.
struct Body<'a, 'i> {
    items: &'i mut Items<'a>,
    result: Type,
    locals: PrimaryMap<LocalId, Type>,
    scope: FxHashMap<&'a str, Binding>,
    /// What each declaration in the open blocks hid, to be put back when its block ends.
    hidden: Vec<(&'a str, Option<Binding>)>,
    /// The locals of the open blocks that have been assigned.
    assigned: BTreeSet<LocalId>,
    /// For each open loop, whether it has a `break`.
    loops: Vec<bool>,
    reach: Reach<'a>,
}

impl<'a, 'i> Body<'a, 'i> {
    fn new(items: &'i mut Items<'a>, result: Type) -> Self {
        let (locals, scope, hidden, assigned, loops, reach) = Default::default();
        Self { items, result, locals, scope, hidden, assigned, loops, reach }
    }

    fn declare(&mut self, name: &'a str, ty: Type, assignable: bool) -> LocalId {
        let local = self.locals.push(ty);
        self.hidden.push((name, self.scope.insert(name, Binding { local, assignable })));
        local
    }

    /// Runs `check`, and then forgets the locals that it declared.
    fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let (outer, first_inner) = (self.hidden.len(), self.locals.next_key());
        let checked = check(self);
        self.assigned.split_off(&first_inner);
        for (name, binding) in self.hidden.drain(outer..).rev() {
            match binding {
                Some(binding) => self.scope.insert(name, binding),
                None => self.scope.remove(name),
            };
        }
        checked
    }
}
