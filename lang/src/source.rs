//! Source text, and positions in it.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{CompileError, Fault};
use crate::limits::MAX_SOURCE_BYTES;

/// A position in the source: the offset of a byte. It is at most [`MAX_SOURCE_BYTES`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pos(pub u32);

/// A position as people read it. It displays as `FILE:LINE:COLUMN`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    /// The name of the source.
    pub file: &'a str,
    /// The line, from 1.
    pub line: u32,
    /// The character within the line, from 1.
    pub column: u32,
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// The text of a program, without any byte-order mark, and the name that messages give it.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
    line_starts: Vec<u32>,
}

impl Source {
    /// Reads the file at `path`.
    ///
    /// # Errors
    /// If it cannot be read, or [`Source::new`] refuses it. No more than the limit is ever read.
    pub fn read(path: &Path) -> Result<Self, CompileError> {
        let name = path.to_string_lossy();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| CompileError::Unreadable { file: harmless(&name), cause })?;
        Self::new(&name, bytes)
    }

    /// Takes `bytes` as the source called `name`.
    ///
    /// # Errors
    /// If there are more than [`MAX_SOURCE_BYTES`], or they are not UTF-8.
    pub fn new(name: &str, bytes: impl AsRef<[u8]>) -> Result<Self, CompileError> {
        let (name, bytes) = (harmless(name), bytes.as_ref());
        if bytes.len() > MAX_SOURCE_BYTES {
            return Err(CompileError::TooLarge { file: name });
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let text = String::from_utf8_lossy(bytes).into_owned();
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at as u32 + 1)).collect();
        let source = Self { name, text, line_starts };
        match str::from_utf8(bytes) {
            Ok(_) => Ok(source),
            Err(error) => Err(Fault::new(Pos(error.valid_up_to() as u32), "the source is not UTF-8").render(&source)),
        }
    }

    /// The name that messages use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line that holds `pos`, from 1. It takes logarithmic time.
    pub fn line_number(&self, pos: Pos) -> u32 {
        self.line_starts.partition_point(|&start| start <= pos.0) as u32
    }

    /// The line and column of `pos`. It takes time linear in the column.
    pub fn locate(&self, pos: Pos) -> Location<'_> {
        let line = self.line_number(pos);
        let start = self.line_starts[line as usize - 1] as usize;
        let before = &self.text[start..self.text.floor_char_boundary(pos.0 as usize)];
        Location { file: &self.name, line, column: before.chars().count() as u32 + 1 }
    }

    /// Whether some CR has no LF after it. That is white space, although an editor may show it as the end of a line.
    pub(crate) fn has_lone_cr(&self) -> bool {
        self.text.split('\r').skip(1).any(|rest| !rest.starts_with('\n'))
    }

    /// The text of line `number` (from 1), without its line end; empty if there is no such line.
    pub fn line(&self, number: u32) -> &str {
        let start = self.line_starts.get((number as usize).wrapping_sub(1));
        start.and_then(|&start| self.text[start as usize..].lines().next()).unwrap_or("")
    }
}

/// `text` with a stand-in for each character that a terminal would obey rather than show. Tabs stay.
pub(crate) fn harmless(text: &str) -> String {
    let obeyed =
        |c: char| c.is_control() && c != '\t' || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(obeyed, "\u{fffd}")
}

/// `text`, with its middle left out if it is longer than `limit` bytes.
pub(crate) fn abridged(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let (head, tail) = (text.floor_char_boundary(limit / 2), text.ceil_char_boundary(text.len() - limit / 2));
    format!("{}...{}", &text[..head], &text[tail..])
}
