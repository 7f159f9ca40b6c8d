//! Listings for inspecting barriers: a function at any stage, under the source lines that it came from.
//!
//! A [`Listing`] displays as text. A [`Comparison`] sets several side by side, as text or as a web page.

mod builder;
mod comparison;
mod html;
mod linker;
mod machine;

use std::fmt;

pub use comparison::Comparison;
pub use linker::ListingLinker;
use tollgate_barrier_ir::codegen::ir::{SourceLoc, TrapCode, UserExternalName};
use tollgate_barrier_ir::{BlockText, Compiled, Role, Stage};

use self::builder::Builder;

/// What only the front end knows.
pub trait Legend {
    /// The number and the text of the line that `position` is on.
    fn line(&self, position: SourceLoc) -> Option<(u32, String)>;
    /// The name of a function or a stub.
    fn symbol(&self, name: &UserExternalName) -> String;
    /// What a trap code means.
    fn trap(&self, code: TrapCode) -> String;
}

/// One function at one stage.
#[derive(Clone, Debug)]
pub struct Listing {
    name: String,
    /// How much code there is, and of what sort.
    size: String,
    /// What became of the barriers, once that is known.
    barriers: Option<String>,
    sections: Vec<Section>,
}

#[derive(Clone, Debug)]
struct Section {
    heading: Heading,
    rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Heading {
    /// What comes before the first source line has none.
    Start,
    SlowPaths,
    Source {
        lines: Lines,
        text: String,
        is_slow: bool,
    },
}

/// A source line, then the lines of the calls that it was inlined at.
type Lines = Vec<u32>;

#[derive(Clone, Debug)]
enum Row {
    Instruction {
        offset: Option<u32>,
        text: String,
        role: Role,
        remark: Option<String>,
    },
    Label(String),
    /// Why a barrier is not here.
    Absence(String),
}

impl Listing {
    /// The [text](tollgate_barrier_ir::Body::text) that a function had at `stage`, on its way to being `compiled`.
    pub fn of_stage(stage: Stage, name: &str, blocks: &[BlockText], compiled: &Compiled, legend: &dyn Legend) -> Self {
        let mut builder = Builder::new(compiled, legend, stage == Stage::Expanded);
        for block in blocks {
            block.instructions.first().inspect(|&&(origin, _)| builder.move_to(origin));
            builder.label(block.label.clone());
            for (origin, text) in &block.instructions {
                builder.instruction(Some(*origin), None, text.clone());
            }
        }
        let count: usize = blocks.iter().map(|block| block.instructions.len()).sum();
        let what = match stage {
            Stage::Nodes => "with access nodes",
            Stage::Optimised => "optimised",
            _ => "expanded",
        };
        builder.finish(name, format!("{count} instruction{}, {what}", if count == 1 { "" } else { "s" }))
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "fn {}: {}", self.name, self.size)?;
        self.barriers.iter().try_for_each(|barriers| writeln!(f, "  {barriers}"))?;
        for Section { heading, rows } in &self.sections {
            if *heading != Heading::Start {
                writeln!(f, "  {heading}")?;
            }
            for row in rows {
                match row {
                    Row::Instruction { offset, text, remark, .. } => {
                        let offset = offset.map(|offset| format!("{offset:x}")).unwrap_or_default();
                        match remark {
                            Some(remark) => writeln!(f, "    {offset:>5}  {text:<48} ; {remark}"),
                            None => writeln!(f, "    {offset:>5}  {text}"),
                        }
                    }
                    Row::Label(label) => writeln!(f, "         {label}"),
                    Row::Absence(why) => writeln!(f, "           ; {why}"),
                }?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Heading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => Ok(()),
            Self::SlowPaths => f.write_str("slow paths:"),
            Self::Source { lines, text, .. } => {
                write!(f, "{:>4} | {text}", lines[0])?;
                let calls: Vec<String> = lines[1..].iter().map(u32::to_string).collect();
                if calls.is_empty() { Ok(()) } else { write!(f, "   [inlined at {}]", calls.join(", ")) }
            }
        }
    }
}
