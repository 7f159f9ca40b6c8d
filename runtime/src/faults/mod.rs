//! Faults that other runtimes have had. Each test holds a thread at a [`Step`] to bring the situation about.

mod dump;
mod old_at_birth;
mod phases;
mod relocation;

use std::sync::Mutex;
use std::sync::mpsc::channel;

use crate::steps::Step;
use crate::{Decorators, Heap, HeapConfig, RefWidth};

const PLAIN: Decorators = Decorators::PLAIN;
const WIDTHS: [RefWidth; 2] = [RefWidth::Bits32, RefWidth::Bits64];

fn config(collector: &str, refs: RefWidth) -> HeapConfig {
    HeapConfig { collector: collector.into(), limit: 4 << 20, refs, verify: true, ..HeapConfig::default() }
}

/// Runs `action`. The first thread to reach a step that `is_wanted` runs `meanwhile` there, whose result `action` can
/// ask for.
fn holding<T: Send + 'static, R>(
    heap: &Heap,
    is_wanted: impl Fn(Step) -> bool + Send + Sync + 'static,
    meanwhile: impl FnOnce() -> T + Send + 'static,
    action: impl FnOnce(&dyn Fn() -> Option<T>) -> R,
) -> R {
    let (meanwhile, (sender, result)) = (Mutex::new(Some(meanwhile)), channel());
    let at_step = move |step| {
        let meanwhile = is_wanted(step).then(|| meanwhile.lock().unwrap().take()).flatten();
        meanwhile.into_iter().for_each(|meanwhile| sender.send(meanwhile()).unwrap());
    };
    heap.observed(at_step, || action(&|| result.try_recv().ok()))
}
