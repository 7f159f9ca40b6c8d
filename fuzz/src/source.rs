//! Any bytes as a program: the parser, the type checker and the report of an error.

use tollgate_lang::{Source, check};

/// A report has a message and one line of source, both of which are cut short.
const MAX_REPORT_BYTES: usize = 4096;

/// Checks `input`, and says whether it is a program.
///
/// # Panics
/// If it is refused with a report that is long, or that a terminal would obey.
pub fn run(input: &[u8]) -> bool {
    let Err(error) = Source::new("fuzz.toll", input).and_then(check) else { return true };
    let report = error.to_string();
    assert!(report.starts_with("error: ") && report.len() <= MAX_REPORT_BYTES, "{report:?}");
    assert!(!report.contains(|c: char| c.is_control() && c != '\n' && c != '\t'), "{report:?}");
    false
}
