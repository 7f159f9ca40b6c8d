//! Which accesses to archived globals must test whether their root is loaded.
//!
//! Under `lazy` all must. Under `streamed` only those that can run before `main`: a function that an initialiser
//! reaches gets a guarded copy, and the original, which `main` calls, stays as fast as it was.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Load;
use super::walk::{Mention, mentions};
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
            Mention::Global(..) => {}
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
        });
    }
    let mut next = 0;
    while let Some(&user) = users.get(next) {
        users.extend(callers[user].iter().filter(|&&caller| is_user.insert(caller)));
        next += 1;
    }
    users
}
