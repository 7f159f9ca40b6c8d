//! Touches the heap's pages ahead of their use, on another core.
//!
//! The first touch of a huge page takes from a tenth of a millisecond to five, which is longer than it takes to fill it.

use std::ops::Range;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::{Builder, JoinHandle};

use rustix::mm::{Advice, madvise};

use super::{HUGE_PAGE, pointer};

/// The furthest that it goes beyond what is in use. It never goes further than that has come.
const LEAD: usize = 8 * HUGE_PAGE;

/// It must be dropped before the pages are unmapped.
pub(super) struct Pioneer(Option<(Sender<usize>, JoinHandle<()>)>);

impl Pioneer {
    /// Starts on the first page. Without a thread, pages are touched by their users.
    pub fn start(heap: Range<usize>) -> Self {
        let (sender, receiver) = channel();
        let thread = Builder::new().name("pioneer".into()).spawn(move || go_ahead(heap, &receiver));
        Self(thread.ok().map(|thread| (sender, thread)))
    }

    /// The addresses in `newly_used` are about to be touched for the first time.
    pub fn follow(&self, newly_used: Range<usize>) {
        if let Some((sender, _)) =
            self.0.as_ref().filter(|_| newly_used.start.next_multiple_of(HUGE_PAGE) < newly_used.end)
        {
            // The thread ends only when the sender is dropped.
            let _ = sender.send(newly_used.end);
        }
    }
}

impl Drop for Pioneer {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

fn go_ahead(heap: Range<usize>, used_ends: &Receiver<usize>) {
    let mut pages = heap.start..heap.start + 1;
    loop {
        let news = if pages.is_empty() { used_ends.recv().map_err(Into::into) } else { used_ends.try_recv() };
        match news {
            Ok(used_end) => pages = worth_touching(&heap, used_end, pages.start),
            Err(TryRecvError::Empty) => {
                // SAFETY: the page is mapped, and the advice does not change its contents. A failure only costs time.
                let _ = unsafe { madvise(pointer(pages.start), 1, Advice::LinuxPopulateWrite) };
                pages.start += HUGE_PAGE;
            }
            Err(_) => return,
        }
    }
}

/// The pages to touch, if those below `done` have been.
fn worth_touching(heap: &Range<usize>, used_end: usize, done: usize) -> Range<usize> {
    let next = used_end.next_multiple_of(HUGE_PAGE);
    let lead = (next - heap.start - HUGE_PAGE).min(LEAD);
    // Users that have caught up take the next page themselves, while this thread takes the one after.
    (if done > next { done } else { next + HUGE_PAGE })..(next + lead).min(heap.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_within_the_heap_and_at_most_doubles_what_is_touched() {
        let heap = 4 * HUGE_PAGE..40 * HUGE_PAGE + 8;
        for used_end in (heap.start + 8..heap.end).step_by(HUGE_PAGE / 3) {
            let pages = worth_touching(&heap, used_end, heap.start);
            assert!(pages.start >= used_end && pages.end <= heap.end);
            assert!(pages.end - heap.start <= 2 * (used_end - heap.start) + HUGE_PAGE);
        }
        assert_eq!(worth_touching(&heap, 20 * HUGE_PAGE - 8, 23 * HUGE_PAGE), 23 * HUGE_PAGE..28 * HUGE_PAGE);
    }
}
