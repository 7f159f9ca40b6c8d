//! Places at which this crate's own tests can hold a thread. In any other build they are nothing.

use tollgate_backends::host::ObjectRef;

use crate::heap::Shared;

/// What a thread is in the middle of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    // In the pauses of more than one collector.
    Scavenging,
    PromotingAll,
    Compacting,

    // Under `satb`.
    TakingSnapshot,
    Marking,
    FinishingMarking,
    Remembering,
    Evacuating,

    // Under `load`.
    Flipping,
    Tracing,
    /// The original does not lead to the copy yet.
    Copying {
        from: ObjectRef,
        to: ObjectRef,
        bytes: usize,
    },
    /// A turn is over, and the shared slots that it met are still stale.
    Publishing,
    /// One of the program's threads has met a stale slot, and is about to take the baton.
    Healing,
    ClearingWeakFields,
    ClearingInterned,
    Sweeping,
    EndingCycle,

    /// A large object has its room, and is being zeroed.
    Zeroing,
    /// A dump is about to ask whether a string is interned.
    DumpingString,
}

impl Shared {
    #[cfg(not(test))]
    #[inline(always)]
    pub fn reached(&self, _step: Step) {}
}

#[cfg(test)]
pub(crate) use observing::Observer;

#[cfg(test)]
mod observing {
    use std::sync::{Arc, Mutex};

    use super::{Shared, Step};
    use crate::Heap;

    type Callback = Arc<dyn Fn(Step) + Send + Sync>;

    /// Its lock is never held for long, so a model need not know of it.
    #[derive(Default)]
    pub(crate) struct Observer(Mutex<Option<Callback>>);

    impl Shared {
        pub fn reached(&self, step: Step) {
            let callback = self.observer.0.lock().unwrap().clone();
            callback.inspect(|callback| callback(step));
        }
    }

    impl Heap {
        /// Runs `action`. Meanwhile each thread that reaches a step calls `callback` there.
        pub(crate) fn observed<R>(
            &self,
            callback: impl Fn(Step) + Send + Sync + 'static,
            action: impl FnOnce() -> R,
        ) -> R {
            *self.shared.observer.0.lock().unwrap() = Some(Arc::new(callback));
            let result = action();
            *self.shared.observer.0.lock().unwrap() = None;
            result
        }
    }
}
