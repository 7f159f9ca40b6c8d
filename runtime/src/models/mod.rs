//! Model checks: small programs on whole heaps, which loom runs under every schedule within a bound.
//!
//! Each gives a summary of how its race went, and the test names every summary that must occur. So a model that no
//! longer reaches its race fails too.

mod healing;
mod loader;
mod safepoints;
mod satb_logs;

use tollgate_backends::sync::model::{check, loom};
use tollgate_backends::sync::{Builder, JoinHandle};

use crate::{Decorators, Heap, HeapConfig};

const PLAIN: Decorators = Decorators::PLAIN;

fn config(collector: &str) -> HeapConfig {
    HeapConfig { collector: collector.into(), limit: 2 << 20, ..HeapConfig::default() }
}

fn new_heap(collector: &str) -> Heap {
    Heap::new(&config(collector)).unwrap()
}

/// Lets anything go to another of a model's threads, a mutator too.
struct Sent<T>(T);

// SAFETY: all of a model's threads share one real thread.
unsafe impl<T> Send for Sent<T> {}

impl<T> Sent<T> {
    fn open(self) -> T {
        self.0
    }
}

struct Thread<T>(JoinHandle<Sent<T>>);

impl<T: 'static> Thread<T> {
    fn spawn(action: impl FnOnce() -> T + 'static) -> Self {
        let action = Sent(action);
        Self(Builder::new().spawn(move || Sent(action.open()())).unwrap())
    }

    fn join(self) -> T {
        self.0.join().unwrap().open()
    }
}

/// The part of a model whose schedules are explored. What comes before and after has just one.
fn race<R>(action: impl FnOnce() -> R) -> R {
    loom::explore();
    let result = action();
    loom::stop_exploring();
    result
}
