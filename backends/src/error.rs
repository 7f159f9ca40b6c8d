//! Why code could not be made.

use cranelift_module::ModuleError;

/// Why code could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A function was refused.
    #[error(transparent)]
    Compile(#[from] tollgate_barrier_ir::Error),
    /// The module refused a declaration or a definition, or has no room for it.
    #[error(transparent)]
    Module(Box<ModuleError>),
    /// The machine cannot do what is asked.
    #[error("{0}")]
    Machine(String),
}

impl From<ModuleError> for Error {
    fn from(error: ModuleError) -> Self {
        Self::Module(Box::new(error))
    }
}
