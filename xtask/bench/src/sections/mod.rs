//! The things that can be measured.

mod agreement;
mod barrier_code;
mod barrier_time;
mod compile;
mod large_source;
mod pauses;
mod shapes;
mod speed;
mod twins;
mod versus;

use std::io;

use crate::lab::Lab;
use crate::report::Report;

type Measure = fn(&mut Lab) -> io::Result<Report>;

pub struct Section {
    pub name: &'static str,
    pub about: &'static str,
    pub measure: Measure,
    /// Whether its figures depend on the machine.
    pub is_timed: bool,
    /// Whether it has a place on the page.
    pub is_published: bool,
}

const fn timed(name: &'static str, about: &'static str, measure: Measure) -> Section {
    Section { name, about, measure, is_timed: true, is_published: true }
}

const fn counted(name: &'static str, about: &'static str, measure: Measure) -> Section {
    Section { is_timed: false, ..timed(name, about, measure) }
}

/// In the order in which they run. Those that make heaps in this process come after those that take peak memory.
pub const SECTIONS: &[Section] = &[
    Section {
        is_published: false,
        ..counted("agreement", "the peers print what the samples should", agreement::check)
    },
    timed("throughput", "warm time, peak memory and longest pause of each benchmark", speed::throughput),
    timed("pauses", "the gaps that a program sees", pauses::measure),
    timed("barrier-time", "the time that barriers add to the micro-benchmarks", barrier_time::measure),
    counted("barrier-code", "instructions and bytes of each barrier, on both targets", barrier_code::measure),
    timed("start", "whole processes on small inputs", speed::start),
    timed("compile", "compile time under each barrier set", compile::measure),
    timed("large-source", "a generated program of 20,000 lines", large_source::measure),
    timed("large-live", "ten times the live set", shapes::large_live),
    timed("heap-size", "heaps of 1.5 and 5 times the live set", shapes::heap_size),
    timed("wide-refs", "64-bit references", shapes::wide_references),
    timed("interpreter", "the interpreter, beside HotSpot's", shapes::interpreter),
    timed("twins", "the barriers that Rust code runs", twins::measure),
];
