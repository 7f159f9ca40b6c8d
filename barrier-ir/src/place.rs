//! Where an access goes. The holder stays apart from the offset until the last moment, so no pointer into the
//! middle of an object is ever live at a safepoint.

use cranelift_codegen::ir::Value;

use crate::Location;

/// A place in or outside the heap, as a front end names it.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub(crate) base: Value,
    pub(crate) index: Index,
    pub(crate) offset: i32,
    pub(crate) location: Location,
    pub(crate) holder_size: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Index {
    None,
    Bytes(Value),
    Elements(Value),
}

impl Place {
    /// The field `offset` bytes into `holder`, which is not null.
    pub fn field(holder: Value, offset: i32) -> Self {
        Self { base: holder, index: Index::None, offset, location: Location::Field, holder_size: 0 }
    }

    /// The field of `holder` at an `i64` offset, in bytes, that is known only at run time.
    pub fn field_at(holder: Value, offset: Value) -> Self {
        Self { index: Index::Bytes(offset), ..Self::field(holder, 0) }
    }

    /// Element number `index`, an `i64`, of an array whose elements start `first` bytes into it.
    pub fn element(array: Value, first: i32, index: Value) -> Self {
        Self { index: Index::Elements(index), location: Location::Element, ..Self::field(array, first) }
    }

    /// The slot outside the heap at `address + offset`.
    pub fn root(address: Value, offset: i32) -> Self {
        Self { location: Location::Root, ..Self::field(address, offset) }
    }

    /// Promises that the holder, unless it is null, has at least `bytes` bytes and this field, wherever in the
    /// function its value exists. A load may then be hoisted above the tests that guard it.
    #[must_use]
    pub fn within(self, bytes: u32) -> Self {
        Self { holder_size: bytes, ..self }
    }
}

/// The constant part of a slot, as a node keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub shift: u8,
    pub offset: i32,
    pub location: Location,
    pub holder_size: u32,
}

/// A place as a barrier set sees it: `base + (index << shift) + offset`.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// The holder, or a root's address.
    pub base: Value,
    pub(crate) index: Option<Value>,
    pub(crate) shape: Shape,
}

impl Slot {
    /// Folds `constant`, the value of `index` if it is known, into the offset where that fits.
    pub(crate) fn new(base: Value, index: Value, constant: Option<i64>, shape: Shape) -> Self {
        let folded = constant
            .and_then(|index| index.checked_mul(1 << shape.shift)?.checked_add(shape.offset.into()))
            .and_then(|offset| i32::try_from(offset).ok());
        match folded {
            Some(offset) => Self { base, index: None, shape: Shape { shift: 0, offset, ..shape } },
            None => Self { base, index: Some(index), shape },
        }
    }

    /// What sort of place it is.
    pub fn location(&self) -> Location {
        self.shape.location
    }

    /// The object that the slot is in.
    pub fn holder(&self) -> Option<Value> {
        (self.location() != Location::Root).then_some(self.base)
    }

    /// The first field of the same holder. A barrier that is about a whole object lays itself down on this, and the
    /// passes then see that two elements of one array, or an element and a field, need it only once.
    pub fn whole_holder(&self) -> Option<Self> {
        let shape = Shape { shift: 0, offset: 0, location: Location::Field, ..self.shape };
        self.holder().map(|base| Self { base, index: None, shape })
    }

    /// The offset from the base, if it is constant.
    pub fn constant_offset(&self) -> Option<i32> {
        self.index.is_none().then_some(self.shape.offset)
    }

    /// Whether both are certainly one address.
    pub(crate) fn same_as(&self, other: &Self) -> bool {
        let key = |slot: &Self| (slot.base, slot.index, slot.shape.shift, slot.shape.offset);
        key(self) == key(other)
    }

    /// Whether `bytes` bytes here lie inside the size that was promised for the holder.
    pub(crate) fn is_within_holder(&self, bytes: u32) -> bool {
        let offset = self.constant_offset().and_then(|offset| u32::try_from(offset).ok());
        offset.is_some_and(|offset| offset + bytes <= self.shape.holder_size)
    }
}
