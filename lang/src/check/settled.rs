//! Finding the globals that are, in effect, constants.

use cranelift_entity::EntitySet;

use crate::tree::walk::{Mention, mentions};
use crate::tree::{Mode, Program};

/// Sets [`Global::settled`](crate::tree::Global::settled).
pub(super) fn mark(program: &mut Program) {
    let Program { globals, functions, .. } = program;
    let mut changes = EntitySet::new();
    for (function, code) in functions.iter_mut() {
        mentions(&mut code.body, &mut |mention| match mention {
            Mention::Write(id) if globals[id].initialiser != Some(function) => drop(changes.insert(id)),
            _ => {}
        });
    }
    // To code that an initialiser reaches, the later globals are still zero. Archived ones reach no others.
    let mut seen = EntitySet::new();
    for (current, global) in globals.iter().filter(|(_, global)| !global.archived) {
        let mut pending = Vec::from_iter(global.initialiser);
        let mut own_mentions = 0;
        while let Some(function) = pending.pop() {
            mentions(&mut functions[function].body, &mut |mention| match mention {
                Mention::Function(&mut callee) => pending.extend(seen.insert(callee).then_some(callee)),
                Mention::Global(id, _) if id == current => own_mentions += 1,
                Mention::Global(id, _) if id > current => drop(changes.insert(id)),
                _ => {}
            });
        }
        // One is its initialiser's store.
        if own_mentions > 1 {
            changes.insert(current);
        }
    }
    for (id, global) in globals.iter_mut() {
        global.settled = global.mode == Mode::Plain && !global.archived && !changes.contains(id);
    }
}

#[cfg(test)]
mod tests {
    use crate::{Source, check};

    #[test]
    fn a_global_is_settled_unless_two_reads_could_differ() {
        let text = "
            global first: i64 = peek();
            global read_early: i64 = 1;
            global reads_itself: i64 = reads_itself + 1;
            global later: i64 = first + read_early;
            global stored: i64 = 1;
            global updated: i64 = 1;
            global swapped: i64 = 1;
            global holder: [i64] = new [i64; 1];
            archived global kept: i64 = 1;
            fn peek() -> i64 { return read_early; }
            fn main() { stored = later; updated += 1; xchg(swapped, 2); holder[0] = kept; }";
        let program = check(Source::new("p.toll", text).unwrap()).unwrap();
        let settled = program.globals.values().filter(|global| global.settled).map(|global| &global.name);
        assert_eq!(settled.collect::<Vec<_>>(), ["first", "later", "holder"]);
    }
}
