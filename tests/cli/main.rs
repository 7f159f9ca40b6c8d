//! The `tollgate` command as its users meet it: usage, bad input, traps, output and statistics.

mod counts;
mod events;

use std::fs::{self, File};
use std::io::Read;
use std::process::{Command, Stdio};

use tempfile::TempDir;
use tollgate_lang::ENGINES;
use tollgate_lang::limits::{CALL_DEPTH, MAX_NESTING};
use tollgate_runtime::collector_names;

const ECHO: &str = "fn main(a: i64, b: i64) { print(a, b); }";

/// A folder that holds one program, `p.toll`, and in which the command runs.
struct Folder(TempDir);

struct Finished {
    status: Option<i32>,
    out: String,
    error: String,
}

impl Folder {
    fn with(source: impl AsRef<[u8]>) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("p.toll"), source).unwrap();
        Self(folder)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tollgate"));
        command.current_dir(&self.0).args(line.split_whitespace());
        command
    }

    fn tollgate(&self, line: &str) -> Finished {
        let output = self.command(line).output().unwrap();
        let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Finished { status: output.status.code(), out, error }
    }

    /// Runs the program on each engine.
    fn runs(&self, options: &str) -> impl Iterator<Item = Finished> {
        ENGINES.iter().map(move |engine| self.tollgate(&format!("run p.toll --engine {} {options}", engine.name)))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn statistics(&self) -> serde_json::Value {
        serde_json::from_str(&self.read("stats.json")).unwrap()
    }
}

impl Finished {
    #[track_caller]
    fn assert_printed(&self, expected: &str) {
        assert_eq!((self.status, self.out.as_str()), (Some(0), expected), "{}", self.error);
    }

    #[track_caller]
    fn assert_failed(&self, status: i32, message: &str) {
        assert_eq!(self.status, Some(status), "{:.2000}", self.error);
        assert!(self.error.contains(message) && self.error.len() < 2000, "no {message:?} in {:.2000}", self.error);
    }
}

#[test]
fn options_and_negative_arguments_come_in_any_order() {
    let folder = Folder::with(ECHO);
    for line in
        ["run p.toll -1 -9223372036854775808 --heap 64M", "run --refs 64 p.toll -1 --verify -9223372036854775808"]
    {
        folder.tollgate(line).assert_printed("-1 -9223372036854775808\n");
    }
    folder.tollgate("check p.toll").assert_printed("");
}

#[test]
fn bad_usage_is_refused_before_the_program_runs() {
    let folder = Folder::with(ECHO);
    for (line, message) in [
        ("", "Usage"),
        ("run", "<FILE>"),
        ("run p.toll 1", "`main` takes 2 arguments, not 1"),
        ("run p.toll 1 2 3", "`main` takes 2 arguments, not 3"),
        ("run p.toll 1 x", "invalid value 'x'"),
        ("run p.toll 1 9223372036854775808", "too large"),
        ("run p.toll 1 2 --heap 0", "too small"),
        ("run p.toll 1 2 --heap 1.5g", "such as 64m"),
        ("run p.toll 1 2 --heap 99999999999999g", "too large"),
        ("run p.toll 1 2 --heap 1000g --refs 32", "32-bit references"),
        ("run p.toll 1 2 --refs 16", "possible values: 32, 64"),
        ("run p.toll 1 2 --gc nope", "possible values: none"),
        ("run p.toll 1 2 --engine nope", "interp"),
        ("run p.toll 1 2 --repeat 0", "--repeat"),
        ("run p.toll 1 2 --stats missing/stats.json", "cannot write missing/stats.json"),
        ("run p.toll 1 2 --gc-log missing/log", "cannot write missing/log"),
        ("run p.toll 1 2 --trace .", "cannot write ."),
        ("run p.toll 1 2 --count-barriers missing/counts", "cannot write missing/counts"),
        ("run p.toll 1 2 --trace ./p.toll", "cannot write ./p.toll: the command already uses that file"),
        ("run p.toll 1 2 --trace both --gc-log both", "cannot write both: the command already uses that file"),
        ("run p.toll 1 2 --engine interp --perf-map", "--perf-map is about generated code, and `--engine interp`"),
        ("run p.toll 1 2 --engine interp --count-barriers -", "--count-barriers is about generated code"),
        ("run p.toll 1 2 --gc all", "possible values: none"),
        ("disasm p.toll --html missing/page.html", "cannot write missing/page.html"),
        ("disasm p.toll --html p.toll", "already uses that file"),
        ("disasm p.toll --stage parsed", "possible values: nodes, optimised, expanded, machine"),
        ("disasm p.toll --stage nodes --loader-stubs", "cannot be used with"),
        ("run missing.toll", "cannot read missing.toll"),
        ("check .", "cannot read ."),
        ("check /dev/zero", "larger than the limit of 16 MB"),
    ] {
        let finished = folder.tollgate(line);
        finished.assert_failed(2, message);
        assert_eq!(finished.out, "");
    }
}

#[test]
fn bad_source_gets_a_short_message() {
    let deep = |text: &str| text.repeat(200_000);
    for (source, message) in [
        (String::new(), "no function `main`"),
        ("fn main() { let x = (1 +".into(), "expected an expression, found the end of the file"),
        (format!("fn main() {{ print({}); }}", deep("9")), "too large"),
        (format!("fn main() {{ print({}1{}); }}", deep("("), deep(")")), "nested deeper"),
        (format!("fn main() {{ {} }}", deep("if true { ")), "nested deeper"),
        (format!("fn main() {{ print({}true); }}", deep("1 + ")), "p.toll:1:800017"),
    ] {
        Folder::with(source).tollgate("check p.toll").assert_failed(2, message);
    }
    Folder::with(b"fn main() {\n print(\"\xff\"); }")
        .tollgate("run p.toll")
        .assert_failed(2, "not UTF-8\n --> p.toll:2:9");
}

#[test]
fn a_trap_shows_its_place_and_callers() {
    let source = "\u{feff}global g: i64 = outer(\"é\");\r\nfn main() {}\r\n\
                  fn outer(s: str) -> i64 { print(\"é\"); return inner(len(s) - 2); }\r\n\
                  fn inner(n: i64) -> i64 {\r\n\treturn 1 + 6 / n + 2;\r\n}";
    for finished in Folder::with(source).runs("") {
        let report =
            "trap: division by zero\n  at inner (p.toll:5:15)\n  at outer (p.toll:3:46)\n  at g (p.toll:1:17)\n";
        assert_eq!((finished.status, &*finished.out, &*finished.error), (Some(1), "é\n", report));
    }
}

#[test]
fn each_misuse_has_its_trap() {
    for (statement, kind) in [
        ("len(s);", "null reference"),
        ("byte(s, -1);", "null reference"),
        ("concat(\"\", s);", "null reference"),
        ("str_eq(s, s);", "null reference"),
        ("intern(s);", "null reference"),
        ("len(a);", "null reference"),
        ("clone(a);", "null reference"),
        ("copy(new [i64; 1], 5, a, 0, 0);", "null reference"),
        ("copy(new [i64; 1], 0, new [i64; 1], 0, -1);", "index out of bounds"),
        ("copy(new [i64; 1], 2, new [i64; 1], 0, 0);", "index out of bounds"),
        ("cas(a[0], 1 / 0, 0);", "division by zero"),
        ("a[0] += 1 / 0;", "null reference"),
        ("join(0);", "bad thread handle"),
        ("join(1);", "bad thread handle"),
        ("handle = spawn join_self();", "bad thread handle"),
    ] {
        let source = format!(
            "global s: str; global a: [i64]; volatile global handle: i64;
             fn join_self() {{ while handle == 0 {{}} join(handle); }} fn main() {{ {statement} }}"
        );
        Folder::with(source).runs("").for_each(|run| run.assert_failed(1, &format!("trap: {kind}\n  at ")));
    }
}

#[test]
fn a_built_in_traps_at_its_place() {
    let calls = ["cas(n.a, 0, 1)", "weak_cas(n.a, 0, 1)", "cmpxchg(n.a, 0, 1)", "xchg(n.a, 1)", "fetch_add(n.a, 1)"];
    for call in calls.into_iter().chain(["load_acquire(n.a)", "refers_to(n.w, n)"]) {
        let folder = Folder::with(format!("struct N {{ a: i64, weak w: N }} global n: N; fn main() {{\n{call}; }}"));
        let place = format!("at main (p.toll:2:{})", call.find('.').unwrap() + 1);
        folder.runs("").for_each(|run| run.assert_failed(1, &place));
    }
}

#[test]
fn a_backtrace_is_bounded() {
    let folder = Folder::with("fn main() { main(); print(); }");
    folder.runs("").for_each(|run| run.assert_failed(1, "at main (p.toll:1:13)\n  ... and "));
}

#[test]
fn large_frames_nest_as_deep_as_promised() {
    let count = 300;
    let locals: String = (0..count).map(|index| format!("let x{index} = a[{index}];")).collect();
    let sum: String = (0..count).map(|index| format!(" + x{index}")).collect();
    let folder = Folder::with(format!(
        "fn dive(n: i64, a: [i64]) -> i64 {{ if n == 0 {{ return 0; }} {locals} return dive(n - 1, a){sum}; }}
         fn work() {{ let a = new [i64; {count}]; a[7] = 1; print(dive({CALL_DEPTH}, a)); }}
         fn main() {{ work(); spawn work(); }}"
    ));
    folder.runs("").for_each(|run| run.assert_printed(&format!("{CALL_DEPTH}\n{CALL_DEPTH}\n")));
}

#[test]
fn long_chains_and_the_deepest_nesting_run() {
    let (links, depth) = (3000, MAX_NESTING as usize - 3);
    let arms: String = (1..=links).map(|arm| format!(" else if n == {arm} {{ print({arm}); }}")).collect();
    let source = format!(
        "fn id(n: i64) -> i64 {{ return n; }}
         fn main(n: i64) {{ if n == 0 {{}}{arms} print(0{}); print({}n{}); {}print(n);{} }}",
        " + n".repeat(links),
        "id(".repeat(depth),
        ")".repeat(depth),
        "if n > 0 {".repeat(depth),
        "}".repeat(depth),
    );
    Folder::with(source).runs("2999").for_each(|run| run.assert_printed("2999\n8997000\n2999\n2999\n"));
}

#[test]
fn a_stack_overflow_is_reported_at_the_call_that_makes_it() {
    let folder = Folder::with(
        "global g: i64;\nfn scale(x: i64) -> i64 { return x * 12345; }\n\
         fn down(n: i64) -> i64 { let r = down(n + 1); g = scale(r); return r; }\nfn main() { down(0); }",
    );
    folder.runs("").for_each(|run| run.assert_failed(1, "trap: stack overflow\n  at down (p.toll:3:34)"));
}

#[test]
fn floats_print_with_a_point_and_no_exponent() {
    let folder = Folder::with(
        "fn main() { print(-0.0, 0.1 + 0.2, 1000000000000000000000.0, 1.0 / 8388608.0, 0.0 / 0.0, -1.0 / 0.0); }",
    );
    let expected = "-0.0 0.30000000000000004 1000000000000000000000.0 0.00000011920928955078125 NaN -inf\n";
    folder.runs("").for_each(|run| run.assert_printed(expected));
}

#[test]
fn temporaries_keep_nothing_alive() {
    let folder = Folder::with(
        "struct N { n: i64, weak peer: N }
         global w: N = new N {};
         fn make() -> N { let n = new N {}; w.peer = n; return n; }
         fn take(n: N) {}
         fn cleared() -> bool { gc(); return w.peer == null; }
         fn main() {
             make(); assert(cleared());
             take(make()); assert(cleared());
             make().n += 1; assert(cleared());
             clone(make()); assert(cleared());
             join(spawn take(make())); assert(cleared());
             if make() != null { assert(cleared()); }
             print(make().n, cleared());
         }",
    );
    for gc in collector_names().filter(|&gc| gc != "none") {
        folder.runs(&format!("--gc {gc}")).for_each(|run| run.assert_printed("0 true\n"));
    }
}

#[test]
fn both_streams_keep_their_order_in_one_file() {
    let folder = Folder::with("fn main() { print(1); eprint(2); print(3); assert(false); }");
    let path = folder.0.path().join("log");
    let log = File::create(&path).unwrap();
    folder.command("run p.toll").stdout(log.try_clone().unwrap()).stderr(log).status().unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), "1\n2\n3\ntrap: assertion failed\n  at main (p.toll:1:44)\n");
}

#[test]
fn output_that_cannot_be_written_ends_the_program() {
    let folder = Folder::with("fn main() { while true { print(1); } }");
    let mut child = folder.command("run p.toll").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 2]).unwrap();
    let closed = child.wait_with_output().unwrap();
    assert_eq!((closed.status.code(), &*closed.stderr), (Some(2), &b""[..]));

    let full =
        Folder::with(ECHO).command("run p.toll 1 2").stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(full.status.code(), Some(2));
    assert!(full.stderr.starts_with(b"error: cannot write the program's output"));
}

#[test]
fn statistics_cover_each_call_of_main() {
    let folder = Folder::with(
        "global calls: i64 = 10; fn count() { gc(); calls += 1; print(calls); }
         fn main() { assert(calls < 13); spawn count(); }",
    );
    for gc in collector_names() {
        for finished in folder.runs(&format!("--gc {gc} --repeat 3 --stats stats.json")) {
            finished.assert_printed("11\n12\n13\n");
            let statistics = folder.statistics();
            assert_eq!(statistics["run_ms"].as_array().unwrap().len(), 3);
            assert_eq!(statistics["collections"].as_u64().unwrap() >= 3, gc != "none");
            for key in ["compile_ms", "init_ms", "max_pause_ms", "total_pause_ms", "stall_ms"] {
                assert!(statistics[key].is_f64(), "{key} in {statistics}");
            }
        }
    }
    for finished in folder.runs("--repeat 5 --stats stats.json") {
        finished.assert_failed(1, "assertion failed");
        assert_eq!(folder.statistics()["run_ms"].as_array().unwrap().len(), 3);
    }
}
