//! The stated limits on programs.

use std::{io, panic, thread};

/// The most bytes that a source file may hold.
pub const MAX_SOURCE_BYTES: usize = 16 << 20;

/// How deep blocks, expressions and types may nest, counted together.
///
/// Chains of `else if` and of binary operators are lists in the tree, so their length does not count. No path from a
/// function's body to a leaf passes more statements and expressions than this.
pub const MAX_NESTING: u32 = 1_000;

/// How deep loops may nest. Compile time grows with the square of this and of the next.
pub const MAX_LOOP_NESTING: usize = 200;

/// How many locals that are assigned after their `let` may be in scope at once.
pub const MAX_ASSIGNED_LOCALS: usize = 2_000;

/// Calls may nest at least this deep, unless their frames would take more than [`MAX_STACK_BYTES`].
pub const CALL_DEPTH: usize = 10_000;

/// The most memory that the frames of one thread may take.
pub const MAX_STACK_BYTES: usize = 1 << 30;

/// The stack that a recursive walk of the tree may use for each level of nesting.
const STACK_BYTES_PER_LEVEL: usize = 32 << 10;

/// Runs `walk` on a thread whose stack fits a recursive walk of the deepest tree, at 32 KB a level.
///
/// # Errors
/// If the thread cannot be started.
pub fn with_tree_stack<T: Send>(walk: impl FnOnce() -> T + Send) -> io::Result<T> {
    thread::scope(|scope| {
        Ok(tree_thread().spawn_scoped(scope, walk)?.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    })
}

pub(crate) fn tree_thread() -> thread::Builder {
    thread::Builder::new().stack_size(MAX_NESTING as usize * STACK_BYTES_PER_LEVEL)
}
