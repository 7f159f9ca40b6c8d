//! What can go wrong.

use thiserror::Error;

use crate::{MAX_TYPES, VERSION};

/// Why an archive cannot be used. No root has been set, so the embedder can build its objects as usual.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The file cannot be opened or mapped.
    #[error("cannot read it: {0}")]
    Unreadable(#[from] std::io::Error),
    /// It does not begin as an archive does.
    #[error("it is not a heap archive")]
    Foreign,
    /// It is in a format that this release does not know.
    #[error("it is in format {0}, and this release reads formats 1 to {VERSION}")]
    Version(u32),
    /// It is shorter or longer than its header says.
    #[error("it is damaged: it has {actual} bytes where its header says {expected}")]
    Length {
        /// What the header says.
        expected: usize,
        /// What the file has.
        actual: usize,
    },
    /// Its bytes are not those that were written.
    #[error("it is damaged: the checksum is wrong")]
    Checksum,
    /// Its checksum is right and its contents are not.
    #[error("it is malformed: {0}")]
    Malformed(String),
    /// Its fingerprint is not the program's.
    #[error("it is stale: it was dumped from another program, or from another version of this one")]
    Stale,
    /// Its roots or types are not the program's.
    #[error("it does not match the program: {0}")]
    Mismatched(String),
    /// The initialiser of a type failed.
    #[error("the type {name:?} failed to initialise: {why}")]
    Initialiser {
        /// The type.
        name: String,
        /// What the embedder said.
        why: String,
    },
    /// The heap has no room even for the loader's table.
    #[error("the heap is too small for it")]
    HeapTooSmall,
}

/// Why loading stopped. Roots that were ready stay so, and every other request gives the same error.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadError {
    /// The objects do not fit the heap.
    #[error("out of memory")]
    OutOfMemory,
    /// The barrier set's stores could not be compiled.
    #[error("cannot compile the loader's stores: {0}")]
    Stubs(String),
}

/// Why objects could not be dumped.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum DumpError {
    /// The roots reach more than [`MAX_TYPES`] types.
    #[error("too many types for an archive: the most is {MAX_TYPES}")]
    TooManyTypes,
    /// There are more objects than 32 bits can number, or the list of types and roots would take 4 GB.
    #[error("too much for an archive: the most is four billion objects")]
    TooLarge,
    /// The objects are not as the source described them.
    #[error("the objects do not fit their description: {0}")]
    Inconsistent(String),
}
