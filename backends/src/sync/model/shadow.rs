//! A loom atomic for each address that is used as an atomic.
//!
//! Loom's atomics are handles, so they cannot lie in a heap, or where generated code expects a word. Here memory keeps
//! its layout and always holds the last value stored, while the shadow keeps the history that a load chooses from. If
//! memory is found to hold anything else, a plain store has been at work, and the history starts again.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, SeqCst};

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;

/// How many histories one execution may start.
const HISTORIES: usize = 256;

/// The history of one address.
pub(super) struct Shadow {
    /// It starts at zero, so it holds each value's difference from `first`, bit by bit.
    history: AtomicU64,
    first: u64,
    last: Cell<u64>,
}

#[derive(Default)]
struct Memory {
    /// Loom wants an atomic's creation to happen before each use, so all are made before any thread.
    unused: Vec<AtomicU64>,
    shadows: HashMap<usize, Rc<Shadow>>,
    plain_writes: Vec<(Range<usize>, UnsafeCell<()>)>,
}

thread_local! {
    /// All of a model's threads share one real thread.
    static MEMORY: RefCell<Memory> = RefCell::default();
}

pub(super) fn reset() {
    MEMORY.set(Memory { unused: (0..HISTORIES).map(|_| AtomicU64::new(0)).collect(), ..Memory::default() });
}

pub(super) fn forget(address: usize) {
    MEMORY.with_borrow_mut(|memory| memory.shadows.remove(&address));
}

/// Says that this thread has written `range` with plain stores. The model fails at an atomic access to it that these
/// do not happen before.
pub fn wrote_plainly(range: Range<usize>) {
    let cell = UnsafeCell::new(());
    cell.with_mut(|_| ());
    MEMORY.with_borrow_mut(|memory| memory.plain_writes.push((range, cell)));
}

fn shadow_of(address: usize, value: u64) -> Rc<Shadow> {
    MEMORY.with_borrow_mut(|Memory { unused, shadows, .. }| {
        if shadows.get(&address).is_none_or(|shadow| shadow.last.get() != value) {
            let history = unused.pop().expect("the model uses too many atomics");
            shadows.insert(address, Rc::new(Shadow { history, first: value, last: value.into() }));
        }
        Rc::clone(&shadows[&address])
    })
}

/// Runs `operation`, which gives its result and what it stored, on the shadow of the memory that `read` and `write` use.
pub(super) fn access<R>(
    address: usize,
    read: impl Fn() -> u64,
    write: impl Fn(u64),
    operation: impl Fn(&Shadow) -> (R, Option<u64>),
) -> R {
    loop {
        let shadow = shadow_of(address, read());
        let (result, stored) = operation(&shadow);
        // Other threads ran first. If one of them made a plain store, the operation met a history that has ended.
        if !Rc::ptr_eq(&shadow, &shadow_of(address, read())) {
            continue;
        }
        if let Some(value) = stored {
            shadow.last.set(value);
            write(value);
        }
        MEMORY.with_borrow(|memory| {
            let writes = memory.plain_writes.iter().filter(|(range, _)| range.contains(&address));
            writes.for_each(|(_, cell)| cell.with(|_| ()));
        });
        return result;
    }
}

impl Shadow {
    pub fn load(&self, ordering: Ordering) -> u64 {
        if ordering != SeqCst {
            return self.history.load(ordering) ^ self.first;
        }
        // Loom lets such a load read values that no processor would give it. An exchange that changes nothing does not.
        self.history.fetch_or(0, SeqCst) ^ self.first
    }

    pub fn swap(&self, new: u64, ordering: Ordering) -> u64 {
        self.history.swap(new ^ self.first, ordering) ^ self.first
    }

    pub fn compare_exchange(&self, old: u64, new: u64, success: Ordering, failure: Ordering) -> Result<u64, u64> {
        let result = self.history.compare_exchange(old ^ self.first, new ^ self.first, success, failure);
        result.map(|_| old).map_err(|seen| seen ^ self.first)
    }
}
