//! Which decorators make sense together, and on which operations.

use crate::node::{AccessNode, Operation};
use crate::{Kind, Location, Motion, Ordering, Strength, Treatment};

/// The first rule that `node` breaks.
pub(super) fn broken_by(node: &AccessNode) -> Option<&'static str> {
    let AccessNode { operation, kind, decorators: how, shape } = *node;
    let is_reference = kind.as_ref_kind().is_some();
    let is_strong = how.strength == Strength::Strong;
    let is_ordered = how.ordering != Ordering::Unordered || operation.is_atomic();
    let is_cmpxchg = matches!(operation, Operation::CmpxchgVal | Operation::CmpxchgBool);
    let is_integer = matches!(kind, Kind::I8 | Kind::I16 | Kind::I32 | Kind::I64);
    let no_keep_alive = how.treatment == Treatment::NoKeepAlive;
    let is_immutable = how.motion == Motion::Immutable;
    let needs_old_bits = operation == Operation::Load || operation.is_atomic();
    let rules = [
        (how.ordering == Ordering::Acquire && !operation.reads(), "acquire orders a read, and this only writes"),
        (how.ordering == Ordering::Release && !operation.writes(), "release orders a write, and this only reads"),
        (!is_reference && !is_strong, "only a reference can be weak, phantom or of unknown strength"),
        (!is_reference && no_keep_alive, "only a reference can be read without keeping it alive"),
        (kind != Kind::Ref && how.not_null, "only a reference can be declared not null"),
        (no_keep_alive && operation.writes(), "no-keep-alive is for loads"),
        (how.uninitialised && needs_old_bits, "an uninitialised slot cannot be read"),
        (how.weak_exchange && !is_cmpxchg, "only a compare-exchange can be a weak exchange"),
        (how.unaligned && is_ordered, "an unaligned access cannot be atomic or ordered"),
        (how.unaligned && is_reference, "a reference must be aligned"),
        (how.mismatched && how.class.is_some(), "a mismatched access may alias any class, so it cannot have one"),
        (is_immutable && is_ordered, "an immutable slot needs no ordering and cannot be updated atomically"),
        (is_immutable && !is_strong, "a slot that the collector may clear is not immutable"),
        (how.not_null && !is_strong && needs_old_bits, "a slot that the collector may clear can be null"),
        (!is_strong && operation.is_atomic(), "an atomic update needs a strong slot"),
        (!is_strong && operation.is_range(), "a copy or a fill needs strong slots"),
        (operation.is_range() && shape.location != Location::Element, "a copy or a fill writes elements of an array"),
        (how.strength == Strength::Unknown && shape.location == Location::Root, "unknown strength needs a holder"),
        (operation == Operation::Add && !is_integer, "only integers can be added atomically"),
    ];
    rules.into_iter().find(|&(is_broken, _)| is_broken).map(|(_, why)| why)
}
