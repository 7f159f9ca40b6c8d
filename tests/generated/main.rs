//! Generates programs, and compares every engine, collector and width with the interpreter on a heap that never
//! collects: what they print, and the heap that their globals reach at the end.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` give a longer or another run. A failure is shrunk and shown as source.
//!
//! Wrong code can also crash this process. The program at fault is then in `target/tmp/generated.toll`. To shrink it,
//! run again with `ISOLATE=1`, which tries each program in the `tollgate` command first.

mod expressions;
mod graph;
mod operations;
mod recipe;
mod statements;
mod world;
mod writer;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{env, fs};

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner, contextualize_config};
use tollgate_backends::Target;
use tollgate_backends::ir::{Fate, Reason};
use tollgate_lang::machine::{EngineKind, Machine, Output};
use tollgate_lang::{Checked, ENGINES, Source, check, jit};
use tollgate_runtime::{HeapConfig, RefWidth, collector_names};

use self::operations::Operations;

const CASES: u32 = 120;
const EXTRA_CASES: u32 = 10;
const EXTRA_ROUNDS: usize = 80;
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
const HEAP_BYTES: usize = 64 << 20;
/// Where the program under test is kept.
const LATEST: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/generated.toll");

/// Both streams of a program, in the order written.
#[derive(Clone, Default)]
struct Transcript(Arc<Mutex<Vec<u8>>>);

impl Write for Transcript {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What one run did.
struct Outcome {
    output: String,
    graph: String,
    objects_moved: u64,
}

fn compile(source: &str) -> Result<Arc<Checked>, TestCaseError> {
    Ok(Arc::new(check(Source::new("generated.toll", source)?)?))
}

fn run(program: &Arc<Checked>, engine: &EngineKind, config: &HeapConfig) -> Result<Outcome, TestCaseError> {
    let transcript = Transcript::default();
    let machine = Machine::new(program.clone(), config, Output::new(transcript.clone(), transcript.clone()))?;
    let run = machine.run(engine, &[], 1);
    run.result.as_ref().map_err(|error| TestCaseError::fail(format!("{} on {config:?}: {error}", engine.name)))?;
    let output = String::from_utf8(transcript.0.lock().unwrap().clone())?;
    Ok(Outcome { output, graph: graph::describe(&run), objects_moved: run.machine.heap().stats().objects_moved })
}

fn oracle(program: &Arc<Checked>) -> Result<Outcome, TestCaseError> {
    let interpreter = ENGINES.iter().find(|engine| engine.name == "interp").expect("there is an interpreter");
    run(program, interpreter, &HeapConfig { collector: "none".into(), limit: HEAP_BYTES, ..HeapConfig::default() })
}

/// Every collector at both widths under stress, and once without, when objects stay young and buffers last.
fn heaps() -> impl Iterator<Item = HeapConfig> {
    let modes = [(RefWidth::Bits32, true), (RefWidth::Bits64, true), (RefWidth::Automatic, false)];
    let heaps = collector_names().flat_map(move |name| modes.map(|(refs, stress)| (name, refs, stress)));
    heaps.filter(|&(name, _, stress)| stress || name != "none").map(|(name, refs, stress)| HeapConfig {
        collector: name.into(),
        limit: HEAP_BYTES,
        refs,
        stress,
        verify: true,
        ..HeapConfig::default()
    })
}

/// Runs the program in [`LATEST`] in a process of its own, where a crash is an ordinary failure.
fn run_isolated(engine: &EngineKind, config: &HeapConfig) -> Result<(), TestCaseError> {
    let refs = if config.refs == RefWidth::Bits64 { "64" } else { "32" };
    let mut command = Command::new(env!("CARGO_BIN_EXE_tollgate"));
    command.args(["run", LATEST, "--engine", engine.name, "--gc", &config.collector, "--refs", refs, "--verify"]);
    let output = command.arg(format!("--heap={}", config.limit)).args(config.stress.then_some("--stress")).output()?;
    prop_assert!(
        output.status.success(),
        "{:?}: {}\n{}",
        command,
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

/// The first line at which two texts differ.
fn difference(expected: &str, actual: &str) -> Option<String> {
    let [mut expected, mut actual] = [expected, actual].map(str::lines);
    let mut pairs =
        std::iter::from_fn(|| Some((expected.next(), actual.next()))).take_while(|&pair| pair != (None, None));
    pairs
        .find(|(expected, actual)| expected != actual)
        .map(|(expected, actual)| format!("expected {expected:?}, got {actual:?}"))
}

/// What all the programs together have exercised. A suite that misses any of it proves less than it claims.
#[derive(Default)]
struct Coverage {
    operations: Operations,
    /// Why the JIT left barriers out, by collector.
    elisions: BTreeMap<&'static str, BTreeSet<Reason>>,
    /// By engine and collector.
    objects_moved: BTreeMap<(&'static str, String), u64>,
}

impl Coverage {
    /// What has yet to happen.
    fn gaps(&self) -> Vec<String> {
        let unmoved = self.objects_moved.iter().filter(|&((_, collector), &moved)| collector != "none" && moved == 0);
        let unmoved =
            unmoved.map(|((engine, collector), _)| format!("an object moving under {engine} and {collector}"));
        let occurred = |&(collector, reason): &(&str, Reason)| {
            self.elisions.get(collector).is_some_and(|seen| seen.contains(&reason))
        };
        let unused = ELISIONS
            .iter()
            .filter(|rule| !occurred(rule))
            .map(|(collector, reason)| format!("under {collector}, {reason}"));
        self.operations.missing().into_iter().chain(unmoved).chain(unused).collect()
    }

    /// Compiles the program for the other target too, which this host cannot run.
    fn add_elisions(&mut self, program: &Arc<Checked>) -> Result<(), TestCaseError> {
        let target = Target::ALL.into_iter().find(|&target| target != Target::HOST).expect("there are two targets");
        for collector in collector_names() {
            let config =
                HeapConfig { collector: collector.into(), limit: HEAP_BYTES, verify: true, ..HeapConfig::default() };
            let machine = Machine::new(program.clone(), &config, Output::new(io::sink(), io::sink()))?;
            let reasons = self.elisions.entry(collector).or_default();
            for record in jit::list(&machine, target, &[program.main])?.iter().flat_map(|listed| &listed.barriers) {
                reasons.extend(if let Fate::Elided(reason) = record.fate { Some(reason) } else { None });
            }
        }
        Ok(())
    }
}

fn compare(source: &str, coverage: &mut Coverage) -> Result<(), TestCaseError> {
    fs::write(LATEST, source)?;
    let program = compile(source)?;
    let expected = oracle(&program)?;
    coverage.operations.add(&program, &oracle(&compile(&operations::traced(source))?)?.output);
    coverage.add_elisions(&program)?;
    for engine in ENGINES {
        for config in heaps() {
            if env::var_os("ISOLATE").is_some() {
                run_isolated(engine, &config)?;
            }
            let actual = run(&program, engine, &config)?;
            for (what, expected, actual) in
                [("output", &expected.output, &actual.output), ("heap", &expected.graph, &actual.graph)]
            {
                if let Some(difference) = difference(expected, actual) {
                    return Err(TestCaseError::fail(format!(
                        "wrong {what} from {} on {config:?}: {difference}",
                        engine.name
                    )));
                }
            }
            *coverage.objects_moved.entry((engine.name, config.collector)).or_default() += actual.objects_moved;
        }
    }
    Ok(())
}

#[test]
fn engines_and_collectors_agree() {
    let config = contextualize_config(ProptestConfig {
        cases: CASES,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 20_000,
        max_shrink_time: 120_000,
        failure_persistence: None,
        ..ProptestConfig::default()
    });
    let (cases, coverage) = (config.cases, RefCell::<Coverage>::default());
    let (recipes, mut seeds) = (recipe::recipe(), TestRunner::new(config.clone()));
    let property = |recipe| compare(&writer::program(&recipe), &mut coverage.borrow_mut());
    // Some things are rare, so whatever the seed, more programs follow until each has happened.
    for cases in [cases].into_iter().chain([EXTRA_CASES; EXTRA_ROUNDS]) {
        let mut runner = TestRunner::new_with_rng(ProptestConfig { cases, ..config.clone() }, seeds.new_rng());
        runner.run(&recipes, property).unwrap_or_else(|failure| panic!("{failure}"));
        if coverage.borrow().gaps().is_empty() {
            return;
        }
    }
    panic!("these never happened: {:?}", coverage.borrow().gaps());
}
