//! `tollgate disasm`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::PossibleValuesParser;
use tollgate_backends::Target;
use tollgate_backends::ir::Stage;
use tollgate_backends::listing::{Comparison, Listing};
use tollgate_lang::machine::{Machine, Output, RunError};
use tollgate_lang::tree::FunctionId;
use tollgate_lang::{Checked, jit};
use tollgate_runtime::{HeapConfig, collector_names};

use crate::files::Files;
use crate::options::{HeapOptions, one_of};
use crate::{Failure, load};

/// What `--gc` takes here, beside the names of the collectors.
const ALL: &str = "all";

#[derive(clap::Args)]
#[command(mut_arg("gc", |gc| gc
    .value_parser(PossibleValuesParser::new(collector_names().chain([ALL])))
    .help("The collector and its barriers, or all of them side by side")))]
pub struct Options {
    /// The program's source
    file: PathBuf,
    #[command(flatten)]
    heap: HeapOptions,
    /// The processor to compile for
    #[arg(long, default_value = Target::HOST.name(), value_parser = one_of(Target::ALL, Target::name))]
    target: Target,
    /// How far to compile
    #[arg(long, default_value = "machine")]
    stage: StageOption,
    /// Write one web page to this file, where a source line lights up its instructions
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Show only this function, or the initialiser of this global
    #[arg(long = "fn", value_name = "NAME")]
    function: Option<String>,
    /// Show the stubs that store an archive's references, in place of the program's functions
    #[arg(long, conflicts_with_all = ["function", "stage"])]
    loader_stubs: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StageOption {
    /// What the front end built, with each access as one node
    Nodes,
    /// After the optimisers, with accesses still whole
    Optimised,
    /// Cranelift IR with its barriers, slow paths and stack maps
    Expanded,
    /// Machine code
    Machine,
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
    let list = |collector: &str| {
        list(options, &program, &functions, &HeapConfig { collector: collector.into(), ..config.clone() })
    };
    if config.collector != ALL && options.html.is_none() {
        return print(&list(&config.collector)?.iter().map(Listing::to_string).collect::<Vec<_>>().join("\n"));
    }
    let mut comparison = Comparison::default();
    for collector in collector_names().filter(|name| [ALL, name].contains(&config.collector.as_str())) {
        comparison.add_column(collector, list(collector)?);
    }
    let Some(path) = &options.html else { return print(&comparison.to_string()) };
    let source = &program.source;
    let lines: Vec<_> = (1..).zip(source.text().lines()).map(|(number, _)| jit::shown_line(source, number)).collect();
    let mut files = Files::beside([&options.file]);
    files.create(path)?.print(&comparison.to_html(source.name(), &lines));
    files.close()
}

/// Each heap is gone before the next is made, so that each has the addresses, and so the code, that it would have alone.
fn list(
    options: &Options,
    program: &Arc<Checked>,
    functions: &[FunctionId],
    config: &HeapConfig,
) -> Result<Vec<Listing>, Failure> {
    let machine = Machine::new(program.clone(), config, Output::standard())?;
    let stage = match options.stage {
        StageOption::Nodes => Some(Stage::Nodes),
        StageOption::Optimised => Some(Stage::Optimised),
        StageOption::Expanded => Some(Stage::Expanded),
        StageOption::Machine => None,
    };
    let listed = if options.loader_stubs {
        jit::list_loader_stubs(&machine, options.target)?
    } else {
        jit::list_stage(&machine, options.target, functions, stage)?
    };
    Ok(listed.into_iter().map(|listed| listed.listing).collect())
}

fn print(text: &str) -> Result<(), Failure> {
    Ok(io::stdout().write_all(text.as_bytes()).map_err(RunError::Output)?)
}
