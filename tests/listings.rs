//! Golden listings, for each barrier set, target and stage. `INSTA_UPDATE=always` blesses a change.

use std::process::Command;

use tollgate_backends::Target;
use tollgate_runtime::collector_names;

const BARRIERS: &str = "tests/listings/barriers.toll";

fn disasm(file: &str, options: &[&str]) -> std::process::Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tollgate"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).args(["disasm", file, "--heap", "64m"]);
    command.args(options).output().unwrap()
}

fn text(file: &str, options: &[&str]) -> String {
    let output = disasm(file, options);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn assert_blessed(name: &str, options: &[&str]) {
    insta::with_settings!({ snapshot_path => "listings", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text(BARRIERS, options));
    });
}

#[test]
fn listings_are_as_blessed() {
    for gc in collector_names() {
        for target in Target::ALL.map(Target::name) {
            assert_blessed(&format!("{gc}-{target}"), &["--gc", gc, "--target", target]);
        }
    }
}

#[test]
fn earlier_stages_are_as_blessed() {
    for stage in ["nodes", "optimised", "expanded"] {
        assert_blessed(stage, &["--stage", stage, "--target", "x86_64"]);
    }
}

/// Each row of code, with the heading that it is under and with single spaces. `cell` picks it out of its line.
fn rows<'a>(text: &'a str, cell: impl Fn(&'a str) -> &'a str) -> Vec<(&'a str, String)> {
    let (mut heading, mut rows) = ("", Vec::new());
    for line in text.lines() {
        if line.starts_with("fn ") || line.contains(" | ") || line == "  slow paths:" {
            heading = line.split(':').next().unwrap();
        } else if !cell(line).trim().is_empty() {
            rows.push((heading, cell(line).split_whitespace().collect::<Vec<_>>().join(" ")));
        }
    }
    rows
}

#[test]
fn side_by_side_each_set_has_its_own_listing_under_the_same_lines() {
    // Some sets make two copies of its loop, so the columns do not have the same headings.
    let file = "examples/programs/micro/array_store.toll";
    for stage in ["expanded", "machine"] {
        let all = text(file, &["--gc", "all", "--stage", stage]);
        for (column, gc) in collector_names().enumerate() {
            let mut beside = rows(&all, |line| line.split('│').nth(column).unwrap_or_default());
            let titles = beside.extract_if(.., |(_, row)| row.starts_with(&format!("{gc}: "))).count();
            assert_eq!(titles, all.lines().filter(|line| line.starts_with("fn ")).count());
            assert_eq!(beside, rows(&text(file, &["--gc", gc, "--stage", stage]), |line| line), "{gc} at {stage}");
        }
    }
}

#[test]
fn one_function_can_be_chosen() {
    let text = text(BARRIERS, &["--fn", "link"]);
    assert_eq!(text.lines().filter(|line| line.starts_with("fn ")).count(), 1);
    assert!(text.starts_with("fn link:"));

    let missing = disasm(BARRIERS, &["--fn", "lnik"]);
    assert_eq!(missing.status.code(), Some(2));
    assert!(String::from_utf8(missing.stderr).unwrap().contains("\"lnik\""));
}
