//! Generates programs, and compares every engine, collector, width and load mode with the interpreter on a heap that
//! never collects: what they print, the trap that ends them, and the heap that their globals reach at the end.
//!
//! A failure is shrunk and shown as source. Wrong code can also crash this process: the program at fault is then left in
//! a folder `target/tmp/generated-*`. To shrink it, run again with `ISOLATE=1`, which runs each program in the `tollgate`
//! command.

mod coverage;
mod expressions;
mod graph;
mod modes;
mod operations;
mod program;
#[path = "../common/property.rs"]
mod property;
mod recipe;
mod run;
mod statements;
mod threads;
mod tight_loops;
mod traps;
mod world;
mod writer;

use std::cell::RefCell;
use std::path::Path;
use std::{env, fs};

use proptest::prelude::*;
use tempfile::TempDir;
use tollgate_runtime::collector_names;

use self::coverage::Coverage;
use self::modes::Mode;
use self::recipe::Recipe;

const CASES: u32 = 120;

/// The first line at which two texts differ.
fn difference(expected: &str, actual: &str) -> Option<String> {
    let [mut expected, mut actual] = [expected, actual].map(str::lines);
    let mut pairs =
        std::iter::from_fn(|| Some((expected.next(), actual.next()))).take_while(|&pair| pair != (None, None));
    pairs
        .find(|(expected, actual)| expected != actual)
        .map(|(expected, actual)| format!("expected {expected:?}, got {actual:?}"))
}

fn compare(
    recipe: &Recipe,
    collectors: &[&'static str],
    folder: &Path,
    coverage: &mut Coverage,
) -> Result<(), TestCaseError> {
    let source = &program::source(recipe);
    fs::write(folder.join(run::SOURCE), source)?;
    let oracle = run::here(folder, source, Mode::oracle())?;
    coverage.add_program(recipe, &oracle);
    match oracle.trap {
        Some(trap) => prop_assert_eq!(Some(trap), recipe.trap.map(|trap| traps::KINDS[trap])),
        None => {
            let trace = run::here(folder, &operations::traced(source), Mode::oracle())?.output;
            coverage.operations.add(&*run::compile(source)?, &trace);
        }
    }
    let is_apart = oracle.trap.is_some() || env::var_os("ISOLATE").is_some();
    let expected = if is_apart { run::apart(folder, Mode::oracle())? } else { oracle };

    let modes: Vec<_> = collectors.iter().flat_map(|collector| Mode::share(collector, recipe.turn)).collect();
    run::dump(folder, source, modes[usize::from(recipe.turn) % modes.len()])?;
    for mode in modes {
        let actual = if is_apart { run::apart(folder, mode) } else { run::here(folder, source, mode) }?;
        for (what, expected, actual) in
            [("output", &expected.output, &actual.output), ("heap", &expected.graph, &actual.graph)]
        {
            if let Some(difference) = difference(expected, actual) {
                return Err(TestCaseError::fail(format!("wrong {what} with {mode}: {difference}")));
            }
        }
        prop_assert_eq!(actual.used_archive, mode.load().is_some(), "with {}", mode);
        coverage.add_run(mode, &actual);
    }
    let mut listed = collectors.iter().filter_map(|collector| Mode::share(collector, recipe.turn).next());
    listed.try_for_each(|mode| coverage.add_elisions(&run::silent_machine(source, mode)?))
}

#[test]
fn engines_and_collectors_agree() {
    let (collectors, coverage) = (property::chosen_sets(collector_names()), RefCell::<Coverage>::default());
    fs::create_dir_all(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let folder = TempDir::with_prefix_in("generated-", env!("CARGO_TARGET_TMPDIR")).unwrap();
    let property = |recipe| compare(&recipe, &collectors, folder.path(), &mut coverage.borrow_mut());
    property::check(CASES, &recipe::recipe(), property, || coverage.borrow().gaps(&collectors));
    property::report("generated programs", coverage.borrow().programs);
    property::report("collections", coverage.borrow().collections);
}
