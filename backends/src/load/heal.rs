//! The slow path, which generated code and the twin share.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use tollgate_barrier_ir::{Location, Ordering, RefKind};

use super::host::cards_of;
use super::{COLOUR_BITS, Colours, HostLoadBarriers, TWIN_WORD};
use crate::ThreadContext;
use crate::host::{ObjectRef, Slot, Word};
use crate::sync::fence;

/// The collector's half of the slow path.
pub trait Healer: Send + Sync {
    /// Calls [`StaleSlots::resolve`]. It runs on the thread that met the slots, and must not reach a safepoint. The
    /// cycle may have ended since; if it has not, it must not free anything until `resolve` returns.
    fn heal(&self, slots: &StaleSlots<'_>);
}

/// Slots of which at least one was seen to be stale.
pub struct StaleSlots<'a> {
    twin: &'a HostLoadBarriers,
    thread: &'a ThreadContext,
    first: Slot,
    count: usize,
    keeps_alive: bool,
    /// The good value of the last slot.
    value: Cell<Word>,
}

impl StaleSlots<'_> {
    /// How many slots there are, good ones included.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether the targets must survive. If not, the thread will only compare the address and drop it, and the slot
    /// stays stale. That address must still be the one that the object has if it does survive.
    pub fn keeps_alive(&self) -> bool {
        self.keeps_alive
    }

    /// Reads each slot again and heals it if it is stale. `good` gives the address that its target has from now on, or
    /// nothing if a weak slot's target is already dead. A slot that now leads to a young object gets the card that it
    /// lies on marked.
    #[inline]
    pub fn resolve(&self, mut good: impl FnMut(ObjectRef) -> Option<ObjectRef>) {
        let (twin, step) = (self.twin, self.twin.encoding.slot_bytes(self.first));
        for slot in (0..self.count).map(|index| self.first.advanced(index * step)) {
            // SAFETY: whoever made `self` promised live slots, and an armed thread whose tables cover the heap.
            unsafe {
                let seen = twin.encoding.load(slot, Ordering::SeqCst);
                let mut value = twin.uncoloured(slot, seen);
                if twin.is_stale(self.thread, slot, seen) {
                    let target = twin.target(slot, value).and_then(&mut good);
                    value = twin.retargeted(slot, value, target);
                    let healed = twin.coloured(slot, value);
                    // If this fails, the slot was healed or overwritten, and is good either way.
                    if self.keeps_alive
                        && twin.encoding.compare_exchange(slot, seen, healed).is_ok()
                        && Colours::is_young(healed.0 as u8 & COLOUR_BITS)
                    {
                        cards_of(self.thread).mark(slot, step);
                    }
                }
                self.value.set(value);
            }
        }
    }
}

/// What a call of the slow path is for, as one word.
#[derive(Clone, Copy)]
pub(super) struct Request(pub usize);

impl Request {
    const ROOT: usize = 1;
    const MAYBE_REF: usize = 2;
    const PEEK: usize = 4;
    /// The number of slots is above the flags.
    pub const COUNT_SHIFT: u32 = 3;

    pub fn new(location: Location, is_maybe_ref: bool, peeks: bool, count: usize) -> Self {
        let flags = [(location == Location::Root, Self::ROOT), (is_maybe_ref, Self::MAYBE_REF), (peeks, Self::PEEK)];
        Self(flags.into_iter().filter(|flag| flag.0).fold(count << Self::COUNT_SHIFT, |word, flag| word | flag.1))
    }

    pub fn for_slots(first: Slot, peeks: bool, count: usize) -> Self {
        Self::new(first.location(), first.kind() == RefKind::MaybeRef, peeks, count)
    }
}

impl HostLoadBarriers {
    /// Heals the slots from `address` on, and gives the value of the last.
    ///
    /// # Safety
    /// `thread` is the caller's and is armed, and the slots are live and as `request` says.
    #[cold]
    pub(super) unsafe fn heal(&self, thread: &ThreadContext, address: usize, Request(request): Request) -> Word {
        let first = match ObjectRef::from_address(address).filter(|_| request & Request::ROOT == 0) {
            Some(address) => Slot::element(address, 0),
            // SAFETY: a root is a live 64-bit cell.
            None => Slot::root(unsafe { AtomicU64::from_ptr(std::ptr::with_exposed_provenance_mut(address)) }),
        };
        let slots = StaleSlots {
            twin: self,
            thread,
            first: if request & Request::MAYBE_REF == 0 { first } else { first.maybe_ref() },
            count: request >> Request::COUNT_SHIFT,
            keeps_alive: request & Request::PEEK == 0,
            value: Cell::default(),
        };
        if slots.count == 1 || slots.may_have_stale_one() {
            self.healer.heal(&slots);
            // This thread may have made a copy. As with a new object, a plain store may now hand that to another.
            fence(Release);
        }
        slots.value.get()
    }
}

impl StaleSlots<'_> {
    /// Looks at a whole range with vector instructions. A number among maybe-references may raise a false alarm.
    fn may_have_stale_one(&self) -> bool {
        let halves = self.count * self.twin.encoding.slot_bytes(self.first) / size_of::<u32>();
        let first = std::ptr::with_exposed_provenance::<u32>(self.first.address());
        // SAFETY: the slots are live and aligned. A racing store writes a good colour, so any mix of bits will do.
        let all =
            |step: usize| (0..halves / step).fold(0, |all, index| all | unsafe { first.add(index * step).read() });
        let bits = if halves == self.count { all(1) } else { all(2) };
        u64::from(bits) & super::host::stale_bit(self.thread) != 0
    }
}

/// The helper behind the stub. Its arguments are an address and a [`Request`], and its result is a value.
pub(super) unsafe extern "C" fn heal_for_generated_code(thread: &ThreadContext) {
    let twin = std::ptr::with_exposed_provenance::<HostLoadBarriers>(thread.barrier_word(TWIN_WORD).load(Relaxed));
    // SAFETY: code calls the stub only on an armed thread, for slots that it is about to use.
    let value = unsafe { (*twin).heal(thread, thread.stub_argument(0), Request(thread.stub_argument(1))) };
    thread.set_stub_result(value.0 as usize);
}
