//! The options of `run` that show what happens.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tollgate_backends::ir::Counters;
use tollgate_lang::machine::{EngineKind, Machine, Probes, Symbol};
use tollgate_lang::{Pos, Source, jit};
use tollgate_runtime::{Event, EventKind};

use crate::Failure;
use crate::files::{Files, Sink};
use crate::trace::Trace;

#[derive(clap::Args)]
#[command(next_help_heading = "Seeing what happens (`-` as a FILE is standard error)")]
pub struct WatchOptions {
    /// Write a line for each collection: its kind, its pause, and the heap before and after
    #[arg(long, value_name = "FILE")]
    gc_log: Option<PathBuf>,
    /// Write a trace of pauses, concurrent phases, stalls, compilation and loading, for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Name the generated code for `perf`, in /tmp/perf-PID.map
    #[arg(long)]
    perf_map: bool,
    /// Write how often the barriers of each source line ran, and took their slow paths
    #[arg(long, value_name = "FILE")]
    count_barriers: Option<PathBuf>,
}

/// What is left to write when the program has ended.
pub struct Watch {
    trace: Option<Arc<Trace>>,
    counts: Option<(Arc<Counters>, Sink)>,
}

impl WatchOptions {
    pub fn check(&self, engine: &EngineKind) -> Result<(), Failure> {
        let on_code = [("--perf-map", self.perf_map), ("--count-barriers", self.count_barriers.is_some())];
        match on_code.into_iter().find(|&(_, is_on)| is_on && !jit::generates_code(engine)) {
            Some((option, _)) => Err(Failure::NoCode { option, engine: engine.name }),
            None => Ok(()),
        }
    }

    /// Creates the files, and has `machine` report to them. Times count from `epoch`.
    pub fn attach(&self, machine: &mut Machine, files: &mut Files, epoch: Instant) -> Result<Watch, Failure> {
        let mut create = |path: &Option<PathBuf>| path.as_deref().map(|path| files.create(path)).transpose();
        let (log, trace, counts) = (create(&self.gc_log)?, create(&self.trace)?, create(&self.count_barriers)?);
        let trace = trace.map(|file| Arc::new(Trace::begin(file, machine.program().source.name(), epoch)));
        if log.is_some() || trace.is_some() {
            let trace = trace.clone();
            machine.heap().listen(move |event| {
                log.iter().for_each(|log| log_collection(log, event, epoch));
                trace.iter().for_each(|trace| trace.add(event));
            });
        }
        let counts = counts.map(|file| (Arc::<Counters>::default(), file));
        let mut probes = Probes::default();
        probes.counters = counts.as_ref().map(|(counters, _)| counters.clone());
        if self.perf_map {
            let map = files.create_shared(Path::new(&format!("/tmp/perf-{}.map", std::process::id())))?;
            probes.on_code = Some(Box::new(move |symbols| write_perf_map(&map, symbols)));
        }
        machine.set_probes(probes);
        Ok(Watch { trace, counts })
    }
}

impl Watch {
    pub fn finish(self, source: &Source) {
        self.trace.inspect(|trace| trace.end());
        if let Some((counters, file)) = self.counts {
            file.write(|file| write_counts(file, &counters, source));
        }
    }
}

fn log_collection(log: &Sink, event: &Event, epoch: Instant) {
    let EventKind::Collection(collection) = event.kind else { return };
    let ms = |time: Duration| time.as_secs_f64() * 1e3;
    let (at, pause) = ((event.start - epoch).as_secs_f64(), ms(collection.pause));
    let (name, before, after) = (event.name, collection.before >> 10, collection.after >> 10);
    let whole = if collection.is_concurrent { format!("  in {:.3} ms", ms(event.duration)) } else { String::new() };
    log.print(&format!("{at:>8.3} s  {name:<14}  pause {pause:>8.3} ms  heap {before:>8}k -> {after:>8}k{whole}\n"));
}

fn write_perf_map(map: &Sink, symbols: &[Symbol]) {
    map.write(|file| {
        // Under `perf record`, Cranelift has put the same code there already, with no names for the stubs.
        file.get_ref().set_len(0)?;
        for Symbol { name, code, .. } in symbols {
            writeln!(file, "{:x} {:x} {name}", code.start, code.len())?;
        }
        file.flush()
    });
}

fn write_counts(file: &mut impl Write, counters: &Counters, source: &Source) -> io::Result<()> {
    let mut by_line = BTreeMap::<_, [u64; 2]>::new();
    for count in counters.read().into_iter().filter(|count| count.executed > 0) {
        let line = (!count.position.is_default()).then(|| source.line_number(Pos(count.position.bits())));
        let [executed, slow] = by_line.entry((line, count.name)).or_default();
        *executed += count.executed;
        *slow += count.slow_paths;
    }
    writeln!(file, "{:>12}  {:>12}  {:<12}  {:>5}", "executed", "slow paths", "barrier", "line")?;
    for ((line, name), [executed, slow]) in by_line {
        let (number, text) = match line {
            Some(line) => (line.to_string(), jit::shown_line(source, line)),
            None => (String::new(), "(built-in functions)".into()),
        };
        writeln!(file, "{executed:>12}  {slow:>12}  {name:<12}  {number:>5} | {}", text.trim())?;
    }
    Ok(())
}
