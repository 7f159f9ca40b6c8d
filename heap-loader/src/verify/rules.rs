//! What the catalogue demands of each object, in a form that is quick to check.

use rustc_hash::FxHashMap;

use crate::format::{Catalogue, Form, INTERNED, SLOTS_PER_WORD, WORD};
use crate::{MAX_TYPES, Reference, Shape, Type};

/// How many slots a [`Rule::template`] covers.
pub(super) const TEMPLATE_SLOTS: usize = 16;

/// What one slot may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Expected(u16);

impl Expected {
    const NOT_NULL: u16 = 1 << 15;
    /// In place of a type number: any type, and a type that the archive has no object of.
    const ANY: u16 = MAX_TYPES as u16 + 1;
    const ABSENT: u16 = MAX_TYPES as u16 + 2;
    /// In place of a tag: a number that is out of range, and a slot that the bitmap leaves out. An object that has
    /// either as its tag is refused for that.
    pub const NO_OBJECT: u16 = MAX_TYPES as u16 + 3;
    pub const NO_REFERENCE: u16 = MAX_TYPES as u16 + 4;
    pub const PLAIN: Self = Self(Self::NO_REFERENCE);

    /// Whether a slot that holds `found` is right. It may say no where any type would do.
    #[inline(always)]
    pub fn is_plainly_met(self, found: u16) -> bool {
        const { assert!(Self::NOT_NULL == INTERNED) };
        ((found ^ self.0) & !INTERNED == 0) | ((found == 0) & (self.0 < Self::NO_REFERENCE))
    }

    /// Whether a reference may lead to an object with this tag, which is zero for null.
    #[inline]
    pub fn admits(self, tag: u16) -> bool {
        self.is_plainly_met(tag) || (self.0 & !Self::NOT_NULL == Self::ANY && tag != 0)
    }
}

pub(super) struct Rule {
    /// What its first slots may hold, if the object is long enough to have them.
    pub template: [Expected; TEMPLATE_SLOTS],
    pub form: Form,
    /// The size without elements, and enough more to round the whole up to a word.
    pub rounded_bytes: usize,
    pub is_string: bool,
    /// What its last slot may hold, when its length is even and not zero, and otherwise.
    last: [Expected; 2],
    fields: Vec<Expected>,
    element: Expected,
}

impl Rule {
    /// What slot number `slot` of an object with this many references may hold.
    #[inline]
    pub fn slot(&self, slot: usize, references: usize) -> Expected {
        let index = slot.wrapping_sub(self.form.tail);
        if index < references { *self.fields.get(index).unwrap_or(&self.element) } else { Expected::PLAIN }
    }

    /// What the last slot of an object may hold. It may be padding.
    #[inline(always)]
    pub fn last_slot(&self, length: u32) -> Expected {
        self.last[usize::from((length % 2 == 1) | (length == 0))]
    }

    /// Writes what each slot of an object may hold, but for an array's padding.
    #[inline(never)]
    pub fn spell_out(&self, slots: &mut [Expected]) {
        let (head, tail) = slots.split_at_mut(self.form.tail);
        head.fill(Expected::PLAIN);
        tail.fill(self.element);
        tail[..self.fields.len()].copy_from_slice(&self.fields);
    }
}

pub(super) struct Rules<'a> {
    /// By type number. No object fits the rule of number zero.
    pub by_type: Vec<Rule>,
    numbers: FxHashMap<&'a str, u16>,
}

impl<'a> Rules<'a> {
    pub fn new(Catalogue { types, .. }: &'a Catalogue) -> Result<Self, String> {
        let numbers: FxHashMap<_, _> = types.iter().map(|ty| ty.name.as_str()).zip(1..).collect();
        if numbers.len() != types.len() {
            return Err("two types have one name".into());
        }
        let (template, element) = ([Expected::PLAIN; TEMPLATE_SLOTS], Expected::PLAIN);
        let (form, rounded_bytes) = (Form::default(), usize::MAX / 2);
        let unfit =
            Rule { template, form, rounded_bytes, is_string: false, last: [element; 2], fields: Vec::new(), element };
        let mut rules = Self { by_type: vec![unfit], numbers };
        for ty in types {
            if ty.is_string && !rules.has_text(&ty.shape, types) {
                return Err(format!("the string type {:?} has no bytes", ty.name));
            }
            rules.by_type.push(rules.rule(ty));
        }
        Ok(rules)
    }

    fn rule(&self, ty: &Type) -> Rule {
        let (fields, element) = match &ty.shape {
            Shape::Struct { strong, weak, .. } => {
                (strong.iter().chain(weak).map(|field| self.expected(field)).collect(), Expected::PLAIN)
            }
            Shape::Plain(_) => (Vec::new(), Expected::PLAIN),
            Shape::References(element) => (Vec::new(), self.expected(element)),
        };
        let (form, template) = (Form::of(&ty.shape), [Expected::PLAIN; TEMPLATE_SLOTS]);
        let rule = Rule {
            template,
            form,
            rounded_bytes: form.fixed_bytes + (WORD - 1),
            is_string: ty.is_string,
            last: [Expected::PLAIN; 2],
            fields,
            element,
        };
        let last = [2, 1].map(|length| rule.slot(form.words(length) * SLOTS_PER_WORD - 1, form.references(length)));
        Rule { template: std::array::from_fn(|slot| rule.slot(slot, form.references(u32::MAX))), last, ..rule }
    }

    fn expected(&self, reference: &Reference) -> Expected {
        let number = |name: &str| self.numbers.get(name).copied().unwrap_or(Expected::ABSENT);
        let wanted = reference.target.as_deref().map_or(Expected::ANY, number);
        Expected(if reference.nullable { wanted } else { wanted | Expected::NOT_NULL })
    }

    fn has_text(&self, shape: &Shape, types: &[Type]) -> bool {
        let Shape::Struct { strong, weak, .. } = shape else { return matches!(shape, Shape::Plain(_)) };
        let ([Reference { target: Some(text), nullable: false }], []) = (&strong[..], &weak[..]) else { return false };
        let text = self.numbers.get(text.as_str()).map(|&number| &types[usize::from(number) - 1]);
        text.is_some_and(|text| matches!(text.shape, Shape::Plain(_)) && !text.is_string)
    }

    /// Checks that the roots divide the objects among them, and between them list every type.
    pub fn check_roots(&self, catalogue: &Catalogue, tags: &[u16]) -> Result<(), String> {
        let (mut highest, mut is_listed) = (0, vec![false; catalogue.types.len()]);
        for root in &catalogue.roots {
            let fault = |what: &str| format!("the root {:?} {what}", root.declared.name);
            let reached = tags.get(..=root.highest as usize).filter(|_| root.highest >= highest);
            let reached = reached.ok_or_else(|| fault("has a highest number that is out of range"))?;
            if let Some(reference) = &root.declared.reference {
                let tag = reached.get(root.value as usize).ok_or_else(|| fault("has a number that is out of range"))?;
                if !self.expected(reference).admits(*tag) {
                    return Err(fault("holds an object of the wrong type"));
                }
            }
            for &number in &root.types {
                let listed = is_listed.get_mut((number as usize).wrapping_sub(1));
                *listed.ok_or_else(|| fault("lists a type that does not exist"))? = true;
            }
            highest = root.highest;
        }
        if highest as usize != tags.len() - 1 || is_listed.contains(&false) {
            return Err("some object or type belongs to no root".into());
        }
        Ok(())
    }
}
