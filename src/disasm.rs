//! `tollgate disasm`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tollgate_backends::Target;
use tollgate_lang::jit;
use tollgate_lang::machine::{Machine, Output, RunError};
use tollgate_runtime::HeapConfig;

use crate::options::HeapOptions;
use crate::{Failure, load};

#[derive(clap::Args)]
pub struct Options {
    /// The program's source
    file: PathBuf,
    #[command(flatten)]
    heap: HeapOptions,
    /// The processor to compile for
    #[arg(long, default_value = Target::HOST.name(), value_parser = target_parser())]
    target: Target,
    /// Show only this function, or the initialiser of this global
    #[arg(long = "fn", value_name = "NAME")]
    function: Option<String>,
    /// Show the stubs that store an archive's references, in place of the program's functions
    #[arg(long, conflicts_with = "function")]
    loader_stubs: bool,
}

fn target_parser() -> impl TypedValueParser<Value = Target> {
    PossibleValuesParser::new(Target::ALL.map(Target::name))
        .map(|name| Target::ALL.into_iter().find(|target| target.name() == name).expect("the name came from this list"))
}

pub fn disasm(options: &Options) -> Result<(), Failure> {
    let program = Arc::new(load(&options.file)?);
    let is_wanted = |name: &String| options.function.as_ref().is_none_or(|wanted| wanted == name);
    let functions: Vec<_> =
        program.functions.iter().filter(|(_, function)| is_wanted(&function.name)).map(|(id, _)| id).collect();
    if let Some(name) = options.function.clone().filter(|_| functions.is_empty()) {
        return Err(Failure::NoSuchFunction(name));
    }
    let config = HeapConfig { verify: true, ..options.heap.config() };
    let machine = Machine::new(program, &config, Output::standard())?;
    let listed = if options.loader_stubs {
        jit::list_loader_stubs(&machine, options.target)?
    } else {
        jit::list(&machine, options.target, &functions)?
    };
    let texts: Vec<String> = listed.into_iter().map(|listed| listed.text).collect();
    Ok(io::stdout().write_all(texts.join("\n").as_bytes()).map_err(RunError::Output)?)
}
