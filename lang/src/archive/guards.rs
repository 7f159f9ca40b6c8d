//! Which accesses to archived globals must test whether their root is loaded.
//!
//! Under `lazy` all must. Under `streamed` only those that can run before `main`: a function that an initialiser
//! reaches gets a guarded copy, and the original, which `main` calls, stays as fast as it was.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Load;
use crate::tree::walk::{Mention, mentions};
use crate::tree::{FunctionId, GlobalId, PlaceKind, Program};

/// The caller's stack fits a walk of the tree.
pub(crate) fn add_guards(program: &mut Program, load: Load) {
    // A scalar root is in place from the start.
    let loaded = program.globals.iter().filter(|(_, global)| global.archived && global.ty.is_reference());
    let loaded: FxHashSet<GlobalId> = loaded.map(|(id, _)| id).collect();
    let mut copies = FxHashMap::default();
    let guarded: Vec<FunctionId> = match load {
        Load::Eager => return,
        Load::Lazy => program.functions.keys().collect(),
        Load::Streamed => {
            let originals = early_users(program, &loaded);
            copies.extend(originals.iter().map(|&id| (id, program.functions.push(program.functions[id].clone()))));
            originals.iter().map(|id| copies[id]).collect()
        }
    };
    let copy_of = |function: FunctionId| copies.get(&function).copied().unwrap_or(function);
    for function in guarded {
        mentions(&mut program.functions[function].body, &mut |mention| match mention {
            Mention::Function(callee) => *callee = copy_of(*callee),
            Mention::Global(id, place) if loaded.contains(&id) => *place = PlaceKind::Loading(id),
            Mention::Global(..) | Mention::Write(_) => {}
        });
    }
    for global in program.globals.values_mut().filter(|global| !global.archived) {
        global.initialiser = global.initialiser.map(copy_of);
    }
}

/// The functions on a path of calls or spawns from the initialiser of a plain global to a use of a `loaded` one.
fn early_users(program: &mut Program, loaded: &FxHashSet<GlobalId>) -> Vec<FunctionId> {
    let plain = program.globals.values().filter(|global| !global.archived);
    let mut pending: Vec<_> = plain.filter_map(|global| global.initialiser).collect();
    let mut callers = SecondaryMap::<FunctionId, Vec<FunctionId>>::new();
    let (mut users, mut is_user) = (Vec::new(), EntitySet::new());
    while let Some(function) = pending.pop() {
        mentions(&mut program.functions[function].body, &mut |mention| match mention {
            Mention::Function(&mut callee) => {
                pending.extend(callers[callee].is_empty().then_some(callee));
                callers[callee].push(function);
            }
            Mention::Global(id, _) => {
                users.extend((loaded.contains(&id) && is_user.insert(function)).then_some(function))
            }
            Mention::Write(_) => {}
        });
    }
    let mut next = 0;
    while let Some(&user) = users.get(next) {
        users.extend(callers[user].iter().filter(|&&caller| is_user.insert(caller)));
        next += 1;
    }
    users
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Source, check};

    const PROGRAM: &str = "
        archived global list: [i64] = new [i64; 1];
        archived global count: i64 = 1;
        global early: i64 = outer();
        fn inner() -> i64 { return len(list); }
        fn outer() -> i64 { return inner() + scalar(); }
        fn scalar() -> i64 { return count; }
        fn main() { list = new [i64; outer()]; }";

    /// The functions with a guard that a run of `main`, or else of the plain initialiser, can reach.
    fn guarded(load: Load, from_main: bool) -> Vec<String> {
        let mut program = check(Source::new("p.toll", PROGRAM).unwrap()).unwrap().0;
        add_guards(&mut program, load);
        let early = program.globals.values().last().and_then(|global| global.initialiser).unwrap();
        let (mut pending, mut names) = (vec![if from_main { program.main } else { early }], Vec::new());
        while let Some(id) = pending.pop() {
            let function = &mut program.functions[id];
            mentions(&mut function.body, &mut |mention| match mention {
                Mention::Function(callee) => pending.push(*callee),
                Mention::Global(_, PlaceKind::Loading(_)) => names.push(function.name.clone()),
                Mention::Global(..) | Mention::Write(_) => {}
            });
        }
        names
    }

    #[test]
    fn only_code_that_can_run_before_loading_ends_is_guarded() {
        assert!(guarded(Load::Eager, false).is_empty() && guarded(Load::Eager, true).is_empty());
        assert!(guarded(Load::Streamed, true).is_empty());
        assert_eq!(guarded(Load::Streamed, false), ["inner"]);
        assert_eq!(guarded(Load::Lazy, true), ["main", "inner"]);
    }
}
