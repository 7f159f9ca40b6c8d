//! Compiles, on all cores, the functions that can run. One that is inlined wherever it is called is not among them.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::thread;

use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashSet;
use tollgate_backends::Error;
use tollgate_backends::cranelift_module::ModuleRelocTarget;
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::codegen::ir::UserExternalName;

use super::unit::{Callee, Output, Unit};
use crate::limits::with_tree_stack;
use crate::tree::FunctionId;

const MOST_THREADS: usize = 8;

#[derive(Default)]
struct Queue {
    waiting: Vec<Callee>,
    seen: FxHashSet<Callee>,
    in_progress: usize,
    /// The functions that a thread can start in.
    starts: FxHashSet<FunctionId>,
}

impl Queue {
    fn add_starts(&mut self, starts: Vec<FunctionId>) {
        self.starts.extend(&starts);
        self.add(starts.into_iter().map(Callee::Function));
    }

    fn add(&mut self, callees: impl IntoIterator<Item = Callee>) {
        self.waiting.extend(callees.into_iter().filter(|&callee| self.seen.insert(callee)));
    }
}

#[derive(Default)]
struct Schedule {
    queue: Mutex<Queue>,
    changed: Condvar,
}

/// Counts a function as in progress until it is dropped, by a panic too.
struct Turn<'a>(&'a Schedule);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.queue.lock().in_progress -= 1;
        self.0.changed.notify_all();
    }
}

impl Schedule {
    fn next(&self) -> Option<(Callee, Turn<'_>)> {
        let mut queue = self.queue.lock();
        self.changed.wait_while(&mut queue, |queue| queue.waiting.is_empty() && queue.in_progress > 0);
        let callee = queue.waiting.pop()?;
        queue.in_progress += 1;
        Some((callee, Turn(self)))
    }

    fn work(&self, unit: &Unit<'_>) -> Result<Vec<Output>, Error> {
        let (mut context, mut outputs) = (Context::new(), Vec::new());
        while let Some((callee, _turn)) = self.next() {
            let output = unit.compile(&mut context, callee, &mut |_, _| {})?;
            let called = output.code.relocations.iter().filter_map(|relocation| match relocation.name {
                ModuleRelocTarget::User { namespace, index } => {
                    unit.callee_of(&UserExternalName::new(namespace, index))
                }
                _ => None,
            });
            let mut queue = self.queue.lock();
            queue.add(called);
            queue.add_starts(std::mem::take(&mut *unit.spawned.lock()));
            drop(queue);
            outputs.push(output);
        }
        Ok(outputs)
    }
}

/// Gives the code of all that can run, in the order of its ids, and the functions that a thread can start in.
pub(super) fn compile_reachable(
    unit: &Unit<'_>,
    starts: Vec<FunctionId>,
) -> Result<(Vec<Output>, FxHashSet<FunctionId>), Error> {
    let schedule = Schedule::default();
    schedule.queue.lock().add_starts(starts);
    let threads =
        thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS).min(unit.program.functions.len());
    let mut outputs = thread::scope(|scope| {
        // Where a thread cannot be started, the others do its share.
        let helper = || thread::Builder::new().spawn_scoped(scope, || with_tree_stack(|| schedule.work(unit))).ok();
        let helpers: Vec<_> = (1..threads).filter_map(|_| helper()).collect();
        let mut outputs = schedule.work(unit)?;
        for helper in helpers {
            outputs.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)).unwrap_or(Ok(Vec::new()))?);
        }
        Ok::<_, Error>(outputs)
    })?;
    outputs.sort_unstable_by_key(|output| output.code.id);
    Ok((outputs, schedule.queue.into_inner().starts))
}
