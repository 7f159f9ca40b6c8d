//! What the collector has done.

use std::time::Duration;

/// Counts since the heap was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeapStats {
    /// Collections of any kind.
    pub collections: u64,
    /// Those that collected the whole heap in one pause.
    pub full_collections: u64,
    /// The full collections that a concurrent collector fell back on. One that the program asked for is not counted.
    pub fallbacks: u64,
    /// How many times the old space was marked beside the running threads.
    pub concurrent_cycles: u64,
    /// The longest time for which threads were stopped, the wait for the last of them included.
    pub max_pause: Duration,
    /// The sum of those times.
    pub total_pause: Duration,
    /// The time for which threads waited for memory outside pauses.
    pub stall: Duration,
    /// How many times an object has changed its address.
    pub objects_moved: u64,
}
