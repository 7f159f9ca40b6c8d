//! Finding and numbering the objects to dump. No walk recurses: a list may be millions long.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::encode::{Numbered, Outline};
use crate::{DumpError, MAX_TYPES, Shape, Source, Type, Value};

pub(super) struct Node<Object> {
    pub object: Object,
    pub type_number: u16,
    /// Zero for a struct.
    pub length: u32,
    /// Where its references start among those of the whole graph.
    first_target: usize,
}

pub(super) struct RootNumbers {
    pub number: u32,
    pub highest: u32,
}

/// The objects in depth-first order. Number `n` is at `n - 1`, and so it is with types.
pub(super) struct Graph<'a, S: Source> {
    source: &'a S,
    pub nodes: Vec<Node<S::Object>>,
    pub types: Vec<Type>,
    pub roots: Vec<RootNumbers>,
    targets: Vec<u32>,
}

impl<'a, S: Source> Graph<'a, S> {
    pub fn new(source: &'a S, roots: &[Value<S::Object>]) -> Result<Self, DumpError> {
        let graph = Self { source, nodes: Vec::new(), types: Vec::new(), roots: Vec::new(), targets: Vec::new() };
        let (numbers, type_numbers, unfinished) = Default::default();
        let mut walk = Walk { source, graph, numbers, type_numbers, unfinished };
        let objects = roots.iter().map(|root| if let Value::Reference(object) = *root { object } else { None });
        walk.find_strongly_reached(objects.clone().flatten().collect())?;
        for object in objects {
            let number = walk.number_from(object)?;
            walk.graph.roots.push(RootNumbers { number, highest: walk.graph.nodes.len() as u32 });
        }
        Ok(walk.graph)
    }
}

impl<S: Source> Numbered for Graph<'_, S> {
    fn outline(&self, number: u32) -> Outline {
        let Node { object, type_number, length, .. } = self.nodes[number as usize - 1];
        let is_interned = self.types[usize::from(type_number) - 1].is_string && self.source.is_interned(object);
        Outline { type_number, is_interned, length }
    }

    fn read_plain(&self, number: u32, bytes: &mut [u8]) {
        self.source.read_plain(self.nodes[number as usize - 1].object, bytes);
    }

    fn targets(&self, number: u32) -> &[u32] {
        let end = self.nodes.get(number as usize).map_or(self.targets.len(), |next| next.first_target);
        &self.targets[self.nodes[number as usize - 1].first_target..end]
    }
}

struct Walk<'a, S: Source> {
    source: &'a S,
    graph: Graph<'a, S>,
    /// Every object that is reached strongly, with zero until it is numbered.
    numbers: FxHashMap<S::Object, u32>,
    type_numbers: FxHashMap<S::TypeId, u16>,
    /// Objects with references still to follow, and the next of those.
    unfinished: Vec<(u32, usize)>,
}

impl<S: Source> Walk<'_, S> {
    /// The object's type number, shape and length.
    fn classify(&mut self, object: S::Object) -> Result<(u16, &Shape, u32), DumpError> {
        let number = match self.type_numbers.entry(self.source.type_of(object)) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(_) if self.graph.types.len() == MAX_TYPES => return Err(DumpError::TooManyTypes),
            Entry::Vacant(entry) => {
                self.graph.types.push(self.source.describe(*entry.key()));
                *entry.insert(self.graph.types.len() as u16)
            }
        };
        let shape = &self.graph.types[usize::from(number) - 1].shape;
        Ok((number, shape, if shape.is_array() { self.source.length(object) } else { 0 }))
    }

    fn find_strongly_reached(&mut self, mut stack: Vec<S::Object>) -> Result<(), DumpError> {
        stack.retain(|&root| self.numbers.insert(root, 0).is_none());
        while let Some(object) = stack.pop() {
            let (_, shape, length) = self.classify(object)?;
            let strong = shape.references(length as usize) - shape.field_counts().1;
            let targets = (0..strong).filter_map(|index| self.source.reference(object, index));
            stack.extend(targets.filter(|&target| self.numbers.insert(target, 0).is_none()));
        }
        if self.numbers.len() < u32::MAX as usize { Ok(()) } else { Err(DumpError::TooLarge) }
    }

    /// Numbers all that `root` reaches, and gives its own number.
    fn number_from(&mut self, root: Option<S::Object>) -> Result<u32, DumpError> {
        let root = self.visit(root)?;
        while let Some((holder, index)) = self.unfinished.pop() {
            if index + 1 < self.graph.targets(holder).len() {
                self.unfinished.push((holder, index + 1));
            }
            let Node { object, first_target, .. } = self.graph.nodes[holder as usize - 1];
            self.graph.targets[first_target + index] = self.visit(self.source.reference(object, index))?;
        }
        Ok(root)
    }

    fn visit(&mut self, object: Option<S::Object>) -> Result<u32, DumpError> {
        let Some((object, entry)) = object.and_then(|object| Some((object, self.numbers.get_mut(&object)?))) else {
            return Ok(0);
        };
        if *entry != 0 {
            return Ok(*entry);
        }
        let number = self.graph.nodes.len() as u32 + 1;
        *entry = number;
        let (type_number, shape, length) = self.classify(object)?;
        let (references, first_target) = (shape.references(length as usize), self.graph.targets.len());
        self.graph.nodes.push(Node { object, type_number, length, first_target });
        self.graph.targets.resize(first_target + references, 0);
        if references > 0 {
            self.unfinished.push((number, 0));
        }
        Ok(number)
    }
}
