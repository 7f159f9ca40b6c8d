//! Writing an archive.

mod graph;
mod reach;

use std::hash::Hash;

use graph::Graph;

use crate::format::{CHECKED_FROM, Catalogue, Form, Header, INTERNED, Root, SLOT, SLOTS_PER_WORD, WORD};
use crate::{DumpError, Schema, Shape, Type, Value, verify};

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
    let catalogue = catalogue(&graph, schema, roots)?.encode();
    let forms = Form::table(&graph.types);

    let (mut offsets, mut tags) = (vec![0u32, 0], vec![0u16]);
    for node in &graph.nodes {
        let end = offsets[offsets.len() - 1] as usize + forms[usize::from(node.type_number)].words(node.length);
        offsets.push(end.try_into().map_err(|_| DumpError::TooLarge)?);
        let is_interned = graph.type_of(node).is_string && source.is_interned(node.object);
        tags.push(node.type_number | if is_interned { INTERNED } else { 0 });
    }
    let mut header = Header {
        checksum: 0,
        fingerprint: schema.fingerprint,
        objects: graph.nodes.len() as u32,
        words: offsets[offsets.len() - 1],
        interned: tags.iter().filter(|&tag| tag & INTERNED != 0).count() as u32,
        catalogue_bytes: catalogue.len().try_into().map_err(|_| DumpError::TooLarge)?,
    };
    let sections = header.sections();
    // In words, so that it can be verified in place.
    let mut words = vec![0u64; sections.objects.end / WORD];
    let file: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    file[sections.catalogue].copy_from_slice(&catalogue);
    file[sections.offsets].copy_from_slice(bytemuck::cast_slice(&offsets));
    file[sections.tags].copy_from_slice(bytemuck::cast_slice(&tags));

    let (tables, objects) = file.split_at_mut(sections.objects.start);
    let (bitmap, slots) = (&mut tables[sections.bitmap], bytemuck::cast_slice_mut::<_, u32>(objects));
    for (node, number) in graph.nodes.iter().zip(1..) {
        let (form, start) = (&forms[usize::from(node.type_number)], offsets[number] as usize * SLOTS_PER_WORD);
        let slots = &mut slots[start..];
        slots[..2].copy_from_slice(&[tags[number].into(), node.length]);
        let plain = match graph.type_of(node).shape {
            Shape::Struct { .. } => SLOT..SLOT + form.body_bytes,
            _ => WORD..WORD + form.plain_element_bytes(node.length),
        };
        if !plain.is_empty() {
            source.read_plain(node.object, &mut bytemuck::cast_slice_mut(slots)[plain]);
        }
        let targets = graph.targets(number as u32);
        slots[form.tail..][..targets.len()].copy_from_slice(targets);
        (start + form.tail..).take(targets.len()).for_each(|slot| bitmap[slot / 8] |= 1 << (slot % 8));
    }

    header.write(file);
    header.checksum = crc32fast::hash(&file[CHECKED_FROM..]);
    header.write(file);
    verify::file(file, &header).map_err(|refusal| DumpError::Inconsistent(refusal.to_string()))?;
    Ok(file.to_vec())
}

fn catalogue<S: Source>(
    graph: &Graph<S>,
    schema: &Schema,
    values: &[Value<S::Object>],
) -> Result<Catalogue, DumpError> {
    let types = reach::types_by_root(graph);
    let roots = schema.roots.iter().zip(values).zip(&graph.roots).zip(types);
    let roots = roots.map(|(((declared, value), root), types)| {
        let value = match (value, &declared.reference) {
            (&Value::Scalar(bits), None) => bits,
            (Value::Reference(_), Some(_)) => root.number.into(),
            _ => return Err(DumpError::Inconsistent(format!("the root {:?} holds another kind", declared.name))),
        };
        Ok(Root { declared: declared.clone(), value, highest: root.highest, types })
    });
    Ok(Catalogue { types: graph.types.clone(), roots: roots.collect::<Result<_, _>>()? })
}
