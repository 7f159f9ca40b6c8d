//! The mutants, as edits to the source. In an edit, `$` stands for what it quotes, and `ON` for the mutant's switch.

mod barriers;
mod elision;
mod motion;
mod roots;

pub const ALL: &[&str] = &["card", "satb", "load"];

/// One change to a file, which must have the quoted text once.
#[derive(Clone)]
pub struct Edit {
    pub file: &'static str,
    pub quote: &'static str,
    pub becomes: String,
}

fn edit(file: &'static str, quote: &'static str, becomes: &str) -> Edit {
    Edit { file, quote, becomes: becomes.to_owned() }
}

/// One fault.
pub struct Mutant {
    pub name: String,
    /// The barrier sets that it is tried under.
    pub sets: &'static [&'static str],
    /// Whether it costs generated code a barrier, a root or a fence, so that the checker must object.
    pub is_checked: bool,
    /// Why no run on this machine can expose it, if that is so.
    pub excuse: Option<&'static str>,
    edits: Vec<Edit>,
}

fn mutant(name: impl Into<String>, sets: &'static [&'static str]) -> Mutant {
    Mutant { name: name.into(), sets, is_checked: true, excuse: None, edits: Vec::new() }
}

impl Mutant {
    fn edit(mut self, file: &'static str, quote: &'static str, becomes: &str) -> Self {
        self.edits.push(edit(file, quote, &becomes.replace("ON", &format!("crate::mutant::is({:?})", self.name))));
        self
    }

    fn unchecked(self) -> Self {
        Self { is_checked: false, ..self }
    }

    fn excused(self, why: &'static str) -> Self {
        Self { excuse: Some(why), ..self }
    }
}

pub fn all() -> Vec<Mutant> {
    [barriers::generated, barriers::twins, elision::facts, elision::loops, elision::escape]
        .into_iter()
        .chain([motion::holders, motion::ranges, motion::sharing, motion::branches])
        .chain([roots::stack_maps, roots::fences, roots::loader])
        .flat_map(|family| family())
        .collect()
}

/// Those of each mutant, those that whole families share, and the checker's switch.
pub fn edits() -> impl Iterator<Item = Edit> {
    let checker = [
        edit(
            "barrier-ir/src/checker/mod.rs",
            "let code = Code::new(func, claims, environment);",
            "if crate::mutant::checker_is_off() { return Ok(()) } $",
        ),
        edit(
            "barrier-ir/src/checker/replaced.rs",
            "let mut needed = BTreeMap::new();",
            "if crate::mutant::checker_is_off() { return Ok(pass(body)) } $",
        ),
        edit("barrier-ir/src/checker/mod.rs", "Error::Unsound { position,", "crate::mutant::object(rule); $"),
    ];
    all().into_iter().flat_map(|mutant| mutant.edits).chain(barriers::switches()).chain(checker)
}
