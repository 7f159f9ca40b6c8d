//! Barriers as macro nodes, and the vocabulary in which passes and barrier sets talk about them.

use std::fmt;

use cranelift_codegen::ir::Value;

use crate::{Access, OriginId};

/// One sort of barrier. A set keeps each of its own in a `static`, and compares them with `==`.
#[derive(Debug, PartialEq, Eq)]
pub struct BarrierKind {
    /// What a listing calls it. No two kinds of one set share a name.
    pub name: &'static str,
}

/// A barrier that stands in the IR as a single node until [`crate::BarrierSet::expand_barrier`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Barrier {
    /// Which barrier it is.
    pub kind: &'static BarrierKind,
    /// The access that it belongs to.
    pub access: Access,
    /// The value that the set gave it, such as the one that is stored.
    pub value: Option<Value>,
    /// For a range barrier, the number of slots. It is never zero.
    pub count: Option<Value>,
    /// A number for the set's own use, such as an index into its [per-function state](crate::Emitter::state).
    pub tag: u32,
}

impl Barrier {
    /// A barrier of `kind` for `access`, with no operand.
    pub fn new(kind: &'static BarrierKind, access: &Access) -> Self {
        Self { kind, access: *access, value: None, count: None, tag: 0 }
    }

    /// The same, with a value.
    #[must_use]
    pub fn with_value(self, value: Option<Value>) -> Self {
        Self { value, ..self }
    }

    /// The same, for `count` slots from the access's on.
    #[must_use]
    pub fn with_count(self, count: Option<Value>) -> Self {
        Self { count, ..self }
    }

    /// The same, with a tag.
    #[must_use]
    pub fn with_tag(self, tag: u32) -> Self {
        Self { tag, ..self }
    }
}

/// Something that the elision pass has proved about a barrier. The set decides what it removes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Fact<'a> {
    /// The barrier's value is a constant that refers to no object.
    NullValue,
    /// The holder was allocated, and no safepoint has passed since, on any path.
    FreshHolder,
    /// The destination is uninitialised.
    Uninitialised,
    /// This barrier ran on the same slot, with no safepoint since, on every path.
    SameSlot(&'a Barrier),
    /// This barrier ran on a field of the same object, with no safepoint since, on every path.
    SameObject(&'a Barrier),
}

impl Fact<'_> {
    pub(crate) fn reason(self) -> Reason {
        match self {
            Self::NullValue => Reason::NullValue,
            Self::FreshHolder => Reason::FreshHolder,
            Self::Uninitialised => Reason::Uninitialised,
            Self::SameSlot(_) => Reason::SameSlot,
            Self::SameObject(_) => Reason::SameObject,
        }
    }
}

/// Why a barrier is not in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Reason {
    /// See [`Fact::NullValue`].
    NullValue,
    /// See [`Fact::FreshHolder`].
    FreshHolder,
    /// See [`Fact::Uninitialised`].
    Uninitialised,
    /// See [`Fact::SameSlot`].
    SameSlot,
    /// See [`Fact::SameObject`].
    SameObject,
    /// The object was replaced by its fields, so neither it nor its accesses exist.
    NeverEscapes,
    /// This copy of a loop runs only while the barrier is idle.
    IdleInLoop,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NullValue => "null is stored",
            Self::FreshHolder => "the holder is fresh",
            Self::Uninitialised => "the destination is uninitialised",
            Self::SameSlot => "the same slot is already handled",
            Self::SameObject => "the same object is already handled",
            Self::NeverEscapes => "the object never escapes",
            Self::IdleInLoop => "it is idle in this copy of the loop",
        })
    }
}

/// What a set allows for a barrier in a loop that has no safepoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoopMotion {
    /// It stays.
    Stay,
    /// It depends on its holder alone, and may run early or for nothing: once before the loop is enough.
    OncePerHolder,
    /// It may run early. If the loop is sure to write a run of elements, one range barrier before it is enough.
    OncePerRange,
    /// It does nothing unless [`crate::BarrierSet::barriers_active`] holds, and that changes only at safepoints.
    WhileActive,
}

/// What became of a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// It is in the code.
    Emitted,
    /// It was moved out of a loop. It has a second record, for what became of it there.
    Hoisted,
    /// It is not in the code.
    Elided(Reason),
}

/// One line of the account of a function's barriers.
#[derive(Clone, Copy, Debug)]
pub struct BarrierRecord {
    /// The name of the barrier's kind.
    pub name: &'static str,
    /// The access that it belongs to.
    pub origin: OriginId,
    /// What became of it.
    pub fate: Fate,
}
