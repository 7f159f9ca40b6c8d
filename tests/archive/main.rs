//! Heap archives through the `tollgate` command, under every collector.

mod graphs;
#[expect(dead_code, reason = "the other suites use the rest")]
#[path = "../common/property.rs"]
mod property;

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use tollgate_lang::{ENGINES, Load};
use tollgate_runtime::archive::Archive;
use tollgate_runtime::collector_names;

const SAMPLE: &str = include_str!("sample.toll");
/// The sample, as each format has it.
const FORMATS: [&[u8]; 2] = [include_bytes!("format-1.heap"), include_bytes!("format-2.heap")];
const CHAIN: &str = "
    struct Node { id: i64, next: Node }
    archived global chain: Node = build();
    fn build() -> Node {
        let list: Node = null;
        for i in 0..300_000 { list = new Node { id: i, next: list }; }
        return list;
    }
    fn main() { print(chain.id); }";

/// A folder that holds a program, `p.toll`, and its archive, `p.heap`.
struct Folder(TempDir);

impl Folder {
    fn dumped(source: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("p.toll", source);
        assert_eq!(folder.output("dump p.toll -o p.heap"), "");
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    /// The status, the standard output and the standard error.
    fn tollgate(&self, line: &str) -> (i32, String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tollgate"));
        let output = command.current_dir(&self.0).args(line.split_whitespace()).output().unwrap();
        let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (output.status.code().unwrap_or_else(|| panic!("{line}: {error}")), out, error)
    }

    fn output(&self, line: &str) -> String {
        let (status, out, error) = self.tollgate(line);
        assert_eq!((status, error.as_str()), (0, ""), "{line}");
        out
    }

    fn statistics(&self) -> serde_json::Value {
        serde_json::from_slice::<serde_json::Value>(&self.read("s.json")).unwrap()["archive"].take()
    }
}

fn collectors_and_loads() -> impl Iterator<Item = (&'static str, &'static str)> {
    collector_names().flat_map(|gc| Load::ALL.map(|load| (gc, load.name())))
}

#[test]
fn the_committed_archive_serves_every_collector_width_engine_and_mode() {
    let folder = Folder::dumped(SAMPLE);
    let expected = folder.output("run p.toll");
    folder.write("p.heap", FORMATS[1]);
    for ((gc, load), engine) in collectors_and_loads().flat_map(|mode| ENGINES.iter().map(move |engine| (mode, engine)))
    {
        for more in ["--refs 32", "--refs 64", "--stress"] {
            let options = format!("--gc {gc} --load {load} --engine {} {more} --verify --heap 16m", engine.name);
            assert_eq!(folder.output(&format!("run p.toll --archive p.heap --stats s.json {options}")), expected);
            let stats = folder.statistics();
            assert_eq!((&stats["used"], &stats["objects"]), (&true.into(), &50.into()), "{options}");
            let paths: &[&str] = match load {
                "eager" => &["raw", "iterated"],
                "lazy" => &["careful", "traced"],
                _ => &[],
            };
            assert!(paths.iter().all(|&path| stats[path] == stats["objects"]), "{options}: {stats}");
        }
    }
}

#[test]
fn an_archive_in_format_1_opens_whole() {
    let folder = Folder::dumped(SAMPLE);
    let (expected, listing) = (folder.output("run p.toll"), folder.output("inspect p.heap --objects"));
    folder.write("p.heap", FORMATS[0]);
    for (gc, load) in collectors_and_loads() {
        let options = format!("--archive p.heap --stats s.json --gc {gc} --load {load} --verify");
        assert_eq!(folder.output(&format!("run p.toll {options}")), expected);
        assert_eq!(folder.statistics()["objects"], 50);
    }
    // Only the lines about the file itself differ.
    let converted = folder.output("inspect p.heap --objects");
    assert!(converted.starts_with("format       1,"), "{converted}");
    assert_eq!(Vec::from_iter(converted.lines().skip(4)), Vec::from_iter(listing.lines().skip(4)));
}

#[test]
fn a_damaged_archive_in_format_1_is_refused_and_a_forged_one_is_refused_or_sound() {
    let mut accepted = 0;
    for (at, bit) in (0..FORMATS[0].len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let mut file = FORMATS[0].to_vec();
        file[at] ^= 1 << bit;
        assert!(Archive::from_bytes(&file).is_err(), "bit {bit} of byte {at}");
        let checksum = crc32fast::hash(&file[16..]);
        file[12..16].copy_from_slice(&checksum.to_le_bytes());
        if let Ok(archive) = Archive::from_bytes(&file) {
            assert_eq!(archive.listing().to_string().lines().count(), 50, "bit {bit} of byte {at}");
            accepted += 1;
        }
    }
    assert!(accepted > 0, "plain bytes may be anything");
}

#[test]
fn plain_parts_and_arrays_of_every_short_size_are_copied_exactly() {
    let mut source = String::new();
    let mut checks = String::new();
    for size in 1..=52 {
        let list = |each: &dyn Fn(usize) -> String| Vec::from_iter((0..size).map(each)).join(", ");
        let (fields, values) = (list(&|at| format!("f{at}: u8")), list(&|at| format!("f{at}: i + {at}")));
        source += &format!(
            "struct S{size} {{ {fields}, bytes: [u8], all: [S{size}] }}
            archived global g{size}: [S{size}] = build{size}();
            fn build{size}() -> [S{size}] {{
                let all = new [S{size}; 3];
                for i in 0..3 {{
                    all[i] = new S{size} {{ {values}, bytes: new [u8; 3 * {size} - i], all: new [S{size}; {size} - 1] }};
                    for j in 0..len(all[i].bytes) {{ all[i].bytes[j] = 255 - j; }}
                    for j in 0..{size} - 1 {{ all[i].all[j] = all[j % 3]; }}
                }}
                return all;
            }}
            fn show{size}(it: S{size}) {{
                print({});
                for j in 0..len(it.bytes) {{ print(it.bytes[j]); }}
                for j in 0..len(it.all) {{ print(it.all[j] == g{size}[j % 3]); }}
            }}\n",
            list(&|at| format!("it.f{at}"))
        );
        checks += &format!("for i in 0..3 {{ show{size}(g{size}[i]); }}\n");
    }
    let folder = Folder::dumped(&format!("{source}fn main() {{ {checks} gc(); }}"));
    let expected = folder.output("run p.toll --engine interp");
    for options in ["--load eager", "--load lazy", "--load eager --refs 64", "--load lazy --refs 64"] {
        assert!(folder.output(&format!("run p.toll --engine interp --archive p.heap --verify {options}")) == expected);
    }
}

#[test]
fn a_dump_is_the_same_bytes_however_it_is_made() {
    let folder = Folder::dumped(SAMPLE);
    for gc in collector_names() {
        for more in ["--refs 64", "--engine interp"] {
            folder.output(&format!("dump p.toll -o again.heap --gc {gc} {more}"));
            assert!(folder.read("again.heap") == folder.read("p.heap"), "{gc} {more}");
        }
    }
}

#[test]
fn weak_fields_stay_weak() {
    let folder = Folder::dumped(
        "struct Cell { weak peer: Cell }
        archived global kept: Cell = new Cell {};
        archived global watcher: Cell = new Cell { peer: kept };
        archived global orphan: Cell = new Cell { peer: new Cell {} };
        fn show() { print(watcher.peer != null, orphan.peer != null); }
        fn main() { show(); gc(); show(); kept = null; gc(); show(); }",
    );
    for (gc, load) in collectors_and_loads().filter(|&(gc, _)| gc != "none") {
        let out = folder.output(&format!("run p.toll --archive p.heap --gc {gc} --load {load} --verify"));
        assert_eq!(out, "true false\ntrue false\nfalse false\n", "{gc} {load}");
    }
}

#[test]
fn an_archive_that_cannot_be_used_is_explained_in_one_line() {
    let folder = Folder::dumped(SAMPLE);
    let (expected, good) = (folder.output("run p.toll"), folder.read("p.heap"));
    let changed = |at: usize| [&good[..at], &[good[at] ^ 2], &good[at + 1..]].concat();
    folder.write("empty", "");
    folder.write("short", &good[..good.len() - 1]);
    folder.write("flipped", changed(good.len() - 9));
    folder.write("future", [&good[..8], &[3], &good[9..]].concat());
    folder.write("stale", Folder::dumped(&SAMPLE.replace("3 * 4", "3 * 5")).read("p.heap"));
    let cases = [
        ("missing", "cannot read it"),
        (".", "not a regular file"),
        ("empty", "not a heap archive"),
        ("p.toll", "not a heap archive"),
        ("short", "bytes where its header says"),
        ("flipped", "the checksum is wrong"),
        ("future", "it is in format 3"),
        ("stale", "it is stale"),
    ];
    for ((name, why), load) in cases.into_iter().flat_map(|case| Load::ALL.map(|load| (case, load.name()))) {
        let (status, out, error) =
            folder.tollgate(&format!("run p.toll --archive {name} --load {load} --stats s.json"));
        assert_eq!((status, &out, error.lines().count()), (0, &expected, 1), "{error}");
        assert!(error.contains(why) && folder.statistics()["used"] == false, "{error}");
    }
}

#[test]
fn the_way_that_the_source_was_saved_does_not_make_an_archive_stale() {
    let folder = Folder::dumped(SAMPLE);
    let expected = folder.output("run p.toll");
    let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    for source in [windows, SAMPLE.replace('\n', " \t\n"), SAMPLE.trim_end().into(), format!("{SAMPLE}\n\n")] {
        folder.write("p.toll", source);
        assert_eq!(folder.output("run p.toll --archive p.heap"), expected);
    }
    // A line end closes a comment, so joining two lines can change the program.
    let folder = Folder::dumped("archived global n: i64 = 1 //\n+ 1\n;\nfn main() { print(n); }");
    folder.write("p.toll", "archived global n: i64 = 1 //+ 1\n;\nfn main() { print(n); }");
    let (_, out, error) = folder.tollgate("run p.toll --archive p.heap");
    assert!(out == "1\n" && error.contains("it is stale"), "{out}{error}");
}

#[test]
fn too_small_a_heap_is_out_of_memory() {
    let folder = Folder::dumped(CHAIN);
    for (gc, load) in collectors_and_loads() {
        let run = |heap| folder.tollgate(&format!("run p.toll --archive p.heap --gc {gc} --load {load} --heap {heap}"));
        for (status, _, error) in ["1m", "6m"].map(run) {
            assert!(status == 1 && error.contains("trap: out of memory"), "{gc} {load}: {error}");
        }
        // The budget of a collector does not cover the root here, and the last of it is allocated as usual.
        assert_eq!(run("9400k"), (0, "299999\n".into(), String::new()), "{gc} {load}");
    }
}

#[test]
fn a_dump_that_fails_leaves_the_old_archive_and_no_other_file() {
    let folder = Folder::dumped(CHAIN);
    let old = folder.read("p.heap");
    let (status, _, error) = folder.tollgate("dump p.toll -o p.heap --heap 1m");
    assert!(status == 1 && error.contains("trap: out of memory"), "{error}");
    for (target, why) in
        [("p.toll", "the program's source"), (".", "not a regular file"), ("no/p.heap", "cannot write")]
    {
        let (status, _, error) = folder.tollgate(&format!("dump p.toll -o {target}"));
        assert!(status == 2 && error.contains(why), "{error}");
    }
    // A limit on the size of files stands in for a full disk.
    let limited = format!("trap '' XFSZ; ulimit -f 64; {} dump p.toll -o p.heap", env!("CARGO_BIN_EXE_tollgate"));
    let output = Command::new("sh").current_dir(&folder.0).args(["-c", &limited]).output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert!(folder.read("p.heap") == old && fs::read_dir(&folder.0).unwrap().count() == 2);
}

#[test]
fn inspect_shows_roots_types_and_objects() {
    let folder = Folder::dumped(SAMPLE);
    folder.write("p.heap", FORMATS[1]);
    let listing = folder.output("inspect p.heap --objects");
    assert!(listing.starts_with(&folder.output("inspect p.heap")));
    insta::assert_snapshot!(listing);
    let (status, _, error) = folder.tollgate("inspect p.toll");
    assert_eq!((status, error.as_str()), (2, "error: p.toll: it is not a heap archive\n"));
}

#[test]
fn disasm_shows_the_stubs_with_their_barriers() {
    let folder = Folder::dumped(SAMPLE);
    for (gc, target) in collector_names().flat_map(|gc| [(gc, "x86_64"), (gc, "aarch64")]) {
        let listing = folder.output(&format!("disasm p.toll --loader-stubs --gc {gc} --target {target}"));
        assert_eq!(listing.matches("fn store_").count(), 3);
        assert_eq!(listing.contains("BARRIER"), gc != "none", "{listing}");
    }
}
