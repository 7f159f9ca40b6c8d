//! The fuzzer that `cargo xtask fuzz archive` runs.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    tollgate_fuzz::archive::run(input);
});
