//! The choices that are made when a heap is created.

use crate::HeapError;
use crate::collector::Pointers;

/// How wide a reference is in the heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RefWidth {
    /// 32 bits if the heap's limit allows.
    #[default]
    Automatic,
    /// 32 bits.
    Bits32,
    /// 64 bits.
    Bits64,
}

/// How to make a [`Heap`](crate::Heap).
#[derive(Clone, Debug)]
pub struct HeapConfig {
    /// One of [`collector_names`](crate::collector_names).
    pub collector: String,
    /// The most bytes that objects and the collector's reserves may take. Memory is touched only when it is needed.
    pub limit: usize,
    /// How wide references are.
    pub refs: RefWidth,
    /// Collect as often as is practical, and poison what is freed.
    pub stress: bool,
    /// Check the heap and the barrier's invariant around each collection, and panic if either is broken.
    pub verify: bool,
    /// Leaves the addresses below this to others. Low heaps have the cheapest references and barriers.
    pub lowest_address: usize,
}

impl Default for HeapConfig {
    fn default() -> Self {
        Self {
            collector: crate::collector::DEFAULT.to_owned(),
            limit: 1 << 30,
            refs: RefWidth::Automatic,
            stress: false,
            verify: false,
            lowest_address: 0,
        }
    }
}

impl HeapConfig {
    /// The least limit.
    pub const MIN_LIMIT: usize = 1 << 20;
    /// The greatest limit with 32-bit references.
    pub const MAX_NARROW_LIMIT: usize = 32 << 30;
    /// The same, for a collector that colours its pointers.
    pub const MAX_COLOURED_NARROW_LIMIT: usize = 4 << 30;
    /// The greatest limit.
    pub const MAX_LIMIT: usize = 1 << 40;

    pub(crate) fn check(&self, pointers: Pointers) -> Result<(), HeapError> {
        let reach = pointers.narrow_reach();
        match self.limit {
            ..Self::MIN_LIMIT => Err(HeapError::TooSmall(self.limit)),
            limit if limit > Self::MAX_LIMIT => Err(HeapError::TooLarge(limit)),
            limit if limit > reach && self.is_narrow(pointers) => {
                Err(HeapError::TooLargeForNarrowRefs { limit, reach })
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn is_narrow(&self, pointers: Pointers) -> bool {
        match self.refs {
            RefWidth::Automatic => self.limit <= pointers.narrow_reach(),
            RefWidth::Bits32 => true,
            RefWidth::Bits64 => false,
        }
    }
}

impl Pointers {
    /// How many bytes a 32-bit reference can span.
    pub fn narrow_reach(self) -> usize {
        match self {
            Self::Plain => HeapConfig::MAX_NARROW_LIMIT,
            Self::Coloured => HeapConfig::MAX_COLOURED_NARROW_LIMIT,
        }
    }
}
