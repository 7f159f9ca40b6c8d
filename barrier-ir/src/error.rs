//! Why a function was refused.

use cranelift_codegen::CodegenError;
use cranelift_codegen::ir::SourceLoc;

/// Why a function could not be compiled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The front end asked for something that has no meaning, or that a collector could not survive.
    #[error("{why}{}", at(*.position))]
    Misuse {
        /// The source location that the builder had at the time.
        position: SourceLoc,
        /// The rule that was broken.
        why: &'static str,
    },
    /// The [checker](crate::checker) found code that a collector could not survive.
    #[error("{rule}{}: {instruction}", at(*.position))]
    Unsound {
        /// The source location of the instruction.
        position: SourceLoc,
        /// The rule that is broken.
        rule: &'static str,
        /// The instruction, as CLIF.
        instruction: String,
    },
    /// The target or its settings cannot support the environment.
    #[error("{0}")]
    Target(String),
    /// The barrier set cannot work in the environment.
    #[error("{0}")]
    BarrierSet(&'static str),
    /// Cranelift refused the function.
    #[error("Cranelift refused the function: {}", detail(.0))]
    Codegen(#[from] CodegenError),
}

impl Error {
    /// The front end's source location of the fault, if it has one.
    pub fn position(&self) -> Option<SourceLoc> {
        match *self {
            Self::Misuse { position, .. } | Self::Unsound { position, .. } if !position.is_default() => Some(position),
            _ => None,
        }
    }
}

fn at(position: SourceLoc) -> String {
    if position.is_default() { String::new() } else { format!(" (at source location {})", position.bits()) }
}

fn detail(error: &CodegenError) -> String {
    match error {
        CodegenError::Verifier(errors) => errors.to_string(),
        other => other.to_string(),
    }
}
