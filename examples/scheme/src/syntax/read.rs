//! The reader.

use std::fmt;

use super::{DEEPEST, Datum};

#[derive(Debug)]
pub struct ReadError {
    line: usize,
    why: &'static str,
    /// More text might mend it.
    pub is_incomplete: bool,
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.why)
    }
}

impl std::error::Error for ReadError {}

pub fn read(text: &str) -> Result<Vec<Datum>, ReadError> {
    let mut reader = Reader { text, rest: text.trim_start_matches('\u{feff}') };
    let mut forms = Vec::new();
    while !reader.skip_space().is_empty() {
        forms.push(reader.datum(0)?);
    }
    Ok(forms)
}

struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Reader<'a> {
    /// An error at the place where the text `at` begins.
    fn error(&self, at: &str, why: &'static str) -> ReadError {
        let line = 1 + self.text[..self.text.len() - at.len()].matches('\n').count();
        ReadError { line, why, is_incomplete: self.rest.is_empty() }
    }

    fn skip_space(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with(';') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
        }
        self.rest
    }

    fn take(&mut self, prefix: &str) -> bool {
        self.skip_space().strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn datum(&mut self, depth: usize) -> Result<Datum, ReadError> {
        let start = self.skip_space();
        if depth > DEEPEST {
            Err(self.error(start, "this is nested too deeply"))
        } else if self.take("'") {
            Ok(Datum::List([Datum::Symbol("quote".into()), self.datum(depth + 1)?].into()))
        } else if self.take("(") {
            let mut items = self.items(start, depth)?;
            let is_dot = |item: &Datum| matches!(item, Datum::Symbol(name) if &**name == ".");
            match items.iter().position(is_dot) {
                None => Ok(Datum::List(items.into())),
                Some(dot) if dot > 0 && dot + 2 == items.len() => {
                    items.remove(dot);
                    Ok(Datum::Dotted(items.into()))
                }
                Some(_) => Err(self.error(start, "a dot must come before the last item of a list")),
            }
        } else if self.take("#(") {
            Ok(Datum::Vector(self.items(start, depth)?.into()))
        } else if self.take("\"") {
            self.string(start)
        } else {
            self.atom(start)
        }
    }

    fn items(&mut self, start: &str, depth: usize) -> Result<Vec<Datum>, ReadError> {
        let mut items = Vec::new();
        while !self.take(")") {
            if self.rest.is_empty() {
                return Err(self.error(start, "this `(` is never closed"));
            }
            items.push(self.datum(depth + 1)?);
        }
        Ok(items)
    }

    fn string(&mut self, start: &str) -> Result<Datum, ReadError> {
        let (mut text, mut chars) = (String::new(), self.rest.chars());
        loop {
            let next = chars.next();
            self.rest = chars.as_str();
            text.push(match next.ok_or_else(|| self.error(start, "this string is never closed"))? {
                '"' => return Ok(Datum::String(text.into())),
                '\\' => match chars.next() {
                    Some('n') => '\n',
                    Some(itself @ ('"' | '\\')) => itself,
                    _ => return Err(self.error(self.rest, r#"the escapes are \n, \" and \\"#)),
                },
                other => other,
            });
        }
    }

    fn atom(&mut self, start: &'a str) -> Result<Datum, ReadError> {
        let ends_atom = |next: char| next.is_whitespace() || "()\";'".contains(next);
        let (token, rest) = start.split_at(start.find(ends_atom).unwrap_or(start.len()));
        let datum = match token {
            "" if rest.is_empty() => return Err(self.error(start, "there is nothing to quote")),
            "" => return Err(self.error(start, "this `)` is unexpected")),
            "#t" | "#f" => Datum::Boolean(token == "#t"),
            _ if token.starts_with(['#', '`', ',']) => return Err(self.error(start, "this syntax is not supported")),
            _ => match token.parse() {
                // Rust would read `inf` and `nan` as numbers.
                Ok(number) if token.contains(|next: char| next.is_ascii_digit()) => Datum::Number(number),
                _ => Datum::Symbol(token.into()),
            },
        };
        self.rest = rest;
        Ok(datum)
    }
}
