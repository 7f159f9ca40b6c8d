//! What can go wrong.

use thiserror::Error;

use crate::object::{MAX_FIELDS, MAX_TYPES};
use crate::{HeapConfig, collector_names};

/// Why a heap could not be made.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum HeapError {
    /// No collector has this name.
    #[error("unknown collector `{0}`: choose one of {names}", names = collector_names().collect::<Vec<_>>().join(", "))]
    UnknownCollector(String),
    /// The limit is below [`HeapConfig::MIN_LIMIT`].
    #[error("a heap of {0} bytes is too small: the least is {least} MB", least = HeapConfig::MIN_LIMIT >> 20)]
    TooSmall(usize),
    /// The limit is above [`HeapConfig::MAX_LIMIT`].
    #[error("a heap of {0} bytes is too large: the most is {most} GB", most = HeapConfig::MAX_LIMIT >> 30)]
    TooLarge(usize),
    /// The limit is beyond the reach of the 32-bit references that were asked for.
    #[error(
        "a heap of {limit} bytes is too large for 32-bit references, which reach {most} GB with this collector: use \
         64-bit references",
        most = .reach >> 30
    )]
    TooLargeForNarrowRefs {
        /// The limit that was asked for.
        limit: usize,
        /// The greatest that the collector allows.
        reach: usize,
    },
    /// The operating system refused the address space.
    #[error("cannot reserve memory for the heap: {0}")]
    Reserve(#[from] std::io::Error),
    /// The operating system refused the collector a thread.
    #[error("cannot start the collector's thread: {0}")]
    Thread(std::io::Error),
}

/// Why a type could not be defined.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum TypeError {
    /// The heap has all the types that a header can name.
    #[error("too many types: the most is {MAX_TYPES}")]
    TooManyTypes,
    /// The struct has more than 65,535 fields.
    #[error("too many fields in one struct: the most is {MAX_FIELDS}")]
    TooManyFields,
    /// Only fields can be weak.
    #[error("an array's elements cannot be weak")]
    WeakElements,
}

/// The heap has no room for an object, even after a full collection.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("out of memory")]
pub struct OutOfMemory;

/// An index or a range does not lie within its array.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("index out of bounds")]
pub struct OutOfBounds;
