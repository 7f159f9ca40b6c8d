//! A thread's mutator, and the slow paths that reach it.
//!
//! Generated code bumps a pointer through the buffer in its [`ThreadContext`]. That buffer is borrowed from the
//! mutator's own, and is never longer than the largest object that the plan's default space takes. So a large object
//! comes to the slow path, and the fast path needs no test for it.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

use mmtk::util::alloc::{AllocatorInfo, AllocatorSelector, BumpPointer};
use mmtk::util::{Address, ObjectReference, VMMutatorThread};
use mmtk::{AllocationSemantics, MMTK, Mutator, memory_manager};
use tollgate_backends::ThreadContext;
use tollgate_backends::host::ObjectRef;

use crate::Binding;

/// The barrier word with the address of the mutator.
const MUTATOR: usize = 0;
/// That with the address of its bump pointer, or zero if every allocation must go through MMTk.
const BUMP_POINTER: usize = 1;
/// That with the size of the largest object that stays out of the large-object space.
const LARGEST_SMALL: usize = 2;

/// A [`ThreadContext`] with an MMTk mutator behind it. Dropping it destroys the mutator.
#[repr(transparent)]
pub struct Thread<VM: Binding>(ThreadContext, PhantomData<fn() -> VM>);

/// Where a mutator has its bump pointer, if bumping it is all that an allocation takes.
fn bump_pointer_offset<VM: Binding>(mmtk: &MMTK<VM>) -> Option<usize> {
    let selector = memory_manager::get_allocator_mapping(mmtk, AllocationSemantics::Default);
    // Mark-compact puts a word before each object, and the feature sets a bit for each.
    let has_more_to_do = matches!(selector, AllocatorSelector::MarkCompact(_))
        || mmtk::build_info::MMTK_FEATURES.to_lowercase().contains("vo_bit");
    match AllocatorInfo::new::<VM>(selector) {
        AllocatorInfo::BumpPointer { bump_pointer_offset } if !has_more_to_do => Some(bump_pointer_offset),
        _ => None,
    }
}

impl<VM: Binding> Thread<VM> {
    pub(crate) fn bind(mmtk: &'static MMTK<VM>, tls: VMMutatorThread) -> Self {
        let context = ThreadContext::default();
        let mutator = Box::into_raw(memory_manager::bind_mutator(mmtk, tls)).expose_provenance();
        context.barrier_word(MUTATOR).store(mutator, Relaxed);
        context.barrier_word(BUMP_POINTER).store(bump_pointer_offset(mmtk).map_or(0, |at| mutator + at), Relaxed);
        context
            .barrier_word(LARGEST_SMALL)
            .store(mmtk.get_plan().constraints().max_non_los_default_alloc_bytes, Relaxed);
        Self(context, PhantomData)
    }

    /// The thread that a helper was called on.
    ///
    /// # Safety
    /// `context` came from [`context`](Self::context).
    pub unsafe fn of(context: &ThreadContext) -> &Self {
        // SAFETY: a thread is nothing but its context.
        unsafe { &*std::ptr::from_ref(context).cast() }
    }

    /// What generated code and the host barriers know this thread by. Its barrier words are in use.
    pub fn context(&self) -> &ThreadContext {
        &self.0
    }

    /// The mutator, for the binding to give to MMTk. It stays where it is for as long as the thread lives.
    pub fn mutator(&self) -> *mut Mutator<VM> {
        std::ptr::with_exposed_provenance_mut(self.word(MUTATOR))
    }

    /// Allocates `bytes` zeroed bytes whose first eight are `header`, or gives nothing if the heap is full and the
    /// binding's `out_of_memory` has returned. This is the twin of inline allocation, and its slow path too: call it
    /// from the helper that [`BumpRuntime::new`](tollgate_backends::BumpRuntime::new) takes.
    ///
    /// # Safety
    /// This is the caller's own thread, and it is ready for a collection. `bytes` is a multiple of the binding's
    /// `MIN_ALIGNMENT`, and the header tells the binding that size.
    #[inline]
    pub unsafe fn allocate(&self, bytes: usize, header: u64) -> Option<ObjectRef> {
        // SAFETY: the caller's promise, and the object is new.
        unsafe {
            let Some(object) = self.0.bump(bytes) else { return self.allocate_in_mmtk(bytes, header) };
            object.pointer::<u64>(0).write(header);
            Some(object)
        }
    }

    /// Gives the rest of the allocation buffer back to the mutator. A pause reclaims it, so the binding's
    /// `stop_all_mutators` must call this for each thread.
    ///
    /// # Safety
    /// This is the caller's own thread, or it is stopped.
    pub unsafe fn return_buffer(&self) {
        let rest = self.0.buffer();
        self.0.set_buffer(0..0);
        // SAFETY: nobody else is using the mutator.
        let bump = unsafe { self.bump_pointer().as_mut() };
        if let Some(bump) = bump.filter(|bump| bump.cursor.as_usize() == rest.end) {
            bump.cursor -= rest.len();
        }
    }

    #[cold]
    unsafe fn allocate_in_mmtk(&self, bytes: usize, header: u64) -> Option<ObjectRef> {
        let is_large = bytes > self.word(LARGEST_SMALL);
        let semantics = if is_large { AllocationSemantics::Los } else { AllocationSemantics::Default };
        // SAFETY: the contract of `allocate`. What MMTk gives is new and zeroed.
        unsafe {
            self.return_buffer();
            let address = memory_manager::alloc(&mut *self.mutator(), bytes, VM::MIN_ALIGNMENT, 0, semantics);
            let object = ObjectReference::from_raw_address(address)?;
            address.store(header);
            memory_manager::post_alloc(&mut *self.mutator(), object, bytes, semantics);
            if let Some(bump) = self.bump_pointer().as_mut() {
                // Under MMTk's stress option the limit is below the cursor, to send every allocation here.
                let start = bump.cursor.as_usize();
                bump.cursor += bump.limit.as_usize().saturating_sub(start).min(self.word(LARGEST_SMALL));
                self.0.set_buffer(start..bump.cursor.as_usize());
            }
            ObjectRef::from_address(address.as_usize())
        }
    }

    fn bump_pointer(&self) -> *mut BumpPointer {
        std::ptr::with_exposed_provenance_mut(self.word(BUMP_POINTER))
    }

    fn word(&self, index: usize) -> usize {
        self.0.barrier_word(index).load(Relaxed)
    }
}

impl<VM: Binding> Drop for Thread<VM> {
    fn drop(&mut self) {
        // SAFETY: the mutator came from a box, and its thread is gone.
        let mut mutator = unsafe { Box::from_raw(self.mutator()) };
        memory_manager::destroy_mutator(&mut mutator);
    }
}

/// # Safety
/// `address` is that of an object.
pub(crate) unsafe fn object_at(address: usize) -> ObjectReference {
    // SAFETY: the caller's promise.
    unsafe { ObjectReference::from_raw_address_unchecked(Address::from_usize(address)) }
}

/// The slow path of both barriers. Its stub argument is the holder.
pub(crate) unsafe extern "C" fn log_object<VM: Binding>(context: &ThreadContext) {
    // SAFETY: the barrier's code runs on a thread of ours, and passes an object.
    let (mutator, holder) = unsafe { (&mut *Thread::<VM>::of(context).mutator(), object_at(context.stub_argument(0))) };
    mutator.barrier.object_reference_write_slow(holder, VM::slot(holder.to_raw_address()), None);
}

/// The SATB barrier of a weak load. Its stub argument is the object that was read.
pub(crate) unsafe extern "C" fn keep_alive<VM: Binding>(context: &ThreadContext) {
    // SAFETY: as in `log_object`.
    let (mutator, target) = unsafe { (&mut *Thread::<VM>::of(context).mutator(), object_at(context.stub_argument(0))) };
    mutator.barrier.load_weak_reference(target);
}
