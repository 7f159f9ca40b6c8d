//! The fuzzer that `cargo xtask fuzz source` runs.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    tollgate_fuzz::source::run(input);
});
