//! Waiting after a lost race.
//!
//! Two threads that update the same words in turn spend their time passing cache lines back and forth. If one stands
//! aside, the other runs at the speed of a single thread, which is several times that of both. A thread that loses only
//! now and then has other work, and does not wait.

use std::cell::Cell;
use std::hint::spin_loop;
use std::time::{Duration, Instant};

use crate::ThreadContext;

/// A loss this soon after the last shows that the thread does little but contend.
const SOON: Duration = Duration::from_micros(1);
const SHORTEST_WAIT: Duration = Duration::from_nanos(100);
const LONGEST_WAIT: Duration = Duration::from_micros(32);

thread_local! {
    /// When the last wait ended, and how long it was to be.
    static LAST: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
}

/// The wait grows only if two losses in three come soon. Short of that, threads do more side by side than in turn.
fn next_wait(last_wait: Duration, since: Duration) -> Duration {
    if since < SOON { (last_wait * 2).clamp(SHORTEST_WAIT, LONGEST_WAIT) } else { last_wait / 4 }
}

pub(crate) extern "C" fn back_off(thread: &ThreadContext) {
    let start = Instant::now();
    let wait = LAST.get().map_or(Duration::ZERO, |(ended, wait)| next_wait(wait, start - ended));
    let mut now = start;
    while now - start < wait && !thread.is_interrupted() {
        spin_loop();
        now = Instant::now();
    }
    LAST.set(Some((now, wait)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_thread_that_keeps_losing_waits() {
        let after = |first, since, losses| (0..losses).fold(first, |wait, _| next_wait(wait, since));
        assert_eq!(after(Duration::ZERO, 2 * SOON, 10), Duration::ZERO);
        assert_eq!(after(Duration::ZERO, SOON / 2, 10), LONGEST_WAIT);
        assert!(after(LONGEST_WAIT, 2 * SOON, 10) < SHORTEST_WAIT);
    }
}
