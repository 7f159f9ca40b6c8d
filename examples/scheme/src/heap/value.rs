//! NaN-boxed values, and the layout of objects.
//!
//! ```text
//! number     any double, as it is       hardware never makes a NaN above 0xfff8 from numbers
//! reference  0xfffc | address: 48
//! constant   0xfffd | number: 48
//!
//! object     | length: 32 | unused: 16 | tag: 8 | MMTk's: 8 |  then `length` values, or bytes of text
//! ```
//!
//! A reference is good until the next allocation. What must last longer goes in one of the heap's roots.

use std::borrow::Cow;

use tollgate_backends::host::ObjectRef;
use tollgate_backends::ir::Tagging;

pub const REFERENCE: u64 = 0xfffc << 48;
const CONSTANT: u64 = 0xfffd << 48;
pub const TAGGING: Tagging = Tagging { mask: 0xffff << 48, pattern: REFERENCE, address_bits: (1 << 48) - 1 };

/// The size of a value, and of a header.
pub const WORD: usize = 8;
pub const TAG_SHIFT: u32 = 8;
pub const LENGTH_SHIFT: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Value(pub u64);

impl Value {
    pub const NIL: Self = Self(CONSTANT);
    pub const FALSE: Self = Self(CONSTANT + 1);
    pub const TRUE: Self = Self(CONSTANT + 2);
    pub const UNSPECIFIED: Self = Self(CONSTANT + 3);
    /// What a global holds until it is defined.
    pub const UNBOUND: Self = Self(CONSTANT + 4);

    pub fn number(self) -> Option<f64> {
        (self.0 < REFERENCE).then(|| f64::from_bits(self.0))
    }

    pub fn object(self) -> Option<Object> {
        ObjectRef::from_address(TAGGING.address(self.0)? as usize).map(Object)
    }

    pub fn object_with(self, tag: Tag) -> Option<Object> {
        self.object().filter(|object| object.tag() == tag)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self(number.to_bits())
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        if truth { Self::TRUE } else { Self::FALSE }
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        Self(REFERENCE | object.0.address() as u64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tag {
    Pair,
    Vector,
    /// The address of its code and its arity, both of which pass for tiny numbers, and then what it captures.
    Procedure,
    /// A variable that is assigned to.
    Cell,
    /// Its irritants and its message.
    Error,
    String,
    Symbol,
    /// The archive loader's array of references, which are not boxed.
    Table,
}

impl Tag {
    pub const ALL: [Self; 8] =
        [Self::Pair, Self::Vector, Self::Procedure, Self::Cell, Self::Error, Self::String, Self::Symbol, Self::Table];

    pub fn is_text(self) -> bool {
        matches!(self, Self::String | Self::Symbol)
    }

    /// The message for a value that lacks this tag.
    pub fn expected(self) -> String {
        let article = if self == Self::Error { "an" } else { "a" };
        format!("expected {article} {self:?}, not").to_lowercase()
    }

    pub fn header(self, length: usize) -> u64 {
        (length as u64) << LENGTH_SHIFT | (self as u64) << TAG_SHIFT
    }

    pub fn size(self, length: usize) -> usize {
        if self.is_text() { WORD + length.next_multiple_of(WORD) } else { offset_of_slot(length) }
    }
}

pub const fn offset_of_slot(index: usize) -> usize {
    WORD + index * WORD
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Object(pub ObjectRef);

impl Object {
    fn word(self, offset: usize) -> u64 {
        // SAFETY: the object is live, and each caller stays within it.
        unsafe { self.0.pointer::<u64>(offset).read() }
    }

    pub fn tag(self) -> Tag {
        Tag::ALL[usize::from((self.word(0) >> TAG_SHIFT) as u8)]
    }

    pub fn length(self) -> usize {
        (self.word(0) >> LENGTH_SHIFT) as usize
    }

    pub fn size(self) -> usize {
        self.tag().size(self.length())
    }

    /// No plan of MMTk has a barrier on a strong load.
    pub fn get(self, index: usize) -> Value {
        assert!(index < self.length() && !self.tag().is_text());
        Value(self.word(offset_of_slot(index)))
    }

    pub fn bytes(&self) -> &[u8] {
        assert!(self.tag().is_text());
        // SAFETY: the object is live, and has this many.
        unsafe { std::slice::from_raw_parts(self.0.pointer(WORD), self.length()) }
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes())
    }
}
