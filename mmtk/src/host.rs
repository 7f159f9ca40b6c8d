//! The barriers in Rust, which are MMTk's own.

use std::marker::PhantomData;

use mmtk::util::Address;
use mmtk::{Mutator, memory_manager};
use tollgate_backends::ThreadContext;
use tollgate_backends::host::{Encoding, HostBarrierSet, Slot, Word};
use tollgate_backends::ir::{Decorators, RefKind, Tagging, Treatment};

use crate::thread::object_at;
use crate::{Binding, Flavour, Thread};

pub(crate) struct HostBarriers<VM> {
    flavour: Flavour,
    encoding: Encoding,
    tagging: Option<Tagging>,
    binding: PhantomData<VM>,
}

impl<VM: Binding> HostBarriers<VM> {
    pub fn new(flavour: Flavour, encoding: Encoding, tagging: Option<Tagging>) -> Self {
        Self { flavour, encoding, tagging, binding: PhantomData }
    }

    /// Runs `write` with the barrier on its proper side, under the contract of [`HostBarrierSet`].
    unsafe fn guard<T>(&self, thread: &ThreadContext, slot: Slot, how: Decorators, write: impl FnOnce() -> T) -> T {
        let Some(holder) = slot.holder().filter(|_| how.treatment != Treatment::Raw) else { return write() };
        // SAFETY: the thread is the caller's own, and the slot is in an object.
        let (mutator, holder, slot) = unsafe {
            (Self::mutator(thread), object_at(holder.address()), VM::slot(Address::from_usize(slot.address())))
        };
        if self.flavour == Flavour::Satb && !how.uninitialised {
            memory_manager::object_reference_write_pre(mutator, holder, slot, None);
        }
        let result = write();
        if self.flavour == Flavour::Object {
            memory_manager::object_reference_write_post(mutator, holder, slot, None);
        }
        result
    }

    unsafe fn mutator<'a>(thread: &ThreadContext) -> &'a mut Mutator<VM> {
        // SAFETY: the caller has its own thread, whose mutator nobody else uses between safepoints.
        unsafe { &mut *Thread::<VM>::of(thread).mutator() }
    }
}

impl<VM: Binding> HostBarrierSet for HostBarriers<VM> {
    fn encoding(&self) -> Encoding {
        self.encoding
    }

    unsafe fn load_at(&self, thread: &ThreadContext, slot: Slot, how: Decorators) -> Word {
        // SAFETY: the caller's promise.
        let value = unsafe { self.encoding.load(slot, how.ordering) };
        if self.flavour == Flavour::Satb && how.keeps_weak_target_alive() {
            let address = match slot.kind() {
                RefKind::Ref => Some(value.0),
                RefKind::MaybeRef => self.tagging.expect("a maybe-reference needs a `Tagging`").address(value.0),
            };
            if let Some(address) = address.filter(|&address| address != 0) {
                // SAFETY: the caller's promise, and the slot held an object.
                unsafe { Self::mutator(thread).barrier.load_weak_reference(object_at(address as usize)) }
            }
        }
        value
    }

    unsafe fn store_at(&self, thread: &ThreadContext, slot: Slot, value: Word, how: Decorators) {
        // SAFETY: the caller's promise.
        unsafe { self.guard(thread, slot, how, || self.encoding.store(slot, value, how.ordering)) }
    }

    unsafe fn atomic_cmpxchg_at(
        &self,
        thread: &ThreadContext,
        slot: Slot,
        expected: Word,
        new: Word,
        how: Decorators,
    ) -> Result<Word, Word> {
        // SAFETY: the caller's promise.
        unsafe { self.guard(thread, slot, how, || self.encoding.compare_exchange(slot, expected, new)) }
    }

    unsafe fn atomic_xchg_at(&self, thread: &ThreadContext, slot: Slot, new: Word, how: Decorators) -> Word {
        // SAFETY: the caller's promise.
        unsafe { self.guard(thread, slot, how, || self.encoding.swap(slot, new)) }
    }

    unsafe fn array_copy(&self, thread: &ThreadContext, from: Slot, to: Slot, count: usize, how: Decorators) {
        // SAFETY: the caller's promise.
        unsafe { self.guard(thread, to, how, || self.encoding.copy(from, to, count)) }
    }

    unsafe fn array_fill(&self, thread: &ThreadContext, to: Slot, count: usize, value: Word, how: Decorators) {
        // SAFETY: the caller's promise.
        unsafe { self.guard(thread, to, how, || self.encoding.fill(to, count, value)) }
    }
}
