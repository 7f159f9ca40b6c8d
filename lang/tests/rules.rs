//! The static rules of the language, and the limits on source.

use tollgate_lang::limits::{MAX_ASSIGNED_LOCALS, MAX_LOOP_NESTING, MAX_NESTING, MAX_SOURCE_BYTES};
use tollgate_lang::tree::{ExprKind, StmtKind};
use tollgate_lang::{Checked, CompileError, Source, check};

const PRELUDE: &str = "struct N { n: i64, small: i32, next: N, weak peer: N } global g: i64; fn none() {}";

fn compile(text: &str) -> Result<Checked, CompileError> {
    check(Source::new("test.toll", text)?)
}

fn in_main(body: &str) -> String {
    format!("{PRELUDE}\nfn main() {{ let n = new N {{}}; let a = new [i64; 1];\n{body} }}")
}

#[track_caller]
fn assert_refused(text: &str, wanted_line: u32, wanted: &str) {
    match compile(text) {
        Err(CompileError::Invalid { line, message, .. }) if line == wanted_line && message.contains(wanted) => {}
        other => panic!("{text:.300}\nshould give `{wanted}` at line {wanted_line}, not {:?}", other.err()),
    }
}

#[test]
fn bad_statements_are_refused() {
    for (body, message) in [
        ("print(9223372036854775808);", "too large"),
        ("print(0x1_0000_0000_0000_0000);", "too large"),
        ("print(0x);", "malformed number"),
        ("print(12ab);", "malformed number"),
        ("print(1.5e3);", "malformed number"),
        ("print(1.);", "expected a name"),
        (r#"print("\r");"#, "unknown escape"),
        ("print(\"a\n\");", "does not end"),
        ("print(é);", "unexpected character"),
        ("let weak = 1;", "expected a name"),
        ("print(1 < 2 == true);", "do not chain"),
        ("(g) = 1;", "can be assigned"),
        ("none() = 1;", "can be assigned"),
        ("let x = (null);", "needs a type"),
        ("let x: i32 = 1;", "fields and array elements only"),
        ("let x: [M] = null;", "no struct `M`"),
        ("let x = none();", "has no result"),
        ("let x: i64 = null;", "expected i64, found null"),
        ("let x: [[u8]] = a;", "expected [[u8]], found [i64]"),
        ("let x = x;", "no variable `x`"),
        ("print(none);", "no variable `none`"),
        ("g();", "no function `g`"),
        ("n.next += n;", "do not apply to N"),
        ("for i in 0..1 { i = 1; }", "cannot be assigned"),
        ("break;", "outside a loop"),
        ("continue;", "outside a loop"),
        ("return 1;", "has no result"),
        ("if 1 {}", "expected bool"),
        ("print(1.0 % 2.0);", "`%` does not apply to f64 and f64"),
        ("print(true & true);", "`&` does not apply"),
        ("print(true < false);", "`<` does not apply"),
        ("print(n == a);", "does not apply to N and [i64]"),
        ("print(1 == null);", "does not apply to i64 and null"),
        ("print(true && true && 1);", "`&&` does not apply to bool and i64"),
        ("print(!1);", "`!` does not apply"),
        ("print(-true);", "`-` does not apply"),
        ("print(true as i64);", "cannot convert"),
        ("print(1 as i32);", "cannot convert"),
        ("print(n);", "cannot print N"),
        ("print(\"s\"[0]);", "cannot be indexed"),
        ("new N { n: 1, n: 2 };", "given twice"),
        ("len(null);", "does not apply to null"),
        ("clone(\"s\");", "does not apply to str"),
        ("copy(a, 0, new [i32; 1], 0, 1);", "expected [i64], found [i32]"),
        ("gc(1);", "takes 0 arguments, not 1"),
        ("spawn gc();", "`spawn` needs"),
        ("xchg(n, n);", "needs a global"),
        ("xchg((g), 1);", "needs a global"),
        ("xchg(g as i64, 1);", "needs a global"),
        ("xchg(n.small, 1);", "does not apply to i32"),
        ("fetch_add(n.next, n);", "does not apply to N"),
        ("load_acquire(n.peer);", "not weak"),
        ("refers_to(n.next, n);", "needs a weak field"),
    ] {
        assert_refused(&in_main(body), 3, message);
    }
}

#[test]
fn bad_items_are_refused() {
    for (item, message) in [
        ("global N: i64;", "already defined"),
        ("struct len {}", "name of a built-in"),
        ("struct S { a: i64, a: i64 }", "already a field"),
        ("struct S { weak a: i64 }", "must hold a reference"),
        ("struct S { volatile weak a: N }", "expected a name"),
        ("fn f(a: i64, a: i64) {}", "already a parameter"),
        ("fn f() -> u8 { return 1; }", "fields and array elements only"),
        ("fn f() -> i64 { return; }", "needs a value"),
        ("fn f() -> i64 {\nif true { return 1; } }", "reach its end"),
        ("fn f() -> i64 {\nreturn 1; none(); }", "reach its end"),
        ("fn f() -> i64 {\nwhile true { if true { break; } } }", "reach its end"),
        ("fn f() -> i64 {\nif true { return 1; } else if true {} else { return 1; } }", "reach its end"),
        ("volatile archived global x: i64;", "expected `global`"),
        ("archived global x: i64 = now();", "reach `now`"),
        ("archived global x: i64 = spawn none();", "reach `spawn`"),
        ("archived global x: i64 = f();\nfn f() -> i64 { g = 1; return f(); }", "reach `g` on line 4"),
    ] {
        assert_refused(&format!("{PRELUDE}\nfn main() {{}}\n{item}"), 3, message);
    }
    assert_refused("", 1, "no function `main`");
    assert_refused("fn main(x: f64) {}", 1, "must be i64");
    assert_refused("fn main() -> i64 { return 0; }", 1, "must not have a result");
    assert_refused("fn main() {\n\n// the end\n", 1, "expected `}`");
}

#[test]
fn corner_cases_are_accepted() {
    for body in [
        "print(null == null, null, 010, 1_0.0_1, 0x_ffff_ffff_ffff_ffff, (1 < 2) == true, 1 < 2 && 2 < 3);",
        "null; 1; n.next; print();",
        "for i in 0..1 { let i = i; i = 2; }",
        "(n).next.n -= 1; (a)[0] *= 2; cas((n).next, null, null); refers_to(n.peer, null);",
        "let g = 1.5; g = g as f64; let none = 1; none();",
    ] {
        compile(&in_main(body)).unwrap();
    }
    compile("fn main() {} fn f() -> i64 { while (true) { while true { break; } } }").unwrap();
    compile("fn main() {} archived global a: i64 = f(); archived global b: i64; fn f() -> i64 { return b + f(); }")
        .unwrap();
}

#[test]
fn chains_are_lists_however_long() {
    let links = 50_000;
    let sum = compile(&format!("fn main() {{ 1{}; }}", " * 2 + 3".repeat(links))).unwrap();
    let StmtKind::Expr(sum) = &sum.functions[sum.main].body[0].kind else { panic!("not an expression") };
    assert!(matches!(&sum.kind, ExprKind::Arithmetic(_, operations) if operations.len() == links + 1));
    compile(&in_main(&format!("if true {{}} {}", "else if g < 1 && g < 2 {} ".repeat(links)))).unwrap();
    compile(&in_main(&format!("print(true{});", " || true && false".repeat(links)))).unwrap();
}

#[test]
fn what_makes_compiling_quadratic_is_limited() {
    let loops = |depth: usize| in_main(&format!("{}{}", "while true {".repeat(depth), "}".repeat(depth)));
    compile(&loops(MAX_LOOP_NESTING)).unwrap();
    assert_refused(&loops(MAX_LOOP_NESTING + 1), 3, "loops are nested deeper");

    let assigned = "let x = 0; x += 1; x += 1;".repeat(MAX_ASSIGNED_LOCALS);
    compile(&in_main(&format!("if true {{ {assigned} }} {assigned}"))).unwrap();
    assert_refused(&in_main(&format!("{assigned} n = null;")), 3, "in scope are assigned");
}

#[test]
fn nesting_is_limited() {
    let limit = MAX_NESTING as usize;
    for (open, middle, close, end) in [
        ("(", "1", ")", ";"),
        ("-", "1", "", ";"),
        ("", "n", ".next", ";"),
        ("", "1", " as f64", ";"),
        ("(", "n", ").next", ";"),
        ("1 + (", "1", ")", ";"),
        ("a[", "0", "]", ";"),
        ("clone(", "n", ")", ";"),
        ("new N { next: ", "n", "}", ";"),
        ("if true {", "", "}", ""),
        ("if true {} else { ", "", "}", ""),
    ] {
        let nested = |depth: usize| in_main(&format!("{}{middle}{}{end}", open.repeat(depth), close.repeat(depth)));
        // A parenthesised right operand takes two levels.
        compile(&nested(if open.starts_with('1') { limit / 2 - 2 } else { limit - 2 })).unwrap();
        assert_refused(&nested(limit + 1), 3, "nested deeper");
    }
    assert_refused(&format!("global x: {}", "[".repeat(limit + 1)), 1, "nested deeper");
}

#[test]
fn a_run_of_unary_operators_takes_no_more_memory_than_two() {
    let tree = |run: String| format!("{:?}", compile(&in_main(&format!("{run};"))).unwrap().functions);
    for (operator, operand, node) in [("-", "a[0]", "Negate("), ("!", "true", "Not(")] {
        for (length, nodes) in [(1, 1), (2, 2), (3, 1), (900, 2), (901, 1)] {
            assert_eq!(tree(operator.repeat(length) + operand).matches(node).count(), nodes);
        }
    }
    assert_refused(&in_main(&"-".repeat(MAX_SOURCE_BYTES - 1000)), 3, "nested deeper");
}

#[test]
fn reports_are_short_and_harmless() {
    let long = "x".repeat(1 << 20);
    let report = compile(&format!("fn main() {{ print(\"{long}é\x1b[2J\u{9b}\", {long}); }}")).unwrap_err().to_string();
    assert!(report.len() < 1000 && report.contains(&format!("test.toll:1:{}", (1 << 20) + 29)), "{report:.2000}");
    assert!(!report.contains(|c: char| c.is_control() && c != '\n'), "{report:?}");
}

#[test]
fn a_report_shows_the_line() {
    let report = compile("fn main() {\r\n    print(1 + true);\r\n}").unwrap_err().to_string();
    let expected = "\
error: `+` does not apply to i64 and bool
 --> test.toll:2:13
  |
2 |     print(1 + true);
  |             ^";
    assert_eq!(report, expected);
}

#[test]
fn a_lone_cr_is_white_space_and_a_report_says_so() {
    compile("fn main() {\r    print(1);\r}\r").unwrap();
    for text in ["// Greets.\rfn main() {}\r", "fn main() {\r    // Nothing.\r}", "fn main() {\r    x;\r}\r\n"] {
        let report = compile(text).unwrap_err().to_string();
        assert!(report.contains("note: this file has a CR with no LF after it") && !report.contains('\r'), "{report}");
    }
}

#[test]
fn source_is_limited_utf8() {
    assert!(Source::new("", vec![b' '; MAX_SOURCE_BYTES]).is_ok());
    assert!(matches!(Source::new("", vec![b' '; MAX_SOURCE_BYTES + 1]), Err(CompileError::TooLarge { .. })));
    assert!(matches!(Source::new("", b"//\n// \xff"), Err(CompileError::Invalid { line: 2, .. })));
}
