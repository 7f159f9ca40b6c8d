//! Golden disassembly, for each barrier set and each target. `INSTA_UPDATE=always` blesses a change.

use std::process::Command;

use tollgate_backends::Target;
use tollgate_runtime::collector_names;

fn disasm(options: &[&str]) -> std::process::Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tollgate"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).args(["disasm", "tests/listings/barriers.toll", "--heap", "64m"]);
    command.args(options).output().unwrap()
}

#[test]
fn listings_are_as_blessed() {
    for gc in collector_names() {
        for target in Target::ALL.map(Target::name) {
            let output = disasm(&["--gc", gc, "--target", target]);
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            insta::with_settings!({ snapshot_path => "listings", prepend_module_to_snapshot => false, omit_expression => true }, {
                insta::assert_snapshot!(format!("{gc}-{target}"), String::from_utf8(output.stdout).unwrap());
            });
        }
    }
}

#[test]
fn one_function_can_be_chosen() {
    let text = String::from_utf8(disasm(&["--fn", "link"]).stdout).unwrap();
    assert_eq!(text.lines().filter(|line| line.starts_with("fn ")).count(), 1);
    assert!(text.starts_with("fn link:"));

    let missing = disasm(&["--fn", "lnik"]);
    assert_eq!(missing.status.code(), Some(2));
    assert!(String::from_utf8(missing.stderr).unwrap().contains("\"lnik\""));
}
