//! The log of collections, and the trace.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::Folder;

/// Its lists outlive the young space and then die, so the old space fills. It ends with a collection, so none
/// is under way at its end.
const CHURN: &str = "struct Node { next: Node, body: [i64] }
archived global table: [i64] = new [i64; 100];
global list: Node;
fn main(turns: i64) {
    for i in 0..turns {
        if i % 60000 == 0 { list = null; }
        list = new Node { next: list, body: new [i64; 16] };
    }
    gc();
}";

struct Logged {
    kind: String,
    pause_ms: f64,
    before_k: u64,
    after_k: u64,
}

fn log(folder: &Folder) -> Vec<Logged> {
    let parse = |line: &str| {
        let (kind, rest) = line.split_once(" s  ").unwrap().1.split_once(" pause ").unwrap();
        let words: Vec<_> = rest.split_whitespace().collect();
        let [pause, "ms", "heap", before, "->", after, ..] = words[..] else { panic!("{line}") };
        let [before_k, after_k] = [before, after].map(|size| size.strip_suffix('k').unwrap().parse().unwrap());
        Logged { kind: kind.trim().into(), pause_ms: pause.parse().unwrap(), before_k, after_k }
    };
    folder.read("log").lines().map(parse).collect()
}

/// The slices of the trace, once it is seen to be what Perfetto asks for: each track named, and its slices nested.
fn slices(folder: &Folder) -> Vec<Value> {
    let records: Vec<Value> = serde_json::from_str(&folder.read("trace")).unwrap();
    let slices: Vec<Value> = records.iter().filter(|record| record["ph"] == "X").cloned().collect();
    let mut tracks = BTreeMap::<_, Vec<_>>::new();
    for slice in &slices {
        let [track, start, length] = ["tid", "ts", "dur"].map(|key| slice[key].as_u64().unwrap());
        tracks.entry(track).or_default().push((start, start + length));
    }
    for (track, mut spans) in tracks {
        assert!(records.iter().any(|record| record["name"] == "thread_name" && record["tid"] == track));
        spans.sort_by_key(|&(start, end)| (start, std::cmp::Reverse(end)));
        let mut open = Vec::new();
        for (start, end) in spans {
            open.retain(|&outer| outer > start);
            assert!(open.iter().all(|&outer| end <= outer), "slices overlap at {start} on track {track}");
            open.push(end);
        }
    }
    slices
}

fn names<'a>(slices: &'a [Value], category: &str) -> Vec<&'a str> {
    slices.iter().filter(|slice| slice["cat"] == category).map(|slice| slice["name"].as_str().unwrap()).collect()
}

#[test]
fn the_log_shows_what_a_collection_frees_on_either_engine() {
    // With its header, the array takes 17 regions of 64k.
    let folder = Folder::with("global big: [i64] = new [i64; 131072]; fn main() { gc(); big = null; gc(); }");
    for (gc, kind) in [("card", "full"), ("satb", "full"), ("load", "whole cycle")] {
        for finished in folder.runs(&format!("--gc {gc} --gc-log log")) {
            finished.assert_printed("");
            let log = log(&folder);
            let [.., kept, freed] = &log[..] else { panic!("{}", folder.read("log")) };
            assert_eq!([kept.kind.as_str(), &freed.kind], [kind; 2]);
            assert_eq!([kept.after_k, freed.before_k, freed.after_k], [17 * 64, 17 * 64, 0], "{gc}");
        }
    }
    folder.tollgate("run p.toll --gc none --gc-log log").assert_printed("");
    assert_eq!(folder.read("log"), "");
}

#[test]
fn the_log_and_the_trace_agree_with_the_statistics() {
    let folder = Folder::with(CHURN);
    let phases: [(_, &[_]); 3] =
        [("card", &[]), ("satb", &["mark"]), ("load", &["clear weak references", "sweep", "trace"])];
    for (gc, phases) in phases {
        let line = format!("run p.toll 600000 --heap 20m --gc {gc} --gc-log log --trace trace --stats stats.json");
        folder.tollgate(&line).assert_printed("");
        let (log, slices, statistics) = (log(&folder), slices(&folder), folder.statistics());
        let (markings, others): (Vec<_>, Vec<_>) = log.iter().partition(|line| line.kind == "end of marking");
        assert!(others.len() > 3 && statistics["collections"] == others.len(), "{gc}: {statistics}");
        assert_eq!(statistics["full_collections"], others.iter().filter(|line| line.kind == "full").count());
        let wholes = others.iter().filter(|line| line.kind == "whole cycle").count();
        assert_eq!(statistics["concurrent_cycles"], markings.len() + wholes);

        let mut kinds = [names(&slices, "collection"), log.iter().map(|line| line.kind.as_str()).collect()];
        kinds.iter_mut().for_each(|kinds| kinds.sort_unstable());
        assert_eq!(kinds[0], kinds[1]);
        assert_eq!(names(&slices, "task"), ["compile", "initialise", "main"]);
        let concurrent: BTreeSet<_> =
            names(&slices, "concurrent").into_iter().filter(|&name| name != "remember").collect();
        assert_eq!(Vec::from_iter(concurrent), phases);

        // Each figure is rounded to a microsecond. The statistics' stalls include waits too short for the trace.
        let total_ms = |category: &str| {
            let of_category = slices.iter().filter(|slice| slice["cat"] == category);
            of_category.map(|slice| slice["dur"].as_f64().unwrap() / 1e3).sum::<f64>()
        };
        let [paused, stalled] = ["total_pause_ms", "stall_ms"].map(|key| statistics[key].as_f64().unwrap());
        let (logged, rounding) = (log.iter().map(|line| line.pause_ms).sum::<f64>(), slices.len() as f64 / 1e3);
        assert!(logged > 0.0 && logged <= paused + rounding && total_ms("stall") <= stalled + rounding);
        if gc == "card" {
            assert!((logged - paused).abs() <= rounding && (total_ms("pause") - paused).abs() <= rounding);
        }
    }
}

/// One node in forty lasts, so no old region empties by itself. The old space is too large for a pause to scan.
#[test]
fn the_log_and_the_trace_show_sparse_regions_being_emptied() {
    let folder = Folder::with(
        "struct Node { next: Node, body: [i64] }
        global lasting: Node;
        fn main() {
            let ring = new [Node; 8000];
            for i in 0..400000 {
                let node = new Node { body: new [i64; 36] };
                ring[i % 8000] = node;
                if i % 40 == 0 { node.next = lasting; lasting = node; }
            }
            gc();
        }",
    );
    folder.tollgate("run p.toll --heap 12m --gc satb --gc-log log --trace trace").assert_printed("");
    let (log, slices) = (log(&folder), slices(&folder));
    let mixed = Vec::from_iter(log.iter().filter(|line| line.kind == "mixed"));
    assert!(mixed.iter().any(|line| line.after_k < line.before_k), "{}", folder.read("log"));
    assert_eq!(names(&slices, "collection").into_iter().filter(|&name| name == "mixed").count(), mixed.len());
    assert_eq!(BTreeSet::from_iter(names(&slices, "concurrent")), ["mark", "remember"].into());
}

#[test]
fn the_trace_shows_a_wait_for_memory_and_is_whole_after_a_trap() {
    let folder = Folder::with(
        "struct Node { next: Node } global list: Node; fn main() { while true { list = new Node { next: list }; } }",
    );
    folder.tollgate("run p.toll --gc load --heap 2m --trace trace").assert_failed(1, "out of memory");
    assert!(names(&slices(&folder), "stall").contains(&"stall"));
}

#[test]
fn the_trace_shows_an_archive_being_loaded() {
    let folder = Folder::with(CHURN);
    folder.tollgate("dump p.toll -o heap").assert_printed("");
    folder.tollgate("run p.toll 1 --archive heap --load eager --trace trace").assert_printed("");
    let tasks = ["open archive", "start loader", "load archive", "compile", "load root", "initialise", "main"];
    assert_eq!(names(&slices(&folder), "task"), tasks);
    folder.tollgate("run p.toll 1 --archive heap --trace heap").assert_failed(2, "already uses that file");
}
