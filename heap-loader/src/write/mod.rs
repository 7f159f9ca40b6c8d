//! Writing an archive.

mod encode;
mod graph;
mod reach;

use std::hash::Hash;

pub(crate) use encode::{Numbered, NumberedRoot, Outline, encode};
use graph::Graph;

use crate::format::Catalogue;
use crate::{Archive, DumpError, Schema, Type, Value};

/// Objects to dump. They neither change nor move meanwhile.
pub trait Source {
    /// An object. Equality is identity.
    type Object: Copy + Eq + Hash;
    /// The embedder's own name for a type.
    type TypeId: Copy + Eq + Hash;

    /// The type of `object`.
    fn type_of(&self, object: Self::Object) -> Self::TypeId;

    /// Describes a type.
    fn describe(&self, id: Self::TypeId) -> Type;

    /// The number of elements of an array.
    fn length(&self, array: Self::Object) -> u32;

    /// Fills `bytes`, which are zero, with a struct's plain part or a plain array's elements.
    fn read_plain(&self, object: Self::Object, bytes: &mut [u8]);

    /// An element of an array of references, or a reference of a struct: the strong come first, then the weak.
    fn reference(&self, object: Self::Object, index: usize) -> Option<Self::Object>;

    /// Whether `string`, whose type [is a string](Type::is_string), is the canonical one with its bytes.
    fn is_interned(&self, string: Self::Object) -> bool;
}

/// The archive of all that `roots` reach strongly. A weak reference to anything else becomes null.
///
/// The bytes depend on the graph alone, and not on where its objects are.
///
/// # Panics
/// Unless there is one value for each root of `schema`.
pub fn dump<S: Source>(source: &S, schema: &Schema, roots: &[Value<S::Object>]) -> Result<Vec<u8>, DumpError> {
    assert_eq!(roots.len(), schema.roots.len(), "each root needs one value");
    let graph = Graph::new(source, roots)?;
    let file = encode(schema.fingerprint, catalogue(&graph, schema, roots)?, &graph)?;
    Archive::from_bytes(&file).map_err(|refusal| DumpError::Inconsistent(refusal.to_string()))?;
    Ok(file)
}

fn catalogue<S: Source>(
    graph: &Graph<'_, S>,
    schema: &Schema,
    values: &[Value<S::Object>],
) -> Result<Catalogue<NumberedRoot>, DumpError> {
    let types = reach::types_by_root(graph);
    let roots = schema.roots.iter().zip(values).zip(&graph.roots).zip(types);
    let roots = roots.map(|(((declared, value), root), types)| {
        let value = match (value, &declared.reference) {
            (&Value::Scalar(bits), None) => bits,
            (Value::Reference(_), Some(_)) => root.number.into(),
            _ => return Err(DumpError::Inconsistent(format!("the root {:?} holds another kind", declared.name))),
        };
        Ok(NumberedRoot { declared: declared.clone(), value, highest: root.highest, types })
    });
    Ok(Catalogue { types: graph.types.clone(), roots: roots.collect::<Result<_, _>>()? })
}
