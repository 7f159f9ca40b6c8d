//! The kit's operations on whole objects and on ranges.

use cranelift_codegen::ir::{InstBuilder, Value, types};
use cranelift_frontend::FunctionBuilder;

use crate::node::{Node, Operation};
use crate::{Decorators, Kind, Kit, Location, Motion, Ordering, Place};

/// A new object.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    /// Its size in bytes, an `i64`: at least 8, below 2^48, and a multiple of the heap's alignment.
    pub size: Value,
    /// Its first eight bytes, an `i64`. They must tell the collector all that it needs. The rest are zero.
    pub header: Value,
}

/// One field of an object that is cloned.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// Where it is.
    pub offset: i32,
    /// What it holds.
    pub kind: Kind,
    /// Its strength and class, as for any access to it.
    pub decorators: Decorators,
}

/// What a clone copies, beside the header.
#[derive(Clone, Copy, Debug)]
pub enum Contents<'a> {
    /// These fields.
    Fields(&'a [Field]),
    /// The elements of an array.
    Elements {
        /// The offset of the first.
        first: i32,
        /// How many there are, an `i64`.
        count: Value,
        /// What they hold.
        kind: Kind,
        /// Their class, as for any access to them.
        decorators: Decorators,
    },
}

impl Kit<'_> {
    /// Allocates an object. This is a safepoint. Any thread that gets the result sees its header and its zeroes.
    pub fn allocate(&mut self, builder: &mut FunctionBuilder<'_>, allocation: Allocation) -> Value {
        self.require_kind(builder, allocation.size, Kind::I64);
        self.require_kind(builder, allocation.header, Kind::I64);
        self.value_node(builder, Node::Allocate, &[allocation.size, allocation.header], Kind::Ref)
    }

    /// Orders all earlier writes before all later ones, so that even a racing reader sees an immutable object whole.
    pub fn publish(&mut self, builder: &mut FunctionBuilder<'_>) {
        self.node(builder, Node::Publish, &[], None);
    }

    /// Allocates a shallow copy of `source`. Weak fields are read as by any weak load, which keeps their targets
    /// alive: a concurrent marker will not scan the copy.
    pub fn clone(
        &mut self,
        builder: &mut FunctionBuilder<'_>,
        source: Value,
        allocation: Allocation,
        contents: Contents<'_>,
    ) -> Value {
        let copy = self.allocate(builder, allocation);
        match contents {
            Contents::Fields(fields) => {
                for &Field { offset, kind, decorators } in fields {
                    let value = self.load_at(builder, Place::field(source, offset), kind, decorators);
                    let motion =
                        if decorators.motion == Motion::Immutable { Motion::Immutable } else { Motion::Ordinary };
                    let initialise = Decorators { ordering: Ordering::Unordered, motion, ..decorators.uninitialised() };
                    self.store_at(builder, Place::field(copy, offset), kind, value, initialise);
                }
            }
            Contents::Elements { first, count, kind, decorators } => {
                let zero = builder.ins().iconst(types::I64, 0);
                let [from, to] = [source, copy].map(|array| Place::element(array, first, zero));
                self.array_copy(builder, from, to, count, kind, decorators.uninitialised());
            }
        }
        copy
    }

    /// Copies `count` elements, an `i64` that is not negative. The ranges may overlap. A long copy polls.
    pub fn array_copy(
        &mut self,
        builder: &mut FunctionBuilder<'_>,
        from: Place,
        to: Place,
        count: Value,
        kind: Kind,
        how: Decorators,
    ) {
        self.require(builder, from.location == Location::Element, "a copy reads elements of an array");
        self.require_kind(builder, count, Kind::I64);
        let ([base, index], from) = self.operands(builder, from, kind);
        self.access(builder, Operation::Copy { from }, (to, kind, how), &[count, base, index], None);
    }

    /// Writes `value` to `count` elements, an `i64` that is not negative. A long fill polls.
    pub fn array_fill(
        &mut self,
        builder: &mut FunctionBuilder<'_>,
        to: Place,
        count: Value,
        kind: Kind,
        value: Value,
        how: Decorators,
    ) {
        self.require_kind(builder, count, Kind::I64);
        self.access(builder, Operation::Fill, (to, kind, how), &[count, value], None);
    }
}
