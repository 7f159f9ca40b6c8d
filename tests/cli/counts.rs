//! What `run` tells about generated code: counts of barriers, and the map for `perf`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use tollgate_backends::Target;
use tollgate_backends::ir::Fate;
use tollgate_lang::machine::{Machine, Output, Probes};
use tollgate_lang::{Source, check, jit};
use tollgate_runtime::{HeapConfig, collector_names};

use crate::Folder;

/// The calls of `now` are safepoints, so no barrier here excuses the next.
const STORES: &str = "struct Node { next: Node, volatile shared: Node }
global kept: Node;
fn link(a: Node) {
    a.next = a;
}
fn work(a: Node, nodes: [Node], turns: i64) {
    for i in 0..turns {
        nodes[i % 8] = a;
        link(a);
        now();
    }
}
fn main(threads: i64, turns: i64) {
    let a = new Node {};
    kept = a;
    gc();
    a.shared = a;
    a.next = null;
    now();
    a.shared = a;
    link(a);
    for t in 0..threads { spawn work(a, new [Node; 8], turns); }
}";

/// The rows of the report, with single spaces.
fn counts(folder: &Folder) -> Vec<String> {
    folder.read("counts").lines().skip(1).map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn counts_are_exact_on_several_threads() {
    let folder = Folder::with(STORES);
    let run = |options: &str| {
        folder.tollgate(&format!("run p.toll 4 100000 --verify --count-barriers counts {options}")).assert_printed("");
        counts(&folder)
    };
    // An ordered store marks its card on a slow path, and only if the card is clean.
    let card_marks = [
        "400001 0 card mark 4 | a.next = a;",
        "400000 0 card mark 8 | nodes[i % 8] = a;",
        "1 1 card mark 17 | a.shared = a;",
        "1 0 card mark 20 | a.shared = a;",
    ];
    for options in ["--gc card", "--gc card --engine jit-unoptimised", "--gc satb", "--gc load"] {
        let mut rows = run(options);
        // Where `link` is inlined in `main`, the store before it has marked the card.
        let inlined = card_marks[0].replace("400001", "400000");
        let first = if options.contains("unoptimised") { card_marks[0] } else { &inlined };
        let marks: Vec<_> = rows.extract_if(.., |row| row.contains("card mark")).collect();
        assert_eq!(marks, [first, card_marks[1], card_marks[2], card_marks[3]], "{options}");
        let others: &[&str] = match options {
            "--gc satb" => &[
                "400001 0 SATB log 4 | a.next = a;",
                "400000 0 SATB log 8 | nodes[i % 8] = a;",
                "1 0 SATB log 15 | kept = a;",
                "1 0 SATB log 17 | a.shared = a;",
                "1 0 SATB log 18 | a.next = null;",
                "1 0 SATB log 20 | a.shared = a;",
            ],
            // `link` stores the bits that the store before it has coloured.
            "--gc load" => &[
                "400000 0 colour 8 | nodes[i % 8] = a;",
                "1 0 colour 17 | a.shared = a;",
                "1 0 colour 20 | a.shared = a;",
            ],
            _ => &[],
        };
        assert_eq!(rows, others, "{options}");
    }
    assert_eq!(run("--gc none"), [""; 0]);
}

#[test]
fn counted_code_passes_the_checker_on_both_targets_and_has_the_same_barriers() {
    for name in ["arrays", "atomics", "weak"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("examples/programs/language/{name}.toll"));
        let program = Arc::new(Source::read(&path).and_then(check).unwrap());
        let functions = Vec::from_iter(program.functions.keys());
        for (gc, target) in collector_names().flat_map(|gc| Target::ALL.map(|target| (gc, target))) {
            let config = HeapConfig { collector: gc.into(), limit: 1 << 20, verify: true, ..HeapConfig::default() };
            let mut machine = Machine::new(program.clone(), &config, Output::standard()).unwrap();
            let fates = |machine: &Machine| -> Vec<_> {
                let listed = jit::list(machine, target, &functions).unwrap();
                listed.iter().flat_map(|listed| &listed.barriers).map(|record| (record.name, record.fate)).collect()
            };
            let (uncounted, mut probes) = (fates(&machine), Probes::default());
            let counters = probes.counters.insert(Arc::default()).clone();
            machine.set_probes(probes);
            assert_eq!(fates(&machine), uncounted);
            assert!(uncounted.iter().all(|fate| fate.1 != Fate::Emitted) || !counters.read().is_empty());
        }
    }
}

#[test]
fn counts_are_written_after_a_trap() {
    let folder = Folder::with("fn main() { let a = new [[i64]; 3];\nfor i in 0..9 { a[i] = new [i64; 1]; } }");
    let finished = folder.tollgate("run p.toll --count-barriers -");
    finished.assert_failed(1, "           3             0  card mark         2 | for i in 0..9");
}

#[test]
fn a_write_that_fails_is_reported_at_the_end() {
    let folder = Folder::with("fn main() { gc(); print(7); }");
    for option in ["--count-barriers", "--gc-log", "--trace"] {
        let finished = folder.tollgate(&format!("run p.toll {option} /dev/full"));
        finished.assert_failed(2, "cannot write /dev/full");
        assert_eq!(finished.out, "7\n");
    }
}

#[test]
fn the_perf_map_names_code_that_the_running_process_has() {
    let source = "fn spin(depth: i64) { if depth > 0 { spin(depth - 1); } while now() >= 0 {} }
                  fn main() { eprint(1); spin(9); }";
    let folder = Folder::with(source);
    let mut command = folder.command("run p.toll --perf-map");
    // `perf record` sets this, and Cranelift then writes to the same file.
    let mut child = command.env("PERF_BUILDID_DIR", folder.0.path()).stderr(Stdio::piped()).spawn().unwrap();
    let mut started = String::new();
    BufReader::new(child.stderr.take().unwrap()).read_line(&mut started).unwrap();
    let path = format!("/tmp/perf-{}.map", child.id());
    let [map, memory] = [&path, &format!("/proc/{}/maps", child.id())].map(fs::read_to_string);
    child.kill().unwrap();
    child.wait().unwrap();
    fs::remove_file(path).unwrap();
    let (map, memory) = (map.unwrap(), memory.unwrap());
    assert_eq!(started, "1\n");

    let hex = |digits: &str| usize::from_str_radix(digits, 16).unwrap();
    let executable = memory.lines().filter(|line| line.contains(" r-xp "));
    let executable: Vec<_> =
        executable.map(|line| line.split(['-', ' ']).take(2).map(hex).collect::<Vec<_>>()).collect();
    let (mut end, mut names) = (0, Vec::new());
    for line in map.lines() {
        let [start, size, name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        assert!(hex(start) >= end && hex(size) > 0, "{map}");
        end = hex(start) + hex(size);
        assert!(executable.iter().any(|range| range[0] <= hex(start) && end <= range[1]), "{line} in {memory}");
        names.push(name);
    }
    let stubs: Vec<_> = names.extract_if(.., |name| name.starts_with("stub: ")).collect();
    assert_eq!(names, ["spin", "main"]);
    assert!(stubs.contains(&"stub: allocate") && stubs.contains(&"stub: now"), "{map}");
}
