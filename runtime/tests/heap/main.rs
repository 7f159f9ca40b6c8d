//! Tests of the runtime through its public API.

mod api;
mod capacity;
mod load;
mod model;
mod satb;
mod threads;
mod verify;

use tollgate_runtime::{Decorators, Heap, HeapConfig, RefWidth, collector_names};

const PLAIN: Decorators = Decorators::PLAIN;
const MB: usize = 1 << 20;

/// A width and a lowest address for each encoding: direct, shifted, based and wide.
const ENCODINGS: [(RefWidth, usize); 4] =
    [(RefWidth::Bits32, 0), (RefWidth::Bits32, 4 << 30), (RefWidth::Bits32, 64 << 30), (RefWidth::Bits64, 0)];

/// The collectors that free memory.
fn collectors() -> impl Iterator<Item = &'static str> {
    collector_names().filter(|&name| name != "none")
}

fn config(collector: &str, limit: usize, (refs, lowest_address): (RefWidth, usize)) -> HeapConfig {
    HeapConfig { collector: collector.to_owned(), limit, refs, lowest_address, verify: true, stress: false }
}

/// A verified heap for each collector that frees memory, at each width.
fn heaps(limit: usize, stress: bool) -> impl Iterator<Item = Heap> {
    let configs = collectors().flat_map(move |name| [ENCODINGS[0], ENCODINGS[3]].map(|refs| config(name, limit, refs)));
    configs.map(move |config| Heap::new(&HeapConfig { stress, ..config }).unwrap())
}
