//! What the catalogue demands of itself, and of each reference.

use rustc_hash::FxHashMap;

use crate::format::{Catalogue, Directory};
use crate::{Reference, Shape, Type};

/// What one reference may hold.
#[derive(Clone, Copy)]
pub(super) struct Expected {
    /// The number of its target's type, or `None` for any. It is zero for a type that the archive has no object of.
    pub type_number: Option<u32>,
    pub nullable: bool,
}

impl Expected {
    /// `highest` is the highest number that the holder may refer to.
    #[inline]
    pub fn check(self, target: u32, highest: u32, directory: &Directory) -> Result<(), &'static str> {
        if target > highest {
            return Err("refers to a number that is out of range");
        }
        // Nulls come in no pattern, so no branch but the last depends on one.
        let found = || directory.entries[directory.find(target)].cluster.type_number;
        let has_type = highest > 0 && self.type_number.is_none_or(|wanted| found() == wanted);
        match std::hint::select_unpredictable(target == 0, self.nullable, has_type) {
            true => Ok(()),
            false if target == 0 => Err("has a null where there must be an object"),
            false => Err("refers to an object of the wrong type"),
        }
    }
}

pub(super) struct Rules<'a> {
    /// By the position of a type, what each reference of a struct may hold, or what every element may.
    pub by_type: Vec<Vec<Expected>>,
    numbers: FxHashMap<&'a str, u32>,
}

impl<'a> Rules<'a> {
    pub fn new(types: &'a [Type]) -> Result<Self, String> {
        let numbers: FxHashMap<_, _> = types.iter().map(|ty| ty.name.as_str()).zip(1..).collect();
        if numbers.len() != types.len() {
            return Err("two types have one name".into());
        }
        let mut rules = Self { by_type: Vec::new(), numbers };
        for ty in types {
            if ty.is_string && !rules.has_text(&ty.shape, types) {
                return Err(format!("the string type {:?} has no bytes", ty.name));
            }
            rules.by_type.push(ty.shape.declared_references().map(|reference| rules.expected(reference)).collect());
        }
        Ok(rules)
    }

    fn expected(&self, reference: &Reference) -> Expected {
        let number = |name: &str| self.numbers.get(name).copied().unwrap_or(0);
        Expected { type_number: reference.target.as_deref().map(number), nullable: reference.nullable }
    }

    fn has_text(&self, shape: &Shape, types: &[Type]) -> bool {
        let Shape::Struct { strong, weak, .. } = shape else { return matches!(shape, Shape::Plain(_)) };
        let ([Reference { target: Some(text), nullable: false }], []) = (&strong[..], &weak[..]) else { return false };
        let text = self.numbers.get(text.as_str()).map(|&number| &types[number as usize - 1]);
        text.is_some_and(|text| matches!(text.shape, Shape::Plain(_)) && !text.is_string)
    }

    /// Checks what the roots hold, and that between them they list every type.
    pub fn check_roots(&self, catalogue: &Catalogue, directory: &Directory) -> Result<(), String> {
        let mut is_listed = vec![false; catalogue.types.len()];
        for (index, root) in catalogue.roots.iter().enumerate() {
            let fault = |what: &str| format!("the root {:?} {what}", root.declared.name);
            if let Some(reference) = &root.declared.reference {
                let (target, highest) = (root.value.try_into().unwrap_or(u32::MAX), directory.owned(index).end - 1);
                self.expected(reference).check(target, highest, directory).map_err(fault)?;
            }
            for &number in &root.types {
                let listed = is_listed.get_mut((number as usize).wrapping_sub(1));
                *listed.ok_or_else(|| fault("lists a type that does not exist"))? = true;
            }
        }
        if is_listed.contains(&false) { Err("some type belongs to no root".into()) } else { Ok(()) }
    }
}
