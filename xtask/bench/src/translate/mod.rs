//! A checked program, as someone who wanted it fast would write it for a peer.
//!
//! A translation is exact for a program that does not trap. It leaves null and bounds checks to the peer, and cuts
//! each index to 32 bits first, so that the peer pays for no check of ours. It prints [`records`].

pub mod java;
pub mod records;
mod survey;
pub mod wasm;
