//! Values as text.

use std::collections::HashSet;
use std::fmt::{self, Formatter};

use crate::heap::value::{Object, Tag, Value};

/// What lies deeper than this is shown as `...`, and so is an object inside itself.
const DEEPEST: usize = 1000;

#[derive(Clone, Copy)]
pub struct Printed {
    value: Value,
    quotes_strings: bool,
}

impl Printed {
    pub fn display(value: Value) -> Self {
        Self { value, quotes_strings: false }
    }

    pub fn write(value: Value) -> Self {
        Self { value, quotes_strings: true }
    }

    /// What to say of a value that was raised and not caught.
    pub fn uncaught(value: Value) -> String {
        let Some(error) = value.object_with(Tag::Error) else { return format!("uncaught {}", Self::write(value)) };
        let irritants = Self::write(error.get(0)).to_string();
        let irritants = irritants.strip_prefix('(').and_then(|list| list.strip_suffix(')')).unwrap_or(&irritants);
        format!("{} {irritants}", Self::display(error.get(1))).trim_end().into()
    }
}

impl fmt::Display for Printed {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        Printer { out, quotes_strings: self.quotes_strings, open: HashSet::new() }.value(self.value, 0)
    }
}

struct Printer<'a, 'f> {
    out: &'a mut Formatter<'f>,
    quotes_strings: bool,
    /// The objects that are being printed.
    open: HashSet<Object>,
}

impl Printer<'_, '_> {
    fn value(&mut self, value: Value, depth: usize) -> fmt::Result {
        match (value, value.number(), value.object()) {
            (_, Some(number), _) => write!(self.out, "{number}"),
            (_, _, Some(object)) if depth > DEEPEST || !self.open.insert(object) => self.out.write_str("..."),
            (_, _, Some(object)) => self.object(object, depth + 1).map(|()| _ = self.open.remove(&object)),
            (Value::NIL, ..) => self.out.write_str("()"),
            (Value::TRUE, ..) => self.out.write_str("#t"),
            (Value::FALSE, ..) => self.out.write_str("#f"),
            _ => self.out.write_str("#<unspecified>"),
        }
    }

    fn object(&mut self, object: Object, depth: usize) -> fmt::Result {
        match object.tag() {
            Tag::String if self.quotes_strings => write!(self.out, "{:?}", object.text()),
            Tag::String | Tag::Symbol => self.out.write_str(&object.text()),
            Tag::Pair => self.list(object, depth),
            Tag::Vector => {
                self.out.write_str("#(")?;
                for index in 0..object.length() {
                    self.out.write_str(if index == 0 { "" } else { " " })?;
                    self.value(object.get(index), depth)?;
                }
                self.out.write_str(")")
            }
            other => self.out.write_str(&format!("#<{other:?}>").to_lowercase()),
        }
    }

    fn list(&mut self, mut pair: Object, depth: usize) -> fmt::Result {
        let mut rest = Vec::new();
        self.out.write_str("(")?;
        self.value(pair.get(0), depth)?;
        while let Some(next) = pair.get(1).object_with(Tag::Pair).filter(|&next| self.open.insert(next)) {
            pair = next;
            rest.push(pair);
            self.out.write_str(" ")?;
            self.value(pair.get(0), depth)?;
        }
        if pair.get(1) != Value::NIL {
            self.out.write_str(" . ")?;
            self.value(pair.get(1), depth)?;
        }
        rest.iter().for_each(|pair| _ = self.open.remove(pair));
        self.out.write_str(")")
    }
}
