//! `print` and `eprint`.

use std::fmt;
use std::io::{self, BufWriter, IsTerminal, Write};

use parking_lot::Mutex;
use tollgate_runtime::{Mutator, Ref};

use super::{Machine, RunError};

/// How much standard output is gathered for one write, unless it goes to a terminal.
const BUFFER_BYTES: usize = 32 << 10;

/// Where a line goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    /// That of `print`.
    Out,
    /// That of `eprint`.
    Error,
}

/// The two streams of a program.
pub struct Output(Mutex<Sinks>);

struct Sinks {
    out: Box<dyn Write + Send>,
    error: Box<dyn Write + Send>,
}

impl Output {
    /// Each line is one `write_all`. `out` is flushed before each line of `error`, and when the program ends.
    pub fn new(out: impl Write + Send + 'static, error: impl Write + Send + 'static) -> Self {
        Self(Mutex::new(Sinks { out: Box::new(out), error: Box::new(error) }))
    }

    /// The streams of this process.
    pub fn standard() -> Self {
        let buffered = if io::stdout().is_terminal() { 0 } else { BUFFER_BYTES };
        Self::new(BufWriter::with_capacity(buffered, io::stdout()), io::stderr())
    }

    pub(super) fn flush(&self) -> io::Result<()> {
        self.0.lock().out.flush()
    }
}

/// A line that is being put together. Nothing that adds to it is a safepoint.
#[derive(Debug, Default)]
pub(crate) struct Line(Vec<u8>);

impl Line {
    pub(super) fn of(text: &str) -> Self {
        Self(format!("{text} ").into())
    }

    /// Adds an `i64`.
    pub fn int(&mut self, value: i64) {
        self.word(format_args!("{value}"));
    }

    /// Adds an `f64`, as the shortest decimal that reads back.
    pub fn float(&mut self, value: f64) {
        self.word(format_args!("{value}{}", if value.fract() == 0.0 { ".0" } else { "" }));
    }

    /// Adds a `bool`.
    pub fn bool(&mut self, value: bool) {
        self.word(format_args!("{value}"));
    }

    /// Adds a string, or `null`.
    pub fn string(&mut self, string: Option<Ref<'_>>) {
        self.0.extend_from_slice(string.map_or(b"null", Ref::string_bytes));
        self.0.push(b' ');
    }

    fn word(&mut self, word: fmt::Arguments<'_>) {
        write!(self.0, "{word} ").expect("a vector takes any write");
    }
}

impl Machine {
    /// Writes a whole line, unless the program has ended. A failed write ends it. This is a safepoint.
    pub(crate) fn print(&self, mutator: &mut Mutator, stream: Stream, Line(mut line): Line) {
        line.pop();
        line.push(b'\n');
        mutator.blocking(|| {
            let sinks = &mut *self.output.0.lock();
            let written = match stream {
                _ if self.has_ended() => Ok(()),
                Stream::Out => sinks.out.write_all(&line),
                Stream::Error => sinks.out.flush().and_then(|()| sinks.error.write_all(&line)),
            };
            if let Err(error) = written {
                self.ending.set(Ok(Err(RunError::Output(error))));
            }
        });
    }
}
