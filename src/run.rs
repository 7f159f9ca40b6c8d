//! `tollgate run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tollgate_lang::Load;
use tollgate_lang::machine::{Machine, Output, Run};
use tollgate_runtime::HeapConfig;

use crate::files::Files;
use crate::options::{EngineOption, HeapOptions, one_of};
use crate::watch::WatchOptions;
use crate::{Failure, load};

#[derive(clap::Args)]
pub struct Options {
    /// The program's source
    file: PathBuf,
    /// The integers that `main` takes
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    arguments: Vec<i64>,
    #[command(flatten)]
    heap: HeapOptions,
    #[command(flatten)]
    engine: EngineOption,
    /// Take the archived globals from this file, which `dump` wrote
    #[arg(long, value_name = "FILE")]
    archive: Option<PathBuf>,
    /// When the archive's objects are built
    #[arg(long, default_value = Load::ALL[0].name(), value_parser = one_of(Load::ALL, Load::name))]
    load: Load,
    /// Collect as often as is practical
    #[arg(long)]
    stress: bool,
    /// Check the heap at each phase of each collection
    #[arg(long)]
    verify: bool,
    /// Call `main` this many times; globals persist
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroUsize,
    /// Write timings and the collector's counts to this file, as JSON
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    #[command(flatten)]
    watch: WatchOptions,
}

pub fn run(options: &Options) -> Result<(), Failure> {
    options.watch.check(&options.engine.engine)?;
    let start = Instant::now();
    let program = load(&options.file)?;
    let check = start.elapsed();
    let config = HeapConfig { stress: options.stress, verify: options.verify, ..options.heap.config() };
    let mut machine = match options.archive.clone() {
        // SAFETY: a dump replaces an archive by renaming, and the manual asks the same of anything else.
        Some(path) => unsafe { Machine::with_archive(program, &config, Output::standard(), path, options.load) }?,
        None => Machine::new(Arc::new(program), &config, Output::standard())?,
    };
    let mut files = Files::beside([&options.file].into_iter().chain(&options.archive));
    let stats = options.stats.as_deref().map(|path| files.create(path)).transpose()?;
    let watch = options.watch.attach(&mut machine, &mut files, start)?;

    let run = machine.run(&options.engine.engine, &options.arguments, options.repeat.get());
    watch.finish(&run.machine.program().source);
    stats.inspect(|file| file.print(&format!("{:#}\n", statistics(check, &run))));
    let written = files.close();
    // The process is about to exit, which frees a heap sooner than its destructor does.
    std::mem::forget(run.machine.clone());
    run.result?;
    written
}

fn statistics(check: Duration, Run { machine, timings, .. }: &Run) -> serde_json::Value {
    let ms = |time: Duration| time.as_nanos() as f64 / 1e6;
    let heap = machine.heap().stats();
    let mut all = json!({
        "check_ms": ms(check),
        "compile_ms": ms(check + timings.compile),
        "init_ms": ms(timings.init),
        "run_ms": timings.mains.iter().copied().map(ms).collect::<Vec<_>>(),
        "collections": heap.collections,
        "full_collections": heap.full_collections,
        "fallbacks": heap.fallbacks,
        "concurrent_cycles": heap.concurrent_cycles,
        "objects_moved": heap.objects_moved,
        "max_pause_ms": ms(heap.max_pause),
        "total_pause_ms": ms(heap.total_pause),
        "stall_ms": ms(heap.stall),
    });
    if let Some(report) = machine.archive_report() {
        all["archive"] = json!({
            "used": report.used,
            "objects": report.stats.raw + report.stats.careful,
            "bytes": report.stats.bytes,
            "first_root_ms": ms(report.first_root),
            "load_ms": ms(report.load),
            "raw": report.stats.raw,
            "careful": report.stats.careful,
            "iterated": report.stats.iterated,
            "traced": report.stats.traced,
            "careful_references": report.stats.careful_references,
        });
    }
    all
}
