//! The fuzzers reach what they are meant to, and each input that was once mishandled is handled.

use tollgate_fuzz::archive::{self, GENUINE};
use tollgate_fuzz::source;

/// The bytes of the checksum that choose the collector, the load mode, the heap and the engine.
const CHOICES: std::ops::Range<usize> = 12..16;

fn position(pattern: &[u8]) -> usize {
    GENUINE.windows(pattern.len()).position(|bytes| bytes == pattern).unwrap()
}

#[test]
fn a_program_is_accepted_and_half_of_it_is_not() {
    let program = include_bytes!("../src/walk.toll");
    assert!(source::run(program));
    assert!(!source::run(&program[..program.len() / 2]));
}

#[test]
fn an_archive_is_loaded_whatever_its_checksum_and_half_of_it_is_not() {
    for choice in 0..12 {
        let mut file = GENUINE.clone();
        file[CHOICES].fill(choice);
        assert!(archive::run(&file));
    }
    assert!(!archive::run(&GENUINE[..GENUINE.len() / 2]));
}

#[test]
fn a_forged_bool_is_true_in_both_engines() {
    // The field follows `id` and `ratio`. The root's value follows its name and a byte that says it is a scalar.
    let (field, root) = (position(&[0x5a; 4]) + 12, position(b"ready") + 6);
    assert_eq!([&GENUINE[field..][..2], &GENUINE[root..][..2]], [[1, 0x5a], [1, 0]]);
    for (at, bytes) in [(field, &[2][..]), (field, &[0x80]), (root, &[2]), (root, &[0, 1])] {
        for engine in 0..2 {
            let mut file = GENUINE.clone();
            file[at..][..bytes.len()].copy_from_slice(bytes);
            file[CHOICES].fill(engine);
            assert!(archive::run(&file));
        }
    }
}
