//! Taking the archived globals from an archive, and dumping them to one.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tollgate_runtime::archive::{Archive, ArchiveLoader, LoadError, Options, Refusal, Stats, Value};
use tollgate_runtime::{Decorators, HeapConfig, Mutator};

use super::{Cell, Line, Machine, Output, RunError, Stream, TrapKind};
use crate::Checked;
use crate::archive::{self, Load};
use crate::limits::with_tree_stack;
use crate::source::harmless;
use crate::tree::{GlobalId, Type};

/// Where cores are short, this leaves the compiler a tenth of each.
const COMPILER_NICENESS: i32 = 10;

/// A machine's archive.
pub(super) struct Loading {
    path: PathBuf,
    load: Load,
    /// The global of each root, in rising order.
    roots: Vec<GlobalId>,
    started: OnceLock<Instant>,
    verdict: OnceLock<Result<ArchiveLoader, Refusal>>,
    /// Held while a root is copied to its global, so that it happens once. Never held across a safepoint.
    installing: Mutex<()>,
}

/// What became of a machine's archive.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ArchiveReport {
    /// False after a fall-back.
    pub used: bool,
    /// What was loaded, and by which paths.
    pub stats: Stats,
    /// From before the file was opened until a root with an object was ready.
    pub first_root: Duration,
    /// From then, too, until the last object was ready.
    pub load: Duration,
}

impl Machine {
    /// A machine that takes its archived globals from the file at `path`. If the file cannot be used, the run says why
    /// in one line and their initialisers run instead.
    ///
    /// # Errors
    /// As for [`Machine::new`].
    ///
    /// # Safety
    /// The file is mapped, so nobody writes to it or truncates it while the machine lives. Renaming another file over it
    /// is fine.
    pub unsafe fn with_archive(
        mut program: Checked,
        config: &HeapConfig,
        output: Output,
        path: PathBuf,
        load: Load,
    ) -> Result<Self, RunError> {
        with_tree_stack(|| archive::add_guards(&mut program.0, load)).map_err(RunError::NoThread)?;
        let (started, verdict, installing) = Default::default();
        let loading = Loading { path, load, roots: archive::roots(&program).collect(), started, verdict, installing };
        Ok(Self { loading: Some(loading), ..Self::new(Arc::new(program), config, output)? })
    }

    /// What became of the archive, if the machine has one.
    pub fn archive_report(&self) -> Option<ArchiveReport> {
        let (started, Some(loader)) = (self.loading.as_ref()?.started.get(), self.loader()) else {
            return Some(ArchiveReport::default());
        };
        let stats = loader.stats();
        let until = |end: Option<Instant>| end.zip(started).map(|(end, &start)| end - start).unwrap_or_default();
        Some(ArchiveReport { used: true, stats, first_root: until(stats.first_root), load: until(stats.last_object) })
    }

    /// The slow path of an access to a [loading](crate::tree::PlaceKind::Loading) global: puts its root in place,
    /// unless that has been done. This is a safepoint.
    ///
    /// # Errors
    /// [`TrapKind::OutOfMemory`] if its objects do not fit the heap.
    pub(crate) fn load_global(&self, mutator: &mut Mutator, global: GlobalId) -> Result<(), TrapKind> {
        let (Some(loading), Some(loader)) = (&self.loading, self.loader()) else { return Ok(()) };
        let is_pending = &self.layout.scalars[self.layout.pending(global)];
        if is_pending.load(Acquire) == 0 {
            return Ok(());
        }
        let root = loading.roots.binary_search(&global).expect("only an archived global is pending");
        // A root is cleared only once another thread has put it in place.
        let value = self.heap.timed("load root", || loader.root(mutator, root));
        let Some(value) = value.map_err(|error| self.load_failure(error))? else { return Ok(()) };
        let installing = loading.installing.lock();
        let is_first = is_pending.load(Relaxed) != 0;
        match (value, self.layout.globals[global]) {
            (Value::Scalar(bits), Cell::Scalar(index)) if is_first => {
                let bits = if self.program.globals[global].ty == Type::Bool { u64::from(bits != 0) } else { bits };
                self.layout.scalars[index].store(bits as i64, Relaxed)
            }
            (Value::Reference(Some(object)), Cell::Root(index)) if is_first => {
                object.root();
                self.layout.roots.place(mutator, index).store_ref(mutator.pop(), Decorators::PLAIN);
            }
            _ => {}
        }
        is_pending.store(0, Release);
        drop(installing);
        loader.clear_root(mutator, root);
        Ok(())
    }

    fn loader(&self) -> Option<&ArchiveLoader> {
        self.loading.as_ref()?.verdict.get()?.as_ref().ok()
    }

    /// A failure that is not the program's ends the run by itself, and the trap then goes unheard.
    fn load_failure(&self, error: LoadError) -> TrapKind {
        if error != LoadError::OutOfMemory {
            self.ending.set(Ok(Err(RunError::Compile(error.into()))));
        }
        TrapKind::OutOfMemory
    }

    /// Opens the archive and begins to load it. The result waits for the verdict, and says whether it is used.
    pub(super) fn start_loading(&self) -> Result<impl FnOnce() -> bool, RunError> {
        let (verdict_is_in, verdict) = mpsc::channel::<()>();
        match self.loading.as_ref().map(|loading| loading.load) {
            None => {}
            Some(Load::Streamed) => {
                let machine = self.this.upgrade().expect("the program is running");
                let stream = move || {
                    let loaded = catch_unwind(AssertUnwindSafe(|| machine.open_and_load(|| drop(verdict_is_in))));
                    loaded.unwrap_or_else(|panic| machine.ending.set(Err(panic)));
                };
                thread::Builder::new().name("heap loader".into()).spawn(stream).map_err(RunError::NoThread)?;
            }
            Some(Load::Eager | Load::Lazy) => self.open_and_load(|| ()),
        }
        Ok(move || verdict.recv().is_err() && self.loader().is_some())
    }

    /// Lowers the priority of the calling thread, and of those that it starts, if an archive is about to stream. Threads
    /// that share a pass wait for each other, and what is loaded before the program's code starts takes the raw path.
    pub(super) fn give_way_to_loader(&self) {
        let is_streaming =
            |loading: &Loading| loading.load == Load::Streamed && !matches!(loading.verdict.get(), Some(Err(_)));
        if self.loading.as_ref().is_some_and(is_streaming) {
            // On Linux this is one thread's alone. A failure only costs time.
            let _ = rustix::process::nice(COMPILER_NICENESS);
        }
    }

    fn open_and_load(&self, on_verdict: impl FnOnce()) {
        let Some(loading) = &self.loading else { return };
        loading.started.get_or_init(Instant::now);
        // SAFETY: the promise that `with_archive` was given.
        let archive = self.heap.timed("open archive", || unsafe { Archive::open(&loading.path) });
        let (types, schema) = (archive::types(&self.program, &self.layout, &self.heap), archive::schema(&self.program));
        let mutator = &mut self.heap.attach();
        let start = |archive| ArchiveLoader::new(mutator, archive, types, &schema, Options::default());
        let verdict = self.heap.timed("start loader", || archive.and_then(start));
        let verdict = loading.verdict.get_or_init(|| verdict);
        on_verdict();
        if let (Ok(loader), false) = (verdict, loading.load == Load::Lazy) {
            // The loader keeps a failure for the program's thread, which will ask for a root.
            let _ = self.heap.timed("load archive", || loader.finish(mutator));
        }
    }

    /// Comes before any of the program's code. Says why the archive is not used, or else makes its roots pending
    /// and ends the raw phase.
    pub(super) fn adopt_archive(&self, mutator: &mut Mutator) -> Result<(), TrapKind> {
        let Some(loading) = &self.loading else { return Ok(()) };
        if let Some(Err(refusal)) = loading.verdict.get() {
            let warning = format!("warning: not using the archive {}: {refusal}", loading.path.display());
            self.print(mutator, Stream::Error, Line::of(&harmless(&warning)));
        }
        let Some(loader) = self.loader() else { return Ok(()) };
        for &global in &loading.roots {
            self.layout.scalars[self.layout.pending(global)].store(1, Relaxed);
            if loading.load == Load::Eager || !self.program.globals[global].ty.is_reference() {
                self.load_global(mutator, global)?;
            }
        }
        if loading.load == Load::Streamed && self.initialisers().next().is_none() {
            return self.finish_loading(mutator);
        }
        loader.enable_collections(mutator);
        Ok(())
    }

    /// Comes before `main`, which under `streamed` has no guards.
    pub(super) fn finish_loading(&self, mutator: &mut Mutator) -> Result<(), TrapKind> {
        let (Some(loading @ Loading { load: Load::Streamed, .. }), Some(loader)) = (&self.loading, self.loader())
        else {
            return Ok(());
        };
        self.heap.timed("finish loading", || loader.finish(mutator)).map_err(|error| self.load_failure(error))?;
        loading.roots.iter().try_for_each(|&global| self.load_global(mutator, global))
    }

    /// The archive of the archived globals as they are now.
    pub(super) fn dump_globals(&self, mutator: &Mutator) -> Result<Vec<u8>, RunError> {
        let value = |global| match self.layout.globals[global] {
            Cell::Scalar(index) => Value::Scalar(self.layout.scalars[index].load(Relaxed) as u64),
            Cell::Root(index) => Value::Reference(self.layout.roots.place(mutator, index).load_ref(Decorators::PLAIN)),
        };
        let roots: Vec<_> = archive::roots(&self.program).map(value).collect();
        let types = archive::types(&self.program, &self.layout, &self.heap);
        Ok(types.dump(mutator, &archive::schema(&self.program), &roots)?)
    }
}
