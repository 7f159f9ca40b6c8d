//! What the passes know about a function.

pub(crate) mod flow;
pub(crate) mod loops;
pub(crate) mod references;
pub(crate) mod spans;
pub(crate) mod ssa;
