//! A concurrent collector. It marks a snapshot on a thread of its own, and allocates between the marked pairs.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use tollgate_backends::card::CardBarriers;
use tollgate_backends::ir::BarrierSet;
use tollgate_backends::satb::{Log, SatbBarriers};
use tollgate_backends::{Linker, ThreadContext};

use crate::pairs::Pairs;
use crate::thread::{Collector, Roots, Thread};

const LONGEST_RUN: usize = 100;

pub fn snapshot_barriers(linker: &mut dyn Linker, pairs: &Pairs) -> Box<dyn BarrierSet> {
    let cards = CardBarriers::new(linker, pairs.card_table());
    Box::new(SatbBarriers::new(linker, cards, flush_log).expect("the stub compiles"))
}

unsafe extern "C" fn flush_log(context: &ThreadContext) {
    // SAFETY: the context is the running thread's own, and nothing here runs a barrier.
    unsafe {
        let logged = &mut context.owner::<Thread>().logged.borrow_mut();
        Log::of(context).drain(|entries| logged.extend(entries.iter().map(|entry| entry.address() as u64)));
    }
}

fn mark(pairs: &Pairs, mut marks: Vec<bool>, mut words: Vec<u64>) -> Vec<bool> {
    while let Some(word) = words.pop() {
        if let Some(index) = pairs.index(word).filter(|&index| !std::mem::replace(&mut marks[index], true)) {
            words.extend(pairs.all[index][1..].iter().map(|field| field.load(Relaxed)));
        }
    }
    marks
}

#[derive(Default)]
pub struct Marker {
    /// Whether marking is put off until no room is left, which is the worst that a slow thread can do.
    is_late: bool,
    /// The runs of free pairs.
    free: Vec<Range<usize>>,
    /// When no more runs than this are left, marking starts.
    reserve: usize,
    /// Waits for the marks.
    marking: Option<Box<dyn FnOnce() -> Vec<bool>>>,
    log: Vec<usize>,
}

impl Marker {
    pub fn new(is_late: bool) -> Self {
        Self { is_late, ..Self::default() }
    }

    fn start(&mut self, thread: &Thread, roots: Roots<'_>) {
        let (pairs, mut words) = (Arc::clone(&thread.pairs), Vec::new());
        roots(&mut |word| *words.push_mut(word));
        // What is allocated from now on is no part of the snapshot, and counts as marked.
        let mut marks = vec![false; pairs.all.len()];
        self.free.iter().for_each(|run| marks[run.clone()].fill(true));
        self.log.resize(256, 0);
        // SAFETY: the thread is at a safepoint, and the buffer is left alone until the log is closed.
        unsafe { Log::of(&thread.context).open(NonNull::from(&mut self.log[..])) };
        let marking = move || mark(&pairs, marks, words);
        self.marking = Some(if self.is_late {
            Box::new(marking)
        } else {
            let marker = thread::spawn(marking);
            Box::new(move || marker.join().expect("the marker does not panic"))
        });
    }

    fn finish(&mut self, thread: &Thread) {
        let marks = self.marking.take().expect("marking starts before the room runs out")();
        // SAFETY: this is the running thread.
        unsafe { flush_log(&thread.context) };
        Log::of(&thread.context).close();
        let mut start = 0;
        for same in mark(&thread.pairs, marks, thread.logged.take())
            .chunks(LONGEST_RUN)
            .flat_map(|part| part.chunk_by(PartialEq::eq))
        {
            self.free.extend((!same[0]).then_some(start..start + same.len()));
            start += same.len();
        }
        self.reserve = self.free.len() / 2;
    }
}

impl Collector for Marker {
    fn find_room(&mut self, thread: &Thread, roots: Roots<'_>) -> Range<usize> {
        // What one cycle counts as marked, only the next can free.
        for _ in 0..2 {
            if self.marking.is_none() && self.free.len() <= self.reserve {
                self.start(thread, roots);
            }
            if self.free.is_empty() {
                self.finish(thread);
            }
        }
        self.free.pop().unwrap_or_default()
    }
}
