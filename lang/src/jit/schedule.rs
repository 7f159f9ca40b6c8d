//! Compiles, on all cores, the functions that can run. One that is inlined wherever it is called is not among them.

use std::collections::VecDeque;
use std::num::NonZero;
use std::thread;

use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashSet;
use tollgate_backends::Error;
use tollgate_backends::ir::codegen::Context;
use tollgate_backends::ir::{Body, Stage};
use tollgate_backends::sync::with_helpers;

use super::unit::{Callee, Output, Unit};
use crate::limits::tree_thread;
use crate::tree::FunctionId;

const MOST_THREADS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Task {
    Compile(Callee),
    /// Lowers a function that another will soon want to inline or call. It is for a thread that would be idle.
    Lower(Callee),
}

#[derive(Default)]
struct Queue {
    /// The most urgent is last.
    waiting: VecDeque<Task>,
    seen: FxHashSet<Task>,
    in_progress: usize,
    /// The functions that a thread can start in.
    starts: FxHashSet<FunctionId>,
}

impl Queue {
    fn add_starts(&mut self, starts: Vec<FunctionId>) {
        self.starts.extend(&starts);
        self.add(starts.into_iter().map(Callee::Function).map(Task::Compile));
    }

    fn add(&mut self, tasks: impl IntoIterator<Item = Task>) {
        for task in tasks.into_iter().filter(|&task| self.seen.insert(task)) {
            match task {
                Task::Compile(_) => self.waiting.push_back(task),
                Task::Lower(_) => self.waiting.push_front(task),
            }
        }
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
    fn next(&self) -> Option<(Task, Turn<'_>)> {
        let mut queue = self.queue.lock();
        self.changed.wait_while(&mut queue, |queue| queue.waiting.is_empty() && queue.in_progress > 0);
        let task = queue.waiting.pop_back()?;
        queue.in_progress += 1;
        Some((task, Turn(self)))
    }

    fn add_callees(&self, unit: &Unit<'_>, body: &Body, task: fn(Callee) -> Task) {
        let tasks: Vec<Task> = body.callees().filter_map(|symbol| unit.callee_of(symbol)).map(task).collect();
        self.queue.lock().add(tasks);
        self.changed.notify_all();
    }

    fn work(&self, unit: &Unit<'_>) -> Result<Vec<Output>, Error> {
        let (mut context, mut outputs) = (Context::new(), Vec::new());
        // Other threads start on a function's callees as soon as it is known which are left.
        let watch = &mut |stage, body: &Body| match stage {
            Stage::Nodes => self.add_callees(unit, body, Task::Lower),
            Stage::Optimised => self.add_callees(unit, body, Task::Compile),
            _ => {}
        };
        while let Some((task, _turn)) = self.next() {
            match task {
                Task::Compile(callee) => outputs.push(unit.compile(&mut context, callee, watch)?),
                Task::Lower(callee) => unit.body(callee).iter().for_each(|body| watch(Stage::Nodes, body)),
            }
            self.queue.lock().add_starts(std::mem::take(&mut *unit.spawned.lock()));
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
    // Where a thread cannot be started, the others do its share.
    let (builders, work) = ((1..threads).map(|_| tree_thread()), || schedule.work(unit));
    let shares =
        with_helpers(builders, work, |join| [work()].into_iter().chain(join()).collect::<Result<Vec<_>, _>>())?;
    let mut outputs: Vec<_> = shares.into_iter().flatten().collect();
    outputs.sort_unstable_by_key(|output| output.code.id);
    Ok((outputs, schedule.queue.into_inner().starts))
}
