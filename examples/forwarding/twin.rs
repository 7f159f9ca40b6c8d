//! The same barriers, for Rust code.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

use tollgate_backends::ThreadContext;
use tollgate_backends::host::{Encoding, HostBarrierSet, ObjectRef, Word};
use tollgate_backends::ir::{RefKind, Tagging};

use crate::barriers::{FORWARD, FROM_BYTES, FROM_START};

pub struct HostForwarding {
    pub encoding: Encoding,
    pub tagging: Tagging,
    pub evacuate: unsafe fn(&ThreadContext, ObjectRef) -> ObjectRef,
}

#[allow(unsafe_op_in_unsafe_fn, reason = "all is under the one contract of the trait")]
impl HostBarrierSet for HostForwarding {
    fn encoding(&self) -> Encoding {
        self.encoding
    }

    unsafe fn resolve(&self, thread: &ThreadContext, holder: ObjectRef, writes: bool) -> ObjectRef {
        let [start, bytes] = [FROM_START, FROM_BYTES].map(|word| thread.barrier_word(word).load(Relaxed));
        if holder.address().wrapping_sub(start) >= bytes {
            holder
        } else if writes {
            (self.evacuate)(thread, holder)
        } else {
            Word(AtomicU64::from_ptr(holder.pointer(FORWARD as usize)).load(SeqCst)).object().unwrap_or(holder)
        }
    }

    unsafe fn ref_eq(&self, thread: &ThreadContext, kind: RefKind, left: Word, right: Word) -> bool {
        let followed = |word: Word| {
            let address = if kind == RefKind::Ref { word.0 } else { self.tagging.address(word.0).unwrap_or(0) };
            word.0 ^ address | Word::from(Word(address).object().map(|object| self.resolve(thread, object, false))).0
        };
        fence(SeqCst);
        left == right || followed(left) == followed(right)
    }
}
