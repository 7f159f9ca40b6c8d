//! What the fuzzers do with each input. Whatever it is, neither may panic, crash, hang or eat memory.

pub mod archive;
pub mod source;
