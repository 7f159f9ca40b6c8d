//! No collector.

use std::ops::Range;

use tollgate_backends::Linker;
use tollgate_backends::ir::BarrierSet;
use tollgate_backends::none::NoBarriers;

use crate::pairs::Pairs;
use crate::thread::{Collector, Roots, Thread};

pub fn no_barriers(_: &mut dyn Linker, _: &Pairs) -> Box<dyn BarrierSet> {
    Box::new(NoBarriers)
}

#[derive(Default)]
pub struct Arena {
    used: usize,
}

impl Collector for Arena {
    fn find_room(&mut self, thread: &Thread, _: Roots<'_>) -> Range<usize> {
        std::mem::replace(&mut self.used, thread.pairs.all.len())..self.used
    }
}
