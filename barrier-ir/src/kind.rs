//! What a slot or a register holds.

use cranelift_codegen::ir::{Type, types};

/// The kind of value that an access moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// An 8-bit integer.
    I8,
    /// A 16-bit integer.
    I16,
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer.
    I64,
    /// A 32-bit float.
    F32,
    /// A 64-bit float.
    F64,
    /// An object's address, or zero for null. In the heap it may be compressed.
    Ref,
    /// A 64-bit word that is a reference if its [`Tagging`] says so.
    MaybeRef,
}

impl Kind {
    /// The Cranelift type of such a value in a register.
    pub const fn value_type(self) -> Type {
        match self {
            Self::I8 => types::I8,
            Self::I16 => types::I16,
            Self::I32 => types::I32,
            Self::I64 | Self::Ref | Self::MaybeRef => types::I64,
            Self::F32 => types::F32,
            Self::F64 => types::F64,
        }
    }

    /// The same kind, if the collector cares about it.
    pub const fn as_ref_kind(self) -> Option<RefKind> {
        match self {
            Self::Ref => Some(RefKind::Ref),
            Self::MaybeRef => Some(RefKind::MaybeRef),
            _ => None,
        }
    }
}

/// The two kinds of value that a collector must see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RefKind {
    /// See [`Kind::Ref`].
    Ref,
    /// See [`Kind::MaybeRef`].
    MaybeRef,
}

impl From<RefKind> for Kind {
    fn from(kind: RefKind) -> Self {
        match kind {
            RefKind::Ref => Self::Ref,
            RefKind::MaybeRef => Self::MaybeRef,
        }
    }
}

/// How a language tells references from its other values.
///
/// ```
/// # use tollgate_barrier_ir::Tagging;
/// let odd_integers = Tagging { mask: 1, pattern: 0, address_bits: !0 };
/// let nan_boxed = Tagging { mask: 0xffff << 48, pattern: 0xfffc << 48, address_bits: (1 << 48) - 1 };
/// assert_eq!(odd_integers.address(7), None);
/// assert_eq!(nan_boxed.address(0xfffc_0000_0000_1000), Some(0x1000));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tagging {
    /// The bits that decide whether a word is a reference.
    pub mask: u64,
    /// What those bits are in a reference.
    pub pattern: u64,
    /// The bits of a reference that are its address. The rest stay as they are when the object moves.
    pub address_bits: u64,
}

impl Tagging {
    /// The address in `word`, if it is a reference. Zero is null.
    pub const fn address(self, word: u64) -> Option<u64> {
        if word & self.mask == self.pattern { Some(word & self.address_bits) } else { None }
    }

    /// The reference `word`, with the same tag and another address.
    pub const fn with_address(self, word: u64, address: u64) -> u64 {
        word & !self.address_bits | address
    }
}
