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
            Ok(used_end) => {
                // Users that have caught up take the next page themselves, while this thread takes the one after.
                let next = used_end.next_multiple_of(HUGE_PAGE);
                let lead = (next - heap.start - HUGE_PAGE).min(LEAD);
                pages = if pages.start > next { pages.start } else { next + HUGE_PAGE }..(next + lead).min(heap.end);
            }
            Err(TryRecvError::Empty) => {
                // SAFETY: the page is mapped, and the advice does not change its contents. A failure only costs time.
                let _ = unsafe { madvise(pointer(pages.start), 1, Advice::LinuxPopulateWrite) };
                pages.start += HUGE_PAGE;
            }
            Err(_) => return,
        }
    }
}
