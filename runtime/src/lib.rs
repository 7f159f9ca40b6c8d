//! The heap, its threads and its collectors.
