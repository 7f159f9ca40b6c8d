//! How an embedder describes its types and roots. An archive keeps the descriptions, and loads only where they hold.

/// What a reference may lead to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The name of its target's type, or `None` for any type.
    pub target: Option<String>,
    /// Whether it may be null.
    pub nullable: bool,
}

impl Reference {
    /// Null, or an object of any type.
    pub const ANY: Self = Self { target: None, nullable: true };

    /// Null, or an object of the type called `name`.
    pub fn to(name: impl Into<String>) -> Self {
        Self { target: Some(name.into()), nullable: true }
    }
}

/// What the objects of a type hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Bytes that mean nothing to a collector, then strong references, then weak ones.
    Struct {
        /// The size of the plain part.
        plain_bytes: u32,
        /// The references that keep their targets alive.
        strong: Vec<Reference>,
        /// Those that do not.
        weak: Vec<Reference>,
    },
    /// An array of plain elements of this many bytes each.
    Plain(u8),
    /// An array of strong references.
    References(Reference),
}

impl Shape {
    pub(crate) fn is_array(&self) -> bool {
        !matches!(self, Self::Struct { .. })
    }

    /// How many strong references a struct has, and how many weak ones.
    pub(crate) fn field_counts(&self) -> (usize, usize) {
        if let Self::Struct { strong, weak, .. } = self { (strong.len(), weak.len()) } else { (0, 0) }
    }

    /// How many references a struct has, or these many elements of arrays.
    pub(crate) fn references(&self, elements: usize) -> usize {
        let (strong, weak) = self.field_counts();
        if matches!(self, Self::References(_)) { elements } else { strong + weak }
    }

    /// The size of the plain parts of these many structs, or of these many plain elements.
    pub(crate) fn plain_bytes(&self, objects: usize, elements: usize) -> usize {
        match *self {
            Self::Struct { plain_bytes, .. } => objects * plain_bytes as usize,
            Self::Plain(element_bytes) => elements * usize::from(element_bytes),
            Self::References(_) => 0,
        }
    }

    /// What each reference of a struct may lead to, or what every element may.
    pub(crate) fn declared_references(&self) -> impl Iterator<Item = &Reference> {
        let (first, second): (&[_], &[_]) = match self {
            Self::Struct { strong, weak, .. } => (strong, weak),
            Self::Plain(_) => (&[], &[]),
            Self::References(element) => (std::slice::from_ref(element), &[]),
        };
        first.iter().chain(second)
    }
}

/// A type of objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    /// Its name, which no other type has.
    pub name: String,
    /// What its objects hold.
    pub shape: Shape,
    /// Whether its objects can be interned. Then it is a plain array, or a struct whose only reference is strong,
    /// never null and leads to one.
    pub is_string: bool,
}

/// A root, as the program declares it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RootType {
    /// Its name.
    pub name: String,
    /// What it may refer to, or `None` for a scalar.
    pub reference: Option<Reference>,
}

/// What ties an archive to its program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema {
    /// A hash of all that decides what the objects are. An archive with another one is stale.
    pub fingerprint: [u8; 32],
    /// The roots. Everywhere else a root is named by its position here.
    pub roots: Vec<RootType>,
}

/// What a root holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<Object> {
    /// Bits that mean nothing to a collector.
    Scalar(u64),
    /// An object, or null.
    Reference(Option<Object>),
}
