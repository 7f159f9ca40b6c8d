//! Why a program is refused, and how that is shown.

use std::io;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::limits::MAX_SOURCE_BYTES;
use crate::source::{Pos, Source, abridged, harmless};

/// How many characters of a long source line are shown on each side of an error.
const CONTEXT_CHARS: usize = 60;
/// Messages quote names and types, which may be of any length.
const MESSAGE_BYTES: usize = 300;
const LONE_CR: &str = "this file has a CR with no LF after it, which ends neither a line nor a comment: \
                       save it with LF or CR LF line ends";

/// Why a source was refused. It displays as a whole report, of bounded size.
#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    /// The file could not be read.
    #[error("error: cannot read {file}: {cause}")]
    Unreadable {
        /// The name of the file.
        file: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The source is over the limit.
    #[error("error: {file} is larger than the limit of {} MB", MAX_SOURCE_BYTES >> 20)]
    TooLarge {
        /// The name of the file.
        file: String,
    },
    /// The source breaks a rule of the language.
    #[error("{report}")]
    Invalid {
        /// The line of the error, from 1.
        line: u32,
        /// What is wrong.
        message: String,
        /// The message, the place and the source line.
        report: String,
    },
    /// The thread that checks programs could not be started.
    #[error("error: cannot start a thread: {0}")]
    NoThread(io::Error),
}

/// A broken rule. It is boxed to keep the frames of the recursive parser and checker small.
#[derive(Debug)]
pub(crate) struct Fault(Box<(Pos, String)>);

pub(crate) type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    pub fn new(pos: Pos, message: impl Into<String>) -> Self {
        Self(Box::new((pos, message.into())))
    }

    pub fn render(self, source: &Source) -> CompileError {
        let (pos, message) = *self.0;
        let message = harmless(&abridged(&message, MESSAGE_BYTES));
        let at = source.locate(pos);
        let (line, column) = (at.line as usize, at.column as usize);
        let (excerpt, mark) = excerpt(source.line(at.line), column - 1);
        let mark = AnnotationKind::Primary.span(mark..mark);
        let group = Level::ERROR
            .primary_title(&message)
            .element(Snippet::source(&excerpt).path(at.file).line_start(line).annotation(mark))
            .elements(source.has_lone_cr().then(|| Level::NOTE.message(LONE_CR)));
        let report = Renderer::plain().render(&[group]);
        CompileError::Invalid { line: at.line, message, report }
    }
}

/// The part of `line` around its character number `index`, and the offset of that character in it.
fn excerpt(line: &str, index: usize) -> (String, usize) {
    let skipped = if index > 3 * CONTEXT_CHARS { index - CONTEXT_CHARS } else { 0 };
    let mut chars = line.chars().skip(skipped);
    let mut take = |count| harmless(&chars.by_ref().take(count).collect::<String>());
    // Spaces keep the column right, and the renderer shows a long run of them as dots.
    let before = " ".repeat(skipped) + &take(index - skipped);
    let after = take(CONTEXT_CHARS);
    (format!("{before}{after}{}", if chars.next().is_some() { "..." } else { "" }), before.len())
}

/// Fails at `pos`, with a formatted message, unless the condition holds.
macro_rules! require {
    ($condition:expr, $pos:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::refuse!($pos, $($message)+);
        }
    };
}

/// Fails at `pos` with a formatted message.
macro_rules! refuse {
    ($pos:expr, $($message:tt)+) => {
        return Err($crate::error::Fault::new($pos, format!($($message)+)))
    };
}

pub(crate) use {refuse, require};
