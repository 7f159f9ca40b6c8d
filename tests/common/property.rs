//! How the suites of generated programs and of generated kit calls are run.

use std::env;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner, contextualize_config};

/// Some things are rare, so whatever the seed, up to this many times the usual number of cases follow.
const EXTRA_RUNS: u32 = 8;
const ROUNDS_PER_RUN: u32 = 10;

/// The barrier sets to test: all of `names`, or the one that `TOLLGATE_GC` names.
pub fn chosen_sets(names: impl Iterator<Item = &'static str>) -> Vec<&'static str> {
    let only = env::var("TOLLGATE_GC").ok();
    let chosen: Vec<_> = names.filter(|&name| only.as_ref().is_none_or(|only| only == name)).collect();
    assert!(!chosen.is_empty(), "TOLLGATE_GC names no barrier set");
    chosen
}

/// Tries `usual_cases` cases, and then more until there are no `gaps`: things that the suite claims to try, and that
/// have yet to happen. A run that `PROPTEST_CASES` makes shorter is only a sample, and may leave gaps.
pub fn check<S: Strategy>(
    usual_cases: u32,
    strategy: &S,
    property: impl Fn(S::Value) -> Result<(), TestCaseError>,
    gaps: impl Fn() -> Vec<String>,
) {
    let config = contextualize_config(ProptestConfig {
        cases: usual_cases,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 20_000,
        max_shrink_time: 120_000,
        failure_persistence: None,
        ..ProptestConfig::default()
    });
    let mut seeds = TestRunner::new(config.clone());
    let extra = [usual_cases / ROUNDS_PER_RUN; (EXTRA_RUNS * ROUNDS_PER_RUN) as usize];
    for cases in [config.cases].into_iter().chain(extra) {
        let mut runner = TestRunner::new_with_rng(ProptestConfig { cases, ..config.clone() }, seeds.new_rng());
        runner.run(strategy, &property).unwrap_or_else(|failure| panic!("{failure}"));
        if config.cases < usual_cases || gaps().is_empty() {
            return;
        }
        println!("yet to happen: {:?}", gaps());
    }
    panic!("these never happened: {:?}", gaps());
}

/// Prints a count in the form that `cargo xtask soak` adds up.
pub fn report(what: &str, count: u64) {
    println!("\ncounted {count} {what}");
}
