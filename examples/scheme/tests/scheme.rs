//! The Scheme, as its user runs it. Every function that it compiles goes through the checker.

use std::fs;
use std::io::{Seek, Write};
use std::process::{Command, Output};

const PLANS: [&str; 2] = ["generational", "concurrent"];

fn scheme(arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_ref()).and_then(|()| stdin.rewind()).unwrap();
    // A run without its barrier may dump core.
    let scratch = tempfile::tempdir().unwrap();
    Command::new(env!("CARGO_BIN_EXE_scheme")).args(arguments).stdin(stdin).current_dir(&scratch).output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

/// What a session at the REPL prints, and its errors. It always ends well.
fn repl(arguments: &[&str], input: impl AsRef<[u8]>) -> (String, String) {
    let output = scheme(arguments, input);
    assert!(output.status.success(), "{output:?}");
    (text(&output.stdout).into(), text(&output.stderr).into())
}

/// The one line of a run that fails.
fn failure(arguments: &[&str]) -> String {
    let output = scheme(arguments, "");
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    text(&output.stderr).trim_end().into()
}

fn program(name: &str, extension: &str) -> String {
    fs::read_to_string(format!("{}/programs/{name}.{extension}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Runs a program at the REPL under each plan, in a heap that it fills many times. The concurrent plan stops the world
/// instead if half of the heap is live, so this checks that it did mark concurrently.
fn runs_and_collects(name: &str, heap: &str) {
    for (plan, count) in PLANS.into_iter().zip(["gc-pauses", "gc-markings"]) {
        let (output, errors) =
            repl(&["--plan", plan, "--heap", heap], program(name, "scm") + &format!("(> ({count}) 3)"));
        assert_eq!((output, errors), (program(name, "out") + "#t\n", String::new()), "under {plan}");
    }
}

#[test]
fn trees() {
    runs_and_collects("trees", "16");
}

#[test]
fn churn() {
    runs_and_collects("churn", "32");
}

#[test]
fn rewrap() {
    runs_and_collects("rewrap", "64");
}

#[test]
fn rewrap_fails_without_the_barrier() {
    for plan in PLANS {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/rewrap.scm");
        let output = scheme(&["--plan", plan, "--heap", "64", "--no-barrier", file], "");
        assert!(!output.status.success() && output.stdout == b"built\n", "under {plan}: {output:?}");
    }
}

#[test]
fn forms_give_their_values() {
    let cases = [
        ("(list (+) (- 5) (- 10 1 2) (* 2 3 4) (/ 4) (/ 1 0) (floor -1.5) (modulo -7 3))", "(0 -5 7 24 0.25 inf -2 2)"),
        ("(list (number? (/ 0 0)) (number? (- (/ 0 0))) (number? '()) (pair? 1) (symbol? 'nan))", "(#t #t #f #f #t)"),
        (r#"'(a "b\n" #(1 #t) (c . d) . e)"#, r#"(a "b\n" #(1 #t) (c . d) . e)"#),
        ("(list (and) (or) (and 1 2) (or #f 3) (and #f (car 0)) (cond (#f 1) (4) (else 5)))", "(#t #f 2 3 #f 4)"),
        ("(let* ((x 1) (x (+ x 1))) (let ((x 5) (y x)) (list x y)))", "(5 2)"),
        ("(let ((car cdr)) (car '(1 2)))", "(2)"),
        ("(let ((n 0)) (define (next) (set! n (+ n 1)) n) (next) (next) (list n (next)))", "(2 3)"),
        ("((((lambda (a) (lambda (b) (lambda (c) (list a b c)))) 1) 2) 3)", "(1 2 3)"),
        ("(guard (e ((number? e) (+ e 1))) (guard (e ((symbol? e) 0)) (raise 41)))", "42"),
        ("(let ((raise 0)) (guard (e (else e)) (guard (e) (error 'inner))))", "#<error>"),
        (
            r#"(guard (e (else (cons (error-object-message e) (error-object-irritants e)))) (error "no" 1))"#,
            r#"("no" 1)"#,
        ),
        ("(let ((ring (list 1 2))) (set-cdr! (cdr ring) ring) ring)", "(1 2 . ...)"),
        ("(let ((shared (list 1))) (list shared shared))", "((1) (1))"),
        ("(+ 1 ; a comment\n 2)", "3"),
    ];
    let (input, expected): (String, String) =
        cases.iter().map(|(form, value)| (format!("{form}\n"), format!("{value}\n"))).unzip();
    assert_eq!(repl(&[], input), (expected, String::new()));
}

#[test]
fn tail_calls_take_no_stack() {
    let input = "(define (ping n) (cond ((= n 0) 'done) (else (and #t (or #f (pong n 1 2 3 4 5 6 7 8 9))))))
                 (define (pong n a b c d e f g h i) (let ((m (- n a))) (when #t (ping m))))
                 (ping 10000000)";
    assert_eq!(repl(&[], input), ("done\n".into(), String::new()));
}

#[test]
fn the_repl_names_each_error_and_goes_on() {
    let (nested, long) = ("(".repeat(100_000), format!("(and {})", "1 ".repeat(2_000)));
    let cases = [
        ("(car 5)", "expected a pair, not 5"),
        (r#"(+ 1 "two")"#, r#"expected a number, not "two""#),
        ("(string-append 'a 'b)", "expected a string, not a"),
        ("(1 2)", "expected a procedure, not 1"),
        ("((lambda (x) x))", "wrong number of arguments (0) to #<procedure>"),
        ("(cons 1)", "wrong number of arguments to `cons`"),
        ("nowhere", "`nowhere` is not defined"),
        ("(vector-ref #(1) 1)", "the vector has no index 1"),
        ("(vector-ref #(1) 0.5)", "the vector has no index 0.5"),
        ("(make-vector -1 0)", "no vector can have the length -1"),
        ("(make-vector 4000000000 0)", "out of memory"),
        (r#"(error "it broke:" 1 "two")"#, r#"it broke: 1 "two""#),
        ("(raise 'up)", "uncaught up"),
        ("(let deeper () (+ 1 (deeper)))", "recursion is too deep"),
        ("(if)", "this `if` is malformed"),
        ("(lambda (1) 1)", "a variable must be a symbol"),
        ("(lambda ())", "a body needs an expression"),
        ("(let ((x)) x)", "a binding must be a name and a value"),
        ("(define car 1)", "`car` is built in"),
        ("(lambda () 1 (define x 1))", "a definition must be at the top level, or at the start of a body"),
        ("()", "`()` must be quoted"),
        (")", "line 1: this `)` is unexpected"),
        ("'(. 1)", "line 1: a dot must come before the last item of a list"),
        (r"#\a", "line 1: this syntax is not supported"),
        (&nested, "line 1: this is nested too deeply"),
        (&long, "an expression is nested too deeply"),
    ];
    let input: String = cases.iter().map(|(form, _)| format!("{form}\n'alive\n")).collect();
    let errors: String = cases.iter().map(|(_, error)| format!("error: {error}\n")).collect();
    assert_eq!(repl(&[], input), ("alive\n".repeat(cases.len()), errors));

    let (output, errors) = repl(&[], b"\xff\n1\n(list\n\"");
    assert_eq!(output, "1\n");
    assert!(errors.contains("invalid utf-8") && errors.ends_with("line 2: this string is never closed\n"), "{errors}");
}

#[test]
fn a_program_recovers_from_a_full_heap_and_a_full_stack() {
    let input = "(define hoard '())
                 (let more () (set! hoard (cons 0 hoard)) (more))
                 (set! hoard '())
                 (guard (e (else (error-object-message e))) (let more ((items '())) (more (cons 0 items))))
                 (guard (e (else (error-object-message e))) (let deeper () (+ 1 (deeper))))
                 (length (iota 10000))";
    for plan in PLANS {
        let (output, errors) = repl(&["--plan", plan, "--heap", "8"], input);
        assert_eq!(output, "\"out of memory\"\n\"recursion is too deep\"\n10000\n", "under {plan}");
        assert_eq!(errors, "error: out of memory\n");
    }
}

#[test]
fn a_file_stops_at_its_first_error() {
    let scratch = tempfile::tempdir().unwrap();
    let file = format!("{}/bad.scm", scratch.path().display());
    assert!(failure(&[&file]).starts_with(&format!("error: {file}: No such file")));
    fs::write(&file, "1\n(display\n").unwrap();
    assert_eq!(failure(&[&file]), format!("error: {file}: line 2: this `(` is never closed"));
    fs::write(&file, "(raise 1) (raise 2)").unwrap();
    assert_eq!(failure(&[&file]), format!("error: {file}: uncaught 1"));
}

#[test]
fn the_preludes_data_comes_from_an_archive() {
    let scratch = tempfile::tempdir().unwrap();
    let [file, archive] = ["change.scm", "prelude.heap"].map(|name| format!("{}/{name}", scratch.path().display()));
    // So much that collections run while it loads.
    fs::write(&file, "(vector-set! weekdays 0 (iota 150000)) (vector-set! weekdays 1 weekdays)").unwrap();
    repl(&[&file, "--dump", &archive], "");
    let input = "(define (check)
                   (list (length primes) (assq 'e constants) (fold + 0 (vector-ref weekdays 0))
                         (eq? weekdays (vector-ref weekdays 1)) (vector-ref weekdays 6)))
                 (> (gc-pauses) 0)
                 (check)
                 (let ((last (+ (gc-pauses) 4))) (let churn () (iota 100) (when (< (gc-pauses) last) (churn))))
                 (check)";
    let data = "(1229 (e . 2.718281828459045) 11249925000 #t \"Sunday\")\n";
    for (plan, heap) in PLANS.into_iter().zip(["16", "8"]) {
        let session = repl(&["--plan", plan, "--heap", heap, "--archive", &archive], input);
        assert_eq!(session, (format!("#t\n{data}{data}"), String::new()), "under {plan}");
    }

    let mut bytes = fs::read(&archive).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&archive, bytes).unwrap();
    assert_eq!(failure(&["--archive", &archive]), format!("error: {archive}: it is damaged: the checksum is wrong"));
    assert_eq!(failure(&["--archive", &file]), format!("error: {file}: it is not a heap archive"));
    fs::write(&file, "(set! primes map)").unwrap();
    assert_eq!(failure(&[&file, "--dump", &archive]), format!("error: {archive}: a procedure cannot be archived"));
}
