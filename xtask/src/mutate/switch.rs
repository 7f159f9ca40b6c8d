//! Which mutant is on. This file is put into each library crate of the mutated copy, as its module `mutant`.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{LazyLock, Mutex};
use std::{env, fs, process};

/// The name of the mutant that is on.
pub const MUTANT: &str = "TOLLGATE_MUTANT";
/// A file that gets the name of each mutant that would have made a difference.
pub const REACHED: &str = "TOLLGATE_MUTANTS_REACHED";
/// Turns the checker on. It is off otherwise, or nothing broken would ever run.
pub const CHECKER: &str = "TOLLGATE_MUTANT_CHECKER";
/// What is printed before the rule, when the checker ends the process.
pub const OBJECTION: &str = "the checker objects: ";

/// Whether the mutant `name` is on. Ask only where that makes a difference.
pub fn is(name: &str) -> bool {
    static ON: LazyLock<Option<String>> = LazyLock::new(|| env::var(MUTANT).ok());
    static LOG: LazyLock<Option<(fs::File, Mutex<BTreeSet<String>>)>> = LazyLock::new(|| {
        Some((fs::File::options().append(true).open(env::var(REACHED).ok()?).ok()?, Mutex::default()))
    });
    if let Some((file, names)) = &*LOG
        && let Ok(mut names) = names.lock()
        && !names.contains(name)
    {
        names.insert(name.to_owned());
        (&*file).write_all(format!("{name}\n").as_bytes()).expect("the list of mutants is writable");
    }
    ON.as_deref() == Some(name)
}

pub fn checker_is_off() -> bool {
    env::var_os(CHECKER).is_none()
}

pub fn object(rule: &str) {
    // A test harness would capture `eprintln!`.
    _ = writeln!(std::io::stderr(), "{OBJECTION}{rule}");
    process::exit(1);
}

pub fn dropped(barrier: &str, operation: &str) -> String {
    format!("no {barrier} at {operation}")
}

pub fn dropped_by_twin(barrier: &str, operation: &str) -> String {
    format!("twin: {}", dropped(barrier, operation))
}

thread_local!(static OPERATION: Cell<&'static str> = const { Cell::new("") });

/// Says which operation a twin is starting.
pub fn twin_starts(operation: &'static str) {
    OPERATION.set(operation);
}

pub fn twin_drops(barrier: &str) -> bool {
    is(&dropped_by_twin(barrier, OPERATION.get()))
}
