//! Finding and numbering the objects to dump. No walk recurses: a list may be millions long.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::format::Form;
use crate::{DumpError, MAX_TYPES, Shape, Source, Type, Value};

pub(super) struct Node<Object> {
    pub object: Object,
    pub type_number: u16,
    /// Zero for a struct.
    pub length: u32,
    /// Where its references start among those of the whole graph.
    first_target: usize,
}

pub(super) struct NumberedRoot {
    pub number: u32,
    pub highest: u32,
}

/// The objects in depth-first order. Number `n` is at `n - 1`, and so it is with types.
pub(super) struct Graph<S: Source> {
    pub nodes: Vec<Node<S::Object>>,
    pub types: Vec<Type>,
    pub roots: Vec<NumberedRoot>,
    targets: Vec<u32>,
}

impl<S: Source> Graph<S> {
    pub fn new(source: &S, roots: &[Value<S::Object>]) -> Result<Self, DumpError> {
        let graph = Self { nodes: Vec::new(), types: Vec::new(), roots: Vec::new(), targets: Vec::new() };
        let (numbers, type_numbers, forms, unfinished) = Default::default();
        let mut walk = Walk { source, graph, numbers, type_numbers, forms, unfinished };
        let objects = roots.iter().map(|root| if let Value::Reference(object) = *root { object } else { None });
        walk.find_strongly_reached(objects.clone().flatten().collect())?;
        for object in objects {
            let number = walk.number_from(object)?;
            walk.graph.roots.push(NumberedRoot { number, highest: walk.graph.nodes.len() as u32 });
        }
        Ok(walk.graph)
    }

    pub fn type_of(&self, node: &Node<S::Object>) -> &Type {
        &self.types[usize::from(node.type_number) - 1]
    }

    /// The numbers that the object `number` refers to, with zero for null.
    pub fn targets(&self, number: u32) -> &[u32] {
        let end = self.nodes.get(number as usize).map_or(self.targets.len(), |next| next.first_target);
        &self.targets[self.nodes[number as usize - 1].first_target..end]
    }
}

struct Walk<'a, S: Source> {
    source: &'a S,
    graph: Graph<S>,
    /// Every object that is reached strongly, with zero until it is numbered.
    numbers: FxHashMap<S::Object, u32>,
    type_numbers: FxHashMap<S::TypeId, u16>,
    forms: Vec<Form>,
    /// Objects with references still to follow, and the next of those.
    unfinished: Vec<(u32, usize)>,
}

impl<S: Source> Walk<'_, S> {
    /// The object's type number, form and length.
    fn classify(&mut self, object: S::Object) -> Result<(u16, Form, u32), DumpError> {
        let number = match self.type_numbers.entry(self.source.type_of(object)) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(_) if self.forms.len() == MAX_TYPES => return Err(DumpError::TooManyTypes),
            Entry::Vacant(entry) => {
                let ty = self.source.describe(*entry.key());
                self.forms.push(Form::of(&ty.shape));
                self.graph.types.push(ty);
                *entry.insert(self.forms.len() as u16)
            }
        };
        let index = usize::from(number) - 1;
        let is_struct = matches!(self.graph.types[index].shape, Shape::Struct { .. });
        Ok((number, self.forms[index], if is_struct { 0 } else { self.source.length(object) }))
    }

    fn find_strongly_reached(&mut self, mut stack: Vec<S::Object>) -> Result<(), DumpError> {
        stack.retain(|&root| self.numbers.insert(root, 0).is_none());
        while let Some(object) = stack.pop() {
            let (_, form, length) = self.classify(object)?;
            let strong = form.references(length) - (form.fields - form.strong_fields);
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
        let (type_number, form, length) = self.classify(object)?;
        let (first_target, references) = (self.graph.targets.len(), form.references(length));
        self.graph.nodes.push(Node { object, type_number, length, first_target });
        self.graph.targets.resize(first_target + references, 0);
        if references > 0 {
            self.unfinished.push((number, 0));
        }
        Ok(number)
    }
}
