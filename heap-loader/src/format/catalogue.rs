//! The section that lists the types, the roots and their clusters.

use crate::write::NumberedRoot;
use crate::{MAX_TYPES, Reference, RootType, Shape, Type};

#[derive(Debug)]
pub(crate) struct Catalogue<R = Root> {
    /// Type number `n` is at `n - 1`.
    pub types: Vec<Type>,
    pub roots: Vec<R>,
}

#[derive(Debug)]
pub(crate) struct Root {
    pub declared: RootType,
    /// A scalar's bits, or an object's number.
    pub value: u64,
    /// The numbers of the types that it reaches, in rising order.
    pub types: Vec<u32>,
    /// The objects that it reaches and no earlier root does.
    pub clusters: Vec<Cluster>,
}

/// Objects of one type, with numbers in a row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cluster {
    pub type_number: u32,
    pub is_interned: bool,
    pub objects: u32,
    /// Of all its arrays together.
    pub elements: u32,
}

impl Root {
    /// The number of its object, unless it is null or a scalar.
    pub fn object(&self) -> Option<u32> {
        (self.declared.reference.is_some() && self.value != 0).then_some(self.value as u32)
    }
}

impl<R: Coded> Catalogue<R> {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.types.put(&mut out);
        self.roots.put(&mut out);
        out
    }

    /// Nothing if the bytes are not exactly one catalogue.
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let catalogue = Self { types: Coded::get(&mut bytes)?, roots: Coded::get(&mut bytes)? };
        (bytes.is_empty() && catalogue.types.len() <= MAX_TYPES).then_some(catalogue)
    }
}

pub(crate) trait Coded: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn get(input: &mut &[u8]) -> Option<Self>;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Coded for $integer {
            fn put(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }

            fn get(input: &mut &[u8]) -> Option<Self> {
                input.split_off(..size_of::<Self>())?.try_into().ok().map(Self::from_le_bytes)
            }
        }
    )*};
}
integers!(u8, u32, u64);

macro_rules! records {
    ($($record:ident { $($field:ident),* })*) => {$(
        impl Coded for $record {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn get(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Coded::get(input)?),* })
            }
        }
    )*};
}
records! {
    Reference { target, nullable }
    Type { name, is_string, shape }
    RootType { name, reference }
    Root { declared, value, types, clusters }
    Cluster { type_number, is_interned, objects, elements }
    NumberedRoot { declared, value, highest, types }
}

impl Coded for bool {
    fn put(&self, out: &mut Vec<u8>) {
        u8::from(*self).put(out);
    }

    fn get(input: &mut &[u8]) -> Option<Self> {
        u8::get(input).filter(|&byte| byte <= 1).map(|byte| byte == 1)
    }
}

impl<T: Coded> Coded for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn get(input: &mut &[u8]) -> Option<Self> {
        if bool::get(input)? { T::get(input).map(Some) } else { Some(None) }
    }
}

impl<T: Coded> Coded for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u32).put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn get(input: &mut &[u8]) -> Option<Self> {
        (0..u32::get(input)?).map(|_| T::get(input)).collect()
    }
}

impl Coded for String {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_bytes().to_vec().put(out);
    }

    fn get(input: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(Coded::get(input)?).ok()
    }
}

impl Coded for Shape {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Struct { plain_bytes, strong, weak } => {
                out.push(0);
                plain_bytes.put(out);
                strong.put(out);
                weak.put(out);
            }
            Self::Plain(element_bytes) => out.extend([1, *element_bytes]),
            Self::References(element) => {
                out.push(2);
                element.put(out);
            }
        }
    }

    fn get(input: &mut &[u8]) -> Option<Self> {
        match u8::get(input)? {
            0 => Some(Self::Struct {
                plain_bytes: Coded::get(input)?,
                strong: Coded::get(input)?,
                weak: Coded::get(input)?,
            }),
            1 => Coded::get(input).map(Self::Plain),
            2 => Coded::get(input).map(Self::References),
            _ => None,
        }
    }
}
